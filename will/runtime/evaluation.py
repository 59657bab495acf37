"""Evaluates a model on a dataset. Every sample counts once."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from will.base.arrays import Array
from will.data.dataset import Dataset
from will.errors import InputError
from will.net import Net
from will.runtime.calibrating import Forecasts, Intervals
from will.runtime.decisions import is_multi_label
from will.runtime.model import Model
from will.runtime.score import Score
from will.runtime.segmentation import score_masks
from will.runtime.tallies import Classification, MultiLabel, Regression, Tally

MOST_MISTAKES = 24
_TALLIED_AT_ONCE = 2**15  # outputs; for a small batch, numpy's calls cost more than its work


class Answers(NamedTuple):
    """What a net gives for some samples, with its outputs side by side."""

    outputs: Array
    """(N, the values of all outputs)."""
    losses: Array
    """(N, outputs)."""

    def of(self, rows: Array | slice) -> "Answers":
        return Answers(self.outputs[rows], self.losses[rows])


def evaluate(model: Model, dataset: Dataset, second_pass: bool = True) -> Score:
    """Outputs that are too many to hold need `second_pass` for their AUC and average precision."""
    if not dataset.truths:
        raise InputError(f"{dataset.name}: it has no labels or targets to test on; use --predict")
    if dataset.truth.masks is not None:
        return score_masks(model, dataset)
    return _scored(model.net, dataset, lambda: _inferred(model, dataset), second_pass)


def answers_to(model: Model, dataset: Dataset) -> Answers:
    with np.errstate(all="ignore"):
        return Answers(*map(np.concatenate, zip(*_inferred(model, dataset), strict=True)))


def score_of(
    net: Net, dataset: Dataset, answers: Answers, thresholds: Array | None = None
) -> Score:
    """Scores stored answers, as `evaluate` would. `thresholds` has a row for each sample."""
    return _scored(net, dataset, lambda: [answers], True, thresholds)


def total_losses(net: Net, dataset: Dataset, losses: Array) -> Array:
    """Each sample's weighted loss over all outputs. A target that it lacks adds nothing."""
    total = np.zeros(len(losses))
    for (name, output), own in zip(net.outputs.items(), losses.T, strict=True):
        missing = dataset.truths[name].missing
        total += output.weight * (own if missing is None else np.where(missing, 0, own))
    return total


def best_thresholds(model: Model, dataset: Dataset) -> dict[str, float] | None:
    """The thresholds with the highest F1, for two classes or multi-label. None after a NaN."""
    score = evaluate(model, dataset)
    if score.ranking is None:
        return None
    return dict(zip(score.ranked, score.ranking.thresholds.tolist(), strict=True))


def _scored(
    net: Net,
    dataset: Dataset,
    batches: Callable[[], Iterable[Answers]],
    second_pass: bool,
    thresholds: Array | None = None,
) -> Score:
    """Only the first output has thresholds."""
    scorers = {
        name: _Scorer(net, name, dataset, None if at else thresholds)
        for at, name in enumerate(net.outputs)
        if (missing := dataset.truths[name].missing) is None or not missing.all()
    }
    with np.errstate(all="ignore"):
        for samples, answers in _placed(batches()):
            for scorer in scorers.values():
                scorer.add(samples, answers)
        scores = {
            k: v.score(_placed(batches()) if second_pass else None) for k, v in scorers.items()
        }
    first = next(iter(scores.values()))
    if len(net.outputs) == 1:
        return replace(first, loss=first.loss * net.outputs[next(iter(scores))].weight)
    shares = (net.outputs[k].weight * v.loss * v.samples for k, v in scores.items())
    titled = {k: replace(v, title=dataset.schema.title_of(k)) for k, v in scores.items()}
    return replace(first, loss=sum(shares) / len(dataset), outputs=titled)


def _placed(batches: Iterable[Answers]) -> Iterator[tuple[slice, Answers]]:
    start = 0
    for answers in batches:
        yield slice(start, start := start + len(answers.losses)), answers


def _inferred(model: Model, dataset: Dataset) -> Iterator[Answers]:
    """The net's answers, several batches at a time."""
    net, start = model.net, 0
    batches: list[list[Array]] = []
    size, count = sum(node.shape.size for node in net.results), len(net.outputs)
    for samples, values in model.infer(dataset, [*net.results, *net.losses]):
        batches.append(values)
        if (samples.stop - start) * size >= _TALLIED_AT_ONCE or samples.stop == len(dataset):
            found = [
                np.concatenate(each).reshape(samples.stop - start, -1)
                for each in zip(*batches, strict=True)
            ]
            yield Answers(_side_by_side(found[:count]), _side_by_side(found[count:]))
            start, batches = samples.stop, []


def _side_by_side(parts: Sequence[Array]) -> Array:
    return np.hstack(parts) if parts[1:] else parts[0]


class _Scorer:
    """Scores one output, on the samples that have its target."""

    def __init__(self, net: Net, name: str, dataset: Dataset, thresholds: Array | None) -> None:
        self._at, self._shape = list(net.outputs).index(name), net.outputs[name].node.shape
        start = sum(node.shape.size for node in net.results[: self._at])
        self._values = slice(start, start + self._shape.size)
        self._missing = dataset.truths[name].missing
        own, self._places = dataset.of_output(name).with_truth()
        thresholds = None if thresholds is None else thresholds[self._places]
        self._tally = _tally_for(net.of_output(name), own, thresholds)
        self._loss, self._count, self._worst = 0.0, 0, _Worst()

    def add(self, samples: slice, answers: Answers) -> None:
        outputs, losses = self._own(samples, answers)
        if len(losses):
            own = slice(self._count, self._count + len(losses))
            self._worst.offer(own.start, self._tally.add(own, outputs), losses, outputs)
            self._loss, self._count = self._loss + losses.sum(dtype=float), own.stop

    def score(self, again: Iterable[tuple[slice, Answers]] | None) -> Score:
        outputs = None if again is None else filter(len, (self._own(*each)[0] for each in again))
        mistakes = (self._tally.mistake(*each) for each in self._worst.ranked())
        score = self._tally.score(float(self._loss) / self._count, outputs)
        return replace(score, mistakes=[m._replace(at=int(self._places[m.at])) for m in mistakes])

    def _own(self, samples: slice, answers: Answers) -> tuple[Array, Array]:
        outputs, losses = answers if self._missing is None else answers.of(~self._missing[samples])
        return outputs[:, self._values].reshape(-1, *self._shape.chw), losses[:, self._at]


def _tally_for(net: Net, dataset: Dataset, thresholds: Array | None) -> Tally:
    """`thresholds` has a row for each sample, in place of the schema's."""
    if dataset.cuts:
        return Forecasts(dataset)
    if dataset.labels is not None:
        return Classification(net, dataset, thresholds)
    if is_multi_label(net, dataset):
        return MultiLabel(net, dataset, thresholds)
    return Intervals(dataset) if dataset.schema.output.quantiles else Regression(dataset)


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
