"""Which ops make a chain: a conv, pointwise ops, a pool and more pointwise ops, all optional.

In training, a bn joins the conv before it. A conv with little to compute joins the bn before it.
"""

from will.backends.cpu.chain import Chain
from will.backends.cpu.ops.base import FusedOp
from will.backends.cpu.ops.batch_norm import FusedBatchNorm
from will.backends.cpu.ops.conv_choice import convolution, is_light
from will.backends.cpu.ops.pointwise import Affine, Link, Pointwise, link_for
from will.backends.cpu.ops.pool import Pooling
from will.backends.cpu.ops.pooled_conv import PooledConv, gains_from_winners
from will.backends.cpu.tasks import KernelContext
from will.layers.conv import Conv
from will.layers.pool import Pool
from will.net import Node
from will.ops.base import Op
from will.ops.registry import is_built_in
from will.plan.kernel import Kernel, Site

_MOST_CONVS = 3  # so that a profile still tells the parts of a net apart


def fuse(context: KernelContext, site: Site) -> Kernel | str | None:
    waiting, fused = list(site.chain), list[FusedOp]()

    def take(op: FusedOp | None) -> None:
        if op:
            fused.append(op)
            del waiting[: len(op.nodes)]

    def take_pointwise() -> None:
        previous = site.chain[len(site.chain) - len(waiting) - 1] if fused else None
        take(pointwise_run(context, site, waiting, previous))

    def take_conv() -> None:
        assert isinstance(waiting[0].op, Conv)
        take(convolution(context, site, waiting[0], waiting[0].op))

    if type(waiting[0].op) is Conv:
        take_conv()
    # The maximum of rising values is the value of the maximum, and there are fewer of those.
    if len(waiting) > 1 and _never_falls(waiting[0].op) and _is_max_pool(waiting[1].op):
        activation, pool = waiting.pop(0), waiting.pop(0)
        fused.append(_pooling(context, site, pool))
        fused.append(Pointwise(context, site, [activation], _links(site, [activation], None)))
        fused[-1].input = fused[-1].output = fused[-1].delivered = context.geometry.output(pool)
    else:
        take_pointwise()
        for _ in range(_MOST_CONVS - 1):
            if fused and fused[-1].is_redone and waiting and is_light(waiting[0].op):
                if waiting[0].quantised:
                    break
                take_conv()
                take_pointwise()
        if waiting and type(waiting[0].op) is Pool:
            take(_pooling(context, site, waiting[0]))
            take_pointwise()
    if not fused:
        refusal = link_for(site, site.chain[0], None)
        return refusal if isinstance(refusal, str) else None
    if len(fused) > 1 and gains_from_winners(site, fused[0], fused[1]):
        fused[:2] = [PooledConv(context, site, fused[0], fused[1])]
    return Chain(context, site, site.chain[: len(site.chain) - len(waiting)], fused)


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
    """The longest run of pointwise ops at the start. A bn in training can only begin one."""
    links: list[Link] = []
    for node in nodes:
        link = link_for(site, node, previous)
        if not isinstance(link, Link) or (links and _needs_batch(link)):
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
