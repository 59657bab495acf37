"""Activations that scale each channel by a number of its own."""

import numpy as np

from will.activations.base import Activation
from will.base.arrays import Array
from will.base.shape import Shape
from will.config.option import option
from will.errors import OptionError
from will.ops.base import Parameter, Tensors
from will.ops.onnx import OnnxContext, onnx_converter
from will.ops.registry import register


@register("layer_scale")
class LayerScale(Activation):
    """x times a learnt factor for each channel."""

    layer_scale: float = option(1.0, "The factors' initial value.")
    reads_output = False
    example = "layer_scale = 0.7"

    def parameters(self) -> dict[str, Parameter]:
        return {"weight": Parameter((self.input.channels,), "scale", self.layer_scale)}

    def forward(self, t: Tensors) -> Array:
        return t.x.tensor * t.weight.tensor

    def backward(self, t: Tensors) -> Array:
        return t.dy.tensor * t.weight.tensor

    def parameter_gradients(self, t: Tensors) -> dict[str, Array]:
        return {"weight": (t.x.tensor * t.dy.tensor).sum(axis=(0, 1, 2), dtype=np.float64)}

    @onnx_converter
    def to_onnx(self, g: OnnxContext) -> str:
        return g.add("Mul", g.x, _along_channels(g.tensors["weight"], self.input))


@register("normalize")
class Normalize(Activation):
    """(x - mean) / standard deviation, with fixed numbers for each channel."""

    normalize_mean: tuple[float, ...] = option(
        (0.0,), "One mean, or one for each channel.", kind=float, many=True
    )
    normalize_std: tuple[float, ...] = option(
        (1.0,), "One standard deviation, or one for each channel.", kind=float, many=True, above=0
    )
    reads_input = reads_output = False
    in_place = True
    example = "normalize_mean = 0.3; normalize_std = 0.5"

    def output_shape(self) -> Shape:
        channels = self.input.channels
        for key in ("normalize_mean", "normalize_std"):
            if (count := len(getattr(self, key))) not in (1, channels):
                raise OptionError(
                    f"{key} has {count} numbers, and the input is {self.input}; "
                    "give one number, or one for each channel",
                    key,
                )
        self.mean = np.broadcast_to(self.normalize_mean, channels)
        self.factor = 1 / np.broadcast_to(self.normalize_std, channels)
        return self.input

    def forward(self, t: Tensors) -> Array:
        return _scaled(t.x.tensor, self.mean, self.factor)

    def backward(self, t: Tensors) -> Array:
        return _scaled(t.dy.tensor, 0 * self.mean, self.factor)

    @onnx_converter
    def to_onnx(self, g: OnnxContext) -> str:
        centred = g.add("Sub", g.x, _along_channels(self.mean, self.input))
        return g.add("Mul", centred, _along_channels(self.factor, self.input))


def _scaled(x: Array, means: Array, factors: Array) -> Array:
    """(x - mean) * factor, with Python floats: a GPU would have to wait for host arrays."""
    pairs = list(zip(means.tolist(), factors.tolist(), strict=True))
    if len(set(pairs)) == 1:
        return (x - pairs[0][0]) * pairs[0][1]
    return np.stack([(x[..., at] - mean) * by for at, (mean, by) in enumerate(pairs)], axis=3)


def _along_channels(numbers: Array, shape: Shape) -> Array:
    return numbers if shape.is_flat else numbers.reshape(-1, 1, 1)
