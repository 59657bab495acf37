"""Multiplies small tiles by constant matrices from both sides, for all channels at once."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from will.backends.cpu.jit.code import Code
from will.backends.cpu.jit.microkernel import Call, Microkernel, nest, steps
from will.backends.cpu.jit.values import Pointer, Value
from will.base.arrays import Array

Constants = tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class Transform(Microkernel):
    left: Constants
    right: Constants
    add: bool
    biased: bool

    def emit(
        self, code: Code, counts: Any, views: Any, width: Value, bias: Pointer, inner: Any
    ) -> None:
        (source_down, source_across), (down, across) = inner
        for source, target in code.walk(counts, views):
            for channel in code.range(width, code.lanes):
                columns = []
                for j in range(len(self.right[0])):
                    top = source + channel + j * source_across
                    column = [(top + i * source_down).load() for i in range(len(self.left[0]))]
                    columns.append(_apply(self.left, column))
                for i, row in enumerate(zip(*columns, strict=True)):
                    for j, value in enumerate(_apply(self.right, row)):
                        value = value + (bias + channel).load() if self.biased else value
                        (target + channel + (i * down + j * across)).put(value, self.add)


def transform(
    left: Constants,
    right: Constants,
    source: Array,
    target: Array,
    add: bool = False,
    bias: Array | None = None,
) -> Call:
    """target[..., :, :, c] = left @ source[..., :, :, c] @ right.T, for whole vectors of c."""
    outer, width = source.shape[:-3], source.shape[-1]
    expected = [
        (*outer, len(left[0]), len(right[0]), width),
        (*outer, len(left), len(right), width),
    ]
    if [source.shape, target.shape] != expected:
        raise ValueError(f"the matrices do not turn {source.shape} into {target.shape}")
    inner = [steps(view)[-3:-1] for view in (source, target)]
    microkernel = Transform(left, right, add, bias is not None)
    return microkernel(
        *nest([source, target], len(outer)), width, source if bias is None else bias, inner
    )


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
    """Terms with a factor of 1 go first, so that every other costs one multiply-add."""
    terms = sorted(zip(factors, values, strict=True), key=lambda term: term[0] != 1)
    products = [value * factor for factor, value in terms if factor]
    return sum(products[1:], start=products[0]) if products else values[0].like(0)
