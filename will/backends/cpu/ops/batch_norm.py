"""bn in training, fused with the pointwise ops that follow it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from will.backends.cpu.microkernels.each import COPY
from will.backends.cpu.ops.base import Block, temporary
from will.backends.cpu.ops.pointwise import Affine, Link, Pointwise
from will.backends.cpu.tasks import KernelContext, Stage, Task
from will.base.arrays import Array
from will.net import Node
from will.ops.base import Batch, Saved
from will.plan.kernel import Action, Binding, Site
from will.tracing.trace import Trace, trace


def moments(x: Any, origin: Any) -> list[Any]:
    return [x - origin, (x - origin) * (x - origin)]


_MOMENTS = trace(moments, 2)


class FusedBatchNorm(Pointwise):
    """bn in training. Each pass sums twice per channel, derives factors, and applies them."""

    description = "batch statistics, then one vector loop"
    waits = True

    def __init__(
        self, context: KernelContext, site: Site, nodes: Sequence[Node], links: Sequence[Link]
    ) -> None:
        super().__init__(context, site, nodes, links)
        assert isinstance(links[0], Affine)
        self._affine, self._op = links[0], links[0].op
        self.reads_input, self.is_redone = True, not (self.other_count or self.reads_output)
        self._batch = site.batch

    def backward_trace(self) -> Trace:
        return trace(self._with_sums, 2 + self.arity)

    def prepare(self, binding: Binding) -> list[Action]:
        return []

    def saved(self) -> dict[str, Saved]:
        if not self._keeps_gradient:
            return {}
        return {self._gradient_key: temporary(self._batch * self.input.size, backward=True)}

    def begin_forward(self, block: Block, x: Array) -> None:
        # About a value of the data itself, the squares sum to at most `count` times what they do
        # about the mean. float64 has the digits for that, however large the mean or odd the value.
        task, origin = block.task, self._origins[block.task.index]
        if block.first:
            task.copy(x[0, 0, :1], origin[None])
            task.clear(self._sums(task))
        task.each(_MOMENTS, [x, origin], sums=list(self._sums(task)))
        self._counts(block.binding)[task.index] = self._op.count(block.before + len(block))

    def whole_forward(self, binding: Binding, tasks: int) -> list[Action]:
        samples, count, origin = binding.y.columns, self._count(binding), self._origins[:1]
        (adding,), totals = self.context.tasks(1), self._totals
        adding.clear(totals)
        firsts, seconds = self.sums("sums", 2, self.input.channels)[:tasks].swapaxes(0, 1)
        parts = [self._counts(binding)[:tasks], self._origins[:tasks], origin, firsts, seconds]
        adding.each(about_one_origin, parts, sums=list(totals[:, 0]))
        actions: list[Action] = [Stage(self.context, [adding])]
        if (batch := binding.batch).shared:
            actions.append(lambda: self._merge_replicas(batch, samples, count, origin, totals))
        named = self._affine.named(binding)
        running = [named["running_mean"], named["running_var"]]
        (settling,) = self.context.tasks(1)
        settling.each(
            self._statistics,
            [count, origin, *totals, named["weight"], named["bias"], *running],
            [*running, self._row("inverse"), *self._affine.factors(self)],
        )
        return [*actions, Stage(self.context, [settling])]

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
        mean = batch.sum_over_replicas(totals[0] + mine * origin) / count
        first, second = totals
        second[:] = batch.sum_over_replicas(about_one_origin(mine, origin, mean, *totals)[1])
        first[:], origin[:] = 0, mean

    def begin_backward(self, block: Block, x: Array, y: Array, dy: Array) -> None:
        inputs, sums = [dy, y, *self.inputs(block, x)], list(self._sums(block.task))
        if block.first:
            block.task.clear(self._sums(block.task))
        if self.is_last:
            block.task.each(lambda *values: self._with_sums(*values)[-2:], inputs, sums=sums)
        else:
            self.write_gradients(block, self._with_sums, inputs, self._gradient(block), False, sums)

    def backward(
        self, block: Block, x: Array, y: Array, dy: Array, into: Array | None, add: bool
    ) -> Array:
        """A chain's last op still has its `dy`. Another has kept the gradient after its bn."""
        dx = block.output(into, *x.shape[1:]) if self.wants_dx else None
        corrections = [self._row("offset"), self._row("tilt")]
        if self.is_last:
            inputs = [dy, y, *self.inputs(block, x), *corrections]
            self.write_gradients(block, self._through, inputs, dx, add)
        elif dx is not None:
            inputs = [self._gradient(block), x, *self._affine.factors(self)[:2], *corrections]
            block.task.each(_through_statistics, inputs, [dx], [add])
        return dx

    def _with_sums(self, dy: Any, y: Any, x: Any, *operands: Any) -> list[Any]:
        mean = operands[self.other_count]
        gradient, *of_others = self.gradients(dy, y, x, *operands)
        return [gradient, *of_others, gradient, gradient * (x - mean)]

    def _through(self, dy: Any, y: Any, x: Any, *rest: Any) -> list[Any]:
        *operands, offset, tilt = rest
        mean, scale = operands[self.other_count : self.other_count + 2]
        gradient, *of_others = self.gradients(dy, y, x, *operands)
        return [_through_statistics(gradient, x, mean, scale, offset, tilt), *of_others]

    def after_backward(self, binding: Binding, tasks: int) -> list[Action]:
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
        """How many values of each channel the batch has."""
        samples = binding.y.columns
        return self.owned(("count", samples), 1, fill=self._op.count(samples), dtype=np.float64)

    def _add_up(self, tasks: int) -> tuple[Task, Array]:
        channels = self.input.channels
        (task,) = self.context.tasks(1)
        totals = self._totals
        task.clear(totals)
        for at, total in enumerate(totals):
            task.each(COPY, [self.sums("sums", 2, channels)[:tasks, at]], sums=[total[0]])
        return task, totals

    def _counts(self, binding: Binding) -> Array:
        """How many values of each channel each task has, as a column."""
        key = ("counts", binding.y.columns)
        return self.owned(key, self.context.most_tasks, 1, dtype=np.float64)

    @property
    def _totals(self) -> Array:
        return self.owned("totals", 2, 1, self.input.channels, dtype=np.float64)

    @property
    def _origins(self) -> Array:
        return self.sums("origin", self.input.channels)

    @property
    def _keeps_gradient(self) -> bool:
        return self.has_backward and self.wants_dx and not self.is_last

    @property
    def _gradient_key(self) -> str:
        return f"gradient after bn {self.place}"

    def _gradient(self, block: Block) -> Array | None:
        if not self._keeps_gradient:
            return None
        whole = self.space(block.binding, self._gradient_key, self._batch, *self.input.hwc)
        return whole[block.samples]

    def _row(self, name: str) -> Array:
        return self.owned(name, 1, self.input.channels)

    def _sums(self, task: Task) -> Array:
        return self.sums("sums", 2, self.input.channels)[task.index]


def about_one_origin(count: Any, own: Any, origin: Any, first: Any, second: Any) -> tuple[Any, Any]:
    shift = own - origin
    return first + count * shift, second + shift * (2 * first + count * shift)


def _through_statistics(
    gradient: Any, x: Any, mean: Any, scale: Any, offset: Any, tilt: Any
) -> Any:
    return (gradient - offset - (x - mean) * tilt) * scale


def _corrections(count: Any, inverse: Any, first: Any, second: Any) -> tuple[Any, Any]:
    """What the mean's and the variance's dependence on x take from the gradient."""
    reciprocal = np.where(count > 1, 1 / count, 0)
    return first * reciprocal, second * inverse * inverse * reciprocal
