"""What training tells its listeners."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from will.runtime.evaluation import Score


@dataclass(frozen=True)
class EpochStarted:
    epoch: int
    """Counted from 1."""
    epochs: int
    samples: int
    done: int = 0
    """Of those samples, how many were trained on before the run was resumed."""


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
    best_epoch: int | None = None
    """The epoch with the lowest loss so far, whose weights are in best.safetensors."""
    best_by: str | None = None
    """Whose loss that is: validation, else test, else train."""

    def to_json(self) -> dict[str, Any]:
        """A row of the history. Figures that were not measured are absent, but for the test's."""
        names = ("epoch", "learn_rate", "train_loss", "train_seconds")
        row = {name: getattr(self, name) for name in names}
        row |= {"test_loss": None, "test_accuracy": None}
        for name, score in self.scores.items():
            row |= figures(name, score)
        return row | {"best_epoch": self.best_epoch, "best_by": self.best_by}


def figures(data_set: str, score: Score) -> dict[str, float]:
    """`validation_loss` and so on. `train_loss` is taken: it is the mean of an epoch's steps."""
    prefix = "train_eval" if data_set == "train" else data_set
    found = {name: getattr(score, name) for name in ("loss", "accuracy", "mae", "rmse", "r2")}
    return {f"{prefix}_{name}": float(value) for name, value in found.items() if value is not None}


@dataclass(frozen=True)
class TrainingDone:
    history: list[dict[str, Any]]
    """Each epoch's `to_json`."""
    scores: dict[str, Score]
    """Of the weights that the run leaves."""
    run_dir: Path | None
    checkpoint: Path | None
    stopped_early: bool = False
    """If so, the run leaves its best weights; otherwise its last."""


Event = EpochStarted | StepsDone | EpochDone | TrainingDone
Listener = Callable[[Event], None]
