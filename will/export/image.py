"""`Background` and `ImageFit` as ONNX nodes, for an image of any size.

Runtimes' Resize operators differ from Pillow in their filters, and cannot crop between pixels. So
the graph works out Pillow's own weights for each axis, and resizes by two matrix products.
"""

from typing import NamedTuple

import numpy as np
from onnx import TensorProto

from will.base.shape import Shape
from will.data.media.images.fit import ImageFit
from will.data.media.images.pixels import LUMA, Background
from will.export.builder import GraphBuilder

_RGBA_PLACES = np.array([[0, 0, 0, 0], [0, 0, 0, 1], [0, 0, 0, 1], [0, 1, 2, 3], [0, 1, 2, 3]])
"""Where R, G, B and A lie, by an image's number of channels, once an opaque one is appended."""


class Span(NamedTuple):
    """Along each axis, (height, width): which part of the image goes where in the net's input."""

    start: str
    length: str
    offset: str
    extent: str


def add_background(add: GraphBuilder, image: str, channels: int, background: Background) -> str:
    """Puts grey or RGB bytes, with or without alpha, on the background, as (H, W, channels)."""
    add.scope = "image_background"
    x = add("Pad", add("Cast", image, to=TensorProto.FLOAT), [0, 0, 0, 0, 0, 1], 255.0)
    places = add("Gather", _RGBA_PLACES, add("Gather", add("Shape", image), np.array(2)))
    colours = add("Gather", x, add("Gather", places, [0, 1, 2]), axis=2)
    alpha = add("Div", add("Gather", x, add("Gather", places, [3]), axis=2), 255.0)
    behind = np.array(background.rgb, float)
    x = _rounded(add, add("Add", add("Mul", add("Sub", colours, behind), alpha), behind))
    return x if channels == 3 else _rounded(add, add("MatMul", x, LUMA))


def add_image_fit(add: GraphBuilder, image: str, shape: Shape, fit: ImageFit) -> str:
    """Fits bytes (H, W, C) to floats (1, C, H, W) of this shape, from 0 to 1."""
    add.scope = "image_fit"
    sides = add("Cast", add("Shape", image, end=2), to=TensorProto.DOUBLE)
    span = _span(add, sides, shape, fit)

    def weights(axis: int, size: int) -> str:
        side, *parts = (add("Gather", each, np.array(axis)) for each in (sides, *span))
        centres = double(add, np.arange(size)[:, None] + 0.5)
        return resizing_weights(add, side, Span(*parts), centres, fit.filter)

    x = resized(add, image, weights(0, shape.height), weights(1, shape.width))
    return add("Unsqueeze", x, [0])


def resized(add: GraphBuilder, image: str, down: str, across: str) -> str:
    """Resizes bytes (H, W, C) to floats (C, H, W) from 0 to 1, by each axis's weights."""
    x = add("Cast", add("Transpose", image, perm=[2, 0, 1]), to=TensorProto.FLOAT)
    x = _rounded(add, add("MatMul", x, add("Transpose", across)))
    return add("Div", _rounded(add, add("MatMul", down, x)), 255.0)


def _rounded(add: GraphBuilder, value: str) -> str:
    return add("Clip", add("Floor", add("Add", value, 0.5)), 0.0, 255.0)


def _span(add: GraphBuilder, sides: str, shape: Shape, fit: ImageFit) -> Span:
    wanted, zeros = double(add, [shape.height, shape.width]), double(add, [0, 0])
    ratios, half = add("Div", sides, wanted), double(add, 0.5)
    if fit.method == "crop":
        length = add("Mul", add("Mul", add("ReduceMin", ratios), wanted), double(add, fit.crop))
        return Span(add("Mul", add("Sub", sides, length), half), length, zeros, wanted)
    if fit.method == "pad":
        scaled = add("Mul", sides, add("ReduceMin", add("Div", wanted, sides)))
        count = add("Max", add("Round", scaled), double(add, 1))
        margin = add("Cast", add("Mul", add("Sub", wanted, count), half), to=TensorProto.INT64)
        return Span(zeros, sides, add("Cast", margin, to=TensorProto.DOUBLE), count)
    return Span(zeros, sides, zeros, wanted)


def resizing_weights(add: GraphBuilder, side: str, span: Span, at: str, filter_: str) -> str:
    """(N, side): each pixel's share in the resized ones, which lie `at` (N, 1). Padding has 0."""
    step = add("Div", span.length, span.extent)
    places = add("Sub", at, span.offset)
    centres = add("Add", span.start, add("Mul", places, step))
    pixels = add("Range", double(add, 0.5), side, double(add, 1))
    distances = add("Div", add("Sub", pixels, centres), add("Max", step, double(add, 1)))
    weights = _FILTERS[filter_](add, add("Abs", add("Cast", distances, to=TensorProto.FLOAT)))
    inside = add("And", add("Greater", places, double(add, 0)), add("Less", places, span.extent))
    return add("Where", inside, add("Div", weights, add("ReduceSum", weights, [1])), 0.0)


def triangle(add: GraphBuilder, d: str) -> str:
    return add("Relu", add("Sub", 1.0, d))


def _cubic(add: GraphBuilder, d: str) -> str:
    """Keys' kernel, with a = -0.5."""

    def polynomial(*coefficients: float) -> str:
        value = add.constant(coefficients[0])
        for coefficient in coefficients[1:]:
            value = add("Add", add("Mul", value, d), coefficient)
        return value

    far = add("Where", add("Less", d, 2.0), polynomial(-0.5, 2.5, -4, 2), 0.0)
    return add("Where", add("Less", d, 1.0), polynomial(1.5, -2.5, 0, 1), far)


_FILTERS = {"bilinear": triangle, "bicubic": _cubic}


def double(add: GraphBuilder, value: object) -> str:
    return add.exact(np.asarray(value, np.float64))
