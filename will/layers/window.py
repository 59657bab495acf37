"""A window sliding over an image: the geometry that conv and pool share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from will.base.arrays import Array
from will.base.shape import Shape
from will.config.option import option
from will.errors import OptionError
from will.layers.base import Layer


@dataclass(frozen=True)
class Slide:
    """A window's path along one axis, with `before` and `after` places of padding."""

    length: int
    size: int
    stride: int = 1
    before: int = 0
    after: int = 0
    dilation: int = 1
    round_up: bool = False

    @classmethod
    def padded(
        cls, length: int, size: int, stride: int, padding: int | str, dilation: int, round_up: bool
    ) -> Slide:
        if isinstance(padding, int):
            return cls(length, size, stride, padding, padding, dilation, round_up)
        if padding == "causal":
            return cls(length, size, stride, dilation * (size - 1), 0, dilation)
        steps = -(-length // stride)
        total = max((steps - 1) * stride + dilation * (size - 1) + 1 - length, 0)
        return cls(length, size, stride, total // 2, total - total // 2, dilation)

    @property
    def reach(self) -> int:
        return self.dilation * (self.size - 1) + 1

    @property
    def steps(self) -> int:
        room = self.before + self.length + self.after - self.reach
        if not self.round_up or room < 0:
            return room // self.stride + 1
        # As in PyTorch, the last window must start inside the input or its leading padding.
        return min(-(-room // self.stride), (self.before + self.length - 1) // self.stride) + 1

    @property
    def extent(self) -> int:
        """The length with padding, and with the overhang of a last window that rounds up."""
        last = (self.steps - 1) * self.stride + self.reach
        return max(self.before + self.length + self.after, last)

    @property
    def inner(self) -> slice:
        return slice(self.before, self.before + self.length)

    def taps(self) -> list[slice]:
        """For each place in the window, the padded places that it visits."""
        span = (self.steps - 1) * self.stride + 1
        starts = range(0, self.reach, self.dilation)
        return [slice(start, start + span, self.stride) for start in starts]


@dataclass(frozen=True)
class Window:
    rows: Slide
    columns: Slide

    @property
    def size(self) -> int:
        return self.rows.size * self.columns.size

    def output(self, channels: int) -> Shape:
        return Shape(self.columns.steps, self.rows.steps, channels)

    def gather(self, images: Array, padding: float = 0) -> Array:
        """(N, H, W, C) images as (N, H', W', window place, C) patches."""
        padded = np.full_like(images, padding, shape=self._padded_shape(images))
        padded[:, self.rows.inner, self.columns.inner] = images
        return np.stack([padded[:, row, column] for row, column in self._taps()], axis=3)

    def scatter(self, patches: Array) -> Array:
        """The transpose of `gather`: each pixel gets the sum of its places in all patches."""
        padded = np.zeros_like(patches, shape=self._padded_shape(patches))
        for place, (row, column) in enumerate(self._taps()):
            padded[:, row, column] += patches[:, :, :, place]
        return padded[:, self.rows.inner, self.columns.inner]

    def onnx_attributes(self) -> dict[str, Any]:
        """The geometry for ONNX. Rounding up is padding, as runtimes differ over `ceil_mode`."""
        slides = (self.rows, self.columns)
        return {
            "kernel_shape": [slide.size for slide in slides],
            "strides": [slide.stride for slide in slides],
            "pads": [s.before for s in slides] + [s.extent - s.length - s.before for s in slides],
        }

    def _padded_shape(self, like: Array) -> tuple[int, ...]:
        return len(like), self.rows.extent, self.columns.extent, like.shape[-1]

    def _taps(self) -> list[tuple[slice, slice]]:
        return [(row, column) for row in self.rows.taps() for column in self.columns.taps()]


def _length_before_pooling(steps: int, size: int, stride: int, padding: int | str) -> int:
    if not isinstance(padding, int):
        return steps * stride
    length = stride * (steps - 1) + size - 2 * padding
    if length < 1:
        raise OptionError(f"a padding of {padding} leaves no output; reduce it", "padding_width")
    return length


def _extent(default: Any, meaning: str, whole: str, axis: int, *spellings: str, **more: Any) -> Any:
    """One of a width and height pair: also `whole_w` or `whole_h`, and `whole = w, h`."""
    short = f"{whole}_{'wh'[axis]}"
    return option(
        default, meaning, kind=int, part=(whole, axis), spellings=(short, *spellings), **more
    )


class Windowed(Layer):
    """A layer that slides a window over its input. Heights default to widths.

    On a sequence, a causal window, or a square one that would not fit, has a height of 1.
    """

    window: Window
    """The geometry, set when the layer is linked."""

    window_width: int | str = _extent(
        1, "Width of the window.", "window", 0, "weight_width", minimum=1, choices=["global"]
    )
    window_height: int | str | None = _extent(
        None, "Height of the window.", "window", 1, "weight_height", minimum=1, choices=["global"]
    )
    stride_width: int | None = _extent(
        None,
        "Horizontal stride; by default 1 for conv and the window for pool.",
        "stride",
        0,
        minimum=1,
    )
    stride_height: int | None = _extent(None, "Vertical stride.", "stride", 1, minimum=1)
    padding_width: int | str = _extent(
        0,
        "Padding left and right; same gives input / stride outputs, and so does causal, "
        "which pads only the left, so that no step sees a later one.",
        "padding",
        0,
        minimum=0,
        choices=["same", "causal"],
    )
    padding_height: int | str | None = _extent(
        None, "Padding above and below.", "padding", 1, minimum=0, choices=["same", "causal"]
    )

    def slide(
        self, tiled: bool, dilation: int = 1, round_up: bool = False, reverse: bool = False
    ) -> Window:
        """The window on this layer's input. A `tiled` one steps by its own size by default.

        In `reverse` it is the window on a larger image, with a position for each input pixel.
        """

        def along(length: int, size: int | str, stride: int | None, padding: int | str) -> Slide:
            if reverse and not isinstance(size, int):
                raise OptionError("reverse needs a window's size, not global", "window_width")
            if reverse and padding == "causal":
                raise OptionError("reverse cannot have causal padding", "padding_width")
            size = size if isinstance(size, int) else length
            stride = stride or (size if tiled else 1)
            if reverse:
                length = _length_before_pooling(length, size, stride, padding)
            return Slide.padded(length, size, stride, padding, dilation, round_up and not reverse)

        columns = along(self.input.width, self.window_width, self.stride_width, self.padding_width)
        padding = self.padding_width if self.padding_height is None else self.padding_height
        stride = self.stride_height or self.stride_width
        rows = along(self.input.height, self.window_height or self.window_width, stride, padding)
        is_square = self.window_height in (None, self.window_width)
        if self.input.is_sequence and (
            "causal" in (padding, self.padding_width) or (is_square and rows.steps < 1)
        ):
            rows = Slide(1, 1)
        if min(rows.steps, columns.steps) < 1:
            remedy = (
                "give the input an image_width"
                if self.input.is_flat
                else "shrink it or add padding"
            )
            raise OptionError(
                f"the window, {columns.reach}x{rows.reach}, is larger than the input, "
                f"{self.input.width}x{self.input.height}; {remedy}",
                "window_width",
            )
        return Window(rows, columns)
