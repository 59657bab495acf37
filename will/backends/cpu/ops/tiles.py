"""Winograd's tiles of an image, and the transforms between their pixels and their places.

In the transformed space, values are (place in a tile, tile, channel).
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from will.backends.cpu.jit.microkernel import steps
from will.backends.cpu.microkernels.transform import OUTSIDE, Constants, Placed, transform
from will.backends.cpu.ops.toom_cook import ToomCook, transposed
from will.backends.cpu.tasks import Task
from will.base.arrays import Array
from will.layers.window import Slide, Window

_TABLE_UNIT = 16  # whole vectors on any processor


class _Cut(NamedTuple):
    """One axis of the input or the output. Under a dilated window, tiles interleave."""

    slide: Slide
    outputs: int
    """The outputs of one tile."""
    length: int
    before: int
    size: int

    @property
    def starts(self) -> Array:
        """Each tile's first output."""
        every, dilation = np.arange(self.slide.steps), self.slide.dilation
        return every[every % (self.outputs * dilation) < dilation]

    def pixels(self) -> tuple[Array, Array]:
        """Each tile's pixels, and whether they lie in the image."""
        at = self.starts[:, None] + np.arange(self.size) * self.slide.dilation - self.before
        return at, (at >= 0) & (at < self.length)


class Tiles:
    """An image's tiles. They overlap on the input, and lie side by side on the output."""

    def __init__(self, window: Window, down: ToomCook, across: ToomCook) -> None:
        self._axes, self.shape = (down, across), (down.length, across.length)
        pairs = list(zip((window.rows, window.columns), self._axes, strict=True))
        self._cuts = {
            "input": tuple(_Cut(s, a.outputs, s.length, s.before, a.length) for s, a in pairs),
            "output": tuple(_Cut(s, a.outputs, s.steps, 0, a.outputs) for s, a in pairs),
        }
        self.count = math.prod(len(cut.starts) for cut in self._cuts["output"])
        """The tiles in one image."""
        self.places = math.prod(self.shape)

    def gather(
        self, task: Task, side: str, images: Array, some: slice, space: Array, zeros: Array
    ) -> None:
        """Transforms tiles of the input, or of the output's gradient. `zeros` are the padding."""
        matrices = self._matrices(side, backward=side == "output")
        source = Placed(images, self._table(side, images)[some], zeros)
        task.calls.append(transform(task.target, *matrices, source, self._by_tile(space)))

    def scatter(
        self,
        task: Task,
        side: str,
        space: Array,
        some: slice,
        images: Array,
        bias: Array | None,
        cold: bool = False,
    ) -> None:
        """Transforms tiles back: into the output, or added to the input's gradient."""
        is_input = side == "input"
        with task.scope():
            target = Placed(images, self._table(side, images)[some], task.scratch(space.shape[-1]))
            matrices, source = self._matrices(side, is_input), self._by_tile(space)
            task.calls.append(
                transform(task.target, *matrices, source, target, is_input, bias, cold)
            )

    def from_taps(self, task: Task, taps: Array, places: Array) -> None:
        """Transforms weights, from (window rows, window columns, ...) to (place, ...)."""
        source, target = np.moveaxis(taps, (0, 1), (-3, -2)), self._by_tile(places)
        matrices = self._matrices("weight", False)
        task.calls.append(transform(task.target, *matrices, source, target, cold=True))

    def to_taps(self, task: Task, places: Array, taps: Array) -> None:
        """Transforms the weights' gradient back."""
        source, target = self._by_tile(places), np.moveaxis(taps, (0, 1), (-3, -2))
        task.calls.append(
            transform(task.target, *self._matrices("weight", True), source, target, cold=True)
        )

    def _matrices(self, name: str, backward: bool) -> tuple[Constants, Constants]:
        left, right = (getattr(axis, name) for axis in self._axes)
        return (transposed(left), transposed(right)) if backward else (left, right)

    def _by_tile(self, space: Array) -> Array:
        return np.moveaxis(space.reshape(*self.shape, *space.shape[1:]), (0, 1), (-3, -2))

    def _table(self, side: str, images: Array) -> Array:
        cuts = self._cuts[side]
        if images.shape[1:3] != tuple(cut.length for cut in cuts) or steps(images)[3] > 1:
            raise ValueError(f"the tiles do not fit images of {images.shape}")
        return _offsets(len(images), images.strides[:3], *cuts)


@functools.lru_cache(maxsize=64)
def _offsets(samples: int, strides: tuple[int, int, int], rows: _Cut, columns: _Cut) -> Array:
    """A row for each tile, with the byte offset of each of its pixels."""
    (down, has_row), (across, has_column) = rows.pixels(), columns.pixels()
    by_row, by_column = np.s_[:, None, :, None], np.s_[None, :, None, :]
    in_image = down[by_row] * strides[1] + across[by_column] * strides[2]
    offsets = np.add.outer(np.arange(samples) * strides[0], in_image)
    offsets = np.where(has_row[by_row] & has_column[by_column], offsets, OUTSIDE)
    offsets = offsets.reshape(-1, rows.size * columns.size).astype(np.int64)
    return np.pad(offsets, [(0, 0), (0, -offsets.shape[1] % _TABLE_UNIT)])
