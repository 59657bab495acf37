"""Reads dates and times as Unix seconds. A time without a zone is taken as UTC."""

import re
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import date

import numpy as np

from will.base.arrays import Array

ORDERS = ("dmy", "mdy", "ymd")
"""How 01/02/03 may be meant."""
DAY = 86_400
POSIX_YEAR = 1969
"""The first year that two digits can stand for, unless a column shows another."""

_EPOCH = date(1970, 1, 1).toordinal()
_LONGEST, _YEARS_AHEAD = 64, 10
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    name[:length]: number
    for number, name in enumerate(_MONTHS.split(), 1)
    for length in (3, 4, len(name))
}
_ZONE_HOURS: dict[str, float] = {
    "z": 0,
    "utc": 0,
    "gmt": 0,
    "cet": 1,
    "cest": 2,
    "est": -5,
    "edt": -4,
}
_ZONE_HOURS |= {"cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7, "bst": 1}
_ZONE_HOURS |= {"wet": 0, "west": 1, "eet": 2, "eest": 3, "msk": 3, "ist": 5.5, "jst": 9, "kst": 9}
_ZONE_HOURS |= {"hkt": 8, "sgt": 8, "aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13, "hst": -10}
_TIME = re.compile(  # anywhere in the text
    r"(?:^|(?<=\d)t|,? +(?:at )?|(?<=\d{4}):(?=\d\d:\d\d:\d\d))(?![^ ]*:\d{3})"
    r"(\d\d?)(?::(\d\d)(?::(\d\d(?:[.,]\d+)?))?|(?= ?[ap]\.?m)) ?(?:([ap])\.?m\.?)? ?"
    rf"(?:({'|'.join(_ZONE_HOURS)})(?![a-z]))? ?(?:([-+])(\d\d?):?(\d\d)?)?"
    r"(?: \(.*\))?(?=$|,? |(?<= ))"
)
_PACKED_TIME = re.compile(r"(?<=^\d{8})[t_ ]?(\d\d)(\d\d)(\d\d)")
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +")
_DAY, _YEAR = r"(?P<d>\d\d?)(?:st|nd|rd|th)?", r"(?P<y>\d{4}|\d\d)"
_NAMED = r"(?P<m>[a-z]{3,9})\.?"
_UNAMBIGUOUS = [
    re.compile(pattern)
    for pattern in (
        r"(?P<y>\d{4})([-/.:])(?P<m>\d\d?)\2(?P<d>\d\d?)",
        r"(?P<y>\d{4})[-/](?P<m>\d\d)",
        r"(?P<m>\d\d?)/(?P<y>\d{4})",
        r"(?P<y>(?:19|20)\d\d)(?P<m>\d\d)(?P<d>\d\d)(?:\.0)?",
        r"(?P<y>\d{4})[年년] ?(?P<m>\d\d?)[月월] ?(?:(?P<d>\d\d?)[日일])?",
        rf"{_DAY}\.?[-/ ]?(?:of )?{_NAMED},?[-/ ]?{_YEAR}",
        rf"{_NAMED}[-/ ]{_DAY},?[-/ ]{_YEAR}",
        rf"{_NAMED},?[-/ ](?P<y>\d{{4}})",
        rf"{_NAMED}(?:-| ?')(?P<y>\d\d)",
        r"(?P<y>\d{4})[- ]?w(?P<w>\d\d)(?:-?(?P<d>[1-7]))?",
        r"q(?P<q>[1-4])[-/ ]?(?P<y>\d{4})",
        rf"(?P<y>\d{{4}})[-/ ]{_NAMED}(?:[-/ ](?P<d>\d\d?))?",
        r"(?P<y>\d{4})[- ]?q(?P<q>[1-4])",
    )
]
_THREE_NUMBERS = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)")
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?)?Z?")


