"""Softmax, its logarithm and its hard limit over the whole sample, and softmax for each pixel."""

import numpy as np

from will.activations.base import Activation
from will.base.arrays import Array
from will.base.shape import Shape, to_nchw, to_nhwc
from will.errors import OptionError
from will.matrix import Matrix
from will.ops.base import Result, Tensors
from will.ops.onnx import OnnxContext, onnx_converter
from will.ops.registry import register
from will.ops.steps import real_steps, real_steps_in_onnx


def log_softmax(x: Matrix) -> Matrix:
    shifted = x - x.max(axis=0)
    return shifted - np.log(np.exp(shifted).sum(axis=0))


def log_pixel_softmax(x: Array) -> Array:
    shifted = x - x.max(axis=3, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=3, keepdims=True))


class OverSample(Activation):
    reads_input = False

    def output_shape(self) -> Shape:
        if self.input.size == 1:
            raise OptionError(
                f"{self.name} of a single node is constant; use active = sigmoid, or two nodes"
            )
        return self.input


@register("softmax", "softmax_fast", "softmax_ce", "softmax_fast_ce")
class Softmax(OverSample):
    """exp(x) / sum of exp(x) over the sample."""

    def forward(self, t: Tensors) -> Result:
        return np.exp(log_softmax(t.x))

    def backward(self, t: Tensors) -> Matrix:
        return t.y * (t.dy - (t.y * t.dy).sum(axis=0))

    @onnx_converter
    def to_onnx(self, g: OnnxContext) -> str:
        return g.from_rows(g.add("Softmax", g.x_as_rows(), axis=1))


@register("softmax_log")
class LogSoftmax(OverSample):
    """The logarithm of softmax."""

    def forward(self, t: Tensors) -> Matrix:
        return log_softmax(t.x)

    def backward(self, t: Tensors) -> Matrix:
        return t.dy - np.exp(t.y) * t.dy.sum(axis=0)

    @onnx_converter
    def to_onnx(self, g: OnnxContext) -> str:
        return g.from_rows(g.add("LogSoftmax", g.x_as_rows(), axis=1))


@register("findmax")
class FindMax(OverSample):
    """1 at the first largest value and 0 elsewhere. The gradient passes straight through."""

    reads_output = true_gradient = False

    def forward(self, t: Tensors) -> Result:
        x = to_nchw(t.x.tensor).reshape(t.x.columns, -1)
        wins = x.argmax(axis=1)[:, None] == np.arange(self.input.size, like=x)
        return to_nhwc(np.where(np.isnan(x), x, wins), self.input)

    def backward(self, t: Tensors) -> Matrix:
        return t.dy

    @onnx_converter
    def to_onnx(self, g: OnnxContext) -> str:
        return g.from_rows(g.add("Hardmax", g.x_as_rows(), axis=1))


@register("pixel_softmax")
class PixelSoftmax(Activation):
    """Softmax over the channels of each pixel, or of each step. Padded steps give 0."""

    reads_input = False

    def output_shape(self) -> Shape:
        if self.input.channels == 1:
            raise OptionError("pixel_softmax of one channel is constant; give each class a channel")
        return self.input

    def forward(self, t: Tensors) -> Array:
        x, *lengths = (each.tensor for each in t.inputs)
        a = np.exp(log_pixel_softmax(x))
        return a * real_steps(lengths[0], self.input.width) if lengths else a

    def backward(self, t: Tensors) -> Array:
        a, dy = t.y.tensor, t.dy.tensor
        return a * (dy - (a * dy).sum(axis=3, keepdims=True))

    @onnx_converter
    def to_onnx(self, g: OnnxContext) -> str:
        a = g.add("Softmax", g.x, axis=1)
        return g.add("Where", real_steps_in_onnx(g), a, 0.0) if g.inputs[1:] else a
