"""Kernels that handle each sample as one row: softmax, the costs, and concat."""

from collections.abc import Callable

import numpy as np

from will.activations.softmax import Softmax
from will.backends.cpu.jit.microkernel import nest
from will.backends.cpu.microkernels.each import COPY
from will.backends.cpu.microkernels.softmax import SoftmaxRows
from will.backends.cpu.tasks import KernelContext, Task
from will.backends.rules import kernel_rule
from will.base.arrays import Array
from will.costs.base import CrossEntropy, ElementwiseCost
from will.layers.combine import Combine
from will.matrix import Matrix
from will.ops.base import Saved
from will.plan.kernel import Action, Binding, Kernel, Site
from will.tracing.trace import NotElementwiseError, trace


@kernel_rule
def softmax_rule(context: KernelContext, site: Site) -> Kernel | None:
    op = site.chain[0].op
    if type(op) is CrossEntropy and not op.binary:
        return _SoftmaxCost(context, site)
    return _Softmax(context, site) if type(op) is Softmax and not site.training else None


@kernel_rule
def cost_rule(context: KernelContext, site: Site) -> Kernel | str | None:
    op = site.chain[0].op
    if not isinstance(op, ElementwiseCost):
        return None
    try:
        return _SummedCost(context, site, op)
    except NotElementwiseError as error:
        return f"it cannot be compiled: {error}"


@kernel_rule
def concat_rule(context: KernelContext, site: Site) -> Kernel | None:
    op = site.chain[0].op
    return (
        _Concat(context, site, op) if type(op) is Combine and op.combine_type == "concat" else None
    )


class Rowwise(Kernel):
    reads_input = reads_output = False

    def __init__(self, context: KernelContext, site: Site) -> None:
        self.context, self.nodes = context, (site.chain[0],)

    def forward(self, binding: Binding) -> list[Action]:
        return self._stage(self.forward_rows, binding)

    def backward(self, binding: Binding) -> list[Action]:
        return self._stage(self.backward_rows, binding)

    def forward_rows(self, task: Task, binding: Binding, rows: slice) -> None:
        raise NotImplementedError

    def backward_rows(self, task: Task, binding: Binding, rows: slice) -> None:
        raise NotImplementedError

    def _stage(
        self, write: Callable[[Task, Binding, slice], None], binding: Binding
    ) -> list[Action]:
        x = binding.inputs[0]
        work = 4 * x.columns * self.context.vectors(x.rows)
        shares = self.context.split(x.columns, work, overhead=0)
        for task, rows in shares:
            write(task, binding, rows)
        return [self.context.stage(shares)]


class _Softmax(Rowwise):
    description = "vector softmax"

    def forward_rows(self, task: Task, binding: Binding, rows: slice) -> None:
        views = _flat(rows, binding.inputs[0], binding.y)
        task.calls.append(SoftmaxRows(binding.y.rows)(*nest(views, 1)))


class _SoftmaxCost(Rowwise):
    description = "softmax, loss and gradient in one loop"

    def saved(self) -> dict[str, Saved]:
        return {"slope": Saved(self.nodes[0].op.input)}

    def forward_rows(self, task: Task, binding: Binding, rows: slice) -> None:
        (x, target), op = binding.inputs, self.nodes[0].op
        assert isinstance(op, CrossEntropy)
        views = _flat(rows, x, binding.saved["slope"], target, binding.y)
        task.calls.append(SoftmaxRows(x.rows, op.label_smoothing)(*nest(views, 1)))

    def backward_rows(self, task: Task, binding: Binding, rows: slice) -> None:
        assert binding.dx[0] is not None
        slope, weight, dx = _flat(rows, binding.saved["slope"], binding.dy, binding.dx[0].matrix)
        task.each(np.multiply, [slope, weight], [dx], [binding.dx[0].add])


class _SummedCost(Rowwise):
    description = "one vector loop"
    reads_input = True

    def __init__(self, context: KernelContext, site: Site, op: ElementwiseCost) -> None:
        super().__init__(context, site)
        self._term = trace(op.term, 2)
        self._gradient = trace(lambda a, y, weight: op.slope(a, y) * weight, 3)

    def forward_rows(self, task: Task, binding: Binding, rows: slice) -> None:
        a, y, loss = _flat(rows, *binding.inputs, binding.y)
        terms = task.scratch(*a.shape)
        task.each(self._term, [a, y], [terms])
        totals = self.context.zeros(len(a), np.float64)[None]
        task.clear(totals)
        task.each(COPY, [terms.T], sums=[totals[0]])
        task.copy(totals, loss.T)

    def backward_rows(self, task: Task, binding: Binding, rows: slice) -> None:
        assert binding.dx[0] is not None
        *inputs, dx = _flat(rows, *binding.inputs, binding.dy, binding.dx[0].matrix)
        task.each(self._gradient, inputs, [dx], [binding.dx[0].add])


class _Concat(Rowwise):
    description = "vector copies"

    def __init__(self, context: KernelContext, site: Site, op: Combine) -> None:
        super().__init__(context, site)
        self._ranges = op.channel_ranges

    def forward_rows(self, task: Task, binding: Binding, rows: slice) -> None:
        for x, channels in zip(binding.inputs, self._ranges, strict=True):
            task.copy(x.tensor[rows], binding.y.tensor[rows, ..., channels])

    def backward_rows(self, task: Task, binding: Binding, rows: slice) -> None:
        for dx, channels in zip(binding.dx, self._ranges, strict=True):
            if dx:
                task.copy(binding.dy.tensor[rows, ..., channels], dx.matrix.tensor[rows], dx.add)


def _flat(rows: slice, *matrices: Matrix) -> list[Array]:
    return [matrix.array.T[rows] for matrix in matrices]
