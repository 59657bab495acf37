"""bn in training, fused with the pointwise ops that follow it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from will.backends.cpu.microkernels.each import COPY
from will.backends.cpu.ops.base import Block
from will.backends.cpu.ops.pointwise import Affine, Link, Pointwise
from will.backends.cpu.tasks import KernelContext, Stage, Task
from will.base.arrays import Array
from will.net import Node
from will.ops.base import Batch
from will.plan.kernel import Action, Binding, Site
from will.tracing.trace import Trace, trace

_MOMENTS = trace(lambda x, origin: (x - origin, (x - origin) * (x - origin)), 2)


class FusedBatchNorm(Pointwise):
    """Each pass gathers two sums for each channel, settles what follows from them, and goes on."""

    description = "batch statistics, then one vector loop"
    sweeps = 2

    def __init__(
        self, context: KernelContext, site: Site, nodes: Sequence[Node], links: Sequence[Link]
    ) -> None:
        super().__init__(context, site, nodes, links)
        assert isinstance(links[0], Affine)
        self._affine, self._op = links[0], links[0].op

    def backward_trace(self) -> Trace:
        return trace(self._sums_of_gradient, 2 + self.arity)

    def prepare(self, binding: Binding) -> list[Action]:
        return []

    def before_forward(self, binding: Binding) -> list[Action]:
        x, count = binding.inputs[0].tensor, self._count(binding)
        # About a value of the data itself, the squares sum to at most `count` times what they do
        # about the mean. float64 has the digits for that, however large the mean or odd the value.
        shares = self.context.split(len(x), len(x) * self.work)
        for task, samples in shares:
            origin = self.sums("origin", self.input.channels)[task.index]
            task.copy(x[0, 0, :1], origin[None])
            task.clear(self._sums(task))
            for start in range(samples.start, samples.stop, self.most_samples):
                some = x[start : min(start + self.most_samples, samples.stop)]
                task.each(_MOMENTS, [some, origin], sums=list(self._sums(task)))
        adding, totals = self._add_up(len(shares))
        origin = self.sums("origin", self.input.channels)[:1]
        actions: list[Action] = [self.context.stage(shares), Stage(self.context, [adding])]
        if (batch := binding.batch).shared:
            actions.append(lambda: self._merge_replicas(batch, len(x), count, origin, totals))
        named = self._affine.named(binding)
        running = [named["running_mean"], named["running_var"]]
        (settling,) = self.context.tasks(1)
        settling.each(
            self._statistics,
            [count, origin, *totals, named["weight"], named["bias"], *running],
            [*running, self._row("inverse"), *self._affine.factors(self)],
        )
        return [*actions, Stage(self.context, [settling]), *super().before_forward(binding)]

    def _statistics(self, count: Any, origin: Any, first: Any, second: Any, *named: Any) -> Any:
        weight, bias, running_mean, running_var = named
        momentum, offset = self._op.bn_momentum, first / count
        mean = np.where(count > 1, origin + offset, running_mean)
        variance = np.where(count > 1, np.maximum(second / count - offset * offset, 0), running_var)
        unbiased = np.where(count > 1, variance * count / (count - 1), running_var)
        running_mean = running_mean + momentum * (mean - running_mean)
        running_var = running_var + momentum * (unbiased - running_var)
        return running_mean, running_var, *self._affine.folded(weight, bias, mean, variance)

    def _merge_replicas(
        self, batch: Batch, samples: int, count: Array, origin: Array, totals: Array
    ) -> None:
        """Replace this replica's sums by the whole batch's, about the whole batch's mean."""
        count[0], mine = self._op.count(batch.total), self._op.count(samples)
        first, second = totals
        mean = batch.sum_over_replicas(first + mine * origin) / count
        shift = origin - mean
        second[:] = batch.sum_over_replicas(second + shift * (2 * first + mine * shift))
        first[:], origin[:] = 0, mean

    def backward(
        self, block: Block, x: Array, y: Array, dy: Array, into: Array | None, add: bool
    ) -> Array:
        inputs, task = [dy, y, *self.inputs(block, x)], block.task
        if block.sweep == 0:
            if block.first:
                task.clear(self._sums(task))
            task.each(self._sums_of_gradient, inputs, sums=list(self._sums(task)))
            return None
        inputs += [self._row("offset"), self._row("tilt")]
        self.write_gradients(block, self._through, inputs, into, add)
        return into

    def _sums_of_gradient(self, dy: Any, y: Any, x: Any, *operands: Any) -> tuple[Any, Any]:
        mean = operands[self.other_count]
        gradient = self.gradients(dy, y, x, *operands)[0]
        return gradient, gradient * (x - mean)

    def _through(self, dy: Any, y: Any, x: Any, *rest: Any) -> list[Any]:
        *operands, offset, tilt = rest
        mean, scale = operands[self.other_count : self.other_count + 2]
        gradient, *of_others = self.gradients(dy, y, x, *operands)
        return [(gradient - offset - (x - mean) * tilt) * scale, *of_others]

    def after_sweep(self, binding: Binding, tasks: int, sweep: int) -> list[Action]:
        if sweep:
            return []
        gradients, inverse = binding.parameters.gradients_of(self.nodes[0]), self._row("inverse")
        adding, totals = self._add_up(tasks)
        adding.copy(totals[0], gradients["bias"].tensor)
        adding.each(np.multiply, [totals[1], inverse], [gradients["weight"].tensor])
        actions: list[Action] = [Stage(self.context, [adding])]
        if (batch := binding.batch).shared:
            actions.append(lambda: np.copyto(totals, batch.sum_over_replicas(totals.copy())))
        (settling,) = self.context.tasks(1)
        corrections = [self._row("offset"), self._row("tilt")]
        settling.each(_corrections, [self._count(binding), inverse, *totals], corrections)
        return [*actions, Stage(self.context, [settling])]

    def _count(self, binding: Binding) -> Array:
        """The values of each channel in the batch."""
        samples = binding.y.columns
        return self.owned(("count", samples), 1, fill=self._op.count(samples), dtype=np.float64)

    def _add_up(self, tasks: int) -> tuple[Task, Array]:
        channels = self.input.channels
        (task,) = self.context.tasks(1)
        totals = self.owned("totals", 2, 1, channels, dtype=np.float64)
        task.clear(totals)
        for at, total in enumerate(totals):
            task.each(COPY, [self.sums("sums", 2, channels)[:tasks, at]], sums=[total[0]])
        return task, totals

    def _row(self, name: str) -> Array:
        return self.owned(name, 1, self.input.channels)

    def _sums(self, task: Task) -> Array:
        return self.sums("sums", 2, self.input.channels)[task.index]


def _corrections(count: Any, inverse: Any, first: Any, second: Any) -> tuple[Any, Any]:
    """What the mean's and the variance's dependence on x take from the gradient."""
    reciprocal = np.where(count > 1, 1 / count, 0)
    return first * reciprocal, second * inverse * inverse * reciprocal
