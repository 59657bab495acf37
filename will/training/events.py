"""What training tells its listeners."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from will.runtime.score import Score
from will.training.crossfit import PartScore


@dataclass(frozen=True)
class EpochStarted:
    epoch: int
    """Counted from 1."""
    epochs: int
    samples: int
    done: int = 0
    """The samples of this epoch that were trained on before the run was resumed."""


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
    """The rate of the epoch's first step; None for a solver that has no rate."""
    train_samples: int
    train_loss: float
    train_seconds: float
    scores: dict[str, Score]
    """The score of each data set (train, validation, test) that was evaluated."""
    earlier: tuple[dict[str, Any], ...] = ()
    """The `to_json` of each earlier epoch, also of those before the run was resumed."""
    best_epoch: int | None = None
    """The epoch with the best `metric` so far, whose weights are in best.safetensors."""
    best_by: str | None = None
    """The data that chooses the best epoch: validation, else train."""
    metric: str = "loss"

    def to_json(self) -> dict[str, Any]:
        """A row of the history. Figures that were not measured are absent, but for the test's."""
        names = ("epoch", "learn_rate", "train_loss", "train_seconds")
        row = {name: getattr(self, name) for name in names}
        row |= {"test_loss": None, "test_accuracy": None}
        for name, score in self.scores.items():
            row |= score.figures(prefix_of(name))
        return row | {"best_epoch": self.best_epoch, "best_by": self.best_by}


def prefix_of(data_set: str) -> str:
    """The prefix of a set's figures. `train_loss` is taken: it is the mean of an epoch's steps."""
    return "train_eval" if data_set == "train" else data_set


@dataclass(frozen=True)
class TrainingDone:
    history: list[dict[str, Any]]
    """Each epoch's `to_json`."""
    scores: dict[str, Score]
    """The scores of the run's result."""
    run_dir: Path | None
    checkpoint: Path | None
    stopped_early: bool = False
    metric: str = "loss"
    epoch: int = 0
    """The epoch whose weights are the run's result: its last or its best."""
    folds: Sequence[Score] = ()
    """Each net's score on its own fold."""
    parts: Sequence[PartScore] = ()


Event = EpochStarted | StepsDone | EpochDone | TrainingDone
Listener = Callable[[Event], None]
