"""The product of two plain matrices, the right one cut into panels that lie one after another.

Unlike `product`, it needs no tables, and it fetches the next panel while it works on this one.
So weights that come from main memory cost little more than those in the cache.
"""

import itertools
import math
import operator
from dataclasses import dataclass
from typing import Any, NamedTuple

from will.backends.cpu.jit.code import Code, Variable
from will.backends.cpu.jit.microkernel import Call, Microkernel, steps
from will.backends.cpu.jit.target import Target
from will.backends.cpu.jit.values import Pointer, Value
from will.base.arrays import Array

_MOST_ROWS = 8  # each row's address takes an integer register
_UNROLL = 4
_LINE = 16  # floats in a cache line
_ROWS_AHEAD = 8  # of b, on their way into the first-level cache
_FINISH = (operator.add, operator.mul, operator.add)


class Finish(NamedTuple):
    """The result is (a @ b + bias) * scale + base. Each may be left out, and base may be c."""

    bias: Array | None = None
    scale: Array | None = None
    base: Array | None = None


@dataclass(frozen=True)
class PackedProduct(Microkernel):
    """A tile of `height` x `width` sums stays in registers while k runs."""

    height: int
    width: int
    transposed: bool
    """Whether the columns of `a` are dense, and not its rows."""
    cold: bool
    """Whether `b` and the result are taken to be outside the cache."""

    def emit(self, code: Code, sizes: Any, left: Any, right: Any, out: Any, finish: Any) -> None:
        (panels, rows, depth), (a, a_step), (b, panel_step, lead) = sizes, left, right
        bias, scale, base = finish
        for index in code.range(panels):
            panel, column = b + index * panel_step, index * self.width
            fetched = code.variable(panel_step)
            for new in code.range(rows, self.height):
                # The last tile moves up to fit, and stores only the rows that are new.
                top = (new + self.height < rows).choose(new, rows - self.height)
                tile = [
                    [matrix + (top + row) * step + column for matrix, step in (out, *base)]
                    for row in range(self.height)
                ]
                for pointer in itertools.chain(*tile) if self.cold or base else ():
                    for at in range(0, self.width, _LINE):
                        (pointer + at).prefetch()
                corner = a + top * (1 if self.transposed else a_step)
                sums = self._sums(code, corner, a_step, panel, depth, fetched, lead)
                vectors = [[each + column for each in given] for given in (bias, scale)]
                for row, ((target, *below), row_sums) in enumerate(zip(tile, sums, strict=True)):
                    with code.if_(top + row >= new):
                        for total, (at, lanes) in zip(row_sums, self._columns(code), strict=True):
                            for combine, operands in zip(_FINISH, (*vectors, below), strict=True):
                                for operand in operands:
                                    total = combine(total, (operand + at).load(lanes))
                            (target + at).store(total, lanes)

    def _columns(self, code: Code) -> list[tuple[int, int]]:
        return [(at, min(code.lanes, self.width - at)) for at in range(0, self.width, code.lanes)]

    def _sums(
        self,
        code: Code,
        a: Pointer,
        a_step: Value,
        panel: Pointer,
        depth: Value,
        fetched: Variable,
        lead: Value,
    ) -> list[list[Value]]:
        """One tile. Every few turns, it fetches `lead` more floats of the next panel."""
        columns = [at for at, _ in self._columns(code)]
        b_step = len(columns) * code.lanes
        sums = [[code.variable(code.floats(0)) for _ in columns] for _ in range(self.height)]
        sources = [a + row * (1 if self.transposed else a_step) for row in range(self.height)]

        def accumulate(k: Value, turns: int) -> None:
            for turn in range(turns):
                row = panel + k * b_step + turn * b_step
                weights = [(row + at).load() for at in columns]
                for at in range(0, b_step, _LINE):
                    (row + (_ROWS_AHEAD * b_step + at)).prefetch()
                if self.transposed:
                    column = a + (k + turn) * a_step
                    (column + a_step * _ROWS_AHEAD + (self.height - 1)).prefetch()
                    factors = (column[at] for at in range(self.height))
                else:
                    factors = ((source + k)[turn] for source in sources)
                for factor, row_sums in zip(factors, sums, strict=True):
                    spread = factor.splat()
                    for total, weight in zip(row_sums, weights, strict=True):
                        total.value += spread * weight

        unroll = _UNROLL if self.cold else 1  # unrolled code is slow to compile
        unrolled = depth - depth % unroll
        for k in code.range(unrolled, unroll):
            if self.cold:
                (panel + fetched.value).prefetch(2)
                fetched.value += lead
            accumulate(k, unroll)
        for k in code.range(depth - unrolled) if unroll > 1 else ():
            accumulate(unrolled + k, 1)
        return [[total.value for total in row] for row in sums]


