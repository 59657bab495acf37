"""All of a table's series on their steps, one after another in one array."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from will.base.arrays import Array
from will.base.log import Notices
from will.data.features.series import Effects, Series
from will.data.series.records import Records
from will.data.table import Reading
from will.data.wording import counted, listed, quoted
from will.errors import InputError

_OFF_STEP = 0.3
_MOST_STEPS_FOR_A_ROW, _FEW_STEPS = 50, 100_000


@dataclass(frozen=True, eq=False)
class Panel:
    """Each series has a place for every step from its first value to its last, then `horizon`."""

    series: Series
    reading: Reading
    names: list[tuple[str, ...]]
    """Each series' key cells. The next four fields have an entry for each series too."""
    starts: Array
    stops: Array
    """Where each series' future begins."""
    last_times: Array
    last_cells: list[str]
    """How each series' last time is written."""
    y: Array
    """The target at each place, or NaN. The next two fields have a row for each place too."""
    cells: Array
    fingerprints: Array

    @classmethod
    def of(cls, records: Records, series: Series, notices: Notices) -> Panel:
        firsts, owners = np.flatnonzero(records.begins), records.begins.cumsum() - 1
        steps, is_known = _steps(records, series, firsts[owners]), ~np.isnan(records.y)
        every = np.arange(len(steps))
        first = np.minimum.reduceat(np.where(is_known, every, len(steps)), firsts)
        last = np.maximum.reduceat(np.where(is_known, every, -1), firsts)
        own_rows = np.maximum.reduceat(records.rows, firsts).tolist()
        keys = list(map(records.column, series.keys))
        names = [tuple(column.cell(row) for column in keys) for row in own_rows]
        if not len(kept := np.flatnonzero(last >= 0)):
            raise InputError(f"{records.table.name}: no row has a value of {quoted(series.column)}")
        if empty := [quoted(", ".join(names[at])) for at in np.flatnonzero(last < 0)]:
            notices.warn(
                f"{records.table.name}: with no value, these are left out: {listed(empty)}"
            )
        steps = steps - steps[np.minimum(first, len(steps) - 1)][owners]
        sizes = np.where(last >= 0, steps[last] + 1 + series.horizon, 0)
        if steps[last[kept]].sum() > _FEW_STEPS + _MOST_STEPS_FOR_A_ROW * len(steps):
            raise InputError(
                f"{records.column(series.time).where}: in steps of {series.step.describe()}, "
                "nearly every time has no row; correct any stray time, or add the rows up by day"
            )
        starts, is_used = sizes.cumsum() - sizes, (steps >= 0) & (steps < sizes[owners])
        places = (starts[owners] + steps)[is_used]

        def spread(values: Array, blank: float) -> Array:
            whole = np.full((sizes.sum(), *values.shape[1:]), blank, values.dtype)
            whole[places] = values[is_used]
            return whole

        time, reading = records.column(series.time), records.table.reading
        reading = reading.without("before any value, or past the horizon", int((~is_used).sum()))
        shown = np.where(records.rows[last] < 0, own_rows, records.rows[last])[kept]
        return cls(
            series,
            reading,
            [names[at] for at in kept],
            starts[kept],
            (starts + sizes - series.horizon)[kept],
            records.times[last[kept]],
            list(map(time.cell, shown.tolist())),
            spread(records.y, np.nan),
            spread(records.cells, np.nan),
            spread(records.fingerprints(), 0),
        )

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def name(self) -> str:
        return self.reading.files[0]

    def spans(self) -> Iterator[slice]:
        """Each series' places, with its future."""
        return map(slice, self.starts.tolist(), (self.stops + self.series.horizon).tolist())

    @cached_property
    def owners(self) -> Array:
        """Each place's series."""
        return np.arange(len(self)).repeat(self.stops + self.series.horizon - self.starts)

    def before(self, limits: Array) -> Array:
        """Whether each place lies before its series' limit."""
        return np.arange(len(self.y)) < limits[self.owners]

    def times(self, owners: Array, places: Array) -> Array:
        return self.series.step.after(self.last_times[owners], places - self.stops[owners] + 1)

    @cached_property
    def planned(self) -> list[str]:
        """The columns that the table gives for the future."""
        are_given = ~np.isnan(self.cells[~self.before(self.stops)]).all(axis=0)
        pairs = zip(self.series.covariates, are_given, strict=True)
        return [each.column for each, is_given in pairs if is_given and not each.is_static]

    @cached_property
    def static(self) -> Array:
        """(series, inputs) of the columns that keep one value in each series."""
        pairs = zip(self.series.covariates, self.cells.T, strict=True)
        own = [c.inputs(np.fmax.reduceat(cells, self.starts)) for c, cells in pairs if c.is_static]
        return np.nan_to_num(np.hstack([np.empty((len(self), 0)), *own]))

    @cached_property
    def dynamic(self) -> Array:
        """(places, inputs), each less its series' first value. In a gap, the last value holds."""
        pairs = zip(self.series.covariates, self.cells.T, strict=True)
        own = [each.inputs(cells) for each, cells in pairs if not each.is_static]
        x = np.hstack([np.empty((len(self.y), 0)), *own], dtype=np.float32)
        for span in self.spans() if own else ():
            held = _held(x[span])
            x[span] = np.nan_to_num(held - held[np.isnan(held).argmin(axis=0), range(x.shape[1])])
        return x

    @cached_property
    def levels(self) -> Array:
        """The target's recent size, before each place."""
        levels = np.empty_like(self.y)
        for span in self.spans():
            sizes = np.abs(_held(self.y[span]))
            levels[span] = np.append(sizes[0], _trailing_mean(sizes[:-1], self.series.lookback))
        return levels

    def effects_before(self, limits: Array) -> Effects:
        """Changes from step to step, and from season to season, leave out trends and seasons."""
        if not self.dynamic.shape[1]:
            return Effects()
        season, size = self.series.season, self.dynamic.shape[1] + 1
        products, count = np.zeros((2, size, size)), 0
        for span in map(slice, self.starts, limits):
            changes = np.diff(np.column_stack([self.dynamic[span], self.y[span]]), axis=0)
            if 1 < season < len(changes) / 3:
                changes = changes[season:] - changes[:-season]
            levels = self.levels[span][::-1][: len(changes)][::-1]
            is_known = ~np.isnan(changes[:, -1])
            changes, levels = changes[is_known], levels[is_known]
            if len(changes) and (scale := np.sqrt(np.mean(changes[:, -1] ** 2))):
                count, changes = count + len(changes), changes / scale
                relative = np.column_stack([changes[:, :-1] * levels[:, None], changes[:, -1]])
                products += changes.T @ changes, relative.T @ relative
        both = (
            Effects(tuple(map(tuple, each.tolist())), count, is_relative)
            for each, is_relative in zip(products, (False, True), strict=True)
        )
        return min(both, key=lambda each: each.solved(np.ones(size - 1, bool))[1])

    @cached_property
    def factors(self) -> Array:
        """Each dynamic input's effect: 0 unless its column is planned, and the effect clear."""
        dynamic = self.series.dynamic
        is_given = np.repeat(
            [c.column in self.planned for c in dynamic], [c.width for c in dynamic]
        )
        return self.series.effects.solved(is_given)[0] if dynamic else np.zeros(0)

    def effect(self, places: Array | slice, levels_at: Array | slice) -> Array:
        """What the planned columns add there."""
        if not self.factors.any():
            return np.zeros_like(self.y[places])
        effect = self.dynamic[places] @ self.factors
        return effect * self.levels[levels_at] if self.series.effects.is_relative else effect

    @cached_property
    def base(self) -> Array:
        """What the nets forecast: the target without that effect."""
        return self.y - self.effect(slice(None), slice(None))

    @cached_property
    def filled(self) -> Array:
        """`base`, with each gap filled from a season earlier, or else with the last value."""
        filled, season = self.base.copy(), self.series.season
        for span in self.spans():
            if np.isnan(own := filled[span.start : span.stop - self.series.horizon]).any():
                seasons = np.append(own, [np.nan] * (-len(own) % season)).reshape(-1, season)
                own[:] = _held(_held(seasons).reshape(-1)[: len(own)])
        return np.nan_to_num(filled, copy=False)

    @cached_property
    def scales(self) -> Array:
        """(2, places): the centre and the spread of the window that ends with each place."""
        series, scales = self.series, np.empty((2, len(self.y)))
        for span in self.spans():
            first, count = self.filled[span.start], span.stop - span.start
            values = self.filled[span] - first
            recent, overall = (
                np.maximum(_trailing_mean(values**2, n) - _trailing_mean(values, n) ** 2, 0)
                for n in (series.lookback, count)
            )
            centres = _trailing_mean(values, max(series.season, 2)) + first
            scales[:, span] = centres, np.sqrt(recent + 0.01 * overall)
        return scales

    def with_series(self, series: Series) -> Panel:
        return replace(self, series=series)

    def use_of_columns(self) -> str:
        """Says how the columns that change within a series are used."""
        dynamic, planned = self.series.dynamic, self.planned
        names = np.repeat([each.column for each in dynamic], [each.width for each in dynamic])
        clear = list(dict.fromkeys(names[self.factors != 0].tolist()))
        groups = {
            "known ahead": clear,
            "known ahead, with no clear effect": [name for name in planned if name not in clear],
            "used only from the past": [c.column for c in dynamic if c.column not in planned],
        }
        return "; ".join(f"{use}: {', '.join(own)}" for use, own in groups.items() if own)

    def account(self) -> str:
        lengths = self.stops - self.starts
        ends = dict.fromkeys(f"{each:,}" for each in (lengths.min(), lengths.max()))
        gaps = int(lengths.sum() - np.count_nonzero(~np.isnan(self.y)))
        missing = f"; {counted(gaps, 'step')} without a value" * bool(gaps)
        return f"{len(self):,}, of {' to '.join(ends)} steps{missing}"


