"""What training tells its listeners."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from will.evaluation import Score


@dataclass(frozen=True)
class EpochStarted:
    epoch: int
    """Counted from 1."""
    epochs: int
    samples: int


@dataclass(frozen=True)
class StepsDone:
    """One step, or several on a device that is not asked after each."""

    epoch: int
    step: int
    """Steps so far, in the whole run."""
    samples: int
    """Samples so far, in this epoch."""
    loss: float
    """Their mean loss."""


@dataclass(frozen=True)
class EpochDone:
    epoch: int
    epochs: int
    learn_rate: float | None
    """Of its first step; None for a solver that has no rate."""
    train_samples: int
    train_loss: float
    train_seconds: float
    scores: dict[str, Score]
    """By data set (train, validation, test), for those that were evaluated."""
    earlier: tuple[dict[str, Any], ...] = ()
    """The `to_json` of each earlier epoch, also of those before the run was resumed."""

    def to_json(self) -> dict[str, Any]:
        names = ("epoch", "learn_rate", "train_loss", "train_seconds")
        row = {name: getattr(self, name) for name in names}
        test = self.scores.get("test")
        return row | {"test_loss": test and test.loss, "test_accuracy": test and test.accuracy}


@dataclass(frozen=True)
class TrainingDone:
    history: list[dict[str, Any]]
    """Each epoch's `to_json`."""
    scores: dict[str, Score]
    """Of the weights that the run leaves."""
    run_dir: Path | None
    checkpoint: Path | None


Event = EpochStarted | StepsDone | EpochDone | TrainingDone
Listener = Callable[[Event], None]
