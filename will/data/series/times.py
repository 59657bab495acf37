"""Reads a column of times, and writes later times as its cells look."""

import re
from collections.abc import Sequence

import numpy as np

from will.base.arrays import Array
from will.data.dates import DAY, all_seconds
from will.data.features.date import seconds_in
from will.data.features.steps import MONTH, NUMBER, Step
from will.data.inference.types import type_of
from will.data.table import Column

_ZONE = re.compile(r"(?<=\d:\d\d)(?::\d\d(?:\.\d+)?)?( ?(?:Z|UTC|[-+]\d\d(?::?\d\d)?))$")
_ISO = re.compile(r"\d{4}-\d\d(-\d\d)?(?:([T ])\d\d:\d\d(:\d\d)?)?")
_PACKED_MONTH = re.compile(r"((?:19|20)\d\d)(0[1-9]|1[0-2])")


def holds_dates(column: Column) -> bool:
    return type_of(column, alone=False) == "date" or _are_packed_months(column)


def times_in(column: Column, are_dates: bool, order: str | None) -> tuple[Array, str | None]:
    """Each row's time, or NaN; and the order of day and month.

    Dates count by their own clock, whatever their zone, as days and weeks do for people.
    """
    if not are_dates:
        return column.numbers(), None
    texts, codes = column.texts()
    if _are_packed_months(column):
        local = [f"{text[:4]}-{text[4:]}" for text in texts]
    elif any(map(_zone_of, texts[:20])):
        local = [text.removesuffix(_zone_of(text)) for text in texts]
    else:
        return seconds_in(column, order, "set date_order")
    return np.append(all_seconds(local, order), np.nan)[codes], order


def written(times: Array, like: Sequence[str], step: Step) -> list[str]:
    """Spells each series' row of `times` as its cell in `like` is, or else as ISO dates."""
    if step.unit == NUMBER:
        return [f"{time:.12g}" for time in times.reshape(-1).tolist()]
    iso, is_daily = _ISO.match(like[0]), not np.any(times % DAY)
    if step.unit == MONTH and (_PACKED_MONTH.fullmatch(like[0]) or (iso and not iso[1])):
        unit = "M"
    elif is_daily and not (iso and iso[2]):
        unit = "D"
    elif np.any(times % 1):
        unit = "us"
    else:
        unit = "m" if iso and not iso[3] and not np.any(times % 60) else "s"
    distinct, places = np.unique(np.rint(times * 1e6).astype("M8[us]"), return_inverse=True)
    texts = np.datetime_as_string(distinct, unit).tolist()  # type: ignore[call-overload]
    texts = [text.replace("T", (iso and iso[2]) or " ") for text in texts]
    if like[0].isdecimal() and is_daily:
        texts = [text.replace("-", "") for text in texts]
    zones = np.array(list(map(_zone_of, like)), object)[:, None]
    return list((np.array(texts, object)[places.reshape(times.shape)] + zones).reshape(-1))


def _zone_of(text: str) -> str:
    return found[1] if (found := _ZONE.search(text)) else ""


def _are_packed_months(column: Column) -> bool:
    return all(map(_PACKED_MONTH.fullmatch, column.first_cells())) and all(
        map(_PACKED_MONTH.fullmatch, column.texts()[0])
    )
