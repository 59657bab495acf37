"""One kernel, generated from the solvers' own formulas, that updates the whole parameter block."""

from collections.abc import Sequence
from typing import Any

from will.backends.cuda import lowering
from will.backends.cuda.toolbox import Toolbox
from will.plan.kernel import Action
from will.plan.update import Update

MOST_UPDATES = 16
"""The most updates in one kernel, whose arguments must fit in 4 KB."""


def fused_update(tools: Toolbox, updates: Sequence[Update]) -> Action:
    """One launch for all the updates, each of which must have a trace."""
    declared: list[str] = []
    arguments: list[Any] = []
    loops: list[str] = []
    for at, update in enumerate(updates):
        assert update.trace is not None
        blocks = [update.weight, update.gradient, *update.state]
        operands = [*blocks, *update.scalars]
        names = [f"a{place}" for place in range(len(operands))]
        lines, results = lowering.statements(update.trace, names)
        reads = [
            f"const real {name} = {name}_{at}[{'i' if place < len(blocks) else 0}];"
            for place, name in enumerate(names)
        ]
        targets = [names[0], *names[2 : len(blocks)]]
        writes = [f"{t}_{at}[i] = {result};" for t, result in zip(targets, results, strict=True)]
        loops.append(lowering.block(f"FOR_EACH(i, count_{at})", reads + lines + writes))
        declared += [*(f"real* {name}_{at}" for name in names), f"int64 count_{at}"]
        arguments += [*operands, update.weight.tensor.size]
    launch = tools.compile(lowering.block(f"KERNEL update({', '.join(declared)})", loops))
    return launch("update", max(update.weight.tensor.size for update in updates), *arguments)
