"""Lets the numpy code that encodes a column also write its ONNX nodes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from will.base.arrays import Array
from will.data.cells import key_of

_INT64, _DOUBLE = 7, 11  # ONNX's numbers for these types
_OPERATORS: dict[Any, str] = {
    np.add: "Add",
    np.subtract: "Sub",
    np.multiply: "Mul",
    np.divide: "Div",
    np.maximum: "Max",
    np.minimum: "Min",
    np.sqrt: "Sqrt",
    np.sin: "Sin",
    np.equal: "Equal",
    np.greater: "Greater",
    np.less: "Less",
    np.invert: "Not",
}


class Graph(Protocol):
    """An ONNX graph under construction. Only the exporter imports onnx."""

    scope: str

    def __call__(self, operator: str, *operands: Any, **attributes: Any) -> str:
        """Add a node, and return the name of its result."""

    def exact(self, array: Array) -> str:
        """Add a constant that keeps its dtype."""


@dataclass(frozen=True, eq=False)
class Symbol(NDArrayOperatorsMixin):
    """A float64 or boolean value (N, n) in a graph. It keeps to operators that runtimes have in
    float64: float32 would round a date to minutes."""

    add: Graph
    name: str

    def astype(self, _: type[float]) -> Symbol:
        return self._node("Cast", self, to=_DOUBLE)

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **_: Any) -> Any:
        if ufunc is np.isnan:
            return ~(self == self)
        if ufunc is np.floor:
            truncated = self._node("Cast", self, to=_INT64).astype(float)
            return truncated - (truncated > self).astype(float)
        return self._node(_OPERATORS[ufunc], *operands)

    def __array_function__(self, function: Any, _: Any, operands: Any, __: Any) -> Any:
        if function is np.where:
            return self._node("Where", *operands)
        if function is np.interp:
            _, edges, values = operands
            passed = self._node("Clip", (self - edges[:-1]) / np.diff(edges), 0, 1)
            return self._node("MatMul", passed, np.diff(values)[:, None]) + values[0]
        return NotImplemented

    def _node(self, operator: str, *operands: Any, **attributes: Any) -> Symbol:
        names = [
            each.name if isinstance(each, Symbol) else self.add.exact(np.asarray(each, float))
            for each in operands
        ]
        return Symbol(self.add, self.add(operator, *names, **attributes))


def looked_up(add: Graph, texts: str, numbers: Mapping[str, int], default: int) -> Symbol:
    """The number of each text. A graph cannot fold case, so it lists the usual other spellings."""
    known = dict(numbers)
    for text, number in numbers.items():
        for spelling in (key_of(text), text.lower(), text.upper(), text.title(), text.capitalize()):
            known.setdefault(spelling, number)
    found = add(
        "LabelEncoder",
        texts,
        domain="ai.onnx.ml",
        keys_strings=list(known),
        values_int64s=list(known.values()),
        default_int64=default,
    )
    return Symbol(add, found).astype(float)
