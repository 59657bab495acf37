"""What an evaluation found. docs/results.md defines each metric."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from will.base.arrays import Array
from will.data.calibration import Calibration
from will.runtime.ranking import Ranking

_OF_DECISIONS = ("accuracy", "auc", "average_precision", "f1", "balanced_accuracy")
OF_MASKS = ("iou", "dice")


class Errors(NamedTuple):
    """A regression's errors, in the target's own units. R² is NaN for a constant target."""

    mae: float
    rmse: float
    r2: float


class Mistake(NamedTuple):
    at: int
    """The sample's place in its dataset."""
    sample: str
    loss: float
    truth: str | Array
    """A class or labels, or (C, H, W) values in the target's units; so is `prediction`."""
    prediction: str | Array | None
    confidence: float | None = None
    """The predicted class's probability, if the net gives one. For a mask, its IoU."""


class Counts(NamedTuple):
    """For each class or label, the samples that have it, that were given it, and both."""

    support: Array
    predicted: Array
    hits: Array


class Backtest(NamedTuple):
    forecasts: Array
    """(1 + quantiles, windows, steps), in the target's units."""
    errors: Array
    """Each window's MASE; NaN if its past never varied."""


@dataclass(frozen=True)
class Score:
    """A metric is None if the task has no such thing, and NaN if this data leaves it undefined."""

    samples: int
    loss: float
    classes: list[str] | None = None
    confusion: Array | None = None
    """Counts by true class (row) and predicted class (column)."""
    unanswered: Array | int = 0
    """The samples with a NaN output, by true class. They are wrong, and in no column."""
    errors: dict[str, Errors] = field(default_factory=dict)
    """Each target's errors, for a regression or multi-label data."""
    mistakes: Sequence[Mistake] = ()
    """The worst samples, by loss."""
    labels: list[str] | None = None
    """The names of multi-label data's labels, in place of `classes`."""
    counts: Counts | None = None
    positive: int | None = None
    """The class that `f1` and `ranking` are about, if there are two."""
    thresholds: Mapping[str, float] | None = None
    ranking: Ranking | None = None
    calibration: Array | None = None
    """Rows of a mean stated probability, how often it came true, and the number of cases."""
    pairs: Array | None = None
    """A regression's true and predicted values: (some samples, the first targets, 2)."""
    baseline: Mapping[str, float] = field(default_factory=dict)
    """The accuracy of guessing this data's commonest class, or the RMSE of guessing its mean."""
    outputs: Mapping[str, Score] = field(default_factory=dict)
    """Each output's score, by layer, if the net has several. The other fields are then the first
    one's, but for `loss`, which is their weighted sum."""
    title: str = ""
    """The target's name, in a score that is among another's `outputs`."""
    quantiles: tuple[float, ...] = ()
    coverage: float | None = None
    """The share of the values between the outer quantiles, or at most the only one."""
    chosen: Calibration | None = None
    """The calibration that all validation samples choose. No part is scored by its own choice."""
    mase: float | None = None
    """A forecast's mean absolute scaled error. The next two fields are a forecast's too."""
    rivals: Mapping[str, float] = field(default_factory=dict)
    """The MASE of simpler forecasts, and of the two that are blended."""
    backtest: Backtest | None = None
    of_pixels: bool = False
    """Whether the counts are of the pixels of masks. The mistakes then have small masks."""

    @property
    def names(self) -> list[str]:
        """The names of the classes or the labels."""
        return self.classes or self.labels or []

    @property
    def ranked(self) -> list[str]:
        """The name of each row of `ranking`."""
        return self.names if self.positive is None else [self.names[self.positive]]

    @property
    def accuracy(self) -> float | None:
        if self.counts is None:
            return None
        support, predicted, hits = (int(each.sum()) for each in self.counts)
        if self.labels:
            return 1 - (support + predicted - 2 * hits) / (self.samples * len(self.labels))
        return hits / support if support else math.nan

    @property
    def support(self) -> Array:
        """The number of samples in each class."""
        assert self.counts is not None
        return self.counts.support

    @property
    def precision(self) -> Array:
        """Each class's precision; NaN for one that is never predicted."""
        assert self.counts is not None
        return ratio(self.counts.hits, self.counts.predicted)

    @property
    def recall(self) -> Array:
        """Each class's recall; NaN for one that has no samples."""
        assert self.counts is not None
        return ratio(self.counts.hits, self.support)

    @property
    def f1_by_class(self) -> Array:
        assert self.counts is not None
        return ratio(2 * self.counts.hits, self.support + self.counts.predicted)

    @property
    def f1(self) -> float | None:
        if self.counts is None:
            return None
        values = self.f1_by_class
        return _mean(values if self.positive is None else values[[self.positive]])

    @property
    def iou_by_class(self) -> Array:
        """Each class's IoU; NaN for one that is neither true nor predicted anywhere."""
        assert self.counts is not None
        return ratio(self.counts.hits, self.support + self.counts.predicted - self.counts.hits)

    @property
    def iou(self) -> float | None:
        return _mean(self.iou_by_class) if self.of_pixels else None

    @property
    def dice(self) -> float | None:
        return self.f1 if self.of_pixels else None

    @property
    def balanced_accuracy(self) -> float | None:
        if self.counts is None:
            return None
        if not self.labels:
            return _mean(self.recall)
        support, predicted, hits = self.counts
        specificity = 1 - ratio(predicted - hits, self.samples - support)
        return float(np.nanmean([self.recall, specificity], axis=0).mean())

    @property
    def auc(self) -> float | None:
        return self._mean_over_classes("auc")

    @property
    def average_precision(self) -> float | None:
        return self._mean_over_classes("average_precision")

    @property
    def mae(self) -> float | None:
        return self._mean_over_targets("mae")

    @property
    def rmse(self) -> float | None:
        return self._mean_over_targets("rmse")

    @property
    def r2(self) -> float | None:
        return self._mean_over_targets("r2")

    @cached_property
    def metrics(self) -> dict[str, float]:
        """The loss and the task's other metrics, each from the first output that has it."""
        names: Sequence[str] = ("loss", *_OF_DECISIONS, *Errors._fields, "mase", "coverage")
        names = ("loss", *OF_MASKS, "accuracy") if self.of_pixels else names
        found = {name: getattr(self, name) for name in names}
        found = {name: value for name, value in found.items() if value is not None}
        for name, value in (
            pair for each in self.outputs.values() for pair in each.metrics.items()
        ):
            found.setdefault(name, value)
        return found

    def figures(self, prefix: str) -> dict[str, float | None]:
        """`test_loss` and so on. None stands for NaN, so that equal histories compare equal."""
        figures = {
            f"{prefix}_{name}": None
            if name in _OF_DECISIONS + OF_MASKS and math.isnan(value)
            else value
            for name, value in self.metrics.items()
        }
        for each in self.outputs.values():
            figures = figures | each.figures(f"{prefix}_{each.title}") | figures
        return figures

    def summary(self, prefix: str) -> dict[str, Any]:
        """The figures, and what is needed to judge them."""
        facts: dict[str, Any] = self.figures(prefix)
        facts |= {f"{prefix}_baseline_{name}": value for name, value in self.baseline.items()}
        facts |= {f"{prefix}_{name}_mase": value for name, value in self.rivals.items()}
        if self.positive is not None:
            facts[f"{prefix}_positive_class"] = self.names[self.positive]
        return facts | ({"thresholds": dict(self.thresholds)} if self.thresholds else {})

    def to_json(self) -> dict[str, Any]:
        facts: dict[str, Any] = {"test_samples": self.samples} | self.summary("test")
        if self.confusion is not None:
            facts |= {"classes": self.classes, "confusion": self.confusion.tolist()}
        else:
            facts["targets"] = [
                {"name": key, **each._asdict()} for key, each in self.errors.items()
            ]
        if self.counts is not None:
            facts |= {"precision": self.precision.tolist(), "recall": self.recall.tolist()}
        if self.of_pixels:
            facts |= {"iou": self.iou_by_class.tolist(), "dice": self.f1_by_class.tolist()}
        if self.labels:
            facts["labels"] = self.labels
        if self.outputs:
            facts["outputs"] = {each.title: each.to_json() for each in self.outputs.values()}
        return facts | {"mistakes": [{"sample": m.sample, "loss": m.loss} for m in self.mistakes]}

    def _mean_over_classes(self, metric: str) -> float | None:
        if self.counts is None:
            return None
        return _mean(getattr(self.ranking, metric)) if self.ranking else math.nan

    def _mean_over_targets(self, metric: str) -> float | None:
        values = [getattr(errors, metric) for errors in self.errors.values()]
        return sum(values) / len(values) if values else None


def ratio(part: Array, whole: Array) -> Array:
    return np.divide(part, whole, out=np.full(len(part), math.nan), where=whole > 0)


def _mean(values: Array) -> float:
    """The mean of the values that are not NaN."""
    defined = values[~np.isnan(values)]
    return float(defined.mean()) if len(defined) else math.nan
