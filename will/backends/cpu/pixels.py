"""Kernels that share out rows of pixels: resizing, softmax for each pixel, and its costs."""

from collections.abc import Callable, Sequence

import numpy as np

from will.activations.softmax import PixelSoftmax
from will.backends.cpu.jit.microkernel import Call, Microkernel, nest
from will.backends.cpu.microkernels.pixels import ClassSums, LogitGradients, SoftmaxPixels
from will.backends.cpu.microkernels.resample import Resample
from will.backends.cpu.tasks import KernelContext, Stage, Task
from will.backends.pixels import PixelCostKernel, ResizeKernel
from will.backends.rules import kernel_rule
from will.base.arrays import Array
from will.costs.pixels import Dice, PixelCrossEntropy
from will.layers.resize import Resize, Taps
from will.plan.kernel import Action, Binding, Gradient, Kernel, Site

_SOFTMAX_WORK = 30  # vector instructions for a vector of logits


@kernel_rule
def pixel_rule(context: KernelContext, site: Site) -> Kernel | None:
    op = site.chain[0].op
    if type(op) is Resize:
        return _Resize(context, site, op)
    if type(op) is PixelSoftmax and site.chain[0] not in site.with_gradient:
        return _Softmax(context, site)
    return _Cost(context, site) if type(op) in (PixelCrossEntropy, Dice) else None


class _Resize(ResizeKernel):
    description = "vector interpolation"

    def __init__(self, context: KernelContext, site: Site, op: Resize) -> None:
        super().__init__(site, op)
        self._context = context

    def resample(self, old: Array, into: Gradient, down: Taps, across: Taps) -> Action:
        new = into.matrix.tensor
        (width, channels), taps = new.shape[2:], (down.weights.shape[1], across.weights.shape[1])
        kernel = Resample(old.shape[2], width, channels, *taps, into.add)
        views = [old[:, :1], down.starts[None], down.weights[None], new]
        work = 6 * max(old[..., 0].size, new[..., 0].size) * self._context.vectors(channels)

        def call(task: Task, *rows: object) -> Call:
            return kernel(*rows, across, task.scratch(old[0, 0].size))

        return _by_rows(self._context, views, work, call)


class _Softmax(Kernel):
    description = "vector softmax"

    def __init__(self, context: KernelContext, site: Site) -> None:
        self.nodes, self._context = (site.chain[0],), context

    def forward(self, binding: Binding) -> list[Action]:
        x, *lengths = (each.tensor for each in binding.inputs)
        kernel = SoftmaxPixels(x.shape[2], x.shape[3], bool(lengths))
        return [_over_classes(self._context, kernel, [x, binding.y.tensor], lengths)]


class _Cost(PixelCostKernel):
    description = "vector loops, with softmax"

    def __init__(self, context: KernelContext, site: Site) -> None:
        super().__init__(site)
        self._context = context

    def sum_rows(self, binding: Binding, sums: Array) -> list[Action]:
        x, ids, *lengths = (each.tensor for each in binding.inputs)
        kernel = ClassSums(x.shape[2], x.shape[3], bool(lengths))
        return [_over_classes(self._context, kernel, [x, ids, sums], lengths, 4)]

    def spread(self, binding: Binding, slopes: Array, dx: Gradient) -> Action:
        x, ids, *lengths = (each.tensor for each in binding.inputs)
        kernel = LogitGradients(x.shape[2], x.shape[3], bool(lengths), dx.add)
        return _over_classes(self._context, kernel, [x, ids, slopes, dx.matrix.tensor], lengths, 1)


def _over_classes(
    context: KernelContext,
    kernel: Microkernel,
    views: list[Array],
    lengths: list[Array],
    *more_planes: int,
) -> Stage:
    x, lanes = views[0], context.target.lanes

    def call(task: Task, *rows: object) -> Call:
        return kernel(*rows, *(task.scratch(n * x.shape[3], lanes) for n in (1, *more_planes)))

    return _by_rows(context, [*views, *(lengths or [x])], _SOFTMAX_WORK * x.size / lanes, call)


def _by_rows(
    context: KernelContext, views: Sequence[Array], work: float, call: Callable[..., Call]
) -> Stage:
    """Splits samples or rows among tasks. Those are each view's first axes, and broadcast."""
    extents = np.broadcast_shapes(*(view.shape[:2] for view in views))
    views = [np.broadcast_to(view, extents + view.shape[2:]) for view in views]
    axis = int(np.argmax(extents))
    shares = context.split(extents[axis], work, overhead=0)
    for task, some in shares:
        part = (slice(None), some) if axis else some
        task.calls.append(call(task, *nest([view[part] for view in views], 2)))
    return context.stage(shares)
