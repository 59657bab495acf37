"""A run's status, gathered from its events."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from will.runtime.score import Score
from will.training.events import EpochDone, TrainingDone


@dataclass
class Status:
    state: str = "starting"
    earlier: Sequence[dict[str, Any]] = ()
    latest: EpochDone | None = None
    scores: Mapping[str, Score] = field(default_factory=dict)
    scored_epoch: int = 0
    metric: str = "loss"

    @property
    def history(self) -> list[dict[str, Any]]:
        return [*self.earlier, *([self.latest.to_json()] if self.latest else [])]

    def after_epoch(self, event: EpochDone) -> None:
        self.state, self.earlier, self.latest = "training", event.earlier, event
        self.metric = event.metric
        if event.scores:
            self.scores, self.scored_epoch = event.scores, event.epoch

    def after_training(self, event: TrainingDone) -> None:
        self.state = "stopped early" if event.stopped_early else "finished"
        self.earlier, self.latest, self.scores = event.history, None, event.scores
        self.scored_epoch, self.metric = event.epoch, event.metric
