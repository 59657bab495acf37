"""Which ops make a chain: a conv, pointwise ops, a pool and more pointwise ops, all optional."""

import itertools
from collections.abc import Iterator

from will.backends.cpu.chain import Chain
from will.backends.cpu.ops.base import FusedOp
from will.backends.cpu.ops.batch_norm import FusedBatchNorm
from will.backends.cpu.ops.conv import Depthwise, DirectConv
from will.backends.cpu.ops.pointwise import Affine, Link, Pointwise, link_for
from will.backends.cpu.ops.pool import Pooling
from will.backends.cpu.ops.pooled_conv import PooledConv, gains_from_winners
from will.backends.cpu.ops.toom_cook import TILE_LENGTHS
from will.backends.cpu.ops.winograd import Winograd
from will.backends.cpu.tasks import KernelContext
from will.layers.conv import Conv
from will.layers.pool import Pool
from will.net import Node
from will.ops.base import Op
from will.ops.registry import is_built_in
from will.plan.kernel import Kernel, Site


def fuse(context: KernelContext, site: Site) -> Kernel | str | None:
    waiting, fused = list(site.chain), list[FusedOp]()

    def take_pointwise() -> None:
        previous = site.chain[len(site.chain) - len(waiting) - 1] if fused else None
        if pointwise := pointwise_run(context, site, waiting, previous):
            fused.append(pointwise)
            del waiting[: len(pointwise.nodes)]

    if type(first := waiting[0].op) is Conv:
        fused.append(convolution(context, site, waiting.pop(0), first))
    # The maximum of rising values is the value of the maximum, and there are fewer of those.
    if len(waiting) > 1 and _never_falls(waiting[0].op) and _is_max_pool(waiting[1].op):
        activation, pool = waiting.pop(0), waiting.pop(0)
        fused.append(_pooling(context, site, pool))
        fused.append(Pointwise(context, site, [activation], _links(site, [activation], None)))
        fused[-1].input = fused[-1].output = fused[-1].delivered = context.geometry.output(pool)
    else:
        take_pointwise()
        if waiting and type(waiting[0].op) is Pool:
            fused.append(_pooling(context, site, waiting.pop(0)))
            if fused[0].sweeps == 1:
                take_pointwise()
    if not fused:
        refusal = link_for(site, site.chain[0], None)
        return refusal if isinstance(refusal, str) else None
    if len(fused) > 1 and gains_from_winners(site, fused[0], fused[1]):
        fused[:2] = [PooledConv(context, site, fused[0], fused[1])]
    return Chain(context, site, site.chain[: len(site.chain) - len(waiting)], fused)


def convolution(context: KernelContext, site: Site, node: Node, op: Conv) -> FusedOp:
    """The method with the fewest instructions. Only shapes decide, so a seed keeps its bits."""
    if 1 < op.groups == op.channel == op.input.channels:
        return Depthwise(context, site, node, op)
    direct = DirectConv(context, site, node, op)
    best = min(_winograds(context, site, node, op), key=lambda each: each.work, default=None)
    if best is None:
        direct.description = "direct, since Winograd does not fit this window"
    elif best.work >= direct.work:
        direct.description = "direct, since Winograd would save nothing"
    else:
        best.description = f"{best.name}, for {best.work / direct.work:.0%} of the direct work"
        return best
    return direct


def _winograds(context: KernelContext, site: Site, node: Node, op: Conv) -> Iterator[Winograd]:
    slides = (op.window.rows, op.window.columns)
    if op.groups == op.dilation == 1 < op.window.size and all(s.stride == 1 for s in slides):
        lengths = [[n for n in TILE_LENGTHS if n > s.size] if s.size > 1 else [1] for s in slides]
        for down, across in itertools.product(*lengths):
            yield Winograd(context, site, node, op, (down, across))


def _pooling(context: KernelContext, site: Site, node: Node) -> FusedOp:
    assert isinstance(node.op, Pool)
    return Pooling(context, site, node, node.op)


def pointwise_run(
    context: KernelContext, site: Site, nodes: list[Node], previous: Node | None
) -> FusedOp | None:
    if not (links := _links(site, nodes, previous)):
        return None
    kind = FusedBatchNorm if _needs_batch(links[0]) else Pointwise
    return kind(context, site, nodes[: len(links)], links)


def _links(site: Site, nodes: list[Node], previous: Node | None) -> list[Link]:
    """The longest run at the front. A bn that needs the whole batch can only begin a chain."""
    links: list[Link] = []
    for node in nodes:
        link = link_for(site, node, previous)
        if not isinstance(link, Link) or (previous and _needs_batch(link)):
            break
        links.append(link)
        previous = node
    return links


def _needs_batch(link: Link) -> bool:
    return isinstance(link, Affine) and link.uses_batch


def _never_falls(op: Op) -> bool:
    return is_built_in(type(op)) and getattr(op, "never_falls", False)


def _is_max_pool(op: Op) -> bool:
    return type(op) is Pool and op.pool_type == "max"
