"""An ONNX graph in the making."""

from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from will.base.arrays import Array
from will.base.shape import Shape
from will.ops.onnx import Operand

OPSET, IR_VERSION = 17, 8  # the oldest that have every op used, so that most runtimes load them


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
        array = np.asarray(value)
        whole = array.dtype.kind in "iu" and isinstance(value, list | np.ndarray)
        with np.errstate(over="ignore"):
            array = array.astype(np.int64 if whole else np.float32, copy=False)
        self.constants.append(numpy_helper.from_array(array, name))
        return name

    def exact(self, array: Array) -> str:
        """A constant that keeps its dtype."""
        name = f"{self.scope}/constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(array, name))
        return name

    def reshape(self, value: str, *extents: int) -> str:
        """The first axis stays as it is, and so does any whose extent is given as 0."""
        return self("Reshape", value, [0, *extents])


def extents(shape: Shape) -> tuple[int, ...]:
    """Between ops, an image is (N, C, H, W) and a flat value is (N, F)."""
    return (shape.size,) if shape.is_flat else shape.chw
