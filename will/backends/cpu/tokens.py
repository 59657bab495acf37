"""Kernels that move or scale whole tokens: position_embedding, slice and multiply."""

import math

import numpy as np

from will.backends.cpu.jit.sizes import CACHE_LINE
from will.backends.cpu.microkernels.each import COPY
from will.backends.cpu.rowwise import Rowwise
from will.backends.cpu.tasks import KernelContext, Task
from will.backends.rules import kernel_rule
from will.base.arrays import Array
from will.layers.combine import Combine
from will.layers.position_embedding import PositionEmbedding
from will.layers.slice import Slice
from will.plan.kernel import Action, Binding, Kernel, Site


@kernel_rule
def position_rule(context: KernelContext, site: Site) -> Kernel | None:
    op = site.chain[0].op
    return _Positions(context, site, op) if type(op) is PositionEmbedding else None


@kernel_rule
def slice_rule(context: KernelContext, site: Site) -> Kernel | None:
    node = site.chain[0]
    return _Slice(context, site, node.op) if type(node.op) is Slice and not node.dtype else None


@kernel_rule
def multiply_rule(context: KernelContext, site: Site) -> Kernel | None:
    op = site.chain[0].op
    return (
        _Multiply(context, site) if type(op) is Combine and op.combine_type == "multiply" else None
    )


class _Positions(Rowwise):
    description = "one vector loop, with a table that is resized once"

    def __init__(self, context: KernelContext, site: Site, op: PositionEmbedding) -> None:
        super().__init__(context, site)
        self._op, self._first = op, op.output.size - op.input.size
        self._table = context.zeros(op.output.size)

    def prepare(self, binding: Binding) -> list[Action]:
        own = {key: each.tensor for key, each in binding.parameters.of(self.nodes[0]).items()}

        def fill() -> None:
            self._table[:] = self._op.table(own["weight"], own.get("class_token")).reshape(-1)

        return [fill]

    def forward_rows(self, task: Task, binding: Binding, rows: slice) -> None:
        x, y, first = binding.inputs[0].array.T[rows], binding.y.array.T[rows], self._first
        if first:
            task.copy(self._table[:first], y[:, :first])
        task.each(np.add, [x, self._table[first:]], [y[:, first:]])

    def backward(self, binding: Binding) -> list[Action]:
        actions = super().backward(binding)
        if not (gradients := binding.parameters.gradients_of(self.nodes[0])):
            return actions
        dy, total = binding.dy.array.T, self.context.zeros(len(self._table), np.float64)
        shares = self.context.split(len(total), dy.size / 4, CACHE_LINE)
        for task, some in shares:
            task.clear(total[None, some])
            task.each(COPY, [dy[:, some]], sums=[total[some]])

        def spread() -> None:
            found = self._op.table_gradients(total.reshape(-1, self._op.input.channels))
            for key, gradient in gradients.items():
                gradient.tensor[...] = found[key].reshape(gradient.tensor.shape)

        return [*actions, self.context.stage(shares), spread]

    def backward_rows(self, task: Task, binding: Binding, rows: slice) -> None:
        if dx := binding.dx[0]:
            task.copy(binding.dy.array.T[rows, self._first :], dx.matrix.array.T[rows], dx.add)


class _Slice(Rowwise):
    description = "vector copies"

    def __init__(self, context: KernelContext, site: Site, op: Slice) -> None:
        super().__init__(context, site)
        self._op = op

    def forward_rows(self, task: Task, binding: Binding, rows: slice) -> None:
        task.copy(self._op.select(binding.inputs[0].tensor[rows]), binding.y.tensor[rows])

    def backward_rows(self, task: Task, binding: Binding, rows: slice) -> None:
        if dx := binding.dx[0]:
            if not dx.add:
                task.clear(dx.matrix.tensor[rows])
            task.copy(binding.dy.tensor[rows], self._op.select(dx.matrix.tensor[rows]), dx.add)


class _Multiply(Rowwise):
    description = "one vector loop"
    reads_input = True

    def forward_rows(self, task: Task, binding: Binding, rows: slice) -> None:
        task.each(_product, [x.tensor[rows] for x in binding.inputs], [binding.y.tensor[rows]])

    def backward_rows(self, task: Task, binding: Binding, rows: slice) -> None:
        for at, dx in enumerate(binding.dx):
            if not dx:
                continue
            others = (binding.dy, *binding.inputs[:at], *binding.inputs[at + 1 :])
            factors, into = [each.tensor[rows] for each in others], dx.matrix.tensor[rows]
            if into.shape == factors[0].shape:
                task.each(_product, factors, [into], [dx.add])
            else:
                self._sum_over_pixels(task, factors, into, dx.add)

    def _sum_over_pixels(self, task: Task, factors: list[Array], into: Array, add: bool) -> None:
        total = self.context.zeros(into.shape[-1], np.float64)

        def one_sample(at: int) -> None:
            task.clear(total[None])
            task.each(
                _product, [each[at].reshape(-1, len(total)) for each in factors], sums=[total]
            )
            task.copy(total[None], into[at, 0], add)

        task.repeat(len(into), one_sample)


def _product(first: Array, *others: Array) -> Array:
    return math.prod(others, start=first)
