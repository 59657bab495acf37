"""The `.ts` files of aeon, sktime and the UEA and UCR archives: a time series on each line."""

import re
from collections.abc import Iterable, Iterator

import numpy as np

from will.base.arrays import Array
from will.data.storage import padded_together
from will.data.table import Table
from will.errors import InputError

_KEYS = "problemname|timestamps|missing|univariate|dimensions?|equallength|classlabel|targetlabel"
_REMARK = re.compile(r"\s*([#%]|$)")
_FIRST_KEY = re.compile(rf"\s*@({_KEYS})\s", re.IGNORECASE)


def is_ts(start: str) -> bool:
    lines = (line for line in start.split("\n", 1000) if not _REMARK.match(line))
    return bool(_FIRST_KEY.match(next(lines, "")))


def read_ts(name: str, blocks: Iterable[list[str]]) -> Table:
    """Samples as (N, features, 1, steps), padded with NaN to the longest."""
    every = enumerate((line.strip() for block in blocks for line in block), 1)
    lines = ((number, line) for number, line in every if not _REMARK.match(line))
    flags = _true_flags(name, lines)
    has_labels = bool(flags & {"@classlabel", "@targetlabel"})
    series, labels, places = list[Array](), list[str](), list[int]()
    for number, line in lines:
        features = line.split(":")
        if has_labels:
            labels.append(features.pop().strip())
            if not features or not labels[-1] or "," in labels[-1]:
                raise InputError(f"{name}:{number}: the line must end in a colon and its label")
        series.append(_series(f"{name}:{number}", features))
        places.append(number)
        if (found := series[-1].shape[-1]) != (first := series[0].shape[-1]):
            raise InputError(
                f"{name}:{number}: this series has {found} features, and the first has {first}; "
                "colons must separate the same number on every line"
            )
    if not series:
        raise InputError(f"{name}: there are no samples; they must follow a line with @data")
    y = np.array(labels, object) if has_labels else None
    if "@targetlabel" in flags:
        y = np.array(
            [_numbers(f"{name}:{at}", [y])[0] for at, y in zip(places, labels, strict=True)]
        )
    return Table.of_arrays(
        name, padded_together(series).transpose(0, 3, 1, 2), y, lines=np.array(places)
    )


def _true_flags(name: str, lines: Iterator[tuple[int, str]]) -> set[str]:
    """Reads the header, and returns the keys that are true."""
    flags = set()
    for number, line in lines:
        key, *values = line.lower().split()
        if key == "@data":
            break
        if not key.startswith("@"):
            raise InputError(f"{name}:{number}: a line with @data must come before the samples")
        if values[:1] == ["true"]:
            flags.add(key)
        if "@timestamps" in flags:
            raise InputError(
                f"{name}:{number}: will reads no time stamps; resample the series evenly"
            )
    return flags


def _series(place: str, features: list[str]) -> Array:
    """One line's series as (1, 1, steps, features)."""
    rows = [_numbers(place, each.replace("?", "nan").split(",")) for each in features]
    if len({len(row) for row in rows}) > 1:
        raise InputError(
            f"{place}: its features differ in length; each needs a value at every step"
        )
    return np.stack(rows, axis=1)[None, None]


def _numbers(place: str, words: list[str]) -> Array:
    try:
        return np.array(words, float)
    except ValueError as error:
        raise InputError(f"{place}: {str(error)[:80]}; correct that value") from error