def _steps(records: Records, series: Series, firsts: Array) -> Array:
    """Each record's distance from its series' first."""
    places = series.step.places(records.times)
    steps = np.rint(places - places[firsts])
    is_off = ~(np.abs(places - places[firsts] - steps) < _OFF_STEP)
    is_off[1:] |= (np.diff(steps) == 0) & ~records.begins[1:]
    if is_off.any():
        rows, time = records.rows[is_off], records.column(series.time)
        row = rows[np.argmax(rows >= 0)]
        where = f"{time.place(row)}: {quoted(time.cell(row))}" if row >= 0 else time.where
        raise InputError(
            f"{where} is out of step with the rest of its series, whose step is "
            f"{series.step.describe()}; give each step one row at most, by adding the rows up"
        )
    return steps.astype(np.int64)


def _held(values: Array) -> Array:
    """The values, with the last known one in each gap, along the first axis."""
    places = np.arange(len(values)).reshape(-1, *[1] * (values.ndim - 1))
    last = np.maximum.accumulate(np.where(np.isnan(values), 0, places))
    return np.take_along_axis(values, last, axis=0)


def _trailing_mean(values: Array, count: int) -> Array:
    sums = values.cumsum()
    sums[count:] -= sums[:-count].copy()
    return sums / np.minimum(np.arange(1, len(sums) + 1), count)
