"""The stages of a run, which differ in the layers that `freeze_fraction` still holds frozen."""

import math
from dataclasses import dataclass

from will.net import Net


@dataclass(frozen=True)
class TrainingStage:
    """Epochs `start + 1` to `stop`. Schedules and the solver's state begin anew in each."""

    start: int
    stop: int
    waiting: frozenset[str] = frozenset()
    """The ops that are frozen now, and are not in the last stage."""


def stages_of(net: Net, epochs: int) -> list[TrainingStage]:
    """The run's stages: at least one, and in each some layer learns."""
    thaws = {
        node: math.floor(round(net.layers[node.layer].freeze_fraction * epochs, 9))
        for node in net.nodes
        if node.learns and not node.tied_to
    }
    thaws = {node: min(epoch, epochs - 1) for node, epoch in thaws.items()}
    starts = sorted(set(thaws.values())) or [0]
    return [
        TrainingStage(
            start if at else 0, stop, frozenset(n.name for n, e in thaws.items() if e > start)
        )
        for at, (start, stop) in enumerate(zip(starts, [*starts[1:], epochs], strict=True))
    ]


def stage_after(stages: list[TrainingStage], epoch: int) -> TrainingStage:
    """The stage that is due when `epoch` epochs are done; at the end, the last."""
    return next((stage for stage in stages if epoch < stage.stop), stages[-1])
