"""The step from one time of a series to the next."""

from __future__ import annotations

import calendar
from dataclasses import dataclass, replace

import numpy as np

from will.base.arrays import Array
from will.data.dates import DAY
from will.data.stored import require

NUMBER, SECOND, MONTH = "number", "second", "month"
HOUR, WEEK, YEAR = 3600, 7 * DAY, 365.25 * DAY
_A_DAY, _A_MONTH = np.timedelta64(1, "D"), np.timedelta64(1, "M")
_ALL_DAYS = "1111111"
_NAMES = {"week": WEEK, "day": DAY, "hour": HOUR, "minute": 60, "second": 1}


@dataclass(frozen=True)
class Step:
    """Times are plain numbers, or seconds on the local clock."""

    unit: str = NUMBER
    size: float = 1.0
    weekdays: str = _ALL_DAYS
    """A 1 for each weekday that has rows, from Monday on."""
    opens: float = 0.0
    slots: int = 0
    """The steps in a day from the second `opens` on, if the rows keep to some hours."""
    month_ends: bool = False

    def __post_init__(self) -> None:
        has_days = len(self.weekdays) == 7 and {"1"} <= set(self.weekdays) <= {"0", "1"}
        require(self.unit in (NUMBER, SECOND, MONTH) and self.size > 0 and has_days, "a step")

    @classmethod
    def of(cls, times: Array, gaps: Array, are_dates: bool) -> Step:
        """Finds the step from the `gaps` between the neighbouring times of each series."""
        shortest = np.quantile(gaps, 0.1, method="lower")
        size = float(np.median(gaps[(gaps > 0.7 * shortest) & (gaps < 1.5 * shortest)]))
        if np.abs(gaps / size - np.rint(gaps / size)).max() > 1e-9:  # rounded, or jittering
            near = gaps[np.abs(gaps / size - 1) < 0.4]
            size = size if are_dates and size >= 28 * DAY else float(near.mean())
        if not are_dates:
            return cls(NUMBER, size)
        if size >= 28 * DAY and np.any(np.rint(gaps / DAY) % 7):
            days = _days(times)
            is_last = _months(days) != _months(days + _A_DAY)
            return cls(MONTH, round(12 * size / YEAR), month_ends=bool(is_last.mean() > 0.9))
        unit = next((each for each in _NAMES.values() if size > 0.9 * each), 1e-6)
        usual = round(size / unit) * unit
        step = cls(SECOND, usual if abs(usual - size) < 0.1 * size else round(size))
        return step._keeping_to(times) if 1 <= step.size <= DAY and not DAY % step.size else step

    def _keeping_to(self, times: Array) -> Step:
        """The step, limited to the days and hours that have rows, if enough rows show them."""
        days, step = np.unique(_days(times)), self
        if days[-1] - days[0] >= 14 * _A_DAY and len(days) >= 10:
            used = np.bincount((days.astype(int) + 3) % 7, minlength=7) > 0
            step = replace(step, weekdays="".join("01"[each] for each in used.tolist()))
        opens, closes = (times % DAY).min(), (times % DAY).max()
        if len(days) >= 5 and self.size < DAY and closes - opens < DAY - 2.5 * self.size:
            step = replace(step, opens=float(opens), slots=1 + round((closes - opens) / self.size))
        return step

    def places(self, times: Array) -> Array:
        """Times as steps from a fixed time; NaN on a day, or at an hour, that has no steps."""
        if self.unit == MONTH:
            return _months(_days(times)).astype(int) / self.size
        if self.unit == SECOND and self.size >= DAY:
            times = times - times % DAY
        if not self._has_breaks:
            return times / self.size
        days, within = _days(times), (times % DAY - self.opens) / self.size
        count = np.busday_count("1970-01-01", days, self.weekdays)
        is_open = np.is_busday(days, self.weekdays) & (within > -0.5) & (within < self._per_day)
        return np.where(is_open, count * self._per_day + within, np.nan)

    def after(self, times: Array, steps: Array) -> Array:
        """The times so many steps later. Both broadcast."""
        if self.unit == MONTH:
            months = _months(days := _days(times))
            later = months + (steps * self.size).astype(int) * _A_MONTH
            last = (later + _A_MONTH).astype("M8[D]") - _A_DAY
            same_day = np.minimum(later.astype("M8[D]") + (days - months), last)
            return (last if self.month_ends else same_day).astype(int) * DAY + times % DAY
        if not self._has_breaks:
            return times + steps * self.size
        slot = np.rint((times % DAY - self.opens) / self.size) * (self.size < DAY)
        ahead, new_slot = np.divmod(slot + steps, self._per_day)
        days = np.busday_offset(_days(times), ahead.astype(int), "backward", self.weekdays)
        return days.astype(int) * DAY + times % DAY + (new_slot - slot) * self.size

    @property
    def season(self) -> int:
        """The steps in a day, else in a week, else in a year; 1 if none of those fits."""
        if self.unit == MONTH:
            return 1 if 12 % self.size else round(12 / self.size)
        if self.unit == NUMBER or self.size < 60:
            return 1
        if self.size < DAY:
            return 1 if DAY % self.size else round(self._per_day)
        if self.size == DAY:
            return self.weekdays.count("1")
        return 1 if self.size % WEEK else max(1, round(YEAR / self.size))

    def describe(self) -> str:
        names = {SECOND: _NAMES, MONTH: {"year": 12, "quarter": 3, "month": 1}}.get(self.unit, {})
        name = next((name for name, size in names.items() if not self.size % size), self.unit)
        count = self.size / names.get(name, 1)
        words = [f"{count:g}" + f" {name}{'s' * (count != 1)}" * (self.unit != NUMBER)]
        if self.weekdays == "1111100":
            words.append("on business days")
        elif self.weekdays != _ALL_DAYS:
            days = zip(calendar.day_abbr, self.weekdays, strict=True)
            words.append(f"on {' '.join(day for day, is_used in days if is_used == '1')}")
        words += [f"{self.slots} a day"] * bool(self.slots) + ["at its end"] * self.month_ends
        return ", ".join(words)

    @property
    def _has_breaks(self) -> bool:
        return bool(self.slots) or self.weekdays != _ALL_DAYS

    @property
    def _per_day(self) -> float:
        return self.slots or DAY / self.size


def _days(times: Array) -> Array:
    return (times // DAY).astype(np.int64).astype("M8[D]")


def _months(days: Array) -> Array:
    return days.astype("M8[M]")
