"""Loops along one row of known width, for microkernels that need its sum or maximum."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from will.backends.cpu.jit.code import Code
from will.backends.cpu.jit.values import DOUBLE, FLOAT, Value

_LONGEST_FLOAT_SUM = 32  # in each lane


@dataclass(frozen=True)
class Row:
    """One row. A term is a function of a vector's offset and its number of lanes."""

    code: Code
    width: int

    def vectors(self) -> Iterator[tuple[Value, int]]:
        return self.code.along(self.width)

    def reduce(
        self,
        term: Callable[[Value, int], Value],
        combine: Callable[[Value, Value], Value] = operator.add,
        neutral: float = 0,
    ) -> Value:
        """All of the row's terms combined, in every lane."""
        code = self.code
        is_long = combine is operator.add and self.width > _LONGEST_FLOAT_SUM * code.lanes
        real = DOUBLE if is_long else FLOAT
        result = code.variable(code.floats(neutral).to(real))
        for at, lanes in self.vectors():
            value = (code.lane_numbers() < lanes).choose(term(at, lanes), neutral)
            result.value = combine(result.value, value.to(real))
        return result.value.across(combine).to(FLOAT)

    def mean(self, term: Callable[[Value, int], Value]) -> Value:
        return self.reduce(term) * (1 / self.width)
