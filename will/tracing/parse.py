"""Reads a formula from an INI into a trace. Python's parser gives the syntax; nothing is run."""

import ast
import functools
import inspect
import itertools
import math
import re
import unicodedata
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from will.config.ini import excerpt
from will.config.option import suggestion
from will.errors import OptionError
from will.tracing.autodiff import as_condition, slope_of
from will.tracing.trace import CONDITIONS, Symbol, Trace, compute, trace

KEY = "formula"
MOST_CHARACTERS = 1000
MOST_DEPTH = 100
LARGEST_NUMBER = float(np.finfo(np.float32).max)

_LARGEST_MULTIPLIED_POWER = 64
_TYPED_AS = {"^": "**", "\u2212": "-", "\u2013": "-", "\u00d7": "*", "\u00f7": "/", "\u00b7": "*"}
_TYPED_AS |= {"\u2264": "<=", "\u2265": ">=", "\u2260": "!=", "\u03c0": "pi"}
_CONSTANTS = {"pi": math.pi, "e": math.e}
_OPERATORS: dict[type[ast.AST], str] = {
    **{ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide"},
    **{ast.Lt: "less", ast.LtE: "less_equal", ast.Eq: "equal", ast.NotEq: "not_equal"},
    **{ast.Gt: "greater", ast.GtE: "greater_equal"},
    **dict.fromkeys((ast.And, ast.BitAnd), "logical_and"),
    **dict.fromkeys((ast.Or, ast.BitOr), "logical_or"),
}


def _where(condition: Any, then: Any, otherwise: Any) -> Any:
    if isinstance(condition, Symbol):
        return compute("where", as_condition(condition), then, otherwise)
    return then if condition else otherwise


def _power(base: Any, exponent: Any) -> Any:
    """base ** exponent. Small whole powers become products, which are faster."""
    if isinstance(base, Symbol) and not isinstance(exponent, Symbol):
        if exponent == 0.5:
            return np.sqrt(base)
        if exponent in (0, 1):
            return base if exponent else 1.0
        if exponent == int(exponent) and abs(exponent) <= _LARGEST_MULTIPLIED_POWER:
            if exponent < 0:
                return 1 / _power(base, -exponent)
            half = _power(base, exponent // 2)
            return half * half * base if exponent % 2 else half * half
    return compute("power", base, exponent)


def _falling(x: Any) -> Any:
    """exp(-|x|), with one branch taken at 0. Written with abs, the slopes below would be wrong."""
    return compute("exp", _where(x < 0, x, -x))


def _unary(operation: str) -> Callable[[Any], Any]:
    return lambda x: compute(operation, x)


_AS_IN_NUMPY = ("sign", "floor", "sqrt", "exp", "expm1", "log", "log1p", "tanh", "sin", "cos")
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: _unary(name) for name in (*_AS_IN_NUMPY, "erf")},
    "abs": _unary("absolute"),
    "ceil": lambda x: -compute("floor", -x),
    "square": lambda x: x * x,
    "log2": lambda x: compute("log", x) / math.log(2),
    "log10": lambda x: compute("log", x) / math.log(10),
    "tan": lambda x: compute("divide", compute("sin", x), compute("cos", x)),
    "sinh": lambda x: (compute("expm1", x) - compute("expm1", -x)) / 2,
    "cosh": lambda x: (compute("exp", x) + compute("exp", -x)) / 2,
    "relu": lambda x: compute("maximum", x, 0),
    "sigmoid": lambda x: _where(x < 0, _falling(x), 1) / (1 + _falling(x)),
    "softplus": lambda x: _where(x < 0, 0, x) + compute("log1p", _falling(x)),
    "max": lambda x, y: compute("maximum", x, y),
    "min": lambda x, y: compute("minimum", x, y),
    "clip": lambda x, low, high: compute("minimum", compute("maximum", x, low), high),
    "pow": _power,
    "where": _where,
}
_OTHER_NAMES = {"ln": "log", "maximum": "max", "minimum": "min", "power": "pow", "clamp": "clip"}


class Formula(NamedTuple):
    value: Trace
    slope: Trace
    """The derivative by the first variable."""


def read_formula(
    text: str, variables: Sequence[str], given_output: bool = False, advice: str = ""
) -> Formula:
    """Parses and differentiates. `advice` follows an unknown name; see `slope_of` for the flag."""
    if len(text) > MOST_CHARACTERS:
        raise OptionError(
            f"the formula has {len(text):,} characters; shorten it to {MOST_CHARACTERS:,}", KEY
        )
    reading = Reading(text, variables, advice)
    value = trace(reading.run, len(variables))
    if not value.reads(0):
        raise reading.mistake(f"it must depend on {variables[0]}")
    slope = slope_of(value, given_output)
    if not all(abs(each.value) <= LARGEST_NUMBER for each in slope.instructions):
        raise reading.mistake("its slope is not finite; look for a division by 0 or a huge number")
    return Formula(value, slope)


