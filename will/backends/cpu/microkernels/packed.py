"""The product of two plain matrices, the right one cut into panels that lie one after another.

Unlike `product`, it needs no tables, and it fetches the next panel while it works on this one.
So weights that come from main memory cost little more than those in the cache.
"""

from dataclasses import dataclass
from typing import Any

from will.backends.cpu.jit.code import Code
from will.backends.cpu.jit.microkernel import Call, Microkernel, steps
from will.backends.cpu.jit.target import Target
from will.backends.cpu.jit.values import Pointer, Value
from will.base.arrays import Array

_MOST_ROWS = 8  # each row's address takes an integer register
_UNROLL = 4
_LINE = 16  # floats in a cache line
_ROWS_AHEAD = 8  # of b, on their way into the first-level cache


@dataclass(frozen=True)
class PackedProduct(Microkernel):
    """A tile of `height` x `width` sums stays in registers while k runs."""

    height: int
    width: int
    onto: str
    """What the finished sums are added to: nothing, bias, or c."""
    dense: bool
    """Whether the rows of `a` are."""

    def emit(self, code: Code, sizes: Any, left: Any, right: Any, out: Any, bias: Pointer) -> None:
        (panels, rows, depth), (a, a_step, k_step) = sizes, left
        (b, panel_step, lead), (c, c_step) = right, out
        b_step = -(-self.width // code.lanes) * code.lanes
        columns = [(at, min(code.lanes, self.width - at)) for at in range(0, b_step, code.lanes)]

        def accumulate(k: Value, count: int) -> None:
            for turn in range(count):
                row = panel + k * b_step + turn * b_step
                weights = [(row + at).load() for at, _ in columns]
                for at in range(0, b_step, _LINE):
                    (row + (_ROWS_AHEAD * b_step + at)).prefetch()
                for source, row_sums in zip(sources, sums, strict=True):
                    factor = (
                        (source + k)[turn] if self.dense else source[(k + turn) * k_step]
                    ).splat()
                    for total, weight in zip(row_sums, weights, strict=True):
                        total.value += factor * weight

        for index in code.range(panels):
            panel, first = b + index * panel_step, index * self.width
            fetched = code.variable(panel_step)
            for top in code.range(rows, self.height):
                # The last tile may repeat a row.
                tile = [
                    (top + row < rows).choose(top + row, rows - 1) for row in range(self.height)
                ]
                sources = [a + row * a_step for row in tile]
                sums = [[code.variable(code.floats(0)) for _ in columns] for _ in tile]
                for row in tile:
                    for at in range(0, self.width, _LINE):
                        (c + first + row * c_step + at).prefetch()
                unrolled = depth - depth % _UNROLL
                for k in code.range(unrolled, _UNROLL):
                    (panel + fetched.value).prefetch(2)
                    fetched.value += lead
                    accumulate(k, _UNROLL)
                for k in code.range(depth - unrolled):
                    accumulate(unrolled + k, 1)
                targets = [c + first + row * c_step for row in tile]
                for target, row_sums in zip(targets, sums, strict=True):
                    base = {"bias": bias + first, "c": target}.get(self.onto)
                    for total, (at, lanes) in zip(row_sums, columns, strict=True) if base else ():
                        total.value += (base + at).load(lanes)
                for target, row_sums in zip(targets, sums, strict=True):
                    for total, (at, lanes) in zip(row_sums, columns, strict=True):
                        (target + at).store(total.value, lanes)


def panel_width(target: Target) -> int:
    return target.registers // 8 * target.lanes


def tile_height(target: Target, width: int) -> int:
    return min((target.registers - 1) // -(-width // target.lanes) - 1, _MOST_ROWS)


def packed_product(
    target: Target, a: Array, b: Array, c: Array, bias: Array | None, add: bool, cold: bool
) -> Call:
    """c = a @ b, plus `bias` or c. `b` is (panels, depth, width), with rows of whole vectors.

    A `cold` one is not in the cache yet.
    """
    (panels, depth, width), rows = b.shape, len(a)
    padded = -(-width // target.lanes) * target.lanes
    columns = panels * width
    if (a.shape, c.shape) != ((rows, depth), (rows, columns)) or (
        bias is not None and bias.shape != (columns,)
    ):
        raise ValueError(f"cannot multiply {a.shape} by {b.shape} into {c.shape}")
    if steps(c)[1] > 1 or steps(b)[2] > 1 or steps(b)[1] not in (0, padded):
        raise ValueError("b must be packed, and the rows of c dense")
    height, (a_step, k_step) = tile_height(target, width), steps(a)
    lead = min(-(-_UNROLL * padded // -(-rows // height)), _LINE) * cold
    onto = "c" if add else "nothing" if bias is None else "bias"
    return PackedProduct(height, width, onto, k_step <= 1)(
        (panels, rows, depth),
        (a, a_step, k_step),
        (b, steps(b)[0] or depth * padded, lead),
        (c, steps(c)[0]),
        b if bias is None else bias,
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
