"""Checked readers for a checkpoint's JSON, which may be damaged or come from a stranger."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

T = TypeVar("T")


def read_record(stored: Any, readers: Mapping[str, Callable[[Any], Any]]) -> dict[str, Any]:
    """The values that are not null.

    An unknown key is refused: ignoring a later release's preprocessing would give wrong results.
    """
    if not isinstance(stored, dict):
        raise TypeError("expected an object")
    if unknown := stored.keys() - readers.keys():
        raise ValueError(f"unknown key {min(unknown)[:40]!r}")
    return {key: readers[key](value) for key, value in stored.items() if value is not None}


def require_keys(record: dict[str, Any], keys: Iterable[str]) -> None:
    for key in keys:
        if key not in record:
            raise ValueError(f"the key {key!r} is missing")


def read_list(stored: Any, read: Callable[[Any], T]) -> tuple[T, ...]:
    if not isinstance(stored, list) or not stored:
        raise TypeError("expected a list with items")
    return tuple(map(read, stored))


def read_text(stored: Any) -> str:
    if not isinstance(stored, str):
        raise TypeError("expected text")
    return stored


def read_flag(stored: Any) -> bool:
    if not isinstance(stored, bool):
        raise TypeError("expected true or false")
    return stored


def read_number(stored: Any) -> float:
    if type(stored) not in (int, float) or not math.isfinite(stored):
        raise TypeError("expected a finite number")
    return float(stored)


def read_names(stored: Any) -> tuple[str, ...]:
    names = read_list(stored, read_text)
    if len(set(names)) < len(names):
        raise ValueError("a name is repeated")
    return names


def read_numbers(stored: Any) -> tuple[float, ...]:
    return read_list(stored, read_number)
