"""Multiplies small tiles by constant matrices from both sides, for all channels at once."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from will.backends.cpu.jit.code import Code
from will.backends.cpu.jit.microkernel import Call, Microkernel, nest, steps
from will.backends.cpu.jit.target import Target
from will.backends.cpu.jit.values import FLOAT, INDEX, Pointer, Value
from will.base.arrays import Array

Constants = tuple[tuple[float, ...], ...]
OUTSIDE = -1
_TILES_AHEAD, _PIXELS_AHEAD = 2, 8
_CHANNELS = 64  # at a time, so that a half-done tile stays in the first-level cache


class Placed(NamedTuple):
    """Tiles that may hang over an image's edges."""

    images: Array
    table: Array
    """For each tile, its pixels' byte offsets or OUTSIDE, in a row of whole vectors."""
    spare: Array
    """The one pixel that stands in for all those outside."""


class _Vector(NamedTuple):
    slot: Value
    """The vector's offset in a half-transformed tile."""
    channel: Value
    lanes: int


_Vectors = Callable[[], Iterator[_Vector]]


@dataclass(frozen=True)
class Transform(Microkernel):
    left: Constants
    right: Constants
    add: bool
    rest: int
    """Channels beyond whole vectors."""
    cold: bool
    """Whether later tiles of the source are prefetched, as those of the target always are."""

    def emit(
        self, code: Code, counts: Any, views: Any, width: Value, bias: Any, sides: Any
    ) -> None:
        """Transforms columns, then rows, in two small loops: a large one is slow to decode."""
        (height, rows), (length, columns) = ((len(m), len(m[0])) for m in (self.left, self.right))
        between = code.local(FLOAT, height * columns * _CHANNELS)
        for first, into in code.walk(counts, views):
            source = _Side(code, first, (rows, columns), sides[0], self.cold)
            target = _Side(code, into, (height, length), sides[1], True)
            for start in code.range(width, _CHANNELS):
                vectors = partial(self._vectors, code, start, width)
                if height * rows > 1:
                    self._down(code, source, between, vectors)
                self._across(code, source, between, target, vectors, bias)

    def _vectors(self, code: Code, start: Value, width: Value) -> Iterator[_Vector]:
        count = (width - start).at_most(_CHANNELS)
        whole = count - count % code.lanes
        for slot in code.range(whole, code.lanes):
            yield _Vector(slot, start + slot, code.lanes)
        if self.rest:
            with code.if_(whole < count):
                yield _Vector(whole, start + whole, self.rest)

    def _down(self, code: Code, source: _Side, between: Pointer, vectors: _Vectors) -> None:
        columns = len(self.right[0])
        for j in code.range(code.index(columns)):
            pixels = [source.pixel(i, j) for i in range(len(self.left[0]))]
            for vector in vectors():
                column = [source.at(pixel, vector.channel).load(vector.lanes) for pixel in pixels]
                top = between + (j * _CHANNELS + vector.slot)
                for i, value in enumerate(_apply(self.left, column)):
                    (top + i * columns * _CHANNELS).store(value)

    def _across(
        self,
        code: Code,
        source: _Side,
        between: Pointer,
        target: _Side,
        vectors: _Vectors,
        bias: Any,
    ) -> None:
        columns, is_one_row = len(self.right[0]), len(self.left) * len(self.left[0]) == 1
        for i in code.range(code.index(len(self.left))):
            pixels = [target.pixel(i, j) for j in range(len(self.right))]
            given = [source.pixel(0, j) for j in range(columns * is_one_row)]
            for vector in vectors():
                if is_one_row:
                    row = [source.at(pixel, vector.channel).load(vector.lanes) for pixel in given]
                else:
                    first = between + (i * (columns * _CHANNELS) + vector.slot)
                    row = [(first + j * _CHANNELS).load() for j in range(columns)]
                terms = [(each + vector.channel).load(vector.lanes) for each in bias]
                for pixel, value in zip(pixels, _apply(self.right, row), strict=True):
                    target.at(pixel, vector.channel).put(sum(terms, value), self.add, vector.lanes)


