"""Runs one trial: an ordinary training run that reports its scores and never sees test data."""

from __future__ import annotations

import copy
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from will.builder.settings import Settings
from will.data.dataset import Data
from will.data.schema import Schema
from will.errors import Diverged, InputError, OutOfMemory, WillError, lack_of_memory
from will.experiment.experiment import Experiment
from will.experiment.fitting import Fitting
from will.experiment.sizing import sized_for_training
from will.runtime.score import Score
from will.search.shared_data import SharingConfig
from will.search.study import DIVERGED, OUT_OF_MEMORY, PRUNED, REFUSED, Trial
from will.training.events import EpochDone, Event, TrainingDone
from will.training.runs import Runs
from will.training.signals import Stop


class _OneRun(Runs):
    def __init__(self, runs: Runs, folder: Path, recorded: list[str]) -> None:
        super().__init__(runs.files, folder.parent)
        self._folder, self._recorded = folder, recorded

    def new_folder(self, prefix: str = "") -> Path:
        self._folder.mkdir(parents=True, exist_ok=True)
        return self._folder

    def files_seen_from(self, folder: Path) -> list[str]:
        return self._recorded


@dataclass(frozen=True, eq=False)
class TrialConfig(SharingConfig):
    """A trial's config, with which a run writes in `folder` and nowhere else."""

    folder: Path = Path()
    recorded: tuple[str, ...] = ()
    """The stack's files, as seen from where the best trial's run is kept."""

    @cached_property
    def settings(self) -> Settings:
        settings = super().settings
        run = copy.copy(settings.run)
        run.save_file = run.save_format = run.save_epoch = None
        run.tensorboard = False
        return replace(settings, run=run)

    @property
    def runs(self) -> Runs:
        return _OneRun(super().runs, self.folder, list(self.recorded))


class _Pruned(Exception):
    pass


class Incomparable(InputError):
    """A searched value changes what the score measures. This ends the search."""


def run_trial(
    trial: Trial,
    experiment: Experiment,
    load: Callable[[SharingConfig, Schema | None], Data],
    should_prune: Callable[[int, float], bool],
    would_lead: Callable[[], bool],
    stop: Stop,
) -> None:
    """Fills in the trial. Failures that other values may avoid are its state; others are raised."""
    began = time.perf_counter()

    def take(score: Score, metric: str) -> float:
        if not math.isfinite(value := float(score.metrics[metric])):
            raise Diverged(f"the validation {metric} is {value}")
        trial.score, trial.loss = value, float(score.loss)
        return value

    def watch(event: Event) -> None:
        if not isinstance(event, EpochDone):
            return
        trial.epochs += 1
        trial.train_seconds += event.train_seconds
        if "validation" in event.scores:
            trial.curve.append(
                (trial.epochs, score := take(event.scores["validation"], event.metric))
            )
            if should_prune(trial.epochs, score) and event.epoch < event.epochs:
                raise _Pruned

    def is_kept(done: TrainingDone) -> bool:
        take(done.scores["validation"], done.metric)
        trial.parts = [
            part if math.isfinite(part.score) else part._replace(score=0.0, samples=0)
            for part in done.parts
        ]
        return would_lead()

    try:
        experiment = sized_for_training(experiment)
        config = experiment.config
        assert isinstance(config, SharingConfig)
        trial.device = config.backend.describe()
        Fitting(experiment, [watch], stop=stop, is_kept=is_kept).run(partial(load, config))
    except _Pruned:
        trial.state = PRUNED
    except (WillError, MemoryError) as error:
        if not (state := _state_after(error)):
            raise
        message = lack_of_memory(error) if isinstance(error, MemoryError) else str(error)
        trial.state, trial.error = state, message.partition("\n")[0]
        trial.score = trial.loss = None
    trial.seconds = time.perf_counter() - began


def _state_after(error: BaseException) -> str | None:
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, OutOfMemory | MemoryError):
            return OUT_OF_MEMORY
        cause = cause.__cause__
    if isinstance(error, Diverged):
        return DIVERGED
    is_refusal = isinstance(error, InputError) and not isinstance(error, Incomparable)
    return REFUSED if is_refusal else None
