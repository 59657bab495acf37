"""bn in training, fused with the pointwise ops that follow it.

The batch's sums are gathered by the tasks; what follows from them, for each channel, is numpy's.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from will.backends.cpu.parts.base import Block
from will.backends.cpu.parts.pointwise import Affine, Link, Pointwise
from will.backends.cpu.tasks import Crew, Task
from will.devices import Array
from will.expression import Trace, trace
from will.net import Node
from will.plan.kernel import Action, Binding, Site

_MOMENTS = trace(lambda x, origin: (x - origin, (x - origin) * (x - origin)), 2)


class Normalising(Pointwise):
    description = "batch statistics, then one vector loop"
    sweeps = 2  # the first gathers sums, and the second needs them

    def __init__(
        self, crew: Crew, site: Site, nodes: Sequence[Node], links: Sequence[Link]
    ) -> None:
        super().__init__(crew, site, nodes, links)
        assert isinstance(links[0], Affine)
        self._affine, self._op = links[0], links[0].op
        self._inverse_deviation: Array = None

    def backward_trace(self) -> Trace:
        return trace(self._sums_of_gradient, 3 + self.arity)

    def prepare(self, binding: Binding) -> list[Action]:
        return []

    def before_forward(self, binding: Binding) -> list[Action]:
        x = binding.inputs[0].tensor
        # Sums about a value of the data itself do not cancel, however large the mean.
        origin = x[0, 0, 0]
        shares = self.crew.split(len(x), len(x) * self.work)
        for task, samples in shares:
            task.clear(self._sums(task))
            for start in range(samples.start, samples.stop, self.most_samples):
                some = x[start : min(start + self.most_samples, samples.stop)]
                task.each(_MOMENTS, [some, origin], sums=list(self._sums(task)))
        named = {key: m.tensor[0] for key, m in binding.parameters.of(self.nodes[0]).items()}
        batch, mine, momentum = binding.batch, self._op.count(len(x)), self._op.bn_momentum

        def take_statistics() -> None:
            mean, variance = named["running_mean"], named["running_var"]
            if (count := self._op.count(batch.total)) > 1:
                sums, about = self._total(len(shares)), origin.astype(np.float64)
                sums[1] += about * (2 * sums[0] + mine * about)
                sums[0] += mine * about
                mean, square = batch.sum_over_replicas(sums) / count
                variance = np.maximum(square - mean * mean, 0)
                named["running_mean"] += momentum * (mean - named["running_mean"])
                unbiased = variance * (count / (count - 1))
                named["running_var"] += momentum * (unbiased - named["running_var"])
            self._per_channel()[0] = mean
            self._inverse_deviation = self._affine.aim(self, named, mean, variance)

        return [self.crew.stage(shares), take_statistics, *super().before_forward(binding)]

    def backward(
        self, block: Block, x: Array, y: Array, dy: Array, into: Array | None, add: bool
    ) -> Array:
        inputs, task = [dy, y, *self.inputs(block, x)], block.task
        mean, offset, tilt = self._per_channel()
        if block.sweep == 0:
            if block.first:
                task.clear(self._sums(task))
            task.each(self._sums_of_gradient, [*inputs, mean], sums=list(self._sums(task)))
            return None
        scale = self._affine.factors(self)[0]
        self.write_gradients(block, self._through, [*inputs, mean, offset, tilt, scale], into, add)
        return into

    def _sums_of_gradient(self, dy: Any, y: Any, x: Any, *rest: Any) -> tuple[Any, Any]:
        *operands, mean = rest
        gradient = self.gradients(dy, y, x, *operands)[0]
        return gradient, gradient * (x - mean)

    def _through(self, dy: Any, y: Any, x: Any, *rest: Any) -> list[Any]:
        *operands, mean, offset, tilt, scale = rest
        gradient, *of_others = self.gradients(dy, y, x, *operands)
        return [(gradient - offset - (x - mean) * tilt) * scale, *of_others]

    def after_sweep(self, binding: Binding, tasks: int, sweep: int) -> list[Action]:
        gradients, batch = binding.parameters.gradients_of(self.nodes[0]), binding.batch

        def take_sums() -> None:
            sums, corrections = self._total(tasks), self._per_channel()[1:]
            sums[1] *= self._inverse_deviation
            gradients["bias"].tensor[0], gradients["weight"].tensor[0] = sums
            count = self._op.count(batch.total)
            corrections[:] = batch.sum_over_replicas(sums) / count if count > 1 else 0
            corrections[1] *= self._inverse_deviation

        return [take_sums] if sweep == 0 else []

    def _rows(self, name: str, *counts: int) -> Array:
        channels = self.input.channels
        return self.owned(name, *counts, -(-channels // 16) * 16)[..., :channels]

    def _per_channel(self) -> Array:
        """The mean, and the two corrections that the statistics make to the gradient."""
        return self._rows("per channel", 3)

    def _sums(self, task: Task) -> Array:
        return self._rows("sums", self.crew.threads, 2)[task.index]

    def _total(self, tasks: int) -> Array:
        return self._rows("sums", self.crew.threads, 2)[:tasks].sum(axis=0, dtype=np.float64)
