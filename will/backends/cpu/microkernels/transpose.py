"""Transposes matrices, by turning squares of lanes x lanes in registers."""

from dataclasses import dataclass
from typing import Any

from will.backends.cpu.jit.code import Code
from will.backends.cpu.jit.microkernel import Call, Microkernel, nest, steps
from will.backends.cpu.jit.target import Target
from will.backends.cpu.jit.values import Value
from will.base.arrays import Array


@dataclass(frozen=True)
class Transpose(Microkernel):
    lanes: int
    """The columns of a square: fewer than a vector's lanes only if the source is narrower."""

    def emit(self, code: Code, counts: Any, views: Any, sizes: Any, row_steps: Any) -> None:
        (rows, columns), (a_step, b_step) = sizes, row_steps
        for a, b in code.walk(counts, views):
            for top in code.range(rows, code.lanes):
                square = [a + (top + row).at_most(rows - 1) * a_step for row in range(code.lanes)]
                for left in code.range(columns, code.lanes):
                    at = left.at_most(columns - self.lanes)
                    vectors = [(row + at).load(self.lanes) for row in square]
                    for column, vector in enumerate(transposed(vectors)[: self.lanes]):
                        (b + (at + column) * b_step + top).store(vector)


def transposed(vectors: list[Value]) -> list[Value]:
    half = len(vectors) // 2
    for _ in range(half.bit_length()):
        pairs = zip(vectors[:half], vectors[half:], strict=True)
        vectors = [vector for first, second in pairs for vector in first.interleave(second)]
    return vectors


def transpose(target: Target, source: Array, into: Array) -> Call:
    """Swaps the last two axes. It fills the rows of `into` up to whole vectors."""
    *_, rows, columns = source.shape
    if source.swapaxes(-1, -2).shape != into.shape or max(steps(source)[-1], steps(into)[-1]) > 1:
        raise ValueError(f"cannot transpose {source.shape} into {into.shape}")
    if 0 < steps(into)[-2] < target.padded(rows):
        raise ValueError("the rows must have room for whole vectors")
    views, row_steps = nest([source, into], source.ndim - 2), (steps(source)[-2], steps(into)[-2])
    return Transpose(min(columns, target.lanes))(*views, (rows, columns), row_steps)
