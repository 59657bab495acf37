import numpy as np

from will.base.arrays import Array
from will.base.shape import Shape
from will.config.option import option
from will.layers.base import Layer
from will.ops.base import Parameter, Tensors
from will.ops.onnx import OnnxContext, onnx_converter
from will.ops.registry import register


@register("append_token")
class AppendToken(Layer):
    """Puts a learnt token after the last. The output is a sequence, row after row."""

    token_value: float | None = option(
        None, "A fixed value for all of its channels, as a mask needs.", kind=float
    )
    reads_input = reads_output = False
    example = ""

    def output_shape(self) -> Shape:
        return Shape(self.input.pixels + 1, 1, self.input.channels)

    def parameters(self) -> dict[str, Parameter]:
        token = Parameter((self.input.channels,), "scale", 0.0)
        return {"token": token} if self.token_value is None else {}

    def forward(self, t: Tensors) -> Array:
        x = t.x.tensor.reshape(-1, self.input.pixels, self.input.channels)
        token = np.empty_like(x[:, :1])
        token[...] = t.token.tensor if self.token_value is None else self.token_value
        return np.concatenate([x, token], axis=1)

    def backward(self, t: Tensors) -> Array:
        return t.dy.tensor[:, :, :-1]

    def parameter_gradients(self, t: Tensors) -> dict[str, Array]:
        return {"token": t.dy.tensor[:, 0, -1].sum(axis=0)}

    @onnx_converter
    def to_onnx(self, g: OnnxContext) -> str:
        table = np.zeros((self.output.width, self.output.channels), np.float32)
        table[-1] = g.tensors.get("token", self.token_value)
        return g.from_tokens(g.add("Add", g.add("Pad", g.x_as_tokens(), [0, 0, 0, 0, 1, 0]), table))
