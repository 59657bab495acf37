"""Dataclasses to and from a checkpoint's JSON, which may be damaged or come from a stranger."""

import base64
import dataclasses
import sys
from collections.abc import Mapping
from functools import cache
from types import NoneType, UnionType
from typing import Any, TypeVar, Union, get_args, get_origin, get_type_hints

T = TypeVar("T")
_hints = cache(get_type_hints)


def to_json(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {each.name: to_json(getattr(value, each.name)) for each in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {key: to_json(each) for key, each in value.items()}
    if isinstance(value, tuple | list):
        if value and type(value[0]) in (str, float):  # a vocabulary is long
            return list(value)
        return list(map(to_json, value))
    return base64.b64encode(value).decode() if isinstance(value, bytes) else value


def from_json(kind: type[T], stored: Any) -> T:
    """Raises TypeError or ValueError unless it fits the annotations and `__post_init__`."""
    return _read(kind, stored)


def _read(kind: Any, stored: Any) -> Any:
    if kind is float:
        if type(stored) not in (int, float) or not abs(stored) <= sys.float_info.max:
            raise TypeError("expected a finite number")
        return float(stored)
    if kind in (str, int, bool):
        return _typed(stored, kind)
    origin, parts = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return None if stored is None and NoneType in parts else _read(parts[0], stored)
    if origin in (tuple, list):
        return origin(_read(parts[0], each) for each in _typed(stored, list))
    if origin is dict:
        return {key: _read(parts[1], each) for key, each in _typed(stored, dict).items()}
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        hints, known = _hints(kind), {each.name for each in dataclasses.fields(kind)}
        # Ignoring what a later release has added would give wrong results.
        if unknown := _typed(stored, dict).keys() - known:
            raise ValueError(f"unknown key {min(unknown)[:40]!r}")
        return kind(**{key: _read(hints[key], each) for key, each in stored.items()})
    if kind is bytes:
        return base64.b64decode(_typed(stored, str), validate=True)
    return stored if kind is Any else _typed(stored, kind)


def _typed(stored: Any, kind: type) -> Any:
    if type(stored) is not kind:
        raise TypeError(f"expected {kind.__name__}, found {type(stored).__name__}")
    return stored


def require(condition: object, what: str) -> None:
    """Raises ValueError unless the condition holds. It is for `__post_init__`."""
    if not condition:
        raise ValueError(f"expected {what}")
