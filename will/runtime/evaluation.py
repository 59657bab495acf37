"""Evaluates a model on a dataset. Every sample counts once."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from will.base.arrays import Array
from will.data.dataset import Dataset
from will.data.transforms.thresholds import Thresholds
from will.errors import InputError
from will.net import Net
from will.runtime.model import Model
from will.runtime.score import Mistake, Score
from will.runtime.tallies import Tally, tally_for

__all__ = ["Mistake", "Score", "best_thresholds", "evaluate", "outputs_and_losses", "score_of"]

MOST_MISTAKES = 24
_TALLIED_AT_ONCE = 2**15  # outputs; for a small batch, numpy's calls cost more than its work


def evaluate(model: Model, dataset: Dataset, second_pass: bool = True) -> Score:
    """Outputs that are too many to hold need `second_pass` for their AUC and average precision."""
    if not dataset.has_truth:
        raise InputError(f"{dataset.name}: it has no labels or targets to test on; use --predict")
    again = (outputs for _, outputs, _ in _inferred(model, dataset)) if second_pass else None
    return _tallied(tally_for(model.net, dataset), _inferred(model, dataset), again)


def outputs_and_losses(model: Model, dataset: Dataset) -> tuple[Array, Array]:
    with np.errstate(all="ignore"):
        _, outputs, losses = zip(*_inferred(model, dataset), strict=True)
    return np.concatenate(outputs), np.concatenate(losses)


def score_of(
    net: Net, dataset: Dataset, outputs: Array, losses: Array, thresholds: Array | None = None
) -> Score:
    """As `evaluate`, from what the net gave. `thresholds` has a row for each sample."""
    everything = [(slice(0, len(losses)), outputs, losses)]
    return _tallied(tally_for(net, dataset, thresholds), everything, [outputs])


def _tallied(
    tally: Tally, batches: Iterable[tuple[slice, Array, Array]], again: Iterable[Array] | None
) -> Score:
    loss, count, worst = 0.0, 0, _Worst()
    with np.errstate(all="ignore"):
        for samples, outputs, losses in batches:
            loss, count = loss + losses.sum(dtype=float), samples.stop
            worst.offer(samples.start, tally.add(samples, outputs), losses, outputs)
        score = tally.score(float(loss) / count, again)
        return replace(score, mistakes=[tally.mistake(*each) for each in worst.ranked()])


def best_thresholds(model: Model, dataset: Dataset) -> Thresholds | None:
    """Those with the highest F1 on this data, of two classes or multi-label. None after a NaN."""
    score = evaluate(model, dataset)
    if score.ranking is None:
        return None
    return Thresholds(tuple(zip(score.ranked, score.ranking.thresholds.tolist(), strict=True)))


def _inferred(model: Model, dataset: Dataset) -> Iterator[tuple[slice, Array, Array]]:
    """Several batches at a time: which samples, their outputs and their losses."""
    net, start = model.net, 0
    batches: list[list[Array]] = []
    for samples, values in model.infer(dataset, [net.output, net.loss]):
        batches.append(values)
        stop = samples.stop
        if (stop - start) * net.output.shape.size >= _TALLIED_AT_ONCE or stop == len(dataset):
            outputs, losses = map(np.concatenate, zip(*batches, strict=True))
            yield slice(start, stop), outputs, losses.reshape(-1)
            start, batches = stop, []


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
