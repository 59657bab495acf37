"""Softmax along rows, alone or with its cross-entropy."""

import math
from dataclasses import dataclass
from typing import Any

from will.backends.cpu.jit import maths
from will.backends.cpu.jit.code import Code
from will.backends.cpu.jit.microkernel import Microkernel
from will.backends.cpu.jit.values import Pointer, Value
from will.backends.cpu.microkernels.rows import Row


@dataclass(frozen=True)
class SoftmaxRows(Microkernel):
    """Walks (x, a), or (x, gradient, target, loss) to give the cost and its gradient instead."""

    width: int
    smoothing: float = 0.0

    def emit(self, code: Code, counts: Any, views: Any) -> None:
        for x, out, *scored in code.walk(counts, views):
            self._row(code, x, out, scored)

    def _row(self, code: Code, x: Pointer, out: Pointer, scored: list[Pointer]) -> None:
        row = Row(code, self.width)
        top = row.reduce(lambda at, lanes: (x + at).load(lanes), maths.maximum, -math.inf)

        def shifted(at: Value, lanes: int) -> Value:
            return (x + at).load(lanes) - top

        def exponential(at: Value, lanes: int) -> Value:
            value = maths.exp(shifted(at, lanes))
            (out + at).store(value, lanes)
            return value

        def target(at: Value, lanes: int) -> Value:
            return (scored[0] + at).load(lanes) * (1 - self.smoothing) + self.smoothing / self.width

        total = row.reduce(exponential)
        mass = row.reduce(target) if scored else 1
        if scored:
            hit = row.reduce(lambda at, lanes: target(at, lanes) * shifted(at, lanes))
            scored[1].store(mass * maths.log(total) - hit, 1)
        for at, lanes in row.vectors():
            a = (out + at).load(lanes) * (mass / total)
            (out + at).store(a - target(at, lanes) if scored else a, lanes)
