"""An ONNX graph in the making."""

import hashlib
from collections.abc import Hashable
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from will.base.arrays import Array
from will.base.shape import Shape
from will.ops.onnx import Operand

OPSET, IR_VERSION = 17, 8  # the oldest that have every op used, so that most runtimes load them


class GraphBuilder:
    """Reuses any node or constant that it has, so that the folds share their frozen backbones."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self.scope = ""
        """Starts the names of what is added, so that a viewer shows will's layers."""
        self._known: dict[Hashable, str] = {}

    def __call__(self, operator: str, *operands: Operand, **attributes: Any) -> str:
        """Add a node, and return the name of its result."""
        inputs = [each if isinstance(each, str) else self.constant(each) for each in operands]
        name = f"{self.scope}/{operator}_{len(self.nodes)}"
        node = helper.make_node(operator, inputs, [name], name, **attributes)
        key = operator, node.domain, *inputs, *(each.SerializeToString() for each in node.attribute)
        if self._known.setdefault(key, name) == name:
            self.nodes.append(node)
        return self._known[key]

    def constant(self, value: Operand, name: str = "") -> str:
        array = np.asarray(value)
        whole = array.dtype.kind in "iu" and isinstance(value, list | np.ndarray)
        with np.errstate(over="ignore"):
            return self.exact(array.astype(np.int64 if whole else np.float32, copy=False), name)

    def exact(self, array: Array, name: str = "") -> str:
        """A constant that keeps its dtype."""
        content = repr(array.tolist()).encode() if array.dtype == object else array.tobytes()
        key = name.rpartition("/")[2], array.dtype, array.shape, hashlib.sha256(content).digest()
        if key not in self._known:
            self._known[key] = name or f"{self.scope}/constant_{len(self.constants)}"
            self.constants.append(numpy_helper.from_array(array, self._known[key]))
        return self._known[key]

    def name_result(self, value: str, name: str) -> None:
        maker = next((node for node in self.nodes if node.output[0] == value), None)
        if maker and not any(value in node.input for node in self.nodes):
            self._known = {key: each for key, each in self._known.items() if each != value}
            maker.output[0] = name
        else:
            self.nodes.append(helper.make_node("Identity", [value], [name], name))

    def reshape(self, value: str, *extents: int) -> str:
        """Reshapes all but the first axis. An extent of 0 keeps that axis too."""
        return self("Reshape", value, [0, *extents])


def extents(shape: Shape) -> tuple[int, ...]:
    """Between ops, an image is (N, C, H, W) and a flat value is (N, F)."""
    return (shape.size,) if shape.is_flat else shape.chw
