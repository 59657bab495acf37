"""Corrects a net's quantiles by what held-out samples show, as split conformal prediction does."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from will.base.arrays import Array
from will.data.stored import require

_FLOOR = 0.25  # of the usual width, so that an interval which has closed can still be opened

InputAt = Callable[[str, int], Any]
"""Gives the samples' values at one place of an input, as (samples, 1)."""


@dataclass(frozen=True)
class Calibration:
    """Each quantile moves by its margin, times the width of that sample's interval.

    `parts` are the predictions and then each level's values, each as (samples, targets).
    """

    margins: tuple[tuple[float, ...], ...] = ()
    """By level, then by target."""
    floors: tuple[float, ...] = ()
    """What is added to each target's widths."""
    own_share: float = 1.0
    """Of a forecast: the weight of the trained net, against the pretrained one."""
    past: Past | None = None
    """Another for the rows within the period of training, if this one is for later rows."""

    def __post_init__(self) -> None:
        are_even = {len(self.floors)}.issuperset(map(len, self.margins))
        require(are_even and 0 <= self.own_share <= 1, "a margin for each target")

    def fitted(
        self, levels: Sequence[float], parts: Sequence[Array], truth: Array, trust: float = 1.0
    ) -> Calibration:
        """A truth may be NaN. Samples that are not independent deserve less `trust`."""
        is_known = np.isfinite([truth, *parts]).all(axis=(0, 2))
        if not (levels and is_known.any()):
            return self
        truth, parts = truth[is_known], [each[is_known] for each in parts]
        floors = _FLOOR * np.median(widths := _widths(parts), axis=0) + 1e-9
        beyond = {
            round(level, 9): (truth - values) / (widths + floors)
            for level, values in zip(levels, parts[1:], strict=True)
        }
        margins = []
        for level, own in beyond.items():
            # The two ends of an interval share a margin, since a bias seldom recurs.
            other = beyond.get(round(1 - level, 9)) if level != 0.5 else None
            pooled = np.sort(own if other is None else np.vstack([own, -other]), axis=0)
            place = (math.ceil if level > 0.5 else math.floor)(level * (len(pooled) + 1)) - 1
            margins.append(tuple((trust * pooled[np.clip(place, 0, len(pooled) - 1)]).tolist()))
        return replace(self, margins=tuple(margins), floors=tuple(floors.tolist()))

    def applied(
        self, levels: Sequence[float], parts: Sequence[Any], input_at: InputAt | None = None
    ) -> list[Any]:
        """For arrays or `Symbol`s. Quantiles never cross, and an interval holds its prediction."""
        prediction, values = parts[0], self._moved(parts)
        if self.past and input_at:
            is_past = input_at(self.past.port, self.past.place) < 1
            pairs = zip(self.past.calibration._moved(parts), values, strict=True)
            values = [np.where(is_past, *pair) for pair in pairs]
        if levels and levels[0] < 0.5 < levels[-1]:
            values[0] = np.minimum(values[0], prediction)
            values[-1] = np.maximum(values[-1], prediction)
        return [prediction, *itertools.accumulate(values, np.maximum)]

    def _moved(self, parts: Sequence[Any]) -> list[Any]:
        if not self.margins:
            return list(parts[1:])
        widths = _widths(parts) + np.array(self.floors)
        return [v + widths * np.array(m) for v, m in zip(parts[1:], self.margins, strict=True)]


@dataclass(frozen=True)
class Past:
    """A model errs far less within the period that it has learnt than after it."""

    calibration: Calibration
    port: str
    place: int
    """Where that input has the time's rank, which is 1 from the last training row on."""


def _widths(parts: Sequence[Any]) -> Any:
    return reduce(np.maximum, parts) - reduce(np.minimum, parts)


def level_names(levels: Sequence[float]) -> list[str]:
    return [f"q{level:g}" for level in levels]


def coverage(parts: Sequence[Array], truth: Array) -> float | None:
    """The share of the known values between the outer quantiles, or at most the only one."""
    if not parts[1:]:
        return None
    is_inside = (truth <= parts[-1]) & (truth >= (parts[1] if parts[2:] else -np.inf))
    return float(is_inside[~np.isnan(truth)].mean())
