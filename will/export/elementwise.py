"""Elementwise activations in ONNX: its own op where it has one, else the traced formula."""

import math
from collections.abc import Callable
from functools import partial

from onnx import TensorProto

from will.activations import elementwise
from will.export.builder import Converter, GraphBuilder, OpContext, Operand
from will.tracing.trace import trace

_ARITHMETIC = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "negative": "Neg",
    "power": "Pow",
    "absolute": "Abs",
    "maximum": "Max",
    "minimum": "Min",
    **{name: name.title() for name in ("sign", "floor", "sqrt", "exp", "log", "tanh")},
    **{name: name.title() for name in ("sin", "cos", "erf")},
}
_COMPARISONS = {
    "less": "Less",
    "less_equal": "LessOrEqual",
    "greater": "Greater",
    "greater_equal": "GreaterOrEqual",
    "equal": "Equal",
}
_LOGIC = {"logical_and": "And", "logical_or": "Or", "logical_not": "Not"}
_NEAR_ZERO = 0.01


class _Truth(str):
    """The name of a boolean value. ONNX, unlike numpy, does no arithmetic on one."""


def traced(context: OpContext) -> str:
    formula = trace(context.op.value, 1)
    (y,) = formula.evaluate([context.x], operations(context.add))
    y = _number(context.add, y)
    if isinstance(y, str) and formula.reads(0):
        return y
    return context.add("Expand", y, context.add("Shape", context.x))


def operations(add: GraphBuilder) -> dict[str, Callable[..., str]]:
    """Each of `expression.OPERATIONS`."""

    def arithmetic(operator: str, *operands: Operand) -> str:
        return add(operator, *(_number(add, each) for each in operands))

    def comparison(operator: str, *operands: Operand) -> str:
        return _Truth(arithmetic(operator, *operands))

    def logic(operator: str, *operands: Operand) -> str:
        return _Truth(add(operator, *(_truth(add, each) for each in operands)))

    def where(condition: Operand, yes: Operand, no: Operand) -> str:
        return add("Where", _truth(add, condition), _number(add, yes), _number(add, no))

    def with_series(x: Operand, plain: str, second: float, third: float) -> str:
        """Near 0, adding 1 would round x away, so x + second x^2 + third x^3 stands in."""
        x = _number(add, x)
        factor = add("Add", add("Mul", add("Add", add("Mul", x, third), second), x), 1.0)
        return add("Where", add("Less", add("Abs", x), _NEAR_ZERO), add("Mul", x, factor), plain)

    return {
        **{name: partial(arithmetic, operator) for name, operator in _ARITHMETIC.items()},
        **{name: partial(comparison, operator) for name, operator in _COMPARISONS.items()},
        **{name: partial(logic, operator) for name, operator in _LOGIC.items()},
        "not_equal": lambda a, b: logic("Not", comparison("Equal", a, b)),
        "where": where,
        "expm1": lambda x: with_series(x, add("Sub", arithmetic("Exp", x), 1.0), 1 / 2, 1 / 6),
        "log1p": lambda x: with_series(x, add("Log", arithmetic("Add", x, 1.0)), -1 / 2, 1 / 3),
    }


def _number(add: GraphBuilder, value: Operand) -> Operand:
    return add("Cast", value, to=TensorProto.FLOAT) if isinstance(value, _Truth) else value


def _truth(add: GraphBuilder, value: Operand) -> Operand:
    return value if isinstance(value, _Truth) else add("Cast", value, to=TensorProto.BOOL)


def _gelu(context: OpContext) -> str:
    """In the form that runtimes recognise, and fuse."""
    add = context.add
    doubled = add("Add", add("Erf", add("Div", context.x, math.sqrt(2))), 1.0)
    return add("Mul", add("Mul", context.x, doubled), 0.5)


CONVERTERS: dict[type, Converter] = {
    elementwise.Relu: lambda s: traced(s) if s.op.threshold else s.add("Relu", s.x),
    elementwise.Sigmoid: lambda s: s.add("Sigmoid", s.x),
    elementwise.Softplus: lambda s: s.add("Softplus", s.x),
    elementwise.LeakyRelu: lambda s: s.add("LeakyRelu", s.x, alpha=float(s.op.negative_slope)),
    elementwise.Elu: lambda s: s.add("Elu", s.x, alpha=float(s.op.elu_alpha)),
    elementwise.Selu: lambda s: s.add("Selu", s.x),
    elementwise.Gelu: _gelu,
    elementwise.Silu: lambda s: s.add("Mul", s.x, s.add("Sigmoid", s.x)),
    elementwise.ClippedRelu: lambda s: s.add("Clip", s.x, 0.0, s.op.clipped_relu),
}
