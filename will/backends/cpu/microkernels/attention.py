"""The softmax of attention, and its gradient, in place on rows of scores."""

import math
from dataclasses import dataclass
from typing import Any

from will.backends.cpu.jit import maths
from will.backends.cpu.jit.code import Code
from will.backends.cpu.jit.microkernel import Microkernel
from will.backends.cpu.jit.values import Pointer, Value
from will.backends.cpu.microkernels.rows import Row


@dataclass(frozen=True)
class AttentionWeights(Microkernel):
    """Walks the scores, and leaves softmax(scale * scores). Keys past a given length get 0."""

    width: int
    scale: float

    def emit(self, code: Code, counts: Any, views: Any, *length: Pointer) -> None:
        for (scores,) in code.walk(counts, views):
            self._row(Row(code, self.width), scores, *length)

    def _row(self, row: Row, scores: Pointer, length: Pointer | None = None) -> None:
        def score(at: Value, lanes: int) -> Value:
            value = (scores + at).load(lanes)
            if length is None:
                return value
            return row.code.lanes_before(at, length[0]).choose(value, -math.inf)

        def exponential(at: Value, lanes: int) -> Value:
            exponent = (score(at, lanes) - top) * (self.scale * math.log2(math.e))
            value = maths.falling_exp2(exponent)
            (scores + at).store(value, lanes)
            return value

        # A NaN need not win here: it reaches the sum.
        top = row.reduce(score, maths.greater, -math.inf)
        factor = 1 / row.reduce(exponential)
        for at, lanes in row.vectors():
            (scores + at).store((scores + at).load(lanes) * factor, lanes)


@dataclass(frozen=True)
class ScoreGradient(Microkernel):
    """Walks the weights and their gradient, which it turns into that of the scores."""

    width: int
    scale: float

    def emit(self, code: Code, counts: Any, views: Any) -> None:
        for weights, gradient in code.walk(counts, views):
            self._row(Row(code, self.width), weights, gradient)

    def _row(self, row: Row, weights: Pointer, gradient: Pointer) -> None:
        mean = row.reduce(
            lambda at, lanes: (weights + at).load(lanes) * (gradient + at).load(lanes)
        )
        for at, lanes in row.vectors():
            centred = (gradient + at).load(lanes) - mean
            (gradient + at).store(centred * (weights + at).load(lanes) * self.scale, lanes)
