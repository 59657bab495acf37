"""embedding: on the CPU, scattered sums run in a fixed order, so the ids need no sorting."""

import numpy as np

from will.backends.cpu.tasks import KernelContext
from will.backends.rules import kernel_rule
from will.layers.embedding import Embedding
from will.plan.kernel import Action, Binding, Kernel, Site


@kernel_rule
def embedding_rule(context: KernelContext, site: Site) -> Kernel | None:
    op = site.chain[0].op
    return _Lookup(site, op) if type(op) is Embedding else None


class _Lookup(Kernel):
    description = "row copies and scattered sums"
    reads_output = False

    def __init__(self, site: Site, op: Embedding) -> None:
        self.nodes, self._table_shape = (site.chain[0],), op.table_shape
        self.scratch_bytes = site.training * site.batch * op.output.size * np.intp().itemsize

    def forward(self, binding: Binding) -> list[Action]:
        table = binding.parameters.of(self.nodes[0])["weight"].tensor.reshape(self._table_shape)
        ids = binding.inputs[0].tensor.reshape(-1)
        y = binding.y.tensor.reshape(len(ids), -1)
        # The ids were checked with the data. Checking them here would cost a copy of the output.
        return [lambda: table.take(ids, axis=0, out=y, mode="clip")]

    def backward(self, binding: Binding) -> list[Action]:
        gradient = binding.parameters.gradients_of(self.nodes[0])["weight"].tensor.reshape(-1)
        ids, dy = binding.inputs[0].tensor.reshape(-1, 1), binding.dy.tensor.reshape(-1)
        width = self._table_shape[1]

        def run() -> None:
            gradient.fill(0)
            np.add.at(gradient, (ids * width + np.arange(width)).reshape(-1), dy)  # fast if flat

        return [run]
