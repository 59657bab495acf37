"""The one matrix product, behind full_connect, conv and all their gradients.

c[i, :] = sum over k of a[rows[i] + depths[k]] * b[k, :]. Since two tables place the elements of
`a`, it can be any strided view, such as an image's patches or their transpose, and is never copied.
"""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from will.backends.cpu.jit.code import Code
from will.backends.cpu.jit.microkernel import Call, Microkernel, nest, steps
from will.backends.cpu.jit.target import Target
from will.backends.cpu.jit.values import Pointer, Value
from will.base.arrays import Array

_MOST_ROWS = 10  # each row's address takes an integer register
_FMA_IN_FLIGHT = 8  # fewer sums than this leave the multipliers waiting on each other
_LONG_SUM = 128  # terms, beside which one more addition costs nothing


@dataclass(frozen=True)
class Product(Microkernel):
    """A tile of `height` x `width` sums stays in registers while k runs."""

    height: int
    width: int
    start: str
    """What the sums start from: zero, bias, or c."""
    adds: bool = False
    """Whether the finished sums are added to c, and not written."""

    def emit(
        self,
        code: Code,
        counts: Any,
        views: Any,
        rows: tuple[Value, Pointer, Pointer],
        depth: tuple[Value, Pointer, Value],
        bias: Pointer,
    ) -> None:
        (row_count, a_rows, c_rows), (depth_count, depths, b_step) = rows, depth
        columns = [
            (at, min(code.lanes, self.width - at)) for at in range(0, self.width, code.lanes)
        ]

        def load(row: Pointer) -> list[Value]:
            return [(row + at).load(lanes) for at, lanes in columns]

        def first(row: Pointer) -> list[Value]:
            if self.start == "zero":
                return [code.floats(0)] * len(columns)
            return load(bias if self.start == "bias" else row)

        for a, b, c in code.walk(counts, views):
            for top in code.range(row_count, self.height):
                tile = [top + row for row in range(self.height)]
                sources = [a + a_rows[row] for row in tile]
                sums = [list(map(code.variable, first(c + c_rows[row]))) for row in tile]
                for k in code.range(depth_count):
                    offset, weights = depths[k], load(b + k * b_step)
                    for source, row_sums in zip(sources, sums, strict=True):
                        factor = source[offset].splat()
                        for total, weight in zip(row_sums, weights, strict=True):
                            total.value += factor * weight
                # All loads come before any store, since the last tile may repeat a row.
                for row, row_sums in zip(tile, sums, strict=True) if self.adds else ():
                    for total, before in zip(row_sums, load(c + c_rows[row]), strict=True):
                        total.value += before
                for row, row_sums in zip(tile, sums, strict=True):
                    target = c + c_rows[row]
                    for total, (at, lanes) in zip(row_sums, columns, strict=True):
                        (target + at).store(total.value, lanes)


def product(
    target: Target, a: Array, b: Array, c: Array, depth: slice, start: str, bias: Array | None
) -> Call:
    """c = start + a @ b over a stretch of the depth, for one panel of columns.

    `c` is (..., *rows, columns), `a` is (..., *rows, *depths), and `b` is (..., stretch, columns).
    The leading axes count separate products, which are made in turn.
    """
    batch, row_end = b.ndim - 2, c.ndim - 1
    rows, columns = math.prod(c.shape[batch:row_end]), c.shape[-1]
    a_rows = _offsets(a.shape[batch:row_end], tuple(steps(a)[batch:row_end]))
    c_rows = _offsets(c.shape[batch:row_end], tuple(steps(c)[batch:row_end]))
    depths = _offsets(a.shape[row_end:], tuple(steps(a)[row_end:]))[:-_MOST_ROWS][depth]
    if a.shape[:row_end] != c.shape[:-1] or b.shape != (*c.shape[:batch], len(depths), columns):
        raise ValueError(f"cannot multiply {a.shape} by {b.shape} into {c.shape}")
    if max(steps(b)[-1], steps(c)[-1]) > 1:
        raise ValueError("the rows of b and c must be dense")
    height = _best_height(target, rows, -(-columns // target.lanes))
    # Added to c one by one, the many small terms of a weight's gradient would be rounded away.
    adds = start == "c" and len(depths) >= _LONG_SUM
    return Product(height, columns, "zero" if adds else start, adds)(
        *nest([a, b, c], batch),
        (rows, a_rows, c_rows),
        (len(depths), depths, steps(b)[-2]),
        b if bias is None else bias,
    )


def even_parts(count: int, parts: int, unit: int = 1) -> list[slice]:
    """At most `parts` slices of nearly equal length, each starting at a multiple of `unit`."""
    units = -(-count // unit)
    parts = min(parts, units)
    ends = [min(-(-units * part // parts) * unit, count) for part in range(parts + 1)]
    return [slice(ends[part], ends[part + 1]) for part in range(parts)]


def panels(target: Target, columns: int) -> list[slice]:
    widest = target.registers // 8 * target.lanes
    return even_parts(columns, -(-columns // widest), target.lanes)


@functools.cache
def _best_height(target: Target, rows: int, vectors: int) -> int:
    """The tile with the fewest cycles, counting the rows that the last one repeats."""

    def cycles(height: int) -> float:
        turn = max(height * vectors, height + vectors + 1, _FMA_IN_FLIGHT) + 1
        return -(-rows // height) * turn

    tallest = min((target.registers - 1) // vectors - 1, _MOST_ROWS)
    return min(range(tallest, 0, -1), key=cycles)


@functools.lru_cache(maxsize=256)
def _offsets(shape: tuple[int, ...], strides: tuple[int, ...]) -> Array:
    """Each element's place. The last is repeated, so that a tile may hang over the end."""
    places = np.zeros(1, np.int64)
    for count, stride in zip(shape, strides, strict=True):
        places = (places[:, None] + np.arange(count) * stride).reshape(-1)
    return np.append(places, [places[-1]] * _MOST_ROWS)
