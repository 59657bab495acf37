"""Activations of one element at a time. NaN passes through each of them.

One that declares `never_falls` may be moved behind a max pool, where there are fewer values.
"""

import math
from typing import Any

import numpy as np

from will.activations.base import Elementwise
from will.config.option import option
from will.ops.onnx import OnnxContext, onnx_converter
from will.ops.registry import register
from will.tracing.trace import erf


def sigmoid(x: Any) -> Any:
    small = np.exp(-np.abs(x))  # cannot overflow
    return np.where(x < 0, small, 1) / (1 + small)


def softplus(x: Any) -> Any:
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


@register("none", "linear")
class Identity(Elementwise):
    """a = x."""

    def is_identity(self, training: bool) -> bool:
        return True

    def value(self, x: Any) -> Any:
        return x

    def slope(self, x: Any, a: Any) -> Any:
        return 1


@register("relu")
class Relu(Elementwise):
    """0 where x < threshold, else x. The gradient at the threshold is 0."""

    threshold: float = option(0.0, "Inputs below this give 0.")

    @property
    def never_falls(self) -> bool:
        return self.threshold >= 0

    def value(self, x: Any) -> Any:
        return np.where(x < self.threshold, 0, x)

    def slope(self, x: Any, a: Any) -> Any:
        return (a if self.threshold >= 0 else x) > self.threshold

    @onnx_converter
    def to_onnx(self, g: OnnxContext) -> str | None:
        return None if self.threshold else g.add("Relu", g.x)  # None: export the formula


@register("sigmoid", "sigmoid_ce")
class Sigmoid(Elementwise):
    """1 / (1 + exp(-x))."""

    never_falls = True

    def value(self, x: Any) -> Any:
        return sigmoid(x)

    def slope(self, x: Any, a: Any) -> Any:
        return a * (1 - a)

    @onnx_converter
    def to_onnx(self, g: OnnxContext) -> str:
        return g.add("Sigmoid", g.x)


@register("tanh")
class Tanh(Elementwise):
    """The hyperbolic tangent."""

    never_falls = True

    def value(self, x: Any) -> Any:
        return np.tanh(x)

    def slope(self, x: Any, a: Any) -> Any:
        return 1 - a * a


@register("softplus")
class Softplus(Elementwise):
    """log(1 + exp(x))."""

    never_falls = True

    def value(self, x: Any) -> Any:
        return softplus(x)

    def slope(self, x: Any, a: Any) -> Any:
        return -np.expm1(-a)

    @onnx_converter
    def to_onnx(self, g: OnnxContext) -> str:
        return g.add("Softplus", g.x)


@register("leaky_relu", "lrelu")
class LeakyRelu(Elementwise):
    """negative_slope * x where x < 0, else x."""

    negative_slope: float = option(0.01, "The slope below 0.", minimum=0, spellings=["coef"])
    never_falls = True

    def value(self, x: Any) -> Any:
        return np.where(x < 0, self.negative_slope * x, x)

    def slope(self, x: Any, a: Any) -> Any:
        return np.where(a > 0, np.sign(a), self.negative_slope)  # a plain 1 would make it double

    @onnx_converter
    def to_onnx(self, g: OnnxContext) -> str:
        return g.add("LeakyRelu", g.x, alpha=float(self.negative_slope))


class _ExponentialLinear(Elementwise):
    gain = 1.0
    elu_alpha: float
    never_falls = True

    def value(self, x: Any) -> Any:
        return self.gain * np.where(x < 0, self.elu_alpha * np.expm1(np.minimum(x, 0)), x)

    def slope(self, x: Any, a: Any) -> Any:
        return np.where(a > 0, self.gain, a + self.gain * self.elu_alpha)


@register("elu")
class Elu(_ExponentialLinear):
    """elu_alpha * (exp(x) - 1) where x < 0, else x."""

    elu_alpha = option(1.0, "Very negative inputs tend to minus this value.", above=0)

    @onnx_converter
    def to_onnx(self, g: OnnxContext) -> str:
        return g.add("Elu", g.x, alpha=float(self.elu_alpha))


@register("selu")
class Selu(_ExponentialLinear):
    """elu with the constants that keep mean 0 and variance 1."""

    gain = 1.0507009873554805
    elu_alpha = 1.6732632423543772

    @onnx_converter
    def to_onnx(self, g: OnnxContext) -> str:
        return g.add("Selu", g.x)


@register("gelu")
class Gelu(Elementwise):
    """x times the normal distribution's cumulative probability at x."""

    def value(self, x: Any) -> Any:
        return x * self._probability(x)

    def slope(self, x: Any, a: Any) -> Any:
        return self._probability(x) + x * np.exp(-0.5 * x * x) * (1 / math.sqrt(2 * math.pi))

    def _probability(self, x: Any) -> Any:
        return 0.5 + 0.5 * erf(x * math.sqrt(0.5))

    @onnx_converter
    def to_onnx(self, g: OnnxContext) -> str:
        """Uses the pattern of nodes that runtimes recognise as GELU, and fuse."""
        doubled = g.add("Add", g.add("Erf", g.add("Div", g.x, math.sqrt(2))), 1.0)
        return g.add("Mul", g.add("Mul", g.x, doubled), 0.5)


@register("silu", "swish")
class Silu(Elementwise):
    """x * sigmoid(x)."""

    def value(self, x: Any) -> Any:
        return x * sigmoid(x)

    def slope(self, x: Any, a: Any) -> Any:
        gate = sigmoid(x)
        return gate * (1 + x * (1 - gate))

    @onnx_converter
    def to_onnx(self, g: OnnxContext) -> str:
        return g.add("Mul", g.x, g.add("Sigmoid", g.x))


@register("clipped_relu")
class ClippedRelu(Elementwise):
    """min(max(x, 0), clipped_relu)."""

    clipped_relu: float = option(0.5, "The ceiling.", above=0)
    never_falls = True

    def value(self, x: Any) -> Any:
        return np.minimum(np.maximum(x, 0), self.clipped_relu)

    def slope(self, x: Any, a: Any) -> Any:
        return (a > 0) & (a < self.clipped_relu)

    @onnx_converter
    def to_onnx(self, g: OnnxContext) -> str:
        return g.add("Clip", g.x, 0.0, self.clipped_relu)


@register("scale")
class Scale(Elementwise):
    """x * scale."""

    scale: float = option(1.0, "The factor.")

    def value(self, x: Any) -> Any:
        return x * self.scale

    def slope(self, x: Any, a: Any) -> Any:
        return self.scale
