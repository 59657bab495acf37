"""Dates and times, as a trend and as places in the year, the month, the week and the day."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from will.base.arrays import Array
from will.base.log import Notices
from will.data.dates import (
    DAY,
    ORDERS,
    POSIX_YEAR,
    all_seconds,
    first_year_of,
    likeliest_orders,
    needing_order,
)
from will.data.features.base import Feature, Kind
from will.data.features.number import Number
from will.data.stored import require
from will.data.table import Column
from will.data.wording import listed, quoted
from will.errors import InputError
from will.ops.registry import register

_FEW_WORDS = 3
_CYCLE_DAYS = {"year": 365, "month": 60, "week": 7, "day": 1}
"""The training dates must span so many days, or a cycle would only repeat the trend."""
_SMOOTH = ("year", "day")
_ORDER_WORDS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}


@register("date")
@dataclass(frozen=True)
class Date(Number):
    """The trend is the number of Unix seconds, encoded like any other number."""

    cycles: tuple[str, ...] = ()
    order: str | None = None
    """One of `ORDERS`, if training met or was told how to read 01/02/03."""
    first_year: int = POSIX_YEAR
    """The first year that two digits can stand for."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(set(self.cycles) <= set(_CYCLE_DAYS) and self.order in (None, *ORDERS), "a date")

    @classmethod
    def of(cls, column: Column, seconds: Array, order: str | None) -> Self:
        first_year = _first_year(column.texts()[0], order)
        present = seconds[~np.isnan(seconds)]
        days, places = np.ptp(present) / DAY, places_in_cycles(present)
        cycles = [c for c, span in _CYCLE_DAYS.items() if days >= span and np.ptp(places[c]) > 0]
        return replace(
            cls.ranked(column.name, seconds),
            cycles=tuple(cycles),
            order=order,
            first_year=first_year,
        )

    def input_names(self) -> list[str]:
        names = (
            f"{self.column} in {cycle}{form}" for cycle in self.cycles for form in _forms(cycle)
        )
        return [*super().input_names(), *names]

    def kinds(self) -> list[Kind]:
        forms = (form for cycle in self.cycles for form in _forms(cycle))
        return [*super().kinds(), *(Kind.PLAIN if form else Kind.RANK for form in forms)]

    def resembles(self, cell: str) -> None:
        return None

    def fingerprints(self, column: Column) -> tuple[Array, Array]:
        return Feature.fingerprints(self, column)

    def made_up(self, count: int, std: float, random: np.random.Generator) -> Array:
        return super().made_up(count, std, random).round()

    def describe(self) -> str:
        order = f"; {_ORDER_WORDS[self.order]}" if self.order else ""
        return f"{self.column} ({', '.join(['trend', *self.cycles])}{order})"

    def _values(self, column: Column, notices: Notices) -> tuple[Array, Any]:
        texts, codes = column.texts()
        remedy = "write it as 2021-12-31, or train with date_order"
        seconds = all_seconds(
            texts, self.order or _order_shown(texts, column.where, remedy), self.first_year
        )
        if others := [text for text, value in zip(texts, seconds, strict=True) if np.isnan(value)]:
            some = listed(map(quoted, others[:3]))
            if self.order and (turned := needing_order(others)):
                shown = likeliest_orders(turned)[0]
                if np.isfinite(all_seconds(turned, shown)).all():
                    raise InputError(
                        f"{column.where} has {quoted(turned[0])}, but the model reads its dates "
                        f"with the {_ORDER_WORDS[self.order]}; write them so, or as 2021-12-31"
                    )
            if len(others) == len(texts) > _FEW_WORDS:
                raise InputError(f"{column.where} holds no dates, as it did in training: {some}")
            notices.warn(
                f"{column.where} has cells that are no dates, and count as missing: {some}"
            )
        return np.append(seconds, np.nan)[codes], 0

    def _inputs(self, values: Any, forms: Any) -> list[Any]:
        inputs = super()._inputs(values, forms)
        places = places_in_cycles(np.where(np.isnan(values), self.fill, values))
        for cycle in self.cycles:
            inputs.append(places[cycle])
            if cycle in _SMOOTH:
                inputs += [np.sin(2 * np.pi * (places[cycle] + turn)) for turn in (0, 0.25)]
        return inputs


def _forms(cycle: str) -> tuple[str, ...]:
    return ("", " sine", " cosine") if cycle in _SMOOTH else ("",)


def seconds_in(column: Column, order: str | None, remedy: str) -> tuple[Array, str | None]:
    """Each cell's seconds; and the order of day and month, which by default the cells show."""
    texts, codes = column.texts()
    order = order or _order_shown(texts, column.where, remedy)
    return np.append(all_seconds(texts, order, _first_year(texts, order)), np.nan)[codes], order


def _first_year(texts: list[str], order: str | None) -> int:
    return first_year_of(texts[:: 1 + len(texts) // 2000], order)


def _order_shown(texts: list[str], where: str, remedy: str) -> str | None:
    """The order of day and month that the cells themselves show, if any needs one."""
    if not (unclear := needing_order(texts)):
        return None
    unclear = unclear[:: 1 + len(unclear) // 5000]
    first, *others = likeliest_orders(unclear)
    if others:
        one, other = (all_seconds(unclear, order) for order in (first, others[0]))
        if (differ := (one != other) & ~(np.isnan(one) & np.isnan(other))).any():
            example = quoted(unclear[int(differ.argmax())])
            raise InputError(f"{where}: does {example} have the day or the month first? {remedy}")
    return first


def places_in_cycles(seconds: Any) -> dict[str, Any]:
    """Each cycle's place, from 0 to 1. It is plain arithmetic, so that it serves a `Symbol` too.

    Years are counted from March, which puts the leap day last.
    """
    days = np.floor(seconds / DAY)
    day = days + 719_468  # since 1 March of the year 0
    day = day - 146_097 * np.floor(day / 146_097)  # the calendar repeats after 400 years
    leap_days = np.floor(day / 1460) - np.floor(day / 36_524) + np.floor(day / 146_096)
    year = np.floor((day - leap_days) / 365)
    day = day - (365 * year + np.floor(year / 4) - np.floor(year / 100))
    month = np.floor((5 * day + 2) / 153)
    day = day - np.floor((153 * month + 2) / 5)
    month = month + 2 - 12 * np.floor((month + 2) / 12)
    return {
        "year": (month + day / 31) / 12,
        "month": day / 30,
        "week": (days + 3 - 7 * np.floor((days + 3) / 7)) / 6,
        "day": seconds / DAY - days,
    }