def seconds_in(text: str, order: str | None, first_year: int = POSIX_YEAR) -> float:
    """A date's seconds; NaN for no date, or one that needs an `order`. A bare time is on day 0."""
    text, seconds = " ".join(text[: _LONGEST + 1].lower().split()), 0.0
    if len(text) > _LONGEST:
        return np.nan
    if time := _TIME.search(text := _PACKED_TIME.sub(r"t\1:\2:\3", text)):
        rest = f"{text[: time.start()]} {text[time.end() :].lstrip(', ')}"
        text, seconds = rest.strip(), _time_of_day(*time.groups(""))
        if not text:
            return seconds
    parts = _parts(_WEEKDAY.sub("", text), order)
    try:
        year, number = int(parts["y"]), int(parts.get("d") or 1)
        if len(parts["y"]) <= 2:
            year = first_year + (year - first_year) % 100
        if "w" in parts:
            day = date.fromisocalendar(year, int(parts["w"]), number)
        else:
            month = parts.get("m") or str(3 * int(parts["q"]) - 2)
            day = date(year, _MONTH_NUMBERS.get(month) or int(month), number)
    except (KeyError, ValueError):
        return np.nan
    return (day.toordinal() - _EPOCH) * DAY + seconds


def all_seconds(texts: Sequence[str], order: str | None, first_year: int = POSIX_YEAR) -> Array:
    if all(map(_ISO.fullmatch, texts)):  # numpy reads these twenty times faster
        with suppress(ValueError), warnings.catch_warnings(action="ignore"):
            return np.array(texts, "datetime64[us]").astype(np.int64) / 1e6
    return np.array([seconds_in(text, order, first_year) for text in texts], float)


def first_year_of(texts: Sequence[str], order: str | None) -> int:
    """The start of the century in which years of two digits lie together, and not far ahead."""
    early, late = (all_seconds(texts, order, year) for year in (1900, 2000))
    short = early[(early != late) & np.isfinite(early)].astype("datetime64[s]")
    if not len(years := short.astype("datetime64[Y]").astype(int) + 70):
        return POSIX_YEAR
    present = np.unique(years)
    gaps = np.diff(present, append=present[0] + 100)
    start = present[gaps.argmax()] + (gaps.max() + 1) // 2
    middle = np.median((years - start) % 100)
    return int(start + 100 * ((date.today().year + _YEARS_AHEAD - middle - start) // 100))


def needing_order(texts: Iterable[str]) -> list[str]:
    """The texts that begin like 01/02/03."""
    return [text for text in texts if _THREE_NUMBERS.match(_WEEKDAY.sub("", text.lower().strip()))]


def likeliest_orders(texts: Sequence[str]) -> list[str]:
    """The orders that make dates of the most of these texts. Two digits of the year seldom lead,
    so ymd is offered only if it reads more of them than the others do."""
    read = {order: int(np.isfinite(all_seconds(texts, order)).sum()) for order in ORDERS}
    best = [order for order in ORDERS if read[order] == max(read.values())]
    return best[:-1] if len(best) > 1 and "ymd" in best else best


def _parts(text: str, order: str | None) -> dict[str, str]:
    if found := _THREE_NUMBERS.fullmatch(text):
        return dict(zip(order or "", found.group(1, 3, 4), strict=False))
    found = next(filter(None, (pattern.fullmatch(text) for pattern in _UNAMBIGUOUS)), None)
    return found.groupdict("") if found else {}


def _time_of_day(*parts: str) -> float:
    hours, minutes, seconds, half, zone, sign, zone_hours, zone_minutes = parts
    hour, second = int(hours), float(seconds.replace(",", ".") or 0)
    if hour > (12 if half else 24) or int(minutes or 0) > 59 or second >= 61:
        return np.nan
    hour = hour % 12 + 12 * (half == "p") if half else hour
    ahead = (60 * int(zone_hours or 0) + int(zone_minutes or 0)) * (-1 if sign == "-" else 1)
    return 60 * (60 * (hour - _ZONE_HOURS.get(zone, 0)) + int(minutes or 0) - ahead) + second
