"""full_connect: three products, each split so that no two tasks write one result."""

import numpy as np

from will.backends.cpu.jit.sizes import even_parts
from will.backends.cpu.microkernels.each import COPY
from will.backends.cpu.tasks import KernelContext, Stage, Task
from will.backends.rules import kernel_rule
from will.base.arrays import Array
from will.layers.full_connect import FullConnect
from will.matrix import Matrix
from will.plan.kernel import Action, Binding, Kernel, Site


@kernel_rule
def dense_rule(context: KernelContext, site: Site) -> Kernel | None:
    return Dense(context, site) if type(site.chain[0].op) is FullConnect else None


class Dense(Kernel):
    description = "tiled product"
    reads_output = False

    def __init__(self, context: KernelContext, site: Site) -> None:
        self.context, self.nodes = context, (site.chain[0],)

    def forward(self, binding: Binding) -> list[Action]:
        named = binding.parameters.of(self.nodes[0])
        tasks, bias = self._tasks(binding), named["bias"].tensor[0] if "bias" in named else None
        _multiply(tasks, _rows(binding.inputs[0]), named["weight"].tensor, _rows(binding.y), bias)
        return [Stage(self.context, tasks)]

    def backward(self, binding: Binding) -> list[Action]:
        tasks, dy = self._tasks(binding), _rows(binding.dy)
        gradients = binding.parameters.gradients_of(self.nodes[0])
        x = _rows(binding.inputs[0])
        if "weight" in gradients:
            for task, reads in zip(tasks, even_parts(x.shape[1], len(tasks)), strict=False):
                task.multiply(x.T[reads], dy, gradients["weight"].tensor[reads])
        if "bias" in gradients:
            tasks[-1].clear(gradients["bias"].tensor)
            tasks[-1].each(COPY, [dy], sums=[gradients["bias"].tensor[0]])
        if dx := binding.dx[0]:
            weight = binding.parameters.of(self.nodes[0])["weight"].tensor
            _multiply(tasks, dy, weight.T, _rows(dx.matrix), add=dx.add)
        return [Stage(self.context, tasks)]

    def _tasks(self, binding: Binding) -> list[Task]:
        x, y = binding.inputs[0], binding.y
        work = x.tensor.size * self.context.vectors(y.rows)
        return self.context.tasks(self.context.task_count(work, overhead=x.tensor.size))


def _multiply(
    tasks: list[Task], a: Array, b: Array, c: Array, bias: Array | None = None, add: bool = False
) -> None:
    """Split by columns where there are enough, so that each task reads only some of the weights."""
    lanes = tasks[0].target.lanes
    by_columns = b.shape[1] >= 2 * lanes * len(tasks) or len(a) < len(tasks)
    shares = (
        even_parts(b.shape[1], len(tasks), lanes) if by_columns else even_parts(len(a), len(tasks))
    )
    for task, share in zip(tasks, shares, strict=False):
        rows, columns = (np.s_[:], share) if by_columns else (share, np.s_[:])
        first = None if bias is None else bias[columns]
        task.multiply(a[rows], b[:, columns], c[rows, columns], first, add)


def _rows(matrix: Matrix) -> Array:
    return matrix.array.T