class Reading:
    characters = re.compile(r"[a-z0-9_ .,()+\-*/<>=!&|]")
    subject = "a formula"

    def __init__(self, text: str, variables: Sequence[str], advice: str) -> None:
        self._text, self._variables, self._advice = text, variables, advice
        self._names: dict[str, Any] = dict(_CONSTANTS)
        self._source = ""
        self._columns: list[int] = []
        """For each character of the source, its column in the text."""

    def run(self, *symbols: Symbol) -> Any:
        self._names.update(zip(self._variables, symbols, strict=True))
        return self._value(self.tree(), 1)

    def tree(self) -> ast.expr:
        self._spell_plainly()
        try:
            with warnings.catch_warnings(action="error"):
                return ast.parse(self._source, mode="eval").body
        except SyntaxError as error:
            known = "parenthes" in error.msg or "closed" in error.msg or "unmatched" in error.msg
            why = error.msg if known else "an operator or a value is missing or out of place"
            raise self.mistake(why, (error.offset or 0) - 1) from None
        except (MemoryError, RecursionError):  # the parser's stack overflowed
            raise self._too_deep(0) from None

    def mistake(self, message: str, offset: int | None = None) -> OptionError:
        place = "" if offset is None else f"at column {self._column(offset)}, "
        return OptionError(f"formula = {excerpt(self._text)}: {place}{message}", KEY)

    def _column(self, offset: int) -> int:
        return self._columns[offset] if 0 <= offset < len(self._columns) else len(self._text) + 1

    def _spell_plainly(self) -> None:
        for column, typed in enumerate(self._text, 1):
            wide = unicodedata.east_asian_width(typed) == "F"
            plain = unicodedata.normalize("NFKC", typed) if wide else typed
            plain = " " if plain.isspace() else _TYPED_AS.get(plain, plain.lower())
            if self._source or plain != " ":
                self._source += plain
                self._columns += [column] * len(plain)
            if not all(map(self.characters.fullmatch, plain)):
                raise self.mistake(
                    f"{typed!r} cannot stand in {self.subject}", len(self._source) - 1
                )

    def _too_deep(self, offset: int) -> OptionError:
        return self.mistake(f"operations may be nested {MOST_DEPTH} deep at most", offset)

    def _value(self, node: ast.expr, depth: int) -> Any:
        if depth > MOST_DEPTH:
            raise self._too_deep(node.col_offset)
        value = self._meaning(node, lambda child: self._value(child, depth + 1))
        if isinstance(value, Symbol):
            return value
        if not abs(value) <= LARGEST_NUMBER:
            message = f"{self._quote(node)} must be a number within {LARGEST_NUMBER:.2g} of 0"
            raise self.mistake(message, node.col_offset)
        return float(value)

    def _meaning(self, node: ast.expr, of: Callable[[ast.expr], Any]) -> Any:
        match node:
            case ast.Constant(value=int() | float() as number):
                return number
            case ast.Name(id=name) if name in self._names:
                return self._names[name]
            case ast.Name(id=name):
                raise self.mistake(self._unknown(name), node.col_offset)
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
                return self._function(name, len(arguments), node)(*map(of, arguments))
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
                return -of(operand) if isinstance(sign, ast.USub) else of(operand)
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return compute("logical_not", as_condition(of(operand)))
            case ast.BinOp(left=left, op=ast.Pow(), right=right):
                return _power(of(left), of(right))
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                operation, sides = _OPERATORS[type(op)], [of(left), of(right)]
                if operation in CONDITIONS and not all(map(_is_condition, sides)):
                    message = "& and | join comparisons in brackets; write `and` or `or`"
                    raise self.mistake(message, node.col_offset)
                return compute(operation, *sides)
            case ast.BoolOp(op=op, values=values):
                return _joined(_OPERATORS[type(op)], list(map(of, values)))
            case ast.Compare(ops=ops) if all(type(op) in _OPERATORS for op in ops):
                pairs = itertools.pairwise(map(of, [node.left, *node.comparators]))
                tests = zip((_OPERATORS[type(op)] for op in ops), pairs, strict=True)
                return _joined("logical_and", [compute(test, *pair) for test, pair in tests])
            case ast.IfExp(test=test, body=body, orelse=otherwise):
                return _where(of(test), of(body), of(otherwise))
        raise self.mistake(self._forbidden(node), node.col_offset)

    def _function(self, name: str, count: int, call: ast.expr) -> Callable[..., Any]:
        function = FUNCTIONS.get(_OTHER_NAMES.get(name, name))
        if function is None:
            hint = suggestion(name, FUNCTIONS) or f"; there are {', '.join(sorted(FUNCTIONS))}"
            raise self.mistake(f"there is no function {name}{hint}", call.col_offset)
        wanted = inspect.signature(function).parameters
        if count != len(wanted):
            message = f"{name} is given {count} values; write {name}({', '.join(wanted)})"
            raise self.mistake(message, call.col_offset)
        return function

    def _unknown(self, name: str) -> str:
        if name in FUNCTIONS:
            return f"{name} is a function; write {name}({self._variables[0]})"
        return f"{name} is unknown; use {', '.join(self._variables)}, pi and e{self._advice}"

    def _forbidden(self, node: ast.expr) -> str:
        match node:
            case ast.Tuple():
                return "a comma only separates a function's arguments; write numbers like 0.5"
            case ast.Call(func=ast.Attribute(attr=name)) if name in FUNCTIONS:
                return f"write {name}(...), with no dot before it"
        allowed = "numbers, + - * / **, comparisons, and, or, not, and functions such as where"
        return f"{self._quote(node)} is not allowed; {self.subject} has {allowed}"

    def _quote(self, node: ast.expr) -> str:
        return self._source[node.col_offset : node.end_col_offset][:40]


def _is_condition(value: Any) -> bool:
    return isinstance(value, Symbol) and value.operation in CONDITIONS


def _joined(operation: str, values: list[Any]) -> Any:
    """`and` or `or` of several values, of which no constant is left for a backend."""
    decides = operation == "logical_or"
    if any(bool(each) == decides for each in values if not isinstance(each, Symbol)):
        return decides
    symbols = [as_condition(each) for each in values if isinstance(each, Symbol)]
    return functools.reduce(getattr(np, operation), symbols) if symbols else not decides
