"""How an op gives its ONNX form. Nothing here imports onnx, so any op's file may use it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np

from will.base.arrays import Array
from will.ops import int8
from will.ops.base import Op

Operand = str | float | list[int] | Array
"""A value's name, or a constant: int64 for a list or array of integers, else float32."""
FLOAT, INT32, INT64 = 1, 6, 7  # as ONNX numbers its types


class Graph(Protocol):
    scope: str

    def __call__(self, operator: str, *operands: Operand, **attributes: Any) -> str: ...
    def constant(self, value: Operand, name: str = "") -> str: ...
    def exact(self, array: Array, name: str = "") -> str: ...
    def reshape(self, value: str, *extents: int) -> str: ...


@dataclass(frozen=True)
class OnnxContext:
    """What a converter is given. Between ops, an image is (N, C, H, W) and a flat value (N, F)."""

    add: Graph
    """Adds a node, and returns the name of its result."""
    op: Op
    inputs: Sequence[str]
    tensors: Mapping[str, Array]
    """The op's parameters, as a checkpoint holds them."""
    quantised: bool = False
    """Whether the op multiplies in int8."""

    @property
    def x(self) -> str:
        return self.inputs[0]

    def named(self, *keys: str) -> list[str]:
        """Constants for those of these tensors that the op has, named as in a checkpoint."""
        present = filter(self.tensors.__contains__, keys)
        return [self.add.constant(self.tensors[key], f"{self.add.scope}.{key}") for key in present]

    def linear(self, tokens: str, weight: str, bias: str) -> str:
        """The tokens times the tensor called `weight`, plus `bias` if the op has it."""
        stored, name = self.tensors[weight], f"{self.add.scope}.{weight}.T"
        matrix = stored.reshape(len(stored), -1).T
        if self.quantised:
            y = self._int8_product(tokens, matrix, name)
        else:
            y = self.add("MatMul", tokens, self.add.constant(matrix, name))
        return self.add("Add", y, *self.named(bias)) if bias in self.tensors else y

    def _int8_product(self, x: str, matrix: Array, name: str) -> str:
        add, (whole, scale) = self.add, int8.quantise_weight(matrix)
        lowest = add("ReduceMin", x, axes=[-1])
        extent = add("Max", add("Sub", add("ReduceMax", x, axes=[-1]), lowest), int8.LEAST_RANGE)
        step = add("Div", extent, float(int8.TOP))
        scaled = add("Mul", add("Sub", x, lowest), add("Reciprocal", step))
        rounded = add("QuantizeLinear", scaled, 1.0, add.exact(np.zeros((), np.uint8)))
        sums = add("MatMulInteger", rounded, add.exact(whole.astype(np.int8), name))
        stepped = add("Mul", add("Cast", sums, to=FLOAT), step)
        return add("Mul", add("Add", stepped, add("Mul", lowest, whole.sum(axis=0))), scale)

    def x_as_image(self) -> str:
        shape = self.op.input
        return self.add.reshape(self.x, *shape.chw) if shape.is_flat else self.x

    def x_as_rows(self) -> str:
        return self.x if self.op.input.is_flat else self.add("Flatten", self.x)

    def x_as_tokens(self, index: int = 0) -> str:
        """An input as (N, pixels, C)."""
        shape = self.op.inputs[index]
        by_channel = self.add.reshape(self.inputs[index], shape.channels, shape.pixels)
        return self.add("Transpose", by_channel, perm=[0, 2, 1])

    def from_tokens(self, y: str) -> str:
        shape, by_channel = self.op.output, self.add("Transpose", y, perm=[0, 2, 1])
        return self.add.reshape(by_channel, *((shape.size,) if shape.is_flat else shape.chw))

    def from_image(self, y: str) -> str:
        return self.add("Flatten", y) if self.op.output.is_flat else y

    def from_rows(self, y: str) -> str:
        shape = self.op.output
        return y if shape.is_flat else self.add.reshape(y, *shape.chw)


Converter = Callable[[Any, OnnxContext], str | None]
C = TypeVar("C", bound=Converter)


def onnx_converter(method: C) -> C:
    """Mark the method `(self, g)` that adds an op's ONNX nodes and returns its result's name.

    It is a mark, and not a method of `Op`, since a plugin may already use any name.
    """
    vars(method)["converts_to_onnx"] = True
    return method


def converter_of(op: Op) -> Converter | None:
    """The op's converter. It is not inherited, since a subclass may have other maths."""
    members = vars(type(op)).values()
    return next((each for each in members if getattr(each, "converts_to_onnx", 0) is True), None)
