"""The one matrix product, behind full_connect, conv, attention and all their gradients.

c[i, :] = sum over k of a[rows[i] + depths[k]] * b[k, :]. Since two tables place the elements of
`a`, it can be any strided view, such as an image's patches or their transpose, and is never copied.
`b` comes as panels of a few vectors of columns.

In int8, an element of `a` or `b` is a 32-bit word that holds four terms, and all else is the same.
"""

import functools
import math
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from will.backends.cpu.jit.code import Code, Variable
from will.backends.cpu.jit.dot import add_dots
from will.backends.cpu.jit.microkernel import Call, Microkernel, nest, steps
from will.backends.cpu.jit.sizes import CACHE_LINE
from will.backends.cpu.jit.target import Target
from will.backends.cpu.jit.values import FLOAT, INT, Pointer, Value
from will.backends.cpu.microkernels.blocking import (
    MOST_ROWS,
    best_height,
    int8_height,
    row_chunk,
    unroll_factor,
)
from will.base.arrays import Array

_WORTH_UNROLLING = 1 << 16  # multiplications; unrolled code is slow to compile
_TERMS_AHEAD = 8  # at most `MOST_ROWS`, which the tables have to spare
_MOST_FETCHES = 4  # in one turn of the innermost loop


class Scales(NamedTuple):
    """The factors that turn int8 sums into floats: (step * sum + zero * total) * scale."""

    tokens: Array
    """A (step, zero) for each row."""
    columns: tuple[Array, ...]
    """Each column's scale and, unless an earlier stretch has added it, its weights' total."""


class Finish(NamedTuple):
    """The epilogue, (a @ b + bias) * scale + base. Each is optional, and base may be c."""

    bias: Array | None = None
    scale: Array | None = None
    base: Array | None = None
    int8: Scales | None = None


class Tile(NamedTuple):
    """A register tile: the rows and columns of sums that stay in registers while k runs."""

    height: int
    width: int
    unroll: int
    ragged: bool
    """Whether the depth leaves terms over after the unrolled turns."""
    packed: bool
    """Whether a panel's rows are whole vectors that follow each other."""
    fetches: int
    """Prefetches of the next panel in each turn, so that `b` may come from main memory."""

    def rows(self, matrix: Pointer, table: Pointer, top: Value) -> list[Pointer]:
        first = table + top
        return [matrix + first[row] for row in range(self.height)]


class _Panel(NamedTuple):
    first: Pointer
    step: Value
    ahead: Variable
    """The address that is prefetched next. Each turn moves it by `lead` bytes."""
    lead: Value


@dataclass(frozen=True)
class Product(Microkernel):
    tiles: tuple[Tile, ...]
    """A tile for each run of equal panels."""
    reads: str
    """How a turn finds its elements of `a`: `dense`, by `table`, or `far` apart and prefetched."""

    def emit(
        self, code: Code, counts: Any, views: Any, rows: Any, depth: Any, runs: Any, finish: Any
    ) -> None:
        (row_count, chunk, *tables), (*finish, scales) = rows, finish
        for pointers in code.walk(counts, views):
            a, *outputs = zip(pointers, tables, strict=False)
            for first in code.range(row_count, chunk):
                count = (row_count - first).at_most(chunk)
                for tile, panel, left in self._panels(code, pointers[len(tables) :], runs):
                    moved = [(matrix + left, table) for matrix, table in outputs]
                    vectors = [[each + left for each in given] for given in finish]
                    for top in code.range(count, tile.height):
                        _prefetch(tile, [tile.rows(*each, first + top) for each in moved])
                        sums = self._sums(code, tile, tile.rows(*a, first + top), depth, panel)
                        if scales:
                            sums = _rescaled(
                                code, tile, sums, scales, (first + top, row_count, left)
                            )
                        places = [tile.rows(*each, first + top) for each in moved]
                        _store(code, tile, sums, places, vectors)

    def _panels(
        self, code: Code, pointers: list[Pointer], runs: Any
    ) -> Iterator[tuple[Tile, _Panel, Value]]:
        """Each panel, with its tile and its first column."""
        column = code.index(0)
        for tile, b, (count, panel_step, step, lead) in zip(
            self.tiles, pointers, runs, strict=True
        ):
            for index in code.range(count):
                first = b + index * panel_step
                panel = _Panel(first, step, code.variable((first + panel_step).address), lead)
                yield tile, panel, column + index * tile.width
            column += count * tile.width

    def _sums(
        self, code: Code, tile: Tile, sources: list[Pointer], depth: Any, panel: _Panel
    ) -> list[list[Value]]:
        (count, depths), columns = depth, code.columns(tile.width)
        in_int8 = panel.first.element == INT
        zero = code.floats(0).cast("bitcast", panel.first.element)
        step = len(columns) * code.lanes if tile.packed else panel.step
        dense, tail = self.reads == "dense", None if in_int8 else _Tail.of(code, tile)
        columns = columns[:-1] if tail else columns
        sums = [[code.variable(zero) for _ in columns] for _ in sources]

        def accumulate(k: Value, terms: int) -> None:
            group = 2 if in_int8 and not code.target.has_byte_dot else 1
            for first in range(0, terms, group):
                operands = []
                for term in range(first, min(first + group, terms)):
                    if not (term and dense):
                        offset = (depths + k)[term]
                        rows = [source + offset for source in sources]
                    b = panel.first + k * step + term * step
                    weights = [(b + at).load(None if tile.packed else n) for at, n in columns]
                    if self.reads == "far":
                        (sources[-1] + (depths + k)[term + _TERMS_AHEAD]).prefetch()
                    operands.append((rows, term if dense else 0, weights))
                if tail:
                    tail.begin(b)
                for at, row_sums in enumerate(sums):
                    factors = [(rows[at][place].splat(), right) for rows, place, right in operands]
                    for column, total in enumerate(row_sums):
                        pairs = [(factor, right[column]) for factor, right in factors]
                        total.value = (add_dots if in_int8 else _add_product)(total.value, pairs)
                    if tail:
                        tail.add(at, factors[0][0])

        unrolled = count - count % tile.unroll
        for k in code.range(unrolled, tile.unroll):
            for line in range(tile.fetches):
                (code.pointer(panel.ahead.value, "f4") + line * CACHE_LINE).prefetch(2)
            if tile.fetches:
                panel.ahead.value += panel.lead
            accumulate(k, tile.unroll)
        for k in code.range(count - unrolled) if tile.ragged else ():
            accumulate(unrolled + k, 1)
        found = [[total.value for total in row] for row in sums]
        return [[*row, tail.sums(at)] for at, row in enumerate(found)] if tail else found


