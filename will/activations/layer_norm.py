from collections.abc import Mapping

import numpy as np

from will.activations.base import Activation
from will.base.arrays import Array
from will.base.shape import Shape
from will.config.option import option
from will.errors import OptionError
from will.ops.base import Parameter, Tensors
from will.ops.onnx import OnnxContext, onnx_converter
from will.ops.registry import register


@register("layer_norm")
class LayerNorm(Activation):
    """(x - mean) / sqrt(variance + epsilon) * weight + bias, over each pixel's channels."""

    layer_norm_epsilon: float = option(1e-5, "Added to the variance.", above=0)
    centres = True
    """Whether the mean is taken off, and a bias added."""
    reads_output = False
    example = "layer_norm_epsilon = 0.01"

    def output_shape(self) -> Shape:
        if self.input.channels == 1:
            raise OptionError(
                f"{self.name} works over each pixel's channels, and would erase a single one; "
                "use it on a layer with more channels",
                "active",
            )
        return self.input

    def parameters(self) -> dict[str, Parameter]:
        shape = (self.input.channels,)
        bias = {"bias": Parameter(shape, "scale", 0.0)} if self.centres else {}
        return {"weight": Parameter(shape, "scale", 1.0)} | bias

    def flops(self) -> int:
        return 6 * self.output.size

    def forward(self, t: Tensors) -> Array:
        y = self._normal(t.x.tensor)[0] * t.weight.tensor
        return y + t.bias.tensor if self.centres else y

    def gradients(
        self, t: Tensors, of_inputs: bool, of_parameters: bool
    ) -> tuple[Array, Mapping[str, Array]]:
        (normal, inverse_deviation), dy = self._normal(t.x.tensor), t.dy.tensor
        terms = {"weight": dy * normal, "bias": dy}
        sums = {key: each.sum(axis=(0, 1, 2), dtype=np.float64) for key, each in terms.items()}
        dy = dy * t.weight.tensor
        return (self._centred(dy) - normal * _mean(dy * normal)) * inverse_deviation, sums

    def _centred(self, x: Array) -> Array:
        return x - _mean(x) if self.centres else x

    def _normal(self, x: Array) -> tuple[Array, Array]:
        centred = self._centred(x)
        inverse_deviation = 1 / np.sqrt(_mean(centred * centred) + self.layer_norm_epsilon)
        return centred * inverse_deviation, inverse_deviation

    @onnx_converter
    def to_onnx(self, g: OnnxContext) -> str:
        operands = (g.x_as_tokens(), *g.named("weight", "bias"))
        epsilon = float(self.layer_norm_epsilon)
        return g.from_tokens(g.add("LayerNormalization", *operands, epsilon=epsilon))


@register("rms_norm")
class RmsNorm(LayerNorm):
    """x / sqrt(mean of x * x + epsilon) * weight, over each pixel's channels."""

    centres = False

    @onnx_converter
    def to_onnx(self, g: OnnxContext) -> str:
        x = g.x_as_tokens()
        square = g.add("ReduceMean", g.add("Mul", x, x), axes=[-1])
        root = g.add("Sqrt", g.add("Add", square, float(self.layer_norm_epsilon)))
        return g.from_tokens(g.add("Mul", g.add("Div", x, root), *g.named("weight")))


def _mean(values: Array) -> Array:
    return values.mean(axis=3, keepdims=True)
