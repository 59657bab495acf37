"""The ops that a net gains when its input is padded. A second input holds the samples' lengths."""

import math
from typing import Any

import numpy as np

from will.base.arrays import Array
from will.base.shape import Shape
from will.config.option import option
from will.layers.base import Layer
from will.layers.pool import Pool
from will.ops.base import Tensors
from will.ops.onnx import FLOAT, OnnxContext, onnx_converter
from will.ops.steps import real_steps, real_steps_in_onnx


def as_steps(x: Array) -> Array:
    """A net's (N, H, W, C) input with its steps along W. Flat ids are each a step."""
    return x.reshape(len(x), 1, -1, 1) if x.shape[1:3] == (1, 1) else x


def lengths_in(x: Array, padding: float) -> Array:
    """How many steps of each sample come before its padding: NaN, or else an id."""
    x = as_steps(x)
    is_real = (x == x if math.isnan(padding) else x != int(padding)).any(axis=(1, 3))
    return (is_real * np.arange(1, x.shape[2] + 1, like=x)).max(axis=1)


class Lengths(Layer):
    """Gives each sample's length, from 1 to `steps`, as an int64."""

    name = "lengths"
    steps: int = option(1, "The greatest length.")

    reads_input = reads_output = False

    def output_shape(self) -> Shape:
        return Shape.flat(1)


class InputLengths(Lengths):
    padding: float = option(math.nan, "The value or id of a padded step.")

    def forward(self, t: Tensors) -> Array:
        return np.maximum(lengths_in(t.x.tensor, self.padding), 1)

    @onnx_converter
    def to_onnx(self, g: OnnxContext) -> str:
        add, x = g.add, g.add.reshape(g.x, -1, self.steps)
        is_nan = math.isnan(self.padding)
        is_padding = add("IsNaN", x) if is_nan else add("Equal", x, [int(self.padding)])
        ends = add("Where", is_padding, [1], np.arange(1, self.steps + 1))
        return add.reshape(add("ReduceMax", ends, axes=[1, 2]), 1)


