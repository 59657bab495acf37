"""How well scores put each class's samples above the rest: AUC, average precision and curves.

All of these follow exactly from how many samples score above, and level with, each positive. So
only the positives' scores need be kept, and the rest can be counted a block at a time.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from will.base.arrays import Array

MOST_HELD = 2**22
"""The most scores to keep in memory. A set with more is counted in a second pass."""
RECALLS = np.linspace(0, 1, 101)


@dataclass(frozen=True)
class Ranking:
    """A row for each class, against the rest. It is NaN if either side has no samples."""

    auc: Array
    average_precision: Array
    false_positive_rates: Array
    """The rate at each of `RECALLS`. `precisions` is laid out alike."""
    precisions: Array
    thresholds: Array
    """The thresholds with the best F1, or 0.5 where there is none."""


class Ranker:
    """Takes a set's scores, (N, classes), part by part."""

    def __init__(self, classes: int) -> None:
        self._classes, self._samples = classes, 0
        self._columns: list[Array] = []
        self._positives: list[Array] = []
        self.held: list[Array] | None = []
        """All of the scores, unless they are too many."""

    def add(self, scores: Array, rows: Array, columns: Array) -> None:
        """`rows` and `columns` are the places of the positives."""
        self._samples += len(scores)
        self._columns.append(columns)
        self._positives.append(scores[rows, columns])
        if self.held is not None and self._samples * self._classes <= MOST_HELD:
            self.held.append(scores)
        else:
            self.held = None

    def ranking(self, scores: Iterable[Array]) -> Ranking:
        """The ranking, from a second pass over the scores that were added."""
        columns, positives = np.concatenate(self._columns), np.concatenate(self._positives)
        ends = np.bincount(columns, minlength=self._classes).cumsum()
        counts = list(map(_Counts, np.split(positives[columns.argsort(kind="stable")], ends[:-1])))
        for block in _sorted_blocks(scores):
            for each, row in zip(counts, block, strict=True):
                each.add(row)
        figures = (each.figures(self._samples) for each in counts)
        return Ranking(*map(np.array, zip(*figures, strict=True)))


class _Counts:
    """One class's counts at each distinct score that a positive has, from the highest down."""

    def __init__(self, positives: Array) -> None:
        self._levels, self._positives = (a[::-1] for a in np.unique(positives, return_counts=True))
        self._above = np.zeros(len(self._levels), np.int64)
        self._reached = self._above.copy()
        self._next_below = np.full(len(self._levels), -np.inf)

    def add(self, ascending: Array) -> None:
        below = ascending.searchsorted(self._levels)
        self._reached += len(ascending) - below
        self._above += len(ascending) - ascending.searchsorted(self._levels, "right")
        np.maximum(self._next_below, ascending[below - 1], out=self._next_below, where=below > 0)

    def figures(self, samples: int) -> tuple[float, float, Array, Array, float]:
        """A row of a `Ranking`."""
        level, hits = self._positives, self._positives.cumsum()
        positives = int(level.sum())
        if not 0 < positives < samples:
            return np.nan, np.nan, RECALLS * np.nan, RECALLS * np.nan, 0.5
        rates = (self._reached - hits) / (samples - positives)
        tied = rates - (self._above - hits + level) / (samples - positives)
        precisions = hits / self._reached
        found = RECALLS * positives
        at = hits.searchsorted(found)
        best = np.argmax(hits / (positives + self._reached))
        # Halfway down to the next score, so that rounding on another device changes no answer.
        threshold, below = float(self._levels[best]), self._next_below[best]
        middle = (threshold + below) / 2
        return (
            1 - ((rates - tied / 2) * level).sum() / positives,
            (precisions * level).sum() / positives,
            rates[at] - tied[at] * (hits[at] - found) / level[at],
            precisions[at],
            middle if middle > below else threshold,
        )


def _sorted_blocks(scores: Iterable[Array]) -> Iterator[Array]:
    """Blocks of (classes, some samples), with each row in ascending order."""
    for parts in _grouped(scores, MOST_HELD):
        block = np.empty((parts[0].shape[1], sum(map(len, parts))), parts[0].dtype)
        np.concatenate(parts, out=block.T)
        parts.clear()
        block.sort()
        yield block


def _grouped(arrays: Iterable[Array], size: int) -> Iterator[list[Array]]:
    """Each group but the last has at least `size` values."""
    group: list[Array] = []
    values = 0
    for array in arrays:
        group.append(array)
        if (values := values + array.size) >= size:
            yield group
            group, values = [], 0
    if group:
        yield group
