"""An ONNX graph in the making, and what the converter for one op is handed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from will.base.arrays import Array
from will.base.shape import Shape

Operand = str | float | list[int] | Array
"""A value's name, or a constant. A list holds int64 extents or places; the rest is float32."""


class GraphBuilder:
    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self.scope = ""
        """Starts the names of what is added, so that a viewer shows will's layers."""

    def __call__(self, operator: str, *operands: Operand, **attributes: Any) -> str:
        """Add a node, and return the name of its result."""
        inputs = [each if isinstance(each, str) else self.constant(each) for each in operands]
        name = f"{self.scope}/{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def constant(self, value: Operand, name: str = "") -> str:
        name = name or f"{self.scope}/constant_{len(self.constants)}"
        with np.errstate(over="ignore"):
            array = np.asarray(value, np.int64 if isinstance(value, list) else np.float32)
        self.constants.append(numpy_helper.from_array(array, name))
        return name

    def reshape(self, value: str, *extents: int) -> str:
        """The first axis stays as it is, and so does any whose extent is given as 0."""
        return self("Reshape", value, [0, *extents])


def extents(shape: Shape) -> tuple[int, ...]:
    """Between ops, an image is (N, C, H, W) and a flat value is (N, F)."""
    return (shape.size,) if shape.is_flat else shape.chw


@dataclass(frozen=True)
class OpContext:
    """One op of the net, with the names of its inputs and its tensors as a file holds them."""

    add: GraphBuilder
    op: Any
    inputs: Sequence[str]
    tensors: Mapping[str, Array]

    @property
    def x(self) -> str:
        return self.inputs[0]

    def named(self, *keys: str) -> list[str]:
        """Those of these tensors that the op has, under their names in a checkpoint."""
        present = filter(self.tensors.__contains__, keys)
        return [self.add.constant(self.tensors[key], f"{self.add.scope}.{key}") for key in present]

    def x_as_image(self) -> str:
        shape = self.op.input
        return self.add.reshape(self.x, *shape.chw) if shape.is_flat else self.x

    def x_as_rows(self) -> str:
        return self.x if self.op.input.is_flat else self.add("Flatten", self.x)

    def from_image(self, y: str) -> str:
        return self.add("Flatten", y) if self.op.output.is_flat else y

    def from_rows(self, y: str) -> str:
        shape = self.op.output
        return y if shape.is_flat else self.add.reshape(y, *shape.chw)


Converter = Callable[[OpContext], str]
"""Adds an op's nodes, and returns the name of its result."""
