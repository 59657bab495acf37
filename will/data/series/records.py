"""A table's rows, sorted by series and time."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from will.base.arrays import Array
from will.data import fingerprints
from will.data.cells import key_of
from will.data.context import Context
from will.data.dates import DAY
from will.data.features.series import Series
from will.data.features.steps import HOUR, NUMBER
from will.data.inference.labels import amounts_in
from will.data.schema import Target
from will.data.series.guessing import key_of_rows
from will.data.series.times import times_in
from will.data.table import Column, Table
from will.data.wording import counted, listed, quoted
from will.errors import InputError

_MONTHS_OF_CLOCK_CHANGES = (2, 3, 4, 9, 10, 11)


@dataclass(frozen=True)
class Records:
    table: Table
    rows: Array
    """Each record's row in `table`; -1 if it is from another table."""
    keys: Array
    """The fingerprint of each record's series."""
    times: Array
    y: Array
    cells: Array
    """(records, covariates)."""
    unit: str = ""

    @classmethod
    def of(cls, table: Table, series: Series, stored: Target | None, context: Context) -> Records:
        own = {key_of(each.name): each for each in table.every}
        if lacking := [name for name in series.columns if key_of(name) not in own]:
            raise InputError(
                f"{table.name}: it lacks {listed(map(quoted, lacking))}, which training used; its "
                f"columns are {listed(each.name for each in table.every)}"
            )
        time, target = own[key_of(series.time)], own[key_of(series.column)]
        y, unit = _amounts(target, stored, context)
        times = times_in(time, series.step.unit != NUMBER, series.date_order)[0]
        if (is_bad := ~np.isfinite(times) & ~(np.isnan(y) & (time.texts()[1] < 0))).any():
            row, kind = int(is_bad.argmax()), "number" if series.step.unit == NUMBER else "date"
            raise InputError(
                f"{time.place(row)}: {quoted(time.cell(row))} is no {kind}; correct it"
            )
        cells = np.empty((len(table), len(series.covariates)))
        for at, each in enumerate(series.covariates):
            cells[:, at] = each.cells(own[key_of(each.column)], context.notices)
        keys = key_of_rows([own[key_of(name)] for name in series.keys], len(table))
        found = cls(table, np.arange(len(table)), keys, times, y, cells, unit)
        return found._taking(np.isfinite(times))._sorted()._without_repeats(series, context)

    def after(self, earlier: Records) -> Records:
        """These records, after those of the `earlier` that precede them in the same series."""
        keys, firsts = np.unique(self.keys, return_index=True)
        places = np.minimum(keys.searchsorted(earlier.keys), len(keys) - 1)
        is_kept = (keys[places] == earlier.keys) & (earlier.times < self.times[firsts[places]])
        past = replace(earlier, rows=np.full(len(is_kept), -1))._taking(is_kept)
        joined: dict[str, Any] = {
            k: np.concatenate([v, past._arrays[k]]) for k, v in self._arrays.items()
        }
        return replace(self, **joined)._sorted()

    @property
    def begins(self) -> Array:
        """Whether each record is its series' first."""
        return np.append(True, self.keys[1:] != self.keys[:-1])

    def column(self, name: str) -> Column:
        return next(each for each in self.table.every if key_of(each.name) == key_of(name))

    def fingerprints(self) -> Array:
        return fingerprints.mixed(self.keys, *map(fingerprints.of_numbers, (self.times, self.y)))

    @property
    def _arrays(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("rows", "keys", "times", "y", "cells")}

    def _taking(self, some: Array) -> Records:
        return replace(self, **{name: each[some] for name, each in self._arrays.items()})

    def _sorted(self) -> Records:
        """Sorts by series and time. The series keep the order in which they first come."""
        _, firsts, owners = np.unique(self.keys, return_index=True, return_inverse=True)
        return self._taking(np.lexsort((self.times, firsts[owners])))

    def _without_repeats(self, series: Series, context: Context) -> Records:
        """Refuses repeated times, except that an hour repeated by a clock change gets the mean."""
        if not len(self.times):
            raise InputError(f"{self.table.name}: there are no rows with a time")
        gaps = np.where(self.begins[1:], np.nan, np.diff(self.times))
        if not len(firsts := np.flatnonzero(gaps == 0)):
            return self
        times = self.times[firsts]
        months = times.astype("M8[s]").astype("M8[M]").astype(int) % 12 + 1
        is_change = (times + 4 * DAY + HOUR) % (7 * DAY) < 5 * HOUR  # Saturday 23:00 to Sunday 4:00
        is_change &= np.isin(months, _MONTHS_OF_CLOCK_CHANGES) & ~np.isin(firsts + 1, firsts)
        is_change &= series.step.unit != NUMBER and 0 < np.nanmedian(gaps) <= HOUR
        if not is_change.all():
            self._refuse(firsts[~is_change], series)
        context.notices.notice(
            f"{self.table.name}: the clocks went back, so {counted(len(firsts), 'time')} came "
            "twice; each has the mean of its two rows"
        )
        y, (early, late) = self.y.copy(), self.y[[firsts, firsts + 1]]
        y[firsts] = (np.fmin(early, late) + np.fmax(early, late)) / 2
        return replace(self, y=y)._taking(np.append(True, gaps != 0))

    def _refuse(self, firsts: Array, series: Series) -> None:
        at = firsts[self.rows[firsts].argmin()]
        (one, other), time = self.rows[at : at + 2].tolist(), self.column(series.time)
        names = ", ".join(self.column(name).cell(one) for name in series.keys)
        of_series = f" of the series {quoted(names)}" * bool(names)
        more = f" (and {len(firsts) - 1:,} more such)" * (len(firsts) > 1)
        raise InputError(
            f"{self.table.place(one)} and {self.table.place(other)} are both for "
            f"{quoted(time.cell(one))}{of_series}{more}; add them up or delete one, or name the "
            "columns that tell the series apart with series_column"
        )


def _amounts(column: Column, stored: Target | None, context: Context) -> tuple[Array, str]:
    if column.holds_bare_numbers():
        return column.numbers(""), ""
    return amounts_in(column, stored, context)