def panel_width(target: Target) -> int:
    return target.registers // 8 * target.lanes


def packed_product(
    target: Target, a: Array, b: Array, c: Array, finish: Finish, cold: bool
) -> Call:
    """c = a @ b, finished. `b` is (panels, depth, width), with rows of whole vectors."""
    (panels, depth, width), rows = b.shape, len(a)
    vectors, columns = -(-width // target.lanes), panels * width
    shapes = ((rows, depth), (rows, columns), (columns,), (columns,), (rows, columns))
    given = [(m, shape) for m, shape in zip((a, c, *finish), shapes, strict=True) if m is not None]
    if any(matrix.shape != shape for matrix, shape in given):
        raise ValueError(f"cannot multiply {a.shape} by {b.shape} into {c.shape}")
    if min(steps(a)) > 1 or any(steps(matrix)[-1] > 1 for matrix, _ in given[1:]):
        raise ValueError("the rows must be dense, or for a its columns")
    if steps(b)[2] > 1 or steps(b)[1] not in (0, vectors * target.lanes):
        raise ValueError("b must be packed")
    height = min((target.registers - 1) // vectors - 1, _MOST_ROWS, rows)
    panel, transposed = depth * vectors * target.lanes, steps(a)[1] > 1
    lead = min(math.ceil(_UNROLL * vectors * target.lanes / math.ceil(rows / height)), _LINE)
    bias, scale, base = ([] if each is None else [each] for each in finish)
    return PackedProduct(height, width, transposed, cold)(
        (panels, rows, depth),
        (a, steps(a)[transposed]),
        (b, steps(b)[0] or panel, lead),
        (c, steps(c)[0]),
        (bias, scale, [(each, steps(each)[0]) for each in base]),
    )


@dataclass(frozen=True)
class Transpose(Microkernel):
    """Turns squares of lanes x lanes in registers. It fills the result's rows to whole vectors."""

    rest: int
    """The source's columns beyond whole vectors."""

    def emit(self, code: Code, sizes: Any, source: Any, out: Any) -> None:
        (panels, rows, whole), (a, a_step), (b, panel_step, b_step) = sizes, source, out
        for panel in code.range(panels):
            for top in code.range(rows, code.lanes):
                square = [
                    (top + row < rows).choose(top + row, rows - 1) for row in range(code.lanes)
                ]
                for at, lanes in code.vectors(whole, self.rest):
                    vectors = [
                        (a + (panel * rows + row) * a_step + at).load(lanes) for row in square
                    ]
                    for column, vector in enumerate(_transposed(vectors)[:lanes]):
                        (b + panel * panel_step + (at + column) * b_step + top).store(vector)


def _transposed(vectors: list[Value]) -> list[Value]:
    half = len(vectors) // 2
    for _ in range(half.bit_length()):
        pairs = zip(vectors[:half], vectors[half:], strict=True)
        vectors = [vector for first, second in pairs for vector in first.interleave(second)]
    return vectors


def transpose(target: Target, source: Array, b: Array) -> Call:
    """Fills the panels `b` with the transpose of `source`, whose rows are dense."""
    panels, depth, width = b.shape
    padded = -(-width // target.lanes) * target.lanes
    if source.shape != (panels * width, depth) or steps(source)[1] > 1:
        raise ValueError(f"cannot transpose {source.shape} into {b.shape}")
    if steps(b)[1] not in (0, padded):
        raise ValueError("b must be packed")
    whole, rest = divmod(depth, target.lanes)
    return Transpose(rest)((panels, width, whole), (source, steps(source)[0]), (b, *steps(b)[:2]))
