import numpy as np

from will.activations.base import Activation
from will.base.arrays import Array
from will.ops.base import Tensors
from will.ops.onnx import OnnxContext, onnx_converter
from will.ops.registry import register

_SHORTEST = 1e-12  # as in PyTorch's normalize


@register("l2_normalize")
class L2Normalize(Activation):
    """x divided by its Euclidean length, over each pixel's channels."""

    reads_output = False

    def forward(self, t: Tensors) -> Array:
        return t.x.tensor / _length(t.x.tensor)

    def backward(self, t: Tensors) -> Array:
        length, dy = _length(t.x.tensor), t.dy.tensor
        unit = t.x.tensor / length
        return (dy - unit * (dy * unit).sum(axis=3, keepdims=True)) / length

    @onnx_converter
    def to_onnx(self, g: OnnxContext) -> str:
        length = g.add("Sqrt", g.add("ReduceSum", g.add("Mul", g.x, g.x), [1]))
        return g.add("Div", g.x, g.add("Max", length, _SHORTEST))


def _length(x: Array) -> Array:
    return np.maximum(np.sqrt((x * x).sum(axis=3, keepdims=True)), _SHORTEST)
