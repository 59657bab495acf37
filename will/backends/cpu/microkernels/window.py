"""Pooling, and its gradient.

Both take patches as a (N, H', W', window rows, window columns, C) view. Their `mode` says
what the `extra` array is: the winners of a `max`, or each pixel's factor for a `mean`.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from will.backends.cpu.jit.code import Code
from will.backends.cpu.jit.microkernel import Call, Microkernel, nest, steps
from will.backends.cpu.jit.values import DOUBLE, FLOAT, INT, Pointer, Value
from will.base.arrays import Array

_LONGEST_FLOAT_SUM = 64


@dataclass(frozen=True)
class _Windowed(Microkernel):
    mode: str
    rows: int
    columns: int
    channels: int
    flag: bool

    def places(self, code: Code, patch: Pointer, strides: Any) -> Iterator[tuple[Value, Pointer]]:
        for row in code.range(self.rows):
            for column in code.range(self.columns):
                yield row * self.columns + column, patch + (row * strides[0] + column * strides[1])


@dataclass(frozen=True)
class Fold(_Windowed):
    """Reduces each patch to one pixel. `flag` says whether a `max` notes its winners."""

    def emit(self, code: Code, counts: Any, views: Any, strides: Any) -> None:
        long_sum = self.mode == "mean" and self.rows * self.columns > _LONGEST_FLOAT_SUM
        real = DOUBLE if long_sum else FLOAT
        for patch, pixel, extra in code.walk(counts, views):
            for at, lanes in code.along(self.channels):
                total = code.variable(code.floats(-math.inf if self.mode == "max" else 0).to(real))
                winner = code.variable(code.lane_numbers().like(0))
                for place, source in self.places(code, patch + at, strides):
                    value = source.load(lanes).to(real)
                    if self.mode == "max":
                        wins = (value > total.value) | value.differs(value)  # NaN must not vanish
                        total.value = wins.choose(value, total.value)
                        winner.value = wins.choose(place.splat_int(), winner.value)
                    else:
                        total.value += value
                if self.mode == "mean":
                    total.value *= extra[0].splat().to(real)
                (pixel + at).store(total.value.to(FLOAT), lanes)
                if self.flag:
                    (extra + at).store(winner.value.cast("trunc", extra.element))


@dataclass(frozen=True)
class Spread(_Windowed):
    """The transpose of `Fold`. `flag` says whether it adds, as overlapping patches need."""

    def emit(self, code: Code, counts: Any, views: Any, strides: Any) -> None:
        for patch, pixel, extra in code.walk(counts, views):
            for at, lanes in code.along(self.channels):
                value = (pixel + at).load(lanes)
                if self.mode == "max":
                    winner = (extra + at).load().cast("zext", INT)
                else:
                    value *= extra[0].splat()
                for place, target in self.places(code, patch + at, strides):
                    share = value
                    if self.mode == "max":
                        share = winner.equals(place.splat_int()).choose(value, 0)
                    target.put(share, self.flag, lanes)


def fold(mode: str, patches: Array, pixels: Array, extra: Array | None) -> Call:
    """A call of `Fold`. Winners need room for whole vectors; given None, a max notes none."""
    return _call(Fold, mode, patches, pixels, extra, mode == "max" and extra is not None)


def spread(mode: str, patches: Array, pixels: Array, extra: Array, add: bool) -> Call:
    return _call(Spread, mode, patches, pixels, extra, add)


def _call(
    kind: type[_Windowed], mode: str, patches: Array, pixels: Array, extra: Array | None, flag: bool
) -> Call:
    *outer, rows, columns, channels = patches.shape
    if pixels.shape != (*outer, channels):
        raise ValueError(f"patches of {patches.shape} do not give pixels of {pixels.shape}")
    extra = pixels if extra is None else np.broadcast_to(extra, (*outer, extra.shape[-1]))
    microkernel = kind(mode, rows, columns, channels, flag)
    return microkernel(*nest([patches, pixels, extra], len(outer)), steps(patches)[-3:-1])
