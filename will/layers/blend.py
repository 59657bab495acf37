import numpy as np

from will.base.arrays import Array
from will.base.shape import Shape, to_nchw, to_nhwc
from will.errors import OptionError
from will.layers.base import Layer
from will.ops.base import Tensors
from will.ops.onnx import OnnxContext, onnx_converter
from will.ops.registry import register


@register("blend")
class Blend(Layer):
    """A forecast's output: a net's own forecast, then a pretrained net's. Only the first is
    trained, and the backtest chooses how they are mixed."""

    several_inputs = True
    reads_input = reads_output = False

    def output_shape(self) -> Shape:
        if len(self.inputs) > 2:
            raise OptionError("blend takes a net's own forecast, and one pretrained net's")
        return Shape.flat(sum(each.size for each in self.inputs))

    def forward(self, t: Tensors) -> Array:
        return np.concatenate([to_nchw(x.tensor).reshape(x.columns, -1) for x in t.inputs], axis=1)

    def backward(self, t: Tensors) -> list[Array]:
        parts = np.split(t.dy.tensor[:, 0, 0], [self.input.size], axis=1)
        return list(map(to_nhwc, parts, self.inputs))

    @onnx_converter
    def to_onnx(self, g: OnnxContext) -> str:
        return g.add("Concat", *(g.add("Flatten", each) for each in g.inputs), axis=1)
