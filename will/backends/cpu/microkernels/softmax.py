"""Softmax along rows, alone or with its cross-entropy."""

import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from will.backends.cpu.jit import maths
from will.backends.cpu.jit.code import Code
from will.backends.cpu.jit.microkernel import Microkernel
from will.backends.cpu.jit.values import DOUBLE, FLOAT, Pointer, Value

_LONGEST_FLOAT_SUM = 256


@dataclass(frozen=True)
class SoftmaxRows(Microkernel):
    """Walks (x, a), or (x, gradient, target, loss) to give the cost and its gradient instead."""

    width: int
    smoothing: float = 0.0

    def emit(self, code: Code, counts: Any, views: Any) -> None:
        for x, out, *scored in code.walk(counts, views):
            self._row(code, x, out, scored)

    def _row(self, code: Code, x: Pointer, out: Pointer, scored: list[Pointer]) -> None:
        top = self._reduce(code, lambda at, lanes: (x + at).load(lanes), maths.maximum, -math.inf)

        def shifted(at: Value, lanes: int) -> Value:
            return (x + at).load(lanes) - top

        def exponential(at: Value, lanes: int) -> Value:
            value = maths.exp(shifted(at, lanes))
            (out + at).store(value, lanes)
            return value

        def target(at: Value, lanes: int) -> Value:
            return (scored[0] + at).load(lanes) * (1 - self.smoothing) + self.smoothing / self.width

        total = self._reduce(code, exponential)
        mass = self._reduce(code, target) if scored else 1
        if scored:
            hit = self._reduce(code, lambda at, lanes: target(at, lanes) * shifted(at, lanes))
            scored[1].store(mass * maths.log(total) - hit, 1)
        for at, lanes in self._vectors(code):
            a = (out + at).load(lanes) * (mass / total)
            (out + at).store(a - target(at, lanes) if scored else a, lanes)

    def _vectors(self, code: Code) -> Iterator[tuple[Value, int]]:
        return code.vectors(*divmod(self.width, code.lanes))

    def _reduce(
        self,
        code: Code,
        term: Callable[[Value, int], Value],
        combine: Callable[[Value, Value], Value] = operator.add,
        neutral: float = 0,
    ) -> Value:
        real = DOUBLE if combine is operator.add and self.width > _LONGEST_FLOAT_SUM else FLOAT
        result = code.variable(code.floats(neutral).to(real))
        for at, lanes in self._vectors(code):
            value = (code.lane_numbers() < lanes).choose(term(at, lanes), neutral)
            result.value = combine(result.value, value.to(real))
        return result.value.across(combine).to(FLOAT)
