from dataclasses import replace

import numpy as np

from will.base.arrays import Array
from will.base.shape import Shape
from will.config.option import option
from will.errors import OptionError
from will.layers.window import Slide, Windowed
from will.ops.base import Tensors
from will.ops.onnx import OnnxContext, onnx_converter
from will.ops.registry import register

_POOL_TYPES = {name: name for name in ("max", "average", "average_padding")}


@register("pool", "pooling")
class Pool(Windowed):
    """The maximum or the mean under the window, channel by channel.

    With `reverse` the window slides over the output, and each input value fills one of its
    positions. Where windows overlap, the values add up.
    """

    pool_type: str = option(
        "max",
        "The pooling function. average_padding counts padded pixels in the mean.",
        choices=_POOL_TYPES | {"average_no_padding": "average"},
    )
    ceil_mode: bool = option(False, "Keep a last window that hangs over the edge.")
    reverse: bool = option(False, "Upsample, to stride * (input - 1) + window - 2 * padding.")
    nearest: bool = option(
        True, "With reverse: 1 repeats each value, and 0 divides it by the window's area."
    )
    reads_output = False

    def validate(self) -> None:
        if self.reverse and self.pool_type == "max" and "pool_type" in self.origins:
            raise OptionError(
                "reverse cannot undo a maximum, whose place is lost; leave pool_type out",
                "pool_type",
            )

    def idle_options(self) -> list[str]:
        return ["ceil_mode"] if self.reverse else ["nearest"]

    def output_shape(self) -> Shape:
        if self.reverse and self.pool_type == "max":
            self.pool_type = "average"
        self.reads_input = self.pool_type == "max"
        self.window = self.slide(tiled=True, round_up=self.ceil_mode, reverse=self.reverse)
        rows, columns = self.window.rows, self.window.columns
        for slide in (rows, columns):
            if slide.after >= slide.size:
                raise OptionError(
                    f"a padding of {slide.after} leaves windows of {slide.size} with nothing but "
                    "padding in them; make it smaller than the window",
                    "padding_width",
                )
        if self.reverse:
            return Shape(columns.length, rows.length, self.input.channels)
        return self.window.output(self.input.channels)

    def flops(self) -> int:
        return self.window.output(self.input.channels).size * self.window.size

    def forward(self, t: Tensors) -> Array:
        x = t.x.tensor
        if self.pool_type == "max":
            return self.window.gather(x, -np.inf).max(axis=3)
        return self._spread(x) if self.reverse else self._collect(x)

    def backward(self, t: Tensors) -> Array:
        dy = t.dy.tensor
        if self.pool_type != "max":
            return self._collect(dy) if self.reverse else self._spread(dy)
        winner = self.window.gather(t.x.tensor, -np.inf).argmax(axis=3)[:, :, :, None]
        places = np.arange(self.window.size, like=dy)[:, None]
        return self.window.scatter(np.where(winner == places, dy[:, :, :, None], 0))

    def _collect(self, large: Array) -> Array:
        return self._divided(self.window.gather(large).sum(axis=3))

    def _spread(self, small: Array) -> Array:
        """The transpose of `_collect`."""
        each_place = self._divided(small)[:, :, :, None]
        return self.window.scatter(np.repeat(each_place, self.window.size, axis=3))

    def _divided(self, small: Array) -> Array:
        return small if self.reverse and self.nearest else small / self.divisors(small)

    def divisors(self, like: Array) -> Array:
        """How many places each window averages, as (H', W', 1)."""
        rows, columns = (self._counts(s, like) for s in (self.window.rows, self.window.columns))
        return rows[:, None, None] * columns[:, None]

    def _counts(self, slide: Slide, like: Array) -> Array:
        starts = np.arange(slide.steps, dtype=like.dtype, like=like) * slide.stride
        if self.pool_type == "average_padding":
            slide = replace(slide, length=slide.before + slide.length + slide.after, before=0)
        ends = np.minimum(starts + slide.size, slide.inner.stop)
        return ends - np.maximum(starts, slide.inner.start)

    @onnx_converter
    def to_onnx(self, g: OnnxContext) -> str:
        x, geometry = g.x_as_image(), self.window.onnx_attributes()
        if self.reverse:
            return g.from_image(self._upsample_in_onnx(g, x))
        if self.pool_type == "max":
            return g.from_image(g.add("MaxPool", x, **geometry))
        counted = int(self.pool_type == "average_padding")
        y = g.add("AveragePool", x, count_include_pad=counted, **geometry)
        if counted and self.ceil_mode:  # a last window's overhang does not count
            y = g.add("Mul", y, self.window.size / self.divisors(np.empty(0))[..., 0])
        return g.from_image(y)

    def _upsample_in_onnx(self, g: OnnxContext, x: str) -> str:
        slides = (self.window.rows, self.window.columns)
        sizes = [slide.size for slide in slides]
        if not self.nearest:
            x = g.add("Div", x, self.divisors(np.empty(0))[..., 0])
        if all(slide.size == slide.stride and not slide.after for slide in slides):
            scales = np.array([1, 1, *sizes], float)
            nearest = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
            return g.add("Resize", x, "", scales, mode="nearest", **nearest)
        return g.add(
            "ConvTranspose",
            x,
            np.ones((self.input.channels, 1, *sizes)),
            group=self.input.channels,
            output_padding=[s.extent - (s.steps - 1) * s.stride - s.size for s in slides],
            **self.window.onnx_attributes(),
        )
