"""Where a run stands. With the weights and the solver's state, it is all that resuming needs."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from will.errors import InputError
from will.training.metric import METRICS, merit

_LARGEST = 2**53
_NAME_LISTS = ("files", "overrides", "frozen")
_OPTIONAL = ("files", "overrides", "metric", "result", "refits", "best_figures")


@dataclass
class RunState:
    """The `will_progress` of last.safetensors. The names are part of the checkpoint format."""

    stack: str = ""
    """The stems of the run's INI files."""
    files: list[str] = field(default_factory=list)
    """Those files, as seen from the run's folder. Format 1 may lack this and the next."""
    overrides: list[str] = field(default_factory=list)
    """The keys of its config that those files did not decide."""
    started_from: str = ""
    """The file of its first weights. Like `saved_to`, it is compared and never opened."""
    saved_to: str = ""
    frozen: list[str] = field(default_factory=list)
    """The ops that `freeze_loaded` froze."""
    data: dict[str, str] = field(default_factory=dict)
    """A fingerprint of each data set."""
    epochs: int = 0
    epoch: int = 0
    """The number of finished epochs."""
    step: int = 0
    steps_per_epoch: int = 0
    samples: int = 0
    """The samples done in the unfinished epoch. `loss_sum` and `seconds` are that epoch's too."""
    loss_sum: float = 0.0
    seconds: float = 0.0
    best_epoch: int = 0
    """0 while there is none."""
    best_loss: float = 0.0
    """The best epoch's loss."""
    best_score: float = 0.0
    """The best epoch's `metric`. Earlier formats lack some of the fields from here on."""
    best_figures: dict[str, float | None] = field(default_factory=dict)
    """The validation figures to expect of the best epoch. Its own row flatters it."""
    metric: str = "loss"
    result: str = "last"
    best_by: str = ""
    stopped_early: bool = False
    refits: bool = False
    """Whether a refit follows the last epoch. Until its file exists, the run has no result."""
    history: list[dict[str, Any]] = field(default_factory=list)

    @property
    def finished(self) -> bool:
        return self.stopped_early or self.epoch >= self.epochs

    @property
    def position(self) -> str:
        if self.samples:
            return f"step {self.step}, in epoch {self.epoch + 1} of {self.epochs}"
        return f"epoch {self.epoch} of {self.epochs}"

    @property
    def leaves_best(self) -> bool:
        """Whether the run's result is its best weights, and not its last."""
        return bool(self.best_epoch) and (self.stopped_early or self.result == "best")

    @property
    def result_epoch(self) -> int:
        return self.best_epoch if self.leaves_best else self.epoch

    @property
    def lowest_loss(self) -> float:
        """The lowest loss so far on the data that chooses the best epoch."""
        losses = (row.get(f"{self.best_by}_loss") for row in self.history)
        return min((loss for loss in losses if loss is not None), default=math.inf)

    def offer_best(self, epoch: int, score: float, loss: float) -> None:
        """Among epochs with the same score, the lower loss wins, and then the earlier."""
        best = merit(self.metric, self.best_score), self.best_loss
        if not self.best_epoch or (merit(self.metric, score), loss) < best:
            self.best_epoch, self.best_score, self.best_loss = epoch, float(score), float(loss)

    def out_of_patience(self, early_stop: int, since: int) -> bool:
        """Epochs up to `since`, where the run's last stage starts, do not count."""
        return bool(self.best_epoch) and 0 < early_stop <= self.epoch - max(self.best_epoch, since)

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"history": list(self.history)}

    @classmethod
    def from_json(cls, stored: dict[str, Any], path: Path) -> RunState:
        """`stored` may come from a stranger. Keys that a later release adds are ignored."""
        blank = vars(cls())
        later = {key: blank[key] for key in _OPTIONAL} | {"best_score": stored.get("best_loss")}
        stored = later | stored
        wrong = [key for key in blank if not _is_like(stored.get(key), blank[key])]
        if not wrong:
            state = cls(**{key: stored[key] for key in blank})
            wrong = [key for key, valid in state._contents_are_valid().items() if not valid]
        if wrong:
            raise InputError(
                f"{path}: it is no record of a run, since its {wrong[0]} is missing or wrong; "
                "to use its weights, name it with -m"
            )
        return state

    def _contents_are_valid(self) -> dict[str, bool]:
        return {
            **{key: all(isinstance(name, str) for name in vars(self)[key]) for key in _NAME_LISTS},
            "history": len(self.history) == self.epoch
            and all(_is_row(row, epoch) for epoch, row in enumerate(self.history, 1)),
            "best_figures": all(v is None or type(v) is float for v in self.best_figures.values()),
            "best_epoch": self.best_epoch <= self.epoch,
            "metric": self.metric in METRICS,
        }


def _is_like(value: Any, example: Any) -> bool:
    if type(value) is not type(example):
        return False
    if isinstance(value, float):
        return abs(value) < float("inf")
    return not isinstance(value, int) or 0 <= value < _LARGEST


def _is_row(row: Any, epoch: int) -> bool:
    return (
        isinstance(row, dict)
        and _is_like(row.get("epoch"), 0)
        and row["epoch"] == epoch
        and all(_is_like(row.get(key), 0.0) for key in ("train_loss", "train_seconds"))
        and {"learn_rate", "test_loss", "test_accuracy", "best_epoch"} <= row.keys()
        and row.get("best_by") in ("validation", "test", "train")
        and all(
            value is None or isinstance(value, float) or _is_like(value, 0)
            for key, value in row.items()
            if key != "best_by"
        )
    )
