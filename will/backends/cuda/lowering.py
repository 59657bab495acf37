"""Writes traced maths, and constants, as CUDA C."""

import functools
import math
from collections.abc import Sequence

from will.tracing.trace import Trace

_FUNCTIONS = ("sign", "floor", "sqrt", "exp", "expm1", "log", "log1p", "tanh", "sin", "cos", "erf")
_ARITHMETIC = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/"}
_COMPARISONS = {
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
    "equal": "==",
    "not_equal": "!=",
}
FORMS = {
    **{name: f"{name}({{}})" for name in _FUNCTIONS},
    **{name: f"{{}} {sign} {{}}" for name, sign in (_ARITHMETIC | _COMPARISONS).items()},
    "maximum": "maximum({}, {})",
    "minimum": "minimum({}, {})",
    "negative": "-{}",
    "absolute": "fabs({})",
    "power": "pow({}, {})",
    "logical_and": "{} != 0 && {} != 0",
    "logical_or": "{} != 0 || {} != 0",
    "logical_not": "{} == 0",
    "where": "{} != 0 ? {} : {}",
}
"""Each operation in CUDA C. Every value is a `real`, and a condition is 0 or 1."""


def literal(value: float | str) -> str:
    """A number as a `real`. The name of a value stays as it is."""
    if isinstance(value, str):
        return value
    if math.isfinite(value):
        return f"real({float(value)!r})"
    return "NOT_A_NUMBER" if math.isnan(value) else "INFINITE" if value > 0 else "(-INFINITE)"


def statements(trace: Trace, arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """The lines that compute a trace from named arguments, and the names of its results."""
    lines: list[str] = []

    def emit(operation: str, *operands: float | str) -> str:
        form = "{0} * {0}" if (operation, *operands[1:]) == ("power", 2) else FORMS[operation]
        lines.append(f"const real v{len(lines)} = {form.format(*map(literal, operands))};")
        return f"v{len(lines) - 1}"

    results = trace.evaluate(arguments, {name: functools.partial(emit, name) for name in FORMS})
    return lines, [literal(result) for result in results]


def function(name: str, trace: Trace) -> str:
    arguments = [f"a{at}" for at in range(trace.arity)]
    lines, (result,) = statements(trace, arguments)
    head = f"INLINE real {name}({', '.join(f'real {each}' for each in arguments)})"
    return block(head, [*lines, f"return {result};"])


def block(head: str, lines: Sequence[str]) -> str:
    body = "".join(f"    {line}\n" for text in lines for line in text.splitlines())
    return f"{head} {{\n{body}}}\n"


def constants(**values: float) -> str:
    """`constexpr` lines. Shapes are compiled in, since dividing by a constant is much faster."""
    kinds = {bool: "bool", int: "int"}
    return "".join(
        f"constexpr {kinds[type(value)]} {name} = {int(value)};\n"
        if type(value) in kinds
        else f"constexpr real {name} = {literal(value)};\n"
        for name, value in values.items()
    )
