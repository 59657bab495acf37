"""Activations that divide each value by the energy around it."""

from typing import Any

import numpy as np

from will.activations.base import Activation
from will.base.arrays import Array
from will.base.shape import Shape
from will.config.option import option
from will.errors import OptionError
from will.ops.base import Tensors
from will.ops.onnx import OnnxContext, onnx_converter
from will.ops.registry import register

_ROWS, _COLUMNS, _CHANNELS = 1, 2, 3
_CONSTANTS = ("n", "alpha", "beta", "k")


def _window_sums(values: Array, axis: int, size: int, transposed: bool) -> Array:
    """Sums over a sliding window along one axis.

    A window of even size reaches further back than ahead; its transpose, further ahead.
    """
    back, ahead = ((size - 1) // 2, size // 2) if transposed else (size // 2, (size - 1) // 2)
    values = values.swapaxes(0, axis)
    sums = values.copy(order="K")
    for shift in range(1, min(back + 1, len(values))):
        sums[shift:] += values[:-shift]
    for shift in range(1, min(ahead + 1, len(values))):
        sums[:-shift] += values[shift:]
    return sums.swapaxes(0, axis)


class LocalNorm(Activation):
    """x / (k + alpha * mean of x^2 over a window of size n) ^ beta."""

    reads_output = False

    @property
    def constants(self) -> tuple[int, float, float, float]:
        """n, alpha, beta and k."""
        n, alpha, beta, k = (getattr(self, f"{self.name}_{key}") for key in _CONSTANTS)
        return n, alpha, beta, k

    def mean(self, values: Array, transposed: bool = False) -> Array:
        raise NotImplementedError

    def centred(self, values: Array, transposed: bool = False) -> Array:
        return values

    def flops(self) -> int:
        return (2 * self.constants[0] + 4) * self.output.size

    def forward(self, t: Tensors) -> Array:
        _, alpha, beta, k = self.constants
        x = self.centred(t.x.tensor)
        return x * (k + alpha * self.mean(x * x)) ** -beta

    def backward(self, t: Tensors) -> Array:
        _, alpha, beta, k = self.constants
        x = self.centred(t.x.tensor)
        energy = k + alpha * self.mean(x * x)
        direct = t.dy.tensor * energy**-beta
        through_energy = -2 * alpha * beta * x * self.mean(direct * x / energy, transposed=True)
        return self.centred(direct + through_energy, transposed=True)

    def _divided_in_onnx(
        self, g: OnnxContext, x: str, window: tuple[int, int], **pooling: int
    ) -> str:
        _, alpha, beta, k = self.constants
        mean = _mean_in_onnx(g, g.add("Mul", x, x), window, **pooling)
        return g.add("Mul", x, g.add("Pow", g.add("Add", g.add("Mul", mean, alpha), k), -beta))


def _mean_in_onnx(g: OnnxContext, x: str, window: tuple[int, int], **pooling: int) -> str:
    pads = [size // 2 for size in window] + [(size - 1) // 2 for size in window]
    return g.add("AveragePool", x, kernel_shape=window, pads=pads, **pooling)


def _options(alpha: float, beta: float, k: float) -> tuple[Any, Any, Any, Any]:
    return (
        option(5, "The window's size.", minimum=1),
        option(alpha, "Multiplies the window's mean square.", minimum=0),
        option(beta, "The power of the divisor.", minimum=0),
        option(k, "Added to the divisor, before the power.", above=0),
    )


@register("lrn", "local_response_normalization")
class ResponseNorm(LocalNorm):
    """x / (k + alpha * mean of x^2 over n neighbouring channels) ^ beta; missing ones count 0."""

    lrn_n, lrn_alpha, lrn_beta, lrn_k = _options(alpha=1e-4, beta=0.75, k=2.0)

    def mean(self, values: Array, transposed: bool = False) -> Array:
        return _window_sums(values, _CHANNELS, self.lrn_n, transposed) / self.lrn_n

    @onnx_converter
    def to_onnx(self, g: OnnxContext) -> str:
        n, alpha, beta, k = self.constants
        if n % 2 and alpha and beta:  # ONNX places an even window otherwise, and runtimes refuse 0
            attributes = {"alpha": float(alpha), "beta": float(beta), "bias": float(k)}
            return g.from_image(g.add("LRN", g.x_as_image(), size=n, **attributes))
        channels_as_rows = g.add.reshape(g.x, 1, self.input.channels, self.input.pixels)
        y = self._divided_in_onnx(g, channels_as_rows, (n, 1), count_include_pad=1)
        return g.from_rows(g.add("Flatten", y))


class SpatialNorm(LocalNorm):
    """The window is n x n pixels of one channel. At an edge, only pixels in the image count."""

    def output_shape(self) -> Shape:
        if self.input.is_flat:
            raise OptionError(f"{self.name} needs an image; for a flat layer, use bn or lrn")
        return self.input

    def mean(self, values: Array, transposed: bool = False) -> Array:
        counts = self._sums(np.ones_like(values[:1, :, :, :1]), transposed=False)
        if transposed:
            return self._sums(values / counts, transposed)
        return self._sums(values, transposed) / counts

    def _sums(self, values: Array, transposed: bool) -> Array:
        for axis in (_ROWS, _COLUMNS):
            values = _window_sums(values, axis, self.constants[0], transposed)
        return values


@register("dn", "divisive_normalization")
class DivisiveNorm(SpatialNorm):
    """x / (k + alpha * mean of x^2 over n x n pixels) ^ beta, channel by channel."""

    dn_n, dn_alpha, dn_beta, dn_k = _options(alpha=1.0, beta=0.5, k=1e-5)

    @onnx_converter
    def to_onnx(self, g: OnnxContext) -> str:
        return self._divided_in_onnx(g, g.x, (self.dn_n, self.dn_n))


@register("lcn", "local_contrast_normalization", "local_constrast_normalization")
class ContrastNorm(SpatialNorm):
    """Subtracts the mean over n x n pixels, then does what dn does."""

    lcn_n, lcn_alpha, lcn_beta, lcn_k = _options(alpha=1.0, beta=0.5, k=1e-5)

    def centred(self, values: Array, transposed: bool = False) -> Array:
        return values - self.mean(values, transposed)

    @onnx_converter
    def to_onnx(self, g: OnnxContext) -> str:
        window = (self.lcn_n, self.lcn_n)
        return self._divided_in_onnx(g, g.add("Sub", g.x, _mean_in_onnx(g, g.x, window)), window)
