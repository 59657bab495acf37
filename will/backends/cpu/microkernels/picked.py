"""A product in which each term picks one of several rows: those of a max pool's winners."""

from collections.abc import Iterator
from dataclasses import dataclass

from will.backends.cpu.jit.code import Code
from will.backends.cpu.jit.microkernel import Call, Microkernel, steps
from will.backends.cpu.jit.sizes import even_parts
from will.backends.cpu.jit.target import Target
from will.backends.cpu.jit.values import INDEX, Pointer, Value
from will.base.arrays import Array

_FIRST_LEVEL_FLOATS = 5 << 10
_MOST_VECTORS = 4


@dataclass(frozen=True)
class PickedProduct(Microkernel):
    height: int
    vectors: int
    choices: int
    row_step: int

    def emit(
        self,
        code: Code,
        a: tuple[Pointer, Value],
        picks: tuple[Pointer, Value],
        b: Pointer,
        c: Pointer,
        channels: Value,
        pixels: Value,
    ) -> None:
        columns = range(0, self.vectors * code.lanes, code.lanes)
        stretch = max(_FIRST_LEVEL_FLOATS // (self.choices * self.row_step), 8)
        for start in code.range(pixels, stretch):
            count = (pixels - start < stretch).choose(pixels - start, stretch)
            for top in code.range(channels, self.height):
                rows = [c + (top + row) * self.row_step for row in range(self.height)]
                sums = [[code.variable(code.floats(0)) for _ in columns] for _ in rows]
                for turn in code.range(count):
                    pixel = start + turn
                    factors, picked = (array + (pixel * step + top) for array, step in (a, picks))
                    offered = b + pixel * (self.choices * self.row_step)
                    for row, row_sums in enumerate(sums):
                        source = offered + picked[row].cast("zext", INDEX) * self.row_step
                        factor = factors[row].splat()
                        for total, at in zip(row_sums, columns, strict=True):
                            total.value += factor * (source + at).load()
                for target, row_sums in zip(rows, sums, strict=True):
                    for total, at in zip(row_sums, columns, strict=True):
                        (target + at).put(total.value, add=True)


def picked_product(target: Target, a: Array, picks: Array, b: Array, c: Array) -> Iterator[Call]:
    """c[i, :] += sum over p of a[p, i] * b[p, picks[p, i], :], for dense, whole-vector b and c."""
    (pixels, channels), (_, choices, width) = a.shape, b.shape
    if not (b.flags.c_contiguous and c.flags.c_contiguous) or c.shape != (channels, width):
        raise ValueError(f"cannot multiply {a.shape} by {b.shape} into {c.shape}")
    widest = _MOST_VECTORS * target.lanes
    for panel in even_parts(width, -(-width // widest), target.lanes):
        vectors = (panel.stop - panel.start) // target.lanes
        height = min((target.registers - 4) // vectors, 10, channels)
        whole = channels // height * height
        for start, stop in ((0, whole), (whole, channels)):
            if stop > start:
                factors, picked = ((each[:, start:], steps(each)[0]) for each in (a, picks))
                microkernel = PickedProduct(min(height, stop - start), vectors, choices, width)
                yield microkernel(
                    factors, picked, b[..., panel], c[start:, panel], stop - start, pixels
                )
