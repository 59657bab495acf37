from dataclasses import replace

import numpy as np

from will.config.option import option
from will.devices import Array
from will.errors import OptionError
from will.layers.window import Slide, Windowed
from will.layout import Shape
from will.ops import Tensors
from will.registry import register

_POOL_TYPES = {name: name for name in ("max", "average", "average_padding")}


@register("pool", "pooling")
class Pool(Windowed):
    """The maximum or the mean under the window, channel by channel."""

    pool_type: str = option(
        "max",
        "The first maximum wins a tie; average_padding counts padding in its divisor.",
        choices=_POOL_TYPES | {"average_no_padding": "average"},
    )
    ceil_mode: bool = option(False, "Keep a last window that hangs over the edge.")
    reads_output = False

    def output_shape(self) -> Shape:
        self.reads_input = self.pool_type == "max"
        self.window = self.slide(tiled=True, round_up=self.ceil_mode)
        for slide in (self.window.rows, self.window.columns):
            if slide.after >= slide.size:
                raise OptionError(
                    f"a padding of {slide.after} leaves windows of {slide.size} with nothing but "
                    "padding in them; make it smaller than the window",
                    "padding_width",
                )
        return self.window.output(self.input.channels)

    def flops(self) -> int:
        return self.output.size * self.window.size

    def forward(self, t: Tensors) -> Array:
        if self.pool_type == "max":
            return self.window.gather(t.x.tensor, -np.inf).max(axis=3)
        return self.window.gather(t.x.tensor).sum(axis=3) / self.divisors(t.y.tensor)

    def backward(self, t: Tensors) -> Array:
        dy = t.dy.tensor
        if self.pool_type != "max":
            share = (dy / self.divisors(dy))[:, :, :, None]
            return self.window.scatter(np.repeat(share, self.window.size, axis=3))
        winner = self.window.gather(t.x.tensor, -np.inf).argmax(axis=3)[:, :, :, None]
        places = np.arange(self.window.size, like=dy)[:, None]
        return self.window.scatter(np.where(winner == places, dy[:, :, :, None], 0))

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
