"""The record of a search, as study.json stores it. docs/reference/formats.md has the format."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from will.base.files import PATIENCE, decode, read_bytes, write_atomically
from will.errors import InputError
from will.training.crossfit import PartScore
from will.training.metric import HIGHER_IS_BETTER, METRICS, merit

FORMAT_VERSION = 1
COMPLETE, PRUNED, DIVERGED = "complete", "pruned", "diverged"
OUT_OF_MEMORY, REFUSED = "out_of_memory", "refused"
STATES = (COMPLETE, PRUNED, DIVERGED, OUT_OF_MEMORY, REFUSED)
"""The states, in the order of the ranking."""


@dataclass
class Trial:
    number: int
    """Counted from 1."""
    values: dict[str, str]
    state: str = COMPLETE
    score: float | None = None
    """The metric on the validation data: of the run's result, or when it was pruned."""
    loss: float | None = None
    """The validation loss that goes with the score."""
    curve: list[tuple[int, float]] = field(default_factory=list)
    """The score after each epoch that was evaluated."""
    epochs: int = 0
    seconds: float = 0.0
    train_seconds: float = 0.0
    device: str = ""
    rank: int = 0
    error: str = ""
    parts: list[PartScore] = field(default_factory=list)
    """A complete trial's score on each part of the validation data; no samples if undefined."""

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Trial:
        """Raises ValueError or the like for what `vars` of a trial cannot have given."""
        known: dict[str, Any] = {
            key: ({"parts": []} | stored)[key] for key in cls.__dataclass_fields__
        }
        known["parts"] = [
            PartScore._make(map(_typed, part, (float, float, float, int)))
            for part in known["parts"]
        ]
        known["curve"] = [(_typed(at, int), _typed(y, float)) for at, y in known["curve"]]
        trial = cls(**known)
        scored = trial.state in (COMPLETE, PRUNED)
        for key, example in vars(cls(0, {}, "", 0.0, 0.0) if scored else cls(0, {})).items():
            _typed(known[key], type(example))
        _texts(trial.values)
        if trial.state not in STATES:
            raise ValueError(f"unknown state {trial.state[:20]}")
        return trial


@dataclass
class Study:
    files: list[str]
    """The INI files, as seen from the search's folder."""
    space: dict[str, str]
    config: str
    """The merged config, with an example for each searched value."""
    data: dict[str, str]
    """A fingerprint of the training and the validation data."""
    metric: str
    trials: list[Trial] = field(default_factory=list)
    """The trials that have ended, in that order."""

    @property
    def maximises(self) -> bool:
        return self.metric in HIGHER_IS_BETTER

    @property
    def ranked(self) -> list[Trial]:
        return sorted(self.trials, key=self._place)

    @property
    def best(self) -> Trial | None:
        complete = (trial for trial in self.trials if trial.state == COMPLETE)
        return min(complete, key=self._place, default=None)

    @property
    def expected_score(self) -> float | None:
        """The best trial's likely score on new data. Its own flatters it, so each part of the
        validation data is scored by the trial that the other parts choose."""
        complete = [trial.parts for trial in self.ranked if trial.state == COMPLETE]
        chosen = [min(each, key=lambda part: part[:2]) for each in zip(*complete, strict=False)]
        power, samples = 2 if self.metric == "rmse" else 1, sum(part.samples for part in chosen)
        if len(complete) < 2 or not samples:
            return self.best.score if self.best else None
        return (sum(part.score**power * part.samples for part in chosen) / samples) ** (1 / power)

    def would_lead(self, trial: Trial) -> bool:
        best = self.best
        return trial.state == COMPLETE and (not best or self._place(trial) < self._place(best))

    def _place(self, trial: Trial) -> tuple[int, float, float, int]:
        """A sort key: among trials with the same score the lower loss wins, then the earlier."""
        score = merit(self.metric, trial.score or 0.0)
        return STATES.index(trial.state), score, trial.loss or 0.0, trial.number

    def write(self, path: Path) -> None:
        stored = {"format": FORMAT_VERSION, **vars(self), "trials": list(map(vars, self.trials))}
        write_atomically(path, json.dumps(stored).encode(), patience=PATIENCE)

    @classmethod
    def read(cls, path: Path) -> Study:
        try:
            stored = json.loads(decode(read_bytes(path), str(path)))
            if _typed(stored["format"], int) > FORMAT_VERSION:
                raise InputError(f"{path}: a newer will wrote this study; upgrade will")
            study = cls(
                [_typed(name, str) for name in stored["files"]],
                _texts(stored["space"]),
                _typed(stored["config"], str),
                _texts(stored["data"]),
                _typed(stored["metric"], str),
                [Trial.from_json(each) for each in stored["trials"]],
            )
            if study.metric not in METRICS:
                raise ValueError("unknown metric")
            if any(trial.values.keys() != study.space.keys() for trial in study.trials):
                raise ValueError("a trial has other keys than the search")
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise damaged(path, f"{type(error).__name__}: {str(error)[:80]}") from error
        return study


def damaged(path: Path, why: str) -> InputError:
    return InputError(
        f"{path}: this study is damaged ({why}); "
        "restore it, or leave out --resume to start a new search"
    )


def _typed(value: Any, kind: type) -> Any:
    if type(value) is not kind or (isinstance(value, float) and not math.isfinite(value)):
        raise ValueError(f"expected {kind.__name__}, found {str(value)[:20]}")
    return value


def _texts(stored: Any) -> dict[str, str]:
    return {key: _typed(text, str) for key, text in _typed(stored, dict).items()}
