"""Layer norm along rows. The backward pass works the statistics out again."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from will.backends.cpu.jit.code import Code
from will.backends.cpu.jit.microkernel import Microkernel
from will.backends.cpu.jit.sizes import CACHE_LINE
from will.backends.cpu.jit.values import Pointer, Value
from will.backends.cpu.microkernels.rows import Row

_ROWS_AHEAD = 2
_AT_ONCE = 4  # vectors; one running sum would wait on itself

Term = Callable[[Value, int], Value]


@dataclass(frozen=True)
class LayerNormRows(Microkernel):
    """Layer norm's forward pass. It walks (x, y)."""

    width: int
    epsilon: float
    centres: bool

    def emit(self, code: Code, counts: Any, views: Any, weight: Pointer, *bias: Pointer) -> None:
        with code.widened(1 if self.width % (_AT_ONCE * code.lanes) else _AT_ONCE):
            row = Row(code, self.width)
            for x, y in code.walk(counts, views):
                normal, _ = _normalised(row, x, self.epsilon, self.centres)
                for at, lanes in row.vectors():
                    for line in range(0, lanes, CACHE_LINE):
                        (x + at + (_ROWS_AHEAD * self.width + line)).prefetch()
                    scaled = normal(at, lanes) * (weight + at).load(lanes)
                    (y + at).store(scaled + (bias[0] + at).load(lanes) if bias else scaled, lanes)


@dataclass(frozen=True)
class LayerNormGradient(Microkernel):
    """Walks (x, dy, dx), and adds the gradients of weight and bias to any `sums`."""

    width: int
    epsilon: float
    centres: bool
    add: bool

    def emit(self, code: Code, counts: Any, views: Any, weight: Pointer, sums: Any) -> None:
        for x, dy, dx in code.walk(counts, views):
            self._row(Row(code, self.width), x, dy, dx, weight, sums)

    def _row(
        self, row: Row, x: Pointer, dy: Pointer, dx: Pointer, weight: Pointer, sums: Any
    ) -> None:
        def weighted(at: Value, lanes: int) -> Value:
            return (dy + at).load(lanes) * (weight + at).load(lanes)

        normal, inverse_deviation = _normalised(row, x, self.epsilon, self.centres)
        offset = row.mean(weighted) if self.centres else 0
        tilt = row.mean(lambda at, lanes: weighted(at, lanes) * normal(at, lanes))
        for at, lanes in row.vectors():
            gradient, value = (dy + at).load(lanes), normal(at, lanes)
            result = (weighted(at, lanes) - offset - value * tilt) * inverse_deviation
            (dx + at).put(result, self.add, lanes)
            for total, term in zip(sums, (gradient * value, gradient), strict=False):
                (total + at).put(term, True, lanes)


def _normalised(row: Row, x: Pointer, epsilon: float, centres: bool) -> tuple[Term, Value]:
    """The row with a mean square of 1, and what it was multiplied by."""
    mean = row.mean(lambda at, lanes: (x + at).load(lanes)) if centres else 0

    def centred(at: Value, lanes: int) -> Value:
        return (x + at).load(lanes) - mean

    variance = row.mean(lambda at, lanes: centred(at, lanes) * centred(at, lanes))
    inverse_deviation = 1 / (variance + epsilon).apply("sqrt")
    return lambda at, lanes: centred(at, lanes) * inverse_deviation, inverse_deviation