class NewLengths(Lengths):
    """(length + offset) // stride, after an op that changes the number of steps."""

    offset: int = option(0, "Added to each length.")
    stride: int = option(1, "What the sum is divided by.")

    def of(self, lengths: Array) -> Array:
        return np.minimum(np.maximum((lengths + self.offset) // self.stride, 1), self.steps)

    def forward(self, t: Tensors) -> Array:
        return self.of(t.x.tensor)

    @onnx_converter
    def to_onnx(self, g: OnnxContext) -> str:
        lengths = g.add("Div", g.add("Add", g.x, [self.offset]), [self.stride])
        return g.add("Min", g.add("Max", lengths, [1]), [self.steps])


class ZeroPadding(Layer):
    """Sets padded steps to 0, which is what a conv finds beyond the end of a sequence."""

    name = "zero_padding"
    reads_output = False

    def forward(self, t: Tensors) -> Array:
        return np.where(real_steps(t.inputs[1].tensor, self.input.width), t.x.tensor, 0)

    def backward(self, t: Tensors) -> Array:
        return np.where(real_steps(t.inputs[1].tensor, self.input.width), t.dy.tensor, 0)

    @onnx_converter
    def to_onnx(self, g: OnnxContext) -> str:
        return g.add("Where", real_steps_in_onnx(g), g.x, 0.0)


class RepeatLast(Layer):
    """Fills padded steps with the last real one, which leaves every window's maximum alone."""

    name = "repeat_last"
    reads_output = False

    def forward(self, t: Tensors) -> Array:
        x, lengths = t.x.tensor, t.inputs[1].tensor
        return np.where(real_steps(lengths, self.input.width), x, _at_steps(x, lengths - 1))

    def backward(self, t: Tensors) -> Array:
        dy, lengths, width = t.dy.tensor, t.inputs[1].tensor, self.input.width
        early = real_steps(lengths - 1, width)
        of_last = np.where(early, 0, dy).sum(axis=2, keepdims=True)
        return np.where(early, dy, np.where(real_steps(lengths, width), of_last, 0))

    @onnx_converter
    def to_onnx(self, g: OnnxContext) -> str:
        last = _at_steps_in_onnx(g, g.add("Sub", g.inputs[1], [1]))
        return g.add("Where", real_steps_in_onnx(g), g.x, last)


class SliceFromEnd(Layer):
    """A slice whose start counts back from each sample's own end."""

    name = "slice"
    start: int = option(-1, "The first step taken; -1 is the last.")
    count: int = option(1, "How many steps are taken.")

    reads_output = False

    def output_shape(self) -> Shape:
        return self.input._replace(width=self.count)

    def forward(self, t: Tensors) -> Array:
        return _at_steps(t.x.tensor, self._steps(t))

    def backward(self, t: Tensors) -> Array:
        dy = t.dy.tensor
        dx = np.zeros_like(dy, shape=(len(dy), *self.input.hwc))
        dx[np.arange(len(dy), like=dy)[:, None], :, self._steps(t)] = dy.swapaxes(1, 2)
        return dx

    def _steps(self, t: Tensors) -> Array:
        first = np.maximum(t.inputs[1].tensor.reshape(-1, 1) + self.start, 0)
        return first + np.arange(self.count, like=first)

    @onnx_converter
    def to_onnx(self, g: OnnxContext) -> str:
        first = g.add("Max", g.add("Add", g.inputs[1], [self.start]), [0])
        return g.from_image(_at_steps_in_onnx(g, g.add("Add", first, np.arange(self.count))))


class MeanOfRealSteps(Layer):
    """Corrects an average pool of zero-padded steps, so that it does not count the padding."""

    name = "pool"
    reads_output = False

    def __init__(self, pool: Pool) -> None:
        super().__init__()
        self._slide = slide = pool.window.columns
        counts_padding = pool.pool_type == "average_padding"
        self._first, self._beyond = (-slide.before, slide.after) if counts_padding else (0, 0)

    def identity(self) -> tuple[Any, ...]:
        return type(self), self._slide, self._first, self._beyond

    def forward(self, t: Tensors) -> Array:
        return t.x.tensor * self._factors(t.inputs[1].tensor)

    def backward(self, t: Tensors) -> Array:
        return t.dy.tensor * self._factors(t.inputs[1].tensor)

    def _factors(self, lengths: Array) -> Array:
        starts, stops = self._windows(lengths)
        return (stops - starts) / np.maximum(np.minimum(stops, lengths + self._beyond) - starts, 1)

    def _windows(self, like: Array) -> tuple[Array, Array]:
        """The steps that the pool counts in each window, as columns."""
        slide = self._slide
        starts = np.arange(slide.steps, like=like)[:, None] * slide.stride - slide.before
        stops = np.minimum(starts + slide.size, slide.length + self._beyond)
        return np.maximum(starts, self._first), stops

    @onnx_converter
    def to_onnx(self, g: OnnxContext) -> str:
        add, (starts, stops) = g.add, (each[:, 0] for each in self._windows(np.empty(0)))
        ends = add("Min", stops, add("Add", add.reshape(g.inputs[1], 1, 1, 1), [self._beyond]))
        counts = add("Cast", add("Max", add("Sub", ends, starts), [1]), to=FLOAT)
        factors = add("Div", (stops - starts).astype(float), counts)
        return g.from_image(add("Mul", g.x_as_image(), factors))


def _at_steps(x: Array, steps: Array) -> Array:
    """Each sample's own steps."""
    return x[np.arange(len(x), like=x)[:, None], :, steps.reshape(len(x), -1)].swapaxes(1, 2)


def _at_steps_in_onnx(g: OnnxContext, steps: str) -> str:
    add, (_, height, channels) = g.add, g.op.input
    places = add("Expand", add.reshape(steps, 1, 1, -1), [1, channels, height, 1])
    return add("GatherElements", g.x, places, axis=3)
