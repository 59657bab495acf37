"""Picks a convolution's method. Only shapes decide, never timing, so a seed keeps its bits."""

import itertools
from collections.abc import Iterator

from will.backends.cpu.ops.base import FusedOp
from will.backends.cpu.ops.conv import DirectConv
from will.backends.cpu.ops.depthwise import Depthwise
from will.backends.cpu.ops.folding import Folding
from will.backends.cpu.ops.toom_cook import TILE_LENGTHS
from will.backends.cpu.ops.winograd import Winograd, WinogradBase
from will.backends.cpu.ops.winograd_by_place import WinogradByPlace
from will.backends.cpu.tasks import KernelContext
from will.layers.conv import Conv
from will.net import Node
from will.ops.base import Op
from will.plan.kernel import Site


def convolution(context: KernelContext, site: Site, node: Node, op: Conv) -> FusedOp:
    """The method with the least work, which counts instructions and the fetching of weights."""
    if _is_depthwise(op):
        return Depthwise(context, site, node, op)

    def time(method: FusedOp) -> float:
        """A method's work, with idle threads counted.

        With fewer samples than threads, a method that splits only the batch leaves some idle.
        """
        splits = method.waits or (method.splits_channels and not site.training)
        return method.work * (1 if splits else max(1, context.threads / site.batch))

    direct = DirectConv(context, site, node, op)
    best = min(_winograds(context, site, node, op), key=time, default=None)
    if best is None:
        direct.description = "direct, since Winograd does not fit this window"
    elif time(best) >= time(direct):
        direct.description = "direct, since Winograd would save nothing"
    else:
        best.description = f"{best.name}, for {time(best) / time(direct):.0%} of the direct work"
        return best
    return direct


def is_light(op: Op) -> bool:
    """Whether it is a conv that spends much of its time waiting for memory."""
    return type(op) is Conv and (op.window.size == 1 or _is_depthwise(op))


def _is_depthwise(op: Conv) -> bool:
    return 1 < op.groups == op.channel == op.input.channels


def _winograds(context: KernelContext, site: Site, node: Node, op: Conv) -> Iterator[WinogradBase]:
    folding = Folding(op.window)
    if op.groups > 1 or min(op.dilation, folding.factor) > 1 or folding.window.size == 1:
        return
    slides = (folding.window.rows, folding.window.columns)
    lengths = [[n for n in TILE_LENGTHS if n > s.size] if s.size > 1 else [1] for s in slides]
    for down, across in itertools.product(*lengths):
        yield Winograd(context, site, node, op, (down, across))
        if folding.factor == 1 and context.geometry.is_whole:
            yield WinogradByPlace(context, site, node, op, (down, across))
