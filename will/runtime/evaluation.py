"""Evaluates a model on a dataset. Every sample counts once."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from will.activations.elementwise import Sigmoid
from will.activations.softmax import Softmax
from will.base.arrays import Array
from will.costs.base import CrossEntropy
from will.data.dataset import Dataset
from will.errors import InputError
from will.net import Net
from will.runtime.model import Model

NO_CLASS = -1
"""What an output with a NaN in it predicts."""
MOST_MISTAKES = 24
MOST_OUTPUTS_APART = 20
"""A regression with more outputs than this, and no names for them, is scored as a whole."""


class Errors(NamedTuple):
    """In the target's own units. R² is NaN for a target that never varies."""

    mae: float
    rmse: float
    r2: float


class Mistake(NamedTuple):
    at: int
    """The sample's place in its dataset."""
    sample: str
    loss: float
    truth: str | Array
    """A class, or (C, H, W) values in the target's units; so is `prediction`."""
    prediction: str | Array | None
    confidence: float | None = None
    """The predicted class's probability, if the net gives one."""


@dataclass(frozen=True)
class Score:
    samples: int
    loss: float
    classes: list[str] | None = None
    confusion: Array | None = None
    """Counts by true class (row) and predicted class (column)."""
    unanswered: Array | int = 0
    """By true class, the samples with a NaN output. They are wrong, and in no column."""
    errors: dict[str, Errors] = field(default_factory=dict)
    """Of a regression, by target."""
    mistakes: Sequence[Mistake] = ()
    """The worst, by loss."""

    @property
    def accuracy(self) -> float | None:
        return None if self.confusion is None else int(self.confusion.trace()) / self.samples

    @property
    def support(self) -> Array:
        """The number of samples in each class."""
        assert self.confusion is not None
        return self.confusion.sum(axis=1) + self.unanswered

    @property
    def precision(self) -> Array:
        """By class; NaN for one that is never predicted."""
        assert self.confusion is not None
        return _ratio(self.confusion.diagonal(), self.confusion.sum(axis=0))

    @property
    def recall(self) -> Array:
        """By class; NaN for one that has no samples."""
        assert self.confusion is not None
        return _ratio(self.confusion.diagonal(), self.support)

    @property
    def mae(self) -> float | None:
        return self._mean_over_targets("mae")

    @property
    def rmse(self) -> float | None:
        return self._mean_over_targets("rmse")

    @property
    def r2(self) -> float | None:
        return self._mean_over_targets("r2")

    @property
    def metrics(self) -> dict[str, float]:
        """The loss, and either the accuracy or the errors."""
        found = {name: getattr(self, name) for name in ("loss", "accuracy", *Errors._fields)}
        return {name: value for name, value in found.items() if value is not None}

    def _mean_over_targets(self, metric: str) -> float | None:
        values = [getattr(errors, metric) for errors in self.errors.values()]
        return sum(values) / len(values) if values else None

    def to_json(self) -> dict[str, Any]:
        facts: dict[str, Any] = {"test_samples": self.samples}
        facts |= {f"test_{name}": value for name, value in self.metrics.items()}
        if self.confusion is not None:
            facts |= {"classes": self.classes, "confusion": self.confusion.tolist()}
            facts |= {"precision": self.precision.tolist(), "recall": self.recall.tolist()}
        else:
            facts["targets"] = [
                {"name": key, **each._asdict()} for key, each in self.errors.items()
            ]
        return facts | {"mistakes": [{"sample": m.sample, "loss": m.loss} for m in self.mistakes]}


def evaluate(model: Model, dataset: Dataset) -> Score:
    if not dataset.has_truth:
        raise InputError(f"{dataset.name}: it has no labels or targets to test on; use --predict")
    net, loss, worst = model.net, 0.0, _Worst()
    tally = _Regression(dataset) if dataset.labels is None else _Classification(net, dataset)
    with np.errstate(all="ignore"):
        for samples, (outputs, losses) in model.infer(dataset, [net.output, net.loss]):
            losses = losses.reshape(-1)
            loss += losses.sum(dtype=float)
            worst.offer(samples.start, tally.add(samples, outputs), losses, outputs)
        mistakes = [tally.mistake(*each) for each in worst.ranked()]
        return tally.score(float(loss) / len(dataset), mistakes)


def predicted_classes(net: Net, outputs: Array) -> Array:
    """Each sample's class: that of its largest output, or 0 or 1 for a single one."""
    outputs = outputs.reshape(len(outputs), -1)
    if outputs.shape[1] > 1:
        classes = outputs.argmax(axis=1)
    else:
        is_logit = isinstance(net.cost, CrossEntropy) and net.loss.inputs[0] is net.output
        classes = (outputs[:, 0] >= (0 if is_logit else 0.5)).astype(np.intp)
    if math.isnan(outputs.max()):
        classes[np.isnan(outputs).any(axis=1)] = NO_CLASS
    return classes