class _Tail:
    """A tile's last few columns, in which several rows share one vector of sums.

    That trades multiplications for blends, for which AVX has units to spare.
    """

    def __init__(self, code: Code, tile: Tile) -> None:
        self._lanes, self._height = range(code.lanes), tile.height
        self._count = tile.width % code.lanes
        self._first, self._each = tile.width - self._count, 2 if self._count <= 2 else 4
        self._rows = code.lanes // self._each
        self._totals = [code.variable(code.floats(0)) for _ in range(0, tile.height, self._rows)]

    @classmethod
    def of(cls, code: Code, tile: Tile) -> "_Tail | None":
        fits = code.lanes == 8 < tile.width and 0 < tile.width % 8 <= 4 and tile.height > 1
        return cls(code, tile) if fits else None

    def begin(self, b: Pointer) -> None:
        picks = [lane % self._each for lane in self._lanes]
        self._weights = (b + self._first).load(self._count).shuffled(picks)

    def add(self, row: int, factor: Value) -> None:
        """Adds one row's term. The rows must come in order."""
        vector, part = divmod(row, self._rows)
        picks = [lane + len(self._lanes) * (lane // self._each == part) for lane in self._lanes]
        self._factors: Value = self._factors.shuffled(picks, factor) if part else factor
        if part == self._rows - 1 or row == self._height - 1:
            self._totals[vector].value += self._factors * self._weights

    def sums(self, row: int) -> Value:
        vector, part = divmod(row, self._rows)
        picks = [part * self._each + lane % self._each for lane in self._lanes]
        return self._totals[vector].value.shuffled(picks)


def _add_product(total: Value, pairs: Sequence[tuple[Value, Value]]) -> Value:
    ((factor, weight),) = pairs
    return total + factor * weight


def _rescaled(
    code: Code, tile: Tile, sums: list[list[Value]], scales: Any, place: tuple[Value, Value, Value]
) -> list[list[Value]]:
    (tokens, vectors), (top, row_count, left) = scales, place
    columns = [[(v + left + at).load(n) for v in vectors] for at, n in code.columns(tile.width)]
    result = []
    for row, totals in enumerate(sums):
        token = tokens + (top + row).at_most(row_count - 1) * 2
        step, zero = token[0].splat(), token[1].splat()
        values = []
        for total, (scale, *offset) in zip(totals, columns, strict=True):
            value = total.cast("sitofp", FLOAT) * step
            values.append((value + zero * offset[0] if offset else value) * scale)
        result.append(values)
    return result


def _prefetch(tile: Tile, matrices: list[list[Pointer]]) -> None:
    for rows in matrices:
        for row in rows:
            for at in range(0, tile.width, CACHE_LINE):
                (row + at).prefetch()


def _store(code: Code, tile: Tile, sums: list[list[Value]], places: Any, vectors: Any) -> None:
    """Applies the epilogue, and stores the tile.

    Sums start from 0: added to c one by one, many small terms would be rounded away.
    """
    (targets, *bases), columns = places, code.columns(tile.width)
    for combine, given in zip((operator.add, operator.mul), vectors, strict=True):
        for vector in given:
            values = [(vector + at).load(lanes) for at, lanes in columns]
            sums = [list(map(combine, row, values)) for row in sums]
    # All loads come before any store, since the last tile may repeat a row.
    for base in bases:
        loaded = ([(row + at).load(lanes) for at, lanes in columns] for row in base)
        sums = [list(map(operator.add, *pair)) for pair in zip(sums, loaded, strict=True)]
    for target, row in zip(targets, sums, strict=True):
        for total, (at, lanes) in zip(row, columns, strict=True):
            (target + at).store(total, lanes)


def product(
    target: Target,
    a: Array,
    b: Sequence[Array],
    c: Array,
    depth: slice,
    finish: Finish,
    packed: bool = False,
    cold: bool = False,
) -> Call:
    """c = a @ b over a stretch of the depth, finished.

    `c` is (..., *rows, columns) and `a` is (..., *rows, *depths). `b` is runs of panels, each
    (..., panels, stretch, width). The leading axes count separate products, which are made in
    turn. A `cold` b is packed, and taken to be outside the cache.
    """
    batch, row_end = b[0].ndim - 3, c.ndim - 1
    rows, columns = math.prod(c.shape[batch:row_end]), c.shape[-1]
    depths = _offsets(a.shape[row_end:], tuple(steps(a)[row_end:]))[:-MOST_ROWS][depth]
    by_row = [a, c] if finish.base is None else [a, c, finish.base]
    vectors = [[] if each is None else [each] for each in finish[:2]]
    if (
        a.shape[:row_end] != c.shape[:-1]
        or any(run.shape[:-3] != c.shape[:batch] or run.shape[-2] != len(depths) for run in b)
        or sum(run.shape[-3] * run.shape[-1] for run in b) != columns
        or any(matrix.shape != c.shape for matrix in by_row[2:])
        or any(vector.shape != (columns,) for each in vectors for vector in each)
        or not _fit(finish.int8, a, b, c)
    ):
        raise ValueError(f"cannot multiply {a.shape} by {[run.shape for run in b]} into {c.shape}")
    if any(steps(matrix)[-1] > 1 for matrix in (*b, *by_row[1:])):
        raise ValueError("the rows of b and c must be dense")
    # Prefetching `a` takes a register, of which an unpacked `b` leaves none.
    is_far = packed and len(depths) > 1 and depths[1] - depths[0] >= CACHE_LINE
    widths = [-(-run.shape[-1] // target.lanes) for run in b]
    heights = [best_height(target, rows, each, MOST_ROWS - is_far) for each in widths]
    if finish.int8:  # one tile for any number of rows, so that a new length compiles nothing
        heights = [int8_height(target, each) for each in widths]
    chunk = row_chunk(rows, len(depths), columns, math.lcm(*heights))
    is_long = finish.int8 or (c.size * len(depths) >= _WORTH_UNROLLING and len(depths) >= 8)
    most_fetches = 1 if finish.int8 else _MOST_FETCHES
    tiles, runs = [], []
    for run, height in zip(b, heights, strict=True):
        step = target.padded(run.shape[-1])
        unroll = unroll_factor(target, step, packed) if is_long else 1
        if finish.int8 and not target.has_byte_dot:
            unroll = max(unroll, 2)
        if packed and steps(run)[-2] not in (0, step):
            raise ValueError("b must be packed")
        # While the tiles of one panel run, the next panel is fetched.
        lead = min(math.ceil(unroll * step / math.ceil(chunk / height)), most_fetches * CACHE_LINE)
        ragged, fetches = len(depths) % unroll > 0, -(-lead // CACHE_LINE) if cold else 0
        tiles.append(Tile(height, run.shape[-1], unroll, ragged, packed, fetches))
        runs.append((run.shape[-3], steps(run)[-3] or len(depths) * step, steps(run)[-2], 4 * lead))
    tables = [_offsets(m.shape[batch:row_end], tuple(steps(m)[batch:row_end])) for m in by_row]
    reads = "far" if is_far else _reads(depths, max(tile.unroll for tile in tiles))
    ending = (*vectors, finish.int8 or ())
    return Product(tuple(tiles), reads)(
        *nest([*by_row, *b], batch), (rows, chunk, *tables), (len(depths), depths), runs, ending
    )


def _fit(scales: Scales | None, a: Array, b: Sequence[Array], c: Array) -> bool:
    """Whether there are scales just for int8 operands, dense and of the result's size."""
    if any((each.dtype == np.uint32) != bool(scales) for each in (a, *b)):
        return False
    return not scales or (
        scales.tokens.shape == (*c.shape[:-1], 2)
        and all(each.shape == c.shape[1:] for each in scales.columns)
        and all(each.flags.c_contiguous for each in (scales.tokens, *scales.columns))
    )


def _reads(depths: Array, unroll: int) -> str:
    turns = depths[: len(depths) // unroll * unroll].reshape(-1, unroll)
    return "dense" if (turns[:, 1:] - turns[:, :-1] == 1).all() else "table"


@functools.lru_cache(maxsize=256)
def _offsets(shape: tuple[int, ...], strides: tuple[int, ...]) -> Array:
    """Each element's offset. The last is repeated, so that a tile may hang over the end."""
    places = np.zeros(1, np.int64)
    for count, stride in zip(shape, strides, strict=True):
        places = (places[:, None] + np.arange(count) * stride).reshape(-1)
    return np.append(places, [places[-1]] * MOST_ROWS)
