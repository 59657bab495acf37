"""Adds up a net's outputs into a score: one tally for each kind of task."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from will.base.arrays import Array
from will.data.dataset import Dataset
from will.net import Net
from will.runtime import decisions
from will.runtime.decisions import NO_CLASS
from will.runtime.ranking import Ranker, Ranking
from will.runtime.score import Counts, Errors, Mistake, Score, ratio

MOST_OUTPUTS_APART = 20
"""A regression with more outputs than this, and no names for them, is scored as a whole."""
_MOST_PAIRS, _MOST_TARGETS_PAIRED = 1000, 3
_BINS = 10


class Tally(ABC):
    @abstractmethod
    def add(self, samples: slice, outputs: Array) -> Array:
        """Returns which of the samples are wrong."""

    @abstractmethod
    def mistake(self, at: int, loss: float, output: Array) -> Mistake: ...

    @abstractmethod
    def score(self, loss: float, again: Iterable[Array] | None) -> Score:
        """`again` gives all outputs once more, at the cost of running the net."""


class _Decisions(Tally):
    """What classes and labels share: the ranking and the calibration of their probabilities."""

    def __init__(self, net: Net, dataset: Dataset, thresholds: Array | None, columns: int) -> None:
        usual = [*(dataset.schema.output.thresholds or {"": 0.5}).values()]
        self._thresholds = np.broadcast_to(
            usual if thresholds is None else thresholds, (len(dataset), columns)
        )
        self._net, self._dataset, self._target = net, dataset, dataset.schema.output
        self._ranker, self._all_finite = Ranker(columns), True
        self._bins = np.zeros((3, _BINS))

    def _chances(self, outputs: Array) -> Array:
        """The probabilities that are ranked: (N, columns)."""
        return decisions.probabilities(self._net, outputs)

    def _rank(self, chances: Array, rows: Array, columns: Array) -> None:
        self._all_finite &= bool(np.isfinite(chances).all())
        self._ranker.add(chances, rows, columns)

    def _calibrate(self, stated: Array, came_true: Array) -> None:
        if self._all_finite and decisions.gives_probabilities(self._net):
            bins = np.minimum(stated * _BINS, _BINS - 1).astype(np.intp)
            self._bins += [np.bincount(bins, each, _BINS) for each in (stated, came_true, None)]

    def _ranking(self, again: Iterable[Array] | None) -> Ranking | None:
        if not self._all_finite:
            return None
        if self._ranker.held is not None:
            return self._ranker.ranking(self._ranker.held)
        return None if again is None else self._ranker.ranking(map(self._chances, again))

    def _completed(self, score: Score, again: Iterable[Array] | None) -> Score:
        stated, came_true, cases = self._bins[:, self._bins[2] > 0]
        calibration = np.stack([stated / cases, came_true / cases, cases], axis=1)
        return replace(
            score,
            thresholds=self._target.thresholds or None,
            ranking=self._ranking(again),
            calibration=calibration if self._all_finite and len(cases) else None,
        )


class Classification(_Decisions):
    def __init__(self, net: Net, dataset: Dataset, thresholds: Array | None) -> None:
        assert dataset.labels is not None
        self._labels = dataset.labels
        self._classes = decisions.class_names(net, dataset.schema.output)
        self._positive = decisions.positive_class(net, dataset)
        self._predicted = np.empty(len(dataset), np.intp)
        super().__init__(
            net, dataset, thresholds, len(self._classes) if self._positive is None else 1
        )

    def add(self, samples: slice, outputs: Array) -> Array:
        labels, chances = self._labels[samples], self._chances(outputs)
        thresholds = self._thresholds[samples, 0]
        predicted = decisions.predicted_classes(self._net, outputs, self._target, thresholds)
        self._predicted[samples] = predicted
        if self._positive is None:
            rows = np.arange(len(labels))
            self._rank(chances, rows, labels)
            self._calibrate(chances[rows, predicted], predicted == labels)
        else:
            rows = np.flatnonzero(labels == self._positive)
            self._rank(chances, rows, np.zeros(len(rows), np.uint8))
            self._calibrate(chances[:, 0], labels == self._positive)
        return predicted != labels

    def _chances(self, outputs: Array) -> Array:
        chances = super()._chances(outputs)
        if self._positive is None:
            return chances
        return decisions.probability_of(self._positive, chances)[:, None]

    def mistake(self, at: int, loss: float, output: Array) -> Mistake:
        name, truth = self._dataset.sample_name(at), self._classes[self._labels[at]]
        if (predicted := self._predicted[at]) == NO_CLASS:
            return Mistake(at, name, loss, truth, None)
        confidence = None
        if decisions.gives_probabilities(self._net):
            chances = decisions.probabilities(self._net, output[None])
            confidence = float(decisions.probability_of(predicted, chances)[0])
        return Mistake(at, name, loss, truth, self._classes[predicted], confidence)

    def score(self, loss: float, again: Iterable[Array] | None) -> Score:
        table = np.zeros((len(self._classes), len(self._classes) + 1), np.int64)
        np.add.at(table, (self._labels, self._predicted), 1)  # NO_CLASS is the last column
        confusion, unanswered = table[:, :NO_CLASS], table[:, NO_CLASS]
        counts = Counts(table.sum(axis=1), confusion.sum(axis=0), confusion.diagonal())
        score = Score(
            len(self._labels),
            loss,
            self._classes,
            confusion,
            unanswered,
            counts=counts,
            positive=self._positive,
            baseline={"accuracy": int(counts.support.max()) / len(self._labels)},
        )
        return self._completed(score, again)


class MultiLabel(_Decisions):
    """The tally of multi-label data, which also has the errors of a regression."""

    def __init__(self, net: Net, dataset: Dataset, thresholds: Array | None) -> None:
        count = net.output.shape.size
        super().__init__(net, dataset, thresholds, count)
        self._names = decisions.output_names(count, dataset.schema.output.names)
        self._regression = Regression(dataset)
        self._counts = np.zeros((3, count), np.int64)

    def add(self, samples: slice, outputs: Array) -> Array:
        self._regression.add(samples, outputs)
        chances, truth = self._chances(outputs), self._truth(samples)
        # A NaN gets the answer that is wrong.
        predicted = np.where(np.isnan(chances), ~truth, chances >= self._thresholds[samples])
        self._counts += [each.sum(axis=0) for each in (truth, predicted, truth & predicted)]
        self._rank(chances, *truth.nonzero())
        self._calibrate(chances.reshape(-1), truth.reshape(-1))
        return (predicted != truth).any(axis=1)

    def mistake(self, at: int, loss: float, output: Array) -> Mistake:
        truth, chances = self._truth(slice(at, at + 1)), self._chances(output[None])
        said = None if np.isnan(chances).any() else self._listed(chances >= self._thresholds[at])
        return Mistake(at, self._dataset.sample_name(at), loss, self._listed(truth), said)

    def score(self, loss: float, again: Iterable[Array] | None) -> Score:
        counts, samples = Counts(*self._counts), len(self._dataset)
        commonest = np.maximum(counts.support, samples - counts.support)
        score = Score(
            samples,
            loss,
            errors=self._regression.score(loss, None).errors,
            labels=self._names,
            counts=counts,
            baseline={"accuracy": float(commonest.mean()) / samples},
        )
        return self._completed(score, again)

    def _truth(self, samples: slice) -> Array:
        return self._dataset.true_values(samples).reshape(-1, len(self._names)) == 1

    def _listed(self, row: Array) -> str:
        return ", ".join(self._names[at] for at in np.flatnonzero(row)) or "(none)"


class Regression(Tally):
    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        # Measured from one of the targets, their variance survives a large mean.
        self._origin = dataset.true_values(slice(1)).reshape(-1)
        self._sums = np.zeros((4, self._origin.size))
        self._stride = -(-len(dataset) // _MOST_PAIRS)
        self._pairs: list[Array] = []

    def add(self, samples: slice, outputs: Array) -> Array:
        truth = self._dataset.true_values(samples).reshape(len(outputs), -1)
        predicted = self._predicted(outputs).reshape(truth.shape)
        kept = np.s_[-samples.start % self._stride :: self._stride, :_MOST_TARGETS_PAIRED]
        self._pairs.append(np.stack([truth[kept], predicted[kept]], axis=2))
        error = predicted - truth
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
        return Mistake(at, dataset.sample_name(at), loss, truth, self._predicted(output[None])[0])

    def _predicted(self, outputs: Array) -> Array:
        """The predictions in the target's units, without any quantiles."""
        target = self._dataset.schema.output
        return target.in_own_units(outputs)[:, : outputs.shape[1] // (1 + len(target.quantiles))]

    def score(self, loss: float, again: Iterable[Array] | None) -> Score:
        absolute, squared, mean, mean_square = self._sums / len(self._dataset)
        means = np.stack([absolute, squared, mean_square - mean**2])
        names, pairs = self._dataset.schema.output.names, np.concatenate(self._pairs)
        as_one = not names and len(mean) > MOST_OUTPUTS_APART
        if as_one:
            means, names = means.mean(axis=1, keepdims=True), ("all outputs",)
        absolute, squared, variance = means
        rows = np.stack([absolute, np.sqrt(squared), 1 - ratio(squared, variance)], axis=1)
        return Score(
            len(self._dataset),
            loss,
            errors=dict(
                zip(
                    decisions.output_names(len(rows), names),
                    map(Errors._make, rows.tolist()),
                    strict=True,
                )
            ),
            pairs=None if as_one else pairs,
            baseline={"rmse": float(np.sqrt(np.maximum(variance, 0)).mean())},
        )
