"""The operations of a traced expression, on vectors of floats, to a few units in the last place."""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from will.backends.cpu.jit.code import Code
from will.backends.cpu.jit.values import BIT, DOUBLE, FLOAT, INT, Value
from will.tracing.trace import CONDITIONS, Trace

_LOG_2_HIGH = 0.693359375  # short enough that its product with an exponent is exact
_LOG_2_LOW = math.log(2) - _LOG_2_HIGH
_ROOT_HALF_BITS = 0x3F3504F3
# Minimax fits: log2(erfc(z)) from 0.75 to 4, and erf(z) / z below that as a function of z^2
_LOG2_ERFC = (-0.00205812421, 0.0243358959, -0.136760966, -0.931457094, -1.62107952, -0.00139728613)
_ERF_BY_Z = (0.00415878076, -0.0263602018, 0.112737339, -0.376119295, 1.12837909)
# 2^x from -0.5 to 0.5, interpolated at Chebyshev's points
_EXP2 = (0.00133813025, 0.00966636852, 0.0555038101, 0.24022349, 0.693147181, 1)


def _polynomial(x: Value, highest_first: Iterable[float]) -> Value:
    first, *rest = highest_first
    result = x.like(first)
    for coefficient in rest:
        result = result * x + coefficient
    return result


def _nearest(x: Value, mantissa_bits: int = 23) -> Value:
    """Rounds to the nearest whole number, by adding and subtracting a large one."""
    large = 1.5 * 2.0**mantissa_bits
    return x + large - large


def maximum(a: Value, b: Value) -> Value:
    """NaN in either gives NaN."""
    return ((a > b) | a.differs(a)).choose(a, b)


def minimum(a: Value, b: Value) -> Value:
    return ((a < b) | a.differs(a)).choose(a, b)


def greater(a: Value, b: Value) -> Value:
    """The maximum in one instruction, where NaN does not matter."""
    return (a > b).choose(a, b)


def lesser(a: Value, b: Value) -> Value:
    return (a < b).choose(a, b)


def _at_most(x: Value, ceiling: float) -> Value:
    return (x > ceiling).choose(ceiling, x)


def _small_expm1(x: Value) -> Value:
    return x * _polynomial(x, (1 / math.factorial(n) for n in range(7, 0, -1)))


def exp(x: Value) -> Value:
    x = _at_most((x < -104).choose(-104, x), 89)
    n = _nearest(x * math.log2(math.e))
    result = _small_expm1(x - n * _LOG_2_HIGH - n * _LOG_2_LOW) + 1
    # 2^n is built from its bits, in two halves, since it may be no float itself.
    biased = (n + (2.0**23 + 254)).cast("bitcast", INT) & 0x3FF
    for half in (biased >> 1, biased - (biased >> 1)):
        result = result * (half << 23).cast("bitcast", FLOAT)
    return result


def falling_exp2(x: Value) -> Value:
    """2^x for x of at most 0, in half the instructions of `exp`. Below -126.5 it is 0."""
    return _exp2((x < -127).choose(-127, x))


def _exp2(x: Value) -> Value:
    whole, rest = _nearest_power(x)
    return _polynomial(rest, _EXP2) * whole


def _nearest_power(x: Value) -> tuple[Value, Value]:
    """2^n and x - n, for the whole number n that is nearest to x."""
    biased = x + (2.0**23 + 127)  # the sum's last bits are the exponent of the nearest power
    whole = (biased.cast("bitcast", INT) << 23).cast("bitcast", FLOAT)
    return whole, x - (biased - (2.0**23 + 127))


def expm1(x: Value) -> Value:
    return (abs(x) < 0.35).choose(_small_expm1(x), exp(x) - 1)


def log(x: Value) -> Value:
    # x = m * 2^n with m near 1, and log m = 2 artanh((m - 1) / (m + 1)).
    bits = x.cast("bitcast", INT) + (0x3F800000 - _ROOT_HALF_BITS)
    n = ((bits >> 23) - 127).cast("sitofp", FLOAT)
    m = ((bits & 0x7FFFFF) + _ROOT_HALF_BITS).cast("bitcast", FLOAT)
    s = (m - 1) / (m + 1)
    result = s * _polynomial(s * s, (2 / odd for odd in (9, 7, 5, 3, 1))) + n * math.log(2)
    unusual = x.equals(0).choose(-math.inf, (x > 0).choose(math.inf, math.nan))
    return ((x > 0) & (x < math.inf)).choose(result, unusual)


