"""The rule for bn."""

import numpy as np

from will.activations.batch_norm import BatchNorm
from will.backends.cuda import lowering
from will.backends.cuda.toolbox import Toolbox, source, summing_threads
from will.backends.rules import kernel_rule
from will.base.arrays import Array
from will.ops.base import Batch, Saved
from will.plan.kernel import Action, Binding, Kernel, Site


@kernel_rule
def batch_norm(tools: Toolbox, site: Site) -> Kernel | None:
    op = site.chain[0].op
    return _BatchNorm(tools, site, op) if type(op) is BatchNorm else None


class _BatchNorm(Kernel):
    """bn. It sums over replicas exactly as the reference does, so replicas may mix the two."""

    description = "CUDA, summing in double"
    reads_output = False

    def __init__(self, tools: Toolbox, site: Site, op: BatchNorm) -> None:
        self.nodes = (site.chain[0],)
        self._tools, self._op, self._width = tools, op, op.features.size
        self._trains = site.trains(site.chain[0])
        self._code = lowering.constants(
            WIDTH=self._width, EPSILON=op.bn_epsilon, MOMENTUM=op.bn_momentum
        ) + source("batch_norm")

    def saved(self) -> dict[str, Saved]:
        return self._op.saved()

    def forward(self, binding: Binding) -> list[Action]:
        launch, own = self._tools.compile(self._code), binding.parameters.of(self.nodes[0])
        x, count, width = binding.inputs[0], binding.y.tensor.size, self._width
        statistics = (binding.saved["mean"], binding.saved["inverse_deviation"])
        running = (own["running_mean"], own["running_var"])
        (parts, _), (sums, squares) = self._scratch(count)
        stages = [
            (earlier, total, self._tools.sum_parts(parts, width, total, None))
            for earlier, total in ((None, sums), (sums, squares))
        ]

        def measure() -> None:
            population = self._population(binding.batch)
            for earlier, total, sum_parts in stages if population else ():
                launch("bn_parts", parts.size, x, earlier, population, parts, parts.size, count)()
                sum_parts()
                _sum_over_replicas(total, binding.batch)
            launch("bn_statistics", width, sums, squares, population, *running, *statistics)()

        scaling = (*statistics, own["weight"], own["bias"])
        return [measure, launch("bn_forward", count, x, *scaling, binding.y, count)]

    def backward(self, binding: Binding) -> list[Action]:
        launch, node = self._tools.compile(self._code), self.nodes[0]
        weight = binding.parameters.of(node)["weight"]
        gradients = binding.parameters.gradients_of(node)
        count, (dx,) = binding.y.tensor.size, binding.dx
        statistics = (binding.saved["mean"], binding.saved["inverse_deviation"])
        values = (binding.inputs[0], binding.dy, *statistics)
        parts, sums = self._scratch(count)
        threads = parts[0].size
        actions = [launch("bn_gradient_parts", threads, *values, *parts, threads, count)]
        for name, part, total in zip(("bias", "weight"), parts, sums, strict=True):
            actions.append(self._tools.sum_parts(part, self._width, total, gradients.get(name)))

        def finish() -> None:
            population = self._population(binding.batch)
            for total in sums if population else ():
                _sum_over_replicas(total, binding.batch)
            if dx:
                launch("bn_backward", count, *values, weight, *sums, population, *dx, count)()

        return [*actions, finish]

    def _population(self, batch: Batch) -> int:
        count = self._op.count(batch.total)
        return count if self._trains and count > 1 else 0

    def _scratch(self, count: int) -> tuple[list[Array], list[Array]]:
        """Two rows of parts, and two of their sums."""
        parts = self._tools.scratch("parts", 2 * summing_threads(count, self._width), np.float64)
        sums = self._tools.scratch("sums", 2 * self._width, np.float64)
        return list(parts.reshape(2, -1)), list(sums.reshape(2, -1))


def _sum_over_replicas(sums: Array, batch: Batch) -> None:
    total = batch.sum_over_replicas(sums)
    if total is not sums:
        sums[...] = total
