"""Windows of a panel. Each is cut at its origin: the net sees what is before, and forecasts on."""

from __future__ import annotations

import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from will.base.arrays import Array
from will.data.features.base import BaseFeature
from will.data.features.date import places_in_cycles
from will.data.features.series import History
from will.data.series.panel import Panel
from will.data.storage import Lazy

_MOST_RECENT = 128  # values of the other columns, in a window
_FARTHEST = 50  # spreads from the centre


@dataclass(frozen=True, eq=False)
class Cuts:
    panel: Panel
    origins: Array
    """Each window's first place that is to be forecast."""
    is_target: Array
    """Whether each of the panel's places may be learnt from, or scored."""

    def subset(self, some: Array) -> Cuts:
        return replace(self, origins=self.origins[some])

    def checksum(self) -> int:
        parts = self.origins, self.panel.fingerprints, self.panel.cells
        return zlib.crc32(b"".join(each.tobytes() for each in parts))

    @property
    def owners(self) -> Array:
        return self.panel.owners[self.origins]

    @property
    def ahead(self) -> Array:
        """(windows, steps): the places that are forecast."""
        return self.origins[:, None] + np.arange(self.panel.series.horizon)

    def truth(self) -> Array:
        places = self.ahead
        return np.where(self.is_target[places], self.panel.y[places], np.nan)

    def effect(self) -> Array:
        return self.panel.effect(self.ahead, self.origins[:, None])

    def scales(self) -> tuple[Array, Array]:
        """(windows, 1) each: what the net's values are measured from, and in."""
        centres, spreads = self.panel.scales[:, self.origins - 1, None]
        return centres, spreads

    def past(self, values: Array, steps: int) -> tuple[Array, Array]:
        """The last values before each origin, and whether each is of that window's series."""
        lengths = (self.origins - self.panel.starts[self.owners])[:, None]
        is_own = np.arange(steps, 0, -1) <= lengths
        if self.origins.min() < steps:
            return values[np.maximum(self.origins[:, None] + np.arange(-steps, 0), 0)], is_own
        view = np.moveaxis(sliding_window_view(values, steps, axis=0), -1, 1)
        return view[self.origins - steps], is_own

    def inputs(self) -> Array:
        """The scaled past, its length, season and level, the calendar, and the other columns."""
        panel, series, (centres, spreads) = self.panel, self.panel.series, self.scales()
        past, is_own = self.past(panel.filled, series.lookback)
        parts = [_scaled(past, centres, spreads) * is_own, is_own.mean(axis=1, keepdims=True)]
        parts.append(_scaled(self._usual_season(), 0, spreads))
        parts += np.tanh(_scaled(centres, 0, 3 * spreads)), panel.static[self.owners]
        if series.cycles:
            places = places_in_cycles(panel.times(self.owners, self.origins))
            turns = (places[cycle] * (6 / 7 if cycle == "week" else 1) for cycle in series.cycles)
            parts += (np.sin(2 * np.pi * (each[:, None] + [0, 0.25])) for each in turns)
        if width := panel.dynamic.shape[1]:
            steps = max(1, min(series.horizon, series.lookback, _MOST_RECENT // width))
            recent, is_own = self.past(panel.dynamic, steps)
            parts.append((recent.clip(-5, 5) * is_own[..., None]).reshape(len(recent), -1))
        return np.hstack(parts, dtype=np.float32)

    def baseline(self) -> Array:
        """The usual season again and again, at the last one's level. The net adds to it."""
        series = self.panel.series
        return self._usual_season()[:, np.arange(series.horizon) % series.season] + self.scales()[0]

    def _usual_season(self) -> Array:
        """The median of the last three, each less its mean, so that a holiday does not recur."""
        season = self.panel.series.season
        past, is_own = self.past(self.panel.filled, 3 * season)
        seasons = past.reshape(-1, 3, season)
        first, second, last = (
            seasons - np.einsum("wst->ws", seasons)[..., None] / season
        ).swapaxes(0, 1)
        median = np.minimum(np.maximum(last, np.minimum(first, second)), np.maximum(first, second))
        return np.where(is_own[:, :1], median, last * is_own[:, -season, None])

    def targets(self) -> Array:
        scaled = _scaled(self.truth() - self.effect(), self.baseline(), self.scales()[1])
        return scaled.clip(-_FARTHEST, _FARTHEST).astype(np.float32)

    def history(self, steps: int) -> tuple[Array, Array, Array]:
        """The past as a pretrained net takes it, (windows, steps, 2); and its means and stds."""
        past, is_known = self.past(self.panel.base, steps)
        is_known &= ~np.isnan(past)
        is_blank = ~is_known.any(axis=1)
        past[is_blank, -1] = self.panel.filled[self.origins - 1][is_blank]
        is_known[is_blank, -1] = 1
        past = np.where(is_known, past, np.nan)
        means, stds = (each(past, axis=1, keepdims=True) for each in (np.nanmean, np.nanstd))
        scaled = np.nan_to_num(_scaled(past, means, stds))
        return np.stack([scaled, is_known], axis=2, dtype=np.float32), means, stds

    def samples(self, feature: BaseFeature) -> Array:
        """The samples for that feature's input."""
        if isinstance(feature, History):
            return self.lazily(lambda some: some.history(feature.steps)[0])
        return self.lazily(Cuts.inputs)

    def lazily(self, make: Callable[[Cuts], Array]) -> Array:
        """What `make` gives, as samples that exist only while they are read."""
        return _Made(self, make)


class _Made(Lazy):
    dtype = np.dtype(np.float32)

    def __init__(self, cuts: Cuts, make: Callable[[Cuts], Array]) -> None:
        self._cuts, self._make = cuts, make
        sides = make(cuts.subset(np.zeros(1, int))).shape[1:]
        self.shape = (len(cuts.origins), *[1] * (3 - len(sides)), *sides)

    def read(self, indices: Array) -> Array:
        shape = (len(indices), *self.shape[1:])
        return (
            self._make(self._cuts.subset(indices)).reshape(shape) if shape[0] else np.empty(shape)
        )


def _scaled(values: Array, centres: Array | float, spreads: Array) -> Array:
    """Standardises the values. A window that never varies becomes all zeros."""
    return (values - centres) * np.divide(1, spreads, np.zeros_like(spreads), where=spreads > 0)
