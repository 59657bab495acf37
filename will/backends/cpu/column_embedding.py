"""column_embedding: the steps are summed once for each batch, so a number reads just two rows."""

import numpy as np

from will.backends.cpu.microkernels.lookup import lookup
from will.backends.cpu.tasks import KernelContext, Stage
from will.backends.rules import kernel_rule
from will.base.arrays import Array
from will.layers.column_embedding import ColumnEmbedding
from will.matrix import Matrix
from will.plan.kernel import Action, Binding, Kernel, Site


@kernel_rule
def column_embedding_rule(context: KernelContext, site: Site) -> Kernel | str | None:
    node = site.chain[0]
    if type(op := node.op) is not ColumnEmbedding:
        return None
    if site.training and site.sources(node)[0] in site.with_gradient:
        return "its input needs a gradient"
    return _Columns(context, site, op)


class _Columns(Kernel):
    description = "interpolated and scattered rows"
    reads_output = False

    def __init__(self, context: KernelContext, site: Site, op: ColumnEmbedding) -> None:
        self.context, self.nodes, self._op = context, (site.chain[0],), op
        self._passed = op.passed(np.linspace(0, 1, op.bins + 1)).astype(np.float32)
        self._edges = context.zeros((op.bins + 1) * op.writes.ranks.stop).reshape(op.bins + 1, -1)
        """The vectors at the bins' edges; in the backward pass, their gradients."""

    def forward(self, binding: Binding) -> list[Action]:
        op, x, y = self._op, binding.inputs[0].array.T, binding.y.array.T
        tables = self._tables(binding.parameters.of(self.nodes[0]))
        stages: list[Action] = []
        if "steps" in tables:
            [task] = self.context.tasks(1)
            task.multiply(self._passed, tables["steps"], self._edges)
            stages.append(Stage(self.context, [task]))
        shares = self.context.split(len(x), 8 * x.size)
        for task, rows in shares:
            ranks, categories, words, plain = (
                (x[rows, read], y[rows, written])
                for read, written in zip(op.reads, op.writes, strict=True)
            )
            if "steps" in tables:
                task.calls.append(lookup("ranks", *ranks, self._edges))
            if "categories" in tables:
                task.calls.append(lookup("ids", *categories, tables["categories"]))
            if "words" in tables:
                task.clear(words[1])
                task.calls.append(lookup("bag", *words, tables["words"]))
            if plain[0].size:
                task.copy(*plain)
        return [*stages, self.context.stage(shares)]

    def backward(self, binding: Binding) -> list[Action]:
        """Each table has one task, so that its sums keep their order."""
        op, x, dy = self._op, binding.inputs[0].array.T, binding.dy.array.T
        gradients = self._tables(binding.parameters.gradients_of(self.nodes[0]))
        tasks = self.context.tasks(self.context.task_count(8 * x.size))
        ranks, categories, words, _ = (
            (x[:, read], dy[:, written]) for read, written in zip(op.reads, op.writes, strict=True)
        )
        if "steps" in gradients:
            tasks[0].clear(self._edges)
            tasks[0].calls.append(lookup("ranks", *ranks, self._edges, backward=True))
            tasks[0].multiply(self._passed.T, self._edges, gradients["steps"])
        for name, kind, (ids, of_y) in (("categories", "ids", categories), ("words", "bag", words)):
            if name in gradients:
                tasks[-1].clear(gradients[name].reshape(1, -1))
                tasks[-1].calls.append(lookup(kind, ids, of_y, gradients[name], backward=True))
        return [Stage(self.context, tasks)]

    def _tables(self, named: dict[str, Matrix]) -> dict[str, Array]:
        declared = self.nodes[0].parameters
        return {name: each.tensor.reshape(declared[name].shape) for name, each in named.items()}
