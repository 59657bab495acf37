"""Kernels that keep the padding of sequences out of convs and out of bn's statistics."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from will.backends.cpu.ops.batch_norm import about_one_origin, moments
from will.backends.cpu.tasks import KernelContext, Stage
from will.backends.rules import kernel_rule
from will.base.arrays import Array
from will.lengths.batch_norm import PaddedBatchNorm
from will.lengths.ops import ZeroPadding
from will.ops.base import Tensors
from will.ops.steps import real_steps
from will.plan.kernel import Action, Binding, Kernel, Site


@kernel_rule
def padding_rule(context: KernelContext, site: Site) -> Kernel | None:
    op = site.chain[0].op
    if type(op) is PaddedBatchNorm:
        return _BatchNorm(context, site, op)
    return _Zero(context, site) if type(op) is ZeroPadding else None


class _Masked(Kernel):
    reads_output = False

    def __init__(self, context: KernelContext, site: Site) -> None:
        self.context, self.nodes = context, (site.chain[0],)
        self._width = site.chain[0].shape.width
        self._real = context.zeros(site.batch * self._width).reshape(-1, 1, self._width, 1)

    def find_real_steps(self, binding: Binding) -> Action:
        lengths = binding.inputs[1].tensor
        return lambda: np.copyto(self._real[: len(lengths)], real_steps(lengths, self._width))

    def each(
        self,
        function: Callable[..., Sequence[Any]],
        values: Sequence[Array],
        rows: Sequence[Array] = (),
        into: Array | None = None,
        add: bool = False,
        sums: Array | None = None,
    ) -> Stage:
        """`function(*values, *rows)`, or 0 at a padded step: written, or summed by each task."""

        def masked(real: Any, *operands: Any) -> list[Any]:
            return [np.where(real > 0, result, 0) for result in function(*operands)]

        shares = self.context.split(len(values[0]), values[0].size / 4)
        for task, some in shares:
            inputs = [self._real[some], *(each[some] for each in values), *rows]
            if sums is not None:
                task.each(masked, inputs, sums=list(sums[task.index]))
            elif into is not None:
                task.each(masked, inputs, [into[some]], [add])
        return self.context.stage(shares)


class _Zero(_Masked):
    description = "one vector loop"

    def forward(self, binding: Binding) -> list[Action]:
        x, y = binding.inputs[0].tensor, binding.y.tensor
        return [self.find_real_steps(binding), self.each(lambda x: [x], [x], into=y)]

    def backward(self, binding: Binding) -> list[Action]:
        dx = binding.dx[0]
        assert dx is not None
        return [self.each(lambda dy: [dy], [binding.dy.tensor], into=dx.matrix.tensor, add=dx.add)]


class _BatchNorm(_Masked):
    description = "statistics of the real steps, then one vector loop"

    def __init__(self, context: KernelContext, site: Site, op: PaddedBatchNorm) -> None:
        super().__init__(context, site)
        self._op, self._trains, channels = op, site.trains(site.chain[0]), op.input.channels
        self._sums = context.zeros(context.threads * 2 * channels, np.float64)
        self._sums = self._sums.reshape(-1, 2, channels)
        self._origin = context.zeros(channels, np.float64)
        self._mean, self._inverse, self._offset, self._tilt = (
            context.zeros(channels) for _ in range(4)
        )

    def forward(self, binding: Binding) -> list[Action]:
        op, t, x = self._op, self._tensors(binding), binding.inputs[0].tensor

        def begin() -> None:
            self._sums[...], self._origin[...] = 0, x[0, 0, 0]

        def settle() -> None:
            mean, variance = t.running_mean.tensor, t.running_var.tensor
            if self._trains:
                own, count = t.inputs[1].tensor.sum() * op.input.height, op.real_count(t)
                first, second = self._sums.sum(axis=0)[:, None]
                mean = t.batch.sum_over_replicas(first + own * self._origin) / count
                _, squares = about_one_origin(own, self._origin, mean, first, second)
                squares = t.batch.sum_over_replicas(squares)
                mean, variance = op.settle(t, count, mean, np.maximum(squares, 0))
            self._mean[:], self._inverse[:] = mean[0], 1 / np.sqrt(variance[0] + op.bn_epsilon)

        def output(x: Any, mean: Any, inverse: Any, weight: Any, bias: Any) -> list[Any]:
            return [(x - mean) * inverse * weight + bias]

        actions = [self.find_real_steps(binding)]
        if self._trains:  # about a value of the data, float64 has the digits for one pass
            actions += [begin, self.each(moments, [x], [self._origin], sums=self._sums)]
        rows = (self._mean, self._inverse, t.weight.tensor, t.bias.tensor)
        return [*actions, settle, self.each(output, [x], rows, binding.y.tensor)]

    def backward(self, binding: Binding) -> list[Action]:
        t, gradients = self._tensors(binding), binding.parameters.gradients_of(self.nodes[0])
        values, rows = (binding.dy.tensor, t.x.tensor), (self._mean, self._inverse)

        def terms(dy: Any, x: Any, mean: Any, inverse: Any) -> list[Any]:
            return [dy, dy * (x - mean) * inverse]

        def settle() -> None:
            corrections = {"bias": self._offset, "weight": self._tilt}
            for key, total in zip(corrections, self._sums.sum(axis=0)[:, None], strict=True):
                gradients[key].tensor[...] = total
                corrections[key][:] = self._op.batch_share(t, total)[0] if self._trains else 0

        def through(dy: Any, x: Any, mean: Any, inverse: Any, *others: Any) -> list[Any]:
            offset, tilt, weight = others
            return [(dy - offset - (x - mean) * inverse * tilt) * inverse * weight]

        actions: list[Action] = []
        if gradients:
            summing = self.each(terms, values, rows, sums=self._sums)
            actions += [lambda: self._sums.fill(0), summing, settle]
        if dx := binding.dx[0]:
            others = (*rows, self._offset, self._tilt, t.weight.tensor)
            actions.append(self.each(through, values, others, dx.matrix.tensor, dx.add))
        return actions

    def _tensors(self, binding: Binding) -> Tensors:
        named = binding.parameters.of(self.nodes[0])
        return Tensors(binding.inputs, binding.y, binding.dy, self._trains, binding.batch, 0, named)