class _Side:
    """The addresses of one tile's pixels."""

    def __init__(
        self, code: Code, first: Pointer, shape: tuple[int, int], layout: Any, cold: bool
    ) -> None:
        self._code, self._first, self._columns, self._cold = code, first, shape[1], cold
        self._ahead, self._layout, self._placed = layout[0], layout[1:], None
        if isinstance(layout[1], Pointer):
            images, spare = (each.address.splat() for each in self._layout)
            size = code.target.padded(shape[0] * shape[1])
            self._placed = code.local(INDEX, size)
            for at in code.range(size, code.lanes):
                offsets = (first + at).load()
                (self._placed + at).store(offsets.equals(OUTSIDE).choose(spare, images + offsets))

    def pixel(self, row: Value | int, column: Value | int) -> Pointer:
        if self._placed:
            return self._code.pointer((self._placed + row * self._columns)[column], "f4")
        return self._first + row * self._layout[0] + column * self._layout[1]

    def at(self, pixel: Pointer, channel: Value) -> Pointer:
        if self._cold:
            (pixel + (channel + self._ahead)).prefetch(2)
        return pixel + channel


def transform(
    target: Target,
    left: Constants,
    right: Constants,
    source: Array | Placed,
    into: Array | Placed,
    add: bool = False,
    bias: Array | None = None,
    cold: bool = False,
) -> Call:
    """into[..., :, :, c] = left @ source[..., :, :, c] @ right.T."""
    plain: Array = into if isinstance(source, Placed) else source
    *outer, _, _, width = plain.shape
    views, sides = [], list[tuple[Any, ...]]()
    for side, rows, columns in ((source, left[0], right[0]), (into, left, right)):
        if isinstance(side, Placed):
            fits = [len(side.table)] == outer and side.images.shape[-1] == width <= len(side.spare)
            views.append(side.table)
            sides.append((steps(side.images)[2] * _PIXELS_AHEAD, side.images, side.spare))
        else:
            fits = side.shape == (*outer, len(rows), len(columns), width) and steps(side)[-1] <= 1
            views.append(side)
            sides.append((steps(side)[-4] * _TILES_AHEAD, *steps(side)[-3:-1]))
        if not fits:
            raise ValueError(f"the tiles are not {outer} of {len(rows)} x {len(columns)} x {width}")
    cold = cold or isinstance(source, Placed)
    microkernel = Transform(left, right, add, width % target.lanes, cold)
    return microkernel(*nest(views, len(outer)), width, [] if bias is None else [bias], sides)


def _apply(matrix: Constants, values: Sequence[Value]) -> list[Value]:
    """matrix @ values. Points come in pairs, p and -p, which halves the work."""
    rows, values = [list(row) for row in matrix], list(values)
    for i, j in _mirrored(list(zip(*rows, strict=True))):
        values[i], values[j] = values[i] + values[j], values[i] - values[j]
        for row in rows:
            row[i], row[j] = (row[i] + row[j]) / 2, (row[i] - row[j]) / 2
    results: dict[int, Value] = {}
    for i, j in _mirrored(rows):
        even = _dot([(a + b) / 2 for a, b in zip(rows[i], rows[j], strict=True)], values)
        odd = _dot([(a - b) / 2 for a, b in zip(rows[i], rows[j], strict=True)], values)
        results[i], results[j] = even + odd, even - odd
    return [results.get(i) or _dot(row, values) for i, row in enumerate(rows)]


def _mirrored(lines: Sequence[Sequence[float]]) -> list[tuple[int, int]]:
    """Disjoint pairs of lines that differ only in signs."""
    pairs: list[tuple[int, int]] = []
    for i, j in itertools.combinations(range(len(lines)), 2):
        alike = all(abs(a) == abs(b) for a, b in zip(lines[i], lines[j], strict=True))
        if alike and {i, j}.isdisjoint(itertools.chain(*pairs)):
            pairs.append((i, j))
    return pairs


def _dot(factors: Sequence[float], values: Sequence[Value]) -> Value:
    """A dot product. Factors of 1 go first, so that every other costs one multiply-add."""
    terms = sorted(zip(factors, values, strict=True), key=lambda term: term[0] != 1)
    products = [value * factor for factor, value in terms if factor]
    return sum(products[1:], start=products[0]) if products else values[0].like(0)
