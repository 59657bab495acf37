"""Records element-by-element maths written for numpy, so that a backend can compile it.

An op writes its formula once. Called with matrices it computes; called by `trace` it leaves a
list of instructions named after numpy's ufuncs.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from will.errors import WillError

CONDITIONS = frozenset(
    {"less", "less_equal", "greater", "greater_equal", "equal", "not_equal"}
    | {"logical_and", "logical_or", "logical_not"}
)
"""The operations whose result is true or false."""

OPERATIONS = frozenset(
    {"add", "subtract", "multiply", "divide", "negative", "power", "absolute", "sign", "floor"}
    | {"maximum", "minimum", "sqrt", "exp", "expm1", "log", "log1p", "tanh", "sin", "cos", "erf"}
    | {"where", *CONDITIONS}
)
"""What a backend must be able to compile. A comparison counts as 0 or 1 in arithmetic."""

_REWRITES: dict[str, Callable[..., Any]] = {
    "bitwise_and": np.logical_and,
    "bitwise_or": np.logical_or,
    "invert": np.logical_not,
    "positive": lambda x: x,
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
}


class NotElementwiseError(Exception):
    """The function does something that `OPERATIONS` cannot express."""


class Instruction(NamedTuple):
    """An operation on earlier results, or an `input` or `constant` with its number in `value`."""

    operation: str
    operands: tuple[int, ...] = ()
    value: float = 0


@dataclass(frozen=True)
class Trace:
    """A function from `arity` values to the results of the instructions at `outputs`."""

    arity: int
    instructions: tuple[Instruction, ...]
    outputs: tuple[int, ...]

    def reads(self, argument: int) -> bool:
        return Instruction("input", value=argument) in self.instructions

    def evaluate(
        self, arguments: Sequence[Any], operations: Mapping[str, Callable[..., Any]]
    ) -> list[Any]:
        """Replay on any kind of value. Constants reach `operations` as Python floats."""
        results: list[Any] = []
        for operation, operands, value in self.instructions:
            if operation == "input":
                results.append(arguments[int(value)])
            elif operation == "constant":
                results.append(value)
            else:
                results.append(operations[operation](*(results[at] for at in operands)))
        return [results[at] for at in self.outputs]

    def __call__(self, *arguments: Any) -> Any:
        """The first output for arrays, matrices or symbols, in the first argument's float type."""
        number = getattr(arguments[0], "dtype", np.dtype(float)).type

        def run(operation: str, *operands: Any) -> Any:
            # numpy would make float64 of a bare constant, and knows no true - false.
            typed = (number(each) if isinstance(each, float) else each for each in operands)
            result = compute(operation, *typed)
            is_mask = operation in CONDITIONS and not isinstance(result, Symbol)
            return result * number(1) if is_mask else result

        operations = {name: functools.partial(run, name) for name in OPERATIONS}
        return self.evaluate(arguments, operations)[0]


def compute(operation: str, *operands: Any) -> Any:
    """Do one of `OPERATIONS`. On plain numbers it gives inf or NaN where Python would raise."""
    function = erf if operation == "erf" else getattr(np, operation)
    if all(isinstance(each, int | float) for each in operands):
        with np.errstate(all="ignore"):
            return float(function(*map(float, operands)))
    return function(*operands)


class Symbol(NDArrayOperatorsMixin):
    """Stands for every element of an array while a function is traced."""

    def __init__(self, tape: dict[Instruction, int], instruction: Instruction) -> None:
        self._tape = tape
        self.operation = instruction.operation
        self.place = tape.setdefault(instruction, len(tape))

    def apply(self, operation: str, *operands: Any) -> Symbol:
        if operation in _REWRITES:
            return _REWRITES[operation](*operands)
        if operation not in OPERATIONS:
            raise NotElementwiseError(f"it uses {operation}")
        places = tuple(_symbol(self._tape, operand).place for operand in operands)
        return Symbol(self._tape, Instruction(operation, places))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Symbol:
        if method != "__call__" or options:
            raise NotElementwiseError(f"it uses {ufunc.__name__} in place or as a reduction")
        return self.apply(ufunc.__name__, *inputs)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function is np.clip and len(arguments) == 3 and not options:
            x, low, high = arguments
            x = x if low is None else np.maximum(x, low)
            return x if high is None else np.minimum(x, high)
        if options:
            raise NotElementwiseError(f"it gives keywords to {function.__name__}")
        return self.apply(function.__name__, *arguments)

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise NotElementwiseError("it needs whole arrays")

    def __bool__(self) -> bool:
        raise NotElementwiseError("it branches on a value; np.where does that for each element")


def _symbol(tape: dict[Instruction, int], value: Any) -> Symbol:
    if isinstance(value, Symbol):
        return value
    if isinstance(value, int | float | np.number | np.bool_):
        return Symbol(tape, Instruction("constant", value=float(value)))
    raise NotElementwiseError(f"it uses a {type(value).__name__}")


def trace(function: Callable[..., Any], arity: int) -> Trace:
    """Record a function that returns one value or a sequence of them."""
    tape: dict[Instruction, int] = {}
    try:
        results = function(*(Symbol(tape, Instruction("input", value=at)) for at in range(arity)))
    except (NotElementwiseError, WillError):
        raise
    except Exception as error:  # a user's function may hand the symbol to any library
        why = "needs whole arrays" if Symbol.__name__ in str(error) else f"raises {error!r}"
        raise NotElementwiseError(f"it {why}") from error
    results = results if isinstance(results, tuple | list) else (results,)
    outputs = [_symbol(tape, result).place for result in results]
    return _without_unused(arity, list(tape), outputs)


def _without_unused(arity: int, instructions: list[Instruction], outputs: list[int]) -> Trace:
    used = set(outputs)
    for place in reversed(range(len(instructions))):
        if place in used:
            used.update(instructions[place].operands)
    moved = {old: new for new, old in enumerate(sorted(used))}
    kept = tuple(
        instructions[old]._replace(operands=tuple(moved[at] for at in instructions[old].operands))
        for old in moved
    )
    return Trace(arity, kept, tuple(moved[at] for at in outputs))


_ERF_REACH = 6.0  # beyond it, erf is 1 in double precision


def erf(x: Any) -> Any:
    """The error function, which numpy lacks, to about 1e-14."""
    if isinstance(x, Symbol):
        return x.apply("erf", x)
    z = np.minimum(np.abs(x), _ERF_REACH)
    t, series = (z - 2) / (z + 2), 0.0
    for coefficient in _erf_coefficients(18):
        series = series * t + coefficient
    return np.sign(x) * (1 - np.exp(-z * z) * series)


@functools.cache
def _erf_coefficients(degree: int) -> tuple[float, ...]:
    """erfc(z) * exp(z^2) as a polynomial in t = (z - 2) / (z + 2), highest power first."""

    def scaled_erfc(points: Any) -> Any:
        places = 2 * (1 + points) / (1 - points)
        return np.array([math.erfc(z) * math.exp(z * z) for z in places])

    domain = (-1, (_ERF_REACH - 2) / (_ERF_REACH + 2))
    series = np.polynomial.Chebyshev.interpolate(scaled_erfc, degree, domain)
    return tuple(map(float, series.convert(kind=np.polynomial.Polynomial).coef[::-1]))