def log1p(x: Value) -> Value:
    rounded = 1 + x
    correction = (x < 1).choose(x / (rounded - 1), 1)
    return rounded.equals(1).choose(x, log(rounded) * correction)


def tanh(x: Value) -> Value:
    grown = expm1(2 * _at_most(abs(x), 10))
    return (grown / (grown + 2)).apply("copysign", x)


def quick_tanh(x: Value) -> Value:
    """tanh to one part in a million, in half the instructions."""
    x = _at_most((x < -10).choose(-10, x), 10) * (2 * math.log2(math.e))
    whole, rest = _nearest_power(x)
    grown = _polynomial(rest, _EXP2[:-1]) * rest * whole + (whole - 1)
    return grown / (grown + 2)


def sigmoid(x: Value) -> Value:
    return 1 / (1 + falling_exp2(_at_most(x * -math.log2(math.e), 126)))


def erf(x: Value) -> Value:
    z = _at_most(abs(x), 4)  # where it reaches 1
    large = 1 - _exp2(_polynomial(z, _LOG2_ERFC))
    small = z * _polynomial(z * z, _ERF_BY_Z)
    return (z < 0.75).choose(small, large).apply("copysign", x)


def _sine(x: Value, phase: float) -> Value:
    """sin(x + phase * pi). The half turns are taken off in double precision."""
    turns = x.to(DOUBLE) * (1 / math.pi) + phase
    whole = _nearest(turns, 52)
    odd = (whole - 2 * _nearest(whole * 0.5, 52)).differs(0)
    r = ((turns - whole) * math.pi).to(FLOAT)
    value = r * _polynomial(
        r * r, ((-1) ** n / math.factorial(2 * n + 1) for n in range(5, -1, -1))
    )
    return odd.choose(-value, value)


def floor(x: Value) -> Value:
    large = x.like(2.0**23).apply("copysign", x)
    nearest = (abs(x) < 2.0**23).choose(x + large - large, x)
    return (nearest > x).choose(nearest - 1, nearest)


def power(x: Value, exponent: Value | float) -> Value:
    if not isinstance(exponent, Value):
        if exponent == 0.5:
            return x.apply("sqrt")
        if exponent in range(-8, 9):
            product = math.prod([x] * abs(int(exponent)), start=x.like(1))
            return product if exponent >= 0 else 1 / product
    y = x.like(exponent)
    size = (y.equals(0) | abs(x).equals(1)).choose(1, exp(y * log(abs(x))))
    signed = floor(y * 0.5).differs(y * 0.5).choose(-size, size)
    fractional = (x > -math.inf).choose(math.nan, size)
    return (x < 0).choose(floor(y).equals(y).choose(signed, fractional), size)


_ON_FLOATS: dict[str, Callable[..., Value]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "absolute": abs,
    "sign": lambda x: (x > 0).choose(1, (x < 0).choose(-1, x)),
    "sqrt": lambda x: x.apply("sqrt"),
    "sin": lambda x: _sine(x, 0),
    "cos": lambda x: _sine(x, 0.5),
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": Value.equals,
    "not_equal": Value.differs,
    **{f.__name__: f for f in (maximum, minimum, floor, exp, expm1, log, log1p, tanh, erf)},
}
IN_DOUBLE = frozenset(
    {"input", "constant", "add", "subtract", "multiply", "divide", "negative", "sqrt"}
    | {"maximum", "minimum", "where", *CONDITIONS}
)
"""The operations that also work on doubles. The others are approximations made for floats."""


def evaluate(code: Code, trace: Trace, arguments: Sequence[Value | None]) -> list[Value]:
    floats = code.floats

    def bits(value: Any) -> Value:
        is_bits = isinstance(value, Value) and value.element == BIT
        return value if is_bits else floats(value).differs(0)

    def on_floats(function: Callable[..., Value]) -> Callable[..., Value]:
        return lambda *operands: function(*map(floats, operands))

    operations: dict[str, Callable[..., Value]] = {
        **{name: on_floats(function) for name, function in _ON_FLOATS.items()},
        "power": lambda x, y: power(floats(x), floats(y) if isinstance(y, Value) else y),
        "logical_and": lambda a, b: bits(a) & bits(b),
        "logical_or": lambda a, b: bits(a) | bits(b),
        "logical_not": lambda a: ~bits(a),
        "where": lambda mask, a, b: bits(mask).choose(floats(a), floats(b)),
    }
    return [floats(result) for result in trace.evaluate(arguments, operations)]
