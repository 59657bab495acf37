"""Bilinear resizing, as a weighted sum of a few neighbours along each axis."""

import math
from typing import NamedTuple

import numpy as np

from will.base.arrays import Array
from will.base.shape import Shape
from will.config.option import option
from will.errors import OptionError
from will.layers.base import Referring
from will.ops.base import Tensors
from will.ops.onnx import OnnxContext, onnx_converter
from will.ops.registry import register


class Taps(NamedTuple):
    """Place i of a result is the sum over k of `weights[i, k]` times place `starts[i] + k`."""

    starts: Array
    weights: Array


@register("resize")
class Resize(Referring):
    """Bilinear interpolation, as PyTorch's with align_corners=False. The channels stay."""

    image_width: int | None = option(
        None, "The output's width.", kind=int, minimum=1, spellings=("width",)
    )
    image_height: int | None = option(
        None,
        "The output's height; by default its width.",
        kind=int,
        minimum=1,
        spellings=("height",),
    )
    factor: float = option(
        1.0, "What the input's size, or the reference's, is multiplied by. It rounds down.", above=0
    )
    reads_input = reads_output = False

    def validate(self) -> None:
        if self.image_height and not self.image_width:
            raise OptionError("image_height needs an image_width", "image_height")
        if not (self.image_width or self.reference or "factor" in self.origins):
            raise OptionError("has no size; set factor, reference, or image_width and image_height")

    def idle_options(self) -> list[str]:
        return ["factor", "reference"] if self.image_width else []

    def output_shape(self) -> Shape:
        if self.image_width:
            return Shape(
                self.image_width, self.image_height or self.image_width, self.input.channels
            )
        sides = (self.referenced or self.input)[:2]
        width, height = (max(int(side * self.factor), 1) for side in sides)
        return Shape(width, height, self.input.channels)

    def is_identity(self, training: bool) -> bool:
        return self.output == self.input

    def flops(self) -> int:
        return 6 * self.output.size

    def taps(self, backward: bool, like: Array) -> list[Taps]:
        """The taps along the height and along the width, on the device of `like`."""
        sides = zip(self.input.hwc[:2], self.output.hwc, strict=False)
        return [_taps(old, new, backward, like) for old, new in sides]

    def forward(self, t: Tensors) -> Array:
        return self._resampled(t.x.tensor, backward=False)

    def backward(self, t: Tensors) -> Array:
        return self._resampled(t.dy.tensor, backward=True)

    def _resampled(self, x: Array, backward: bool) -> Array:
        for starts, weights in self.taps(backward, x):
            terms = (x[:, starts + k] * each[:, None, None] for k, each in enumerate(weights.T))
            x = np.swapaxes(sum(terms), 1, 2)
        return x

    @onnx_converter
    def to_onnx(self, g: OnnxContext) -> str:
        x = g.x_as_image()
        sizes = g.add("Concat", g.add("Shape", x, end=2), list(self.output.hwc[:2]), axis=0)
        return g.from_image(g.add("Resize", x, "", "", sizes, mode="linear"))


def _taps(old: int, new: int, backward: bool, like: Array) -> Taps:
    """An old pixel's weight in a new one falls from 1 to 0 over the distance of one pixel."""
    olds, news = (np.arange(count, dtype=np.float64, like=like) for count in (old, new))
    news = ((news + 0.5) * (old / new) - 0.5).clip(0, old - 1)
    written, read = (olds, news) if backward else (news, olds)
    first = np.searchsorted(read, written - 1, side="right")
    count = min(math.ceil(2 * new / old) if backward else 2, len(read))  # so no GPU is waited for
    starts = np.minimum(first, len(read) - count)
    distances = np.abs(read[starts[:, None] + np.arange(count, like=like)] - written[:, None])
    return Taps(starts, np.maximum(1 - distances, 0).astype(like.dtype))
