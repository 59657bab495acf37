"""The derivative of a traced function, as another trace. It is found in reverse mode.

Each share of the derivative carries the condition under which its branch is taken, and is selected
by that, never multiplied. So inf or NaN in the other branch of a `where`, `maximum` or `minimum`
does no harm: `where(x > 0, log(x), 0)` and `sqrt(maximum(x, 0))` both have the slope 0 at 0.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from will.errors import OptionError
from will.tracing.trace import CONDITIONS, NotElementwiseError, Symbol, Trace, compute, trace


class _Share(NamedTuple):
    """A part of the output's derivative by some value. Where `taken` is false it counts as 0."""

    slope: Any
    taken: Symbol | None = None


def _times(left: Any, right: Any) -> Any:
    for factor, other in ((left, right), (right, left)):
        if not isinstance(factor, Symbol) and factor == 1:
            return other
    return compute("multiply", left, right)


def _power_by_base(result: Any, base: Any, exponent: Any) -> Any:
    slope = exponent * base ** (exponent - 1)
    if isinstance(exponent, Symbol):
        return np.where(exponent == 0, 0, slope)
    return slope if exponent else 0


def _power_by_exponent(result: Any, base: Any, exponent: Any) -> Any:
    return result * compute("log", compute("where", base == 0, 1, base))


_PARTIALS: dict[str, Sequence[Callable[..., Any]]] = {
    "add": (lambda r, u, v: 1, lambda r, u, v: 1),
    "subtract": (lambda r, u, v: 1, lambda r, u, v: -1),
    "multiply": (lambda r, u, v: v, lambda r, u, v: u),
    "divide": (lambda r, u, v: compute("divide", 1, v), lambda r, u, v: -r / v),
    "power": (_power_by_base, _power_by_exponent),
    "negative": (lambda r, u: -1,),
    "absolute": (lambda r, u: np.sign(u),),
    "sqrt": (lambda r, u: 0.5 / r,),
    "exp": (lambda r, u: r,),
    "expm1": (lambda r, u: r + 1,),
    "log": (lambda r, u: 1 / u,),
    "log1p": (lambda r, u: 1 / (1 + u),),
    "tanh": (lambda r, u: 1 - r * r,),
    "sin": (lambda r, u: np.cos(u),),
    "cos": (lambda r, u: -np.sin(u),),
    "erf": (lambda r, u: np.exp(-u * u) * (2 / math.sqrt(math.pi)),),
}
"""The derivative of each operation's result r by each of its operands."""

_STEPS = CONDITIONS | {"sign", "floor"}
_PICKS = {"maximum": np.greater, "minimum": np.less}


def derived_slope(
    method: Callable[..., Any], arity: int, remedy: str, given_output: bool = False
) -> Trace:
    """The derivative of an op's method. `remedy` is the method to write where there is none."""
    try:
        return slope_of(trace(method, arity), given_output)
    except NotElementwiseError as error:
        raise OptionError(
            f"the slope of {method.__qualname__} cannot be derived, since {error}; "
            f"add a method {remedy}"
        ) from error


def slope_of(function: Trace, given_output: bool = False) -> Trace:
    """The derivative by the first argument. `given_output` adds the output as a last argument."""
    varies = _varying(function)
    (output,) = function.outputs

    def slope(*arguments: Symbol) -> Any:
        values: list[Any] = []
        for place, (operation, operands, value) in enumerate(function.instructions):
            if operation == "constant":
                values.append(value)
            elif given_output and place == output:
                values.append(arguments[-1])
            elif operation == "input":
                values.append(arguments[int(value)])
            else:
                values.append(compute(operation, *(values[at] for at in operands)))
        shares: dict[int, list[_Share]] = {output: [_Share(1)]}
        for place in sorted(varies, reverse=True):
            if place not in shares:
                continue
            operation, operands, _ = function.instructions[place]
            share = _total(shares[place])
            if operation == "input":
                return _selected(share)
            for at, passed in _pass_back(operation, place, operands, share, values, varies):
                shares.setdefault(at, []).append(passed)
        return 0

    return trace(slope, function.arity + given_output)


def _varying(function: Trace) -> set[int]:
    """The instructions whose results change smoothly with the first argument."""
    varies: set[int] = set()
    for place, (operation, operands, value) in enumerate(function.instructions):
        sources = operands[1:] if operation == "where" else operands
        follows = operation not in _STEPS and not varies.isdisjoint(sources)
        if follows or (operation, value) == ("input", 0):
            varies.add(place)
    return varies


def _pass_back(
    operation: str,
    place: int,
    operands: Sequence[int],
    share: _Share,
    values: Sequence[Any],
    varies: set[int],
) -> Iterator[tuple[int, _Share]]:
    """What each varying operand gets of an instruction's share."""
    if operation in _PARTIALS:
        for at, partial in zip(operands, _PARTIALS[operation], strict=True):
            if at in varies:
                factor = partial(values[place], *(values[each] for each in operands))
                yield at, _Share(_times(share.slope, factor), share.taken)
        return
    if operation == "where":
        chooses, branches = as_condition(values[operands[0]]), operands[1:]
    else:  # A tie goes to a constant, so that max(x, 0) and max(0, x) both have relu's slope.
        branches = sorted(operands, key=lambda at: at not in varies)
        chooses = _PICKS[operation](*(values[at] for at in branches))
    for at, taken in zip(branches, (chooses, compute("logical_not", chooses)), strict=True):
        if at in varies and isinstance(taken, Symbol):
            yield at, _Share(share.slope, taken if share.taken is None else share.taken & taken)
        elif at in varies and taken:
            yield at, share


def as_condition(value: Any) -> Any:
    """A value as a condition: a number is true unless it is 0."""
    return value if getattr(value, "operation", "") in CONDITIONS else value != 0


def _total(shares: list[_Share]) -> _Share:
    by_branch: dict[int | None, _Share] = {}
    for slope, taken in shares:
        branch = None if taken is None else taken.place
        earlier = by_branch.get(branch)
        by_branch[branch] = _Share(earlier.slope + slope if earlier else slope, taken)
    parts = list(by_branch.values())
    if len(parts) == 1:
        return parts[0]
    slope = functools.reduce(np.add, map(_selected, parts))
    conditions: list[Any] = [part.taken for part in parts]
    return _Share(slope, None if None in by_branch else functools.reduce(np.logical_or, conditions))


def _selected(share: _Share) -> Any:
    return share.slope if share.taken is None else compute("where", share.taken, share.slope, 0)
