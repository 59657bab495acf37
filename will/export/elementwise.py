"""An elementwise activation without a converter, exported from its traced formula."""

from collections.abc import Callable
from functools import partial

from onnx import TensorProto

from will.activations.base import Elementwise
from will.ops.onnx import Graph, OnnxContext, Operand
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


def traced(op: Elementwise, g: OnnxContext) -> str:
    formula = trace(op.value, 1)
    (y,) = formula.evaluate([g.x], operations(g.add))
    y = _number(g.add, y)
    if isinstance(y, str) and formula.reads(0):
        return y
    return g.add("Expand", y, g.add("Shape", g.x))


def operations(add: Graph) -> dict[str, Callable[..., str]]:
    """Each of the tracer's `OPERATIONS`."""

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


def _number(add: Graph, value: Operand) -> Operand:
    return add("Cast", value, to=TensorProto.FLOAT) if isinstance(value, _Truth) else value


def _truth(add: Graph, value: Operand) -> Operand:
    return value if isinstance(value, _Truth) else add("Cast", value, to=TensorProto.BOOL)
