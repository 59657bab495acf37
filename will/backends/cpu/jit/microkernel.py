"""A microkernel is a recipe for one compiled function; a call binds its arguments."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from will.base.arrays import Array


class Call(NamedTuple):
    microkernel: Microkernel
    kinds: tuple[Any, ...]
    """`int` or an array's type for each argument, nested as the arguments are."""
    words: list[int]
    arrays: list[Array]
    """The arrays, kept alive here since the words hold only their addresses."""


class Repeat(NamedTuple):
    """Calls that are made so many `times`, with addresses that move by even steps."""

    times: int
    turns: tuple[list[Call | Repeat], ...]
    """The calls of the first turn, the second and the last. The others follow from them."""
    made: slice = slice(None)
    """The turns that this task makes, if several share them."""


def recorded(calls: Iterable[Call | Repeat]) -> Iterator[Call]:
    for call in calls:
        yield from recorded(itertools.chain(*call.turns)) if isinstance(call, Repeat) else [call]


class Microkernel:
    """A compiled loop. Subclasses are frozen dataclasses, whose fields are compiled in."""

    emit: Callable[..., None]
    """Given a `Code` and the call's arguments as values and pointers, writes the function."""

    def __call__(self, *arguments: Any) -> Call:
        """Binds arguments: integers, arrays, and sequences of them."""
        words: list[int] = []
        arrays: list[Array] = []
        return Call(self, _flatten(arguments, words, arrays), words, arrays)


def _flatten(values: Iterable[Any], words: list[int], arrays: list[Array]) -> tuple[Any, ...]:
    kinds: list[Any] = []
    for value in values:
        if isinstance(value, int):
            words.append(value)
            kinds.append("int")
        elif isinstance(value, np.ndarray):
            words.append(value.ctypes.data)
            arrays.append(value)
            kinds.append(_kind_of(value.dtype))
        else:
            kinds.append(_flatten(value, words, arrays))
    return tuple(kinds)


@functools.cache
def _kind_of(dtype: np.dtype[Any]) -> str:
    return dtype.str[1:]


def steps(view: Array) -> list[int]:
    """A view's strides in elements. An axis of length 1 never moves, and gets 0."""
    size = view.itemsize
    return [s // size if n > 1 else 0 for n, s in zip(view.shape, view.strides, strict=True)]


def nest(views: Sequence[Array], axes: int) -> tuple[list[int], list[tuple[Array, list[int]]]]:
    """The arguments of `Code.walk` over the first `axes` axes, in as few loops as possible."""
    counts, strides = [1], [[0] for _ in views]
    all_steps = [steps(view) for view in views]
    for axis, count in enumerate(views[0].shape[:axes]):
        if count == 1:
            continue
        pairs = [(outer, each[axis]) for outer, each in zip(strides, all_steps, strict=True)]
        if counts[-1] == 1 or all(outer[-1] == step * count for outer, step in pairs):
            counts[-1] *= count
            for outer, step in pairs:
                outer[-1] = step
        else:
            counts.append(count)
            for outer, step in pairs:
                outer.append(step)
    return counts, list(zip(views, strides, strict=True))