def output_names(count: int, names: list[str] | None) -> list[str]:
    return names or [f"output_{number}" for number in range(count)]


class _Classification:
    def __init__(self, net: Net, dataset: Dataset) -> None:
        assert dataset.labels is not None
        self._net, self._dataset, self._labels = net, dataset, dataset.labels
        count = max(net.output.shape.size, 2)
        self._classes = dataset.preprocessing.classes or list(map(str, range(count)))
        self._predicted = np.empty(len(dataset), np.intp)

    def add(self, samples: slice, outputs: Array) -> Array:
        """Returns which of the samples are wrong."""
        self._predicted[samples] = predicted = predicted_classes(self._net, outputs)
        return predicted != self._labels[samples]

    def mistake(self, at: int, loss: float, output: Array) -> Mistake:
        name, truth = self._dataset.sample_name(at), self._classes[self._labels[at]]
        if (predicted := self._predicted[at]) == NO_CLASS:
            return Mistake(at, name, loss, truth, None)
        confidence = None
        if type(self._net.output.op) in (Softmax, Sigmoid):
            largest = float(output.max())
            confidence = 1 - largest if output.size == 1 and predicted == 0 else largest
        return Mistake(at, name, loss, truth, self._classes[predicted], confidence)

    def score(self, loss: float, mistakes: list[Mistake]) -> Score:
        counts = np.zeros((len(self._classes), len(self._classes) + 1), np.int64)
        np.add.at(counts, (self._labels, self._predicted), 1)  # NO_CLASS is the last column
        confusion, unanswered = counts[:, :NO_CLASS], counts[:, NO_CLASS]
        return Score(len(self._labels), loss, self._classes, confusion, unanswered, {}, mistakes)


class _Regression:
    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        # Measured from one of the targets, their variance survives a large mean.
        self._origin = dataset.true_values(slice(1)).reshape(-1)
        self._sums = np.zeros((4, self._origin.size))

    def add(self, samples: slice, outputs: Array) -> Array:
        """Returns which of the samples are wrong."""
        truth = self._dataset.true_values(samples).reshape(len(outputs), -1)
        error = self._dataset.preprocessing.in_target_units(outputs).reshape(truth.shape) - truth
        truth -= self._origin
        self._sums += (
            np.abs(error).sum(axis=0),
            np.einsum("ij,ij->j", error, error),
            truth.sum(axis=0),
            np.einsum("ij,ij->j", truth, truth),
        )
        return error.any(axis=1)

    def mistake(self, at: int, loss: float, output: Array) -> Mistake:
        dataset = self._dataset
        (truth,) = dataset.true_values(slice(at, at + 1))
        (prediction,) = dataset.preprocessing.in_target_units(output[None])
        return Mistake(at, dataset.sample_name(at), loss, truth, prediction)

    def score(self, loss: float, mistakes: list[Mistake]) -> Score:
        absolute, squared, mean, mean_square = self._sums / len(self._dataset)
        means = np.stack([absolute, squared, mean_square - mean**2])
        names = self._dataset.preprocessing.target_names
        if not names and len(mean) > MOST_OUTPUTS_APART:
            means, names = means.mean(axis=1, keepdims=True), ["all outputs"]
        absolute, squared, variance = means
        rows = np.stack([absolute, np.sqrt(squared), 1 - _ratio(squared, variance)], axis=1)
        errors = dict(
            zip(output_names(len(rows), names), map(Errors._make, rows.tolist()), strict=True)
        )
        return Score(len(self._dataset), loss, errors=errors, mistakes=mistakes)


class _Worst:
    """Keeps the wrong samples with the largest losses. NaN is the worst of all."""

    def __init__(self) -> None:
        self._kept: list[tuple[int, float, Array]] = []
        self._bar = -math.inf

    def offer(self, first: int, wrong: Array, losses: Array, outputs: Array) -> None:
        badness = np.fmin(losses, math.inf)
        places = np.flatnonzero(wrong & (badness > self._bar))
        if not len(places):
            return
        places = places[np.argsort(-badness[places], kind="stable")[:MOST_MISTAKES]]
        self._kept += [
            (first + at, float(losses[at]), outputs[at].copy()) for at in places.tolist()
        ]
        if len(self._kept) > 2 * MOST_MISTAKES:
            self._kept = self.ranked()
            self._bar = _badness(self._kept[-1][1])

    def ranked(self) -> list[tuple[int, float, Array]]:
        """Each sample's place, loss and output."""
        return sorted(self._kept, key=lambda each: -_badness(each[1]))[:MOST_MISTAKES]


def _badness(loss: float) -> float:
    return math.inf if math.isnan(loss) else loss


def _ratio(part: Array, whole: Array) -> Array:
    return np.divide(part, whole, out=np.full(len(part), math.nan), where=whole > 0)
