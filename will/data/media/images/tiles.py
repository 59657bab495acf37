"""Where a net's input lies on an image whose every pixel gets a class.

An image is stretched to the input, unless it is far larger. Then overlapping tiles cover it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import product

import numpy as np

from will.base.arrays import Array
from will.base.shape import Shape

FAR_LARGER = 1.5
_PIXELS_AT_ONCE = 1 << 18

Box = tuple[float, float, float, float]
"""Left, top, right and bottom, in an image's own pixels."""


def longest_step(size: int) -> int:
    """The longest step between tiles of this size, which overlap by an eighth at least."""
    return size - size // 8


@dataclass(frozen=True)
class Axis:
    """The image's `side` is resized to `length`, and tiles of `size` cover that."""

    side: int
    length: int
    size: int

    @classmethod
    def of(cls, side: int, size: int, scale: float) -> "Axis":
        length = round(side * scale)
        return cls(side, length if length > FAR_LARGER * size else size, size)

    @cached_property
    def starts(self) -> Array:
        room = self.length - self.size
        steps = -(-room // longest_step(self.size))
        return np.arange(steps + 1) * room // max(steps, 1)

    @cached_property
    def places(self) -> Array:
        """(tiles, size): where each tile's pixels lie within `length`."""
        return self.starts[:, None] + np.arange(self.size)

    @cached_property
    def shares(self) -> Array:
        """(tiles, size) blending weights. They fade at a tile's edge, so that no seam shows."""
        tent = np.minimum(np.arange(self.size), np.arange(self.size)[::-1]) + 0.5
        totals = np.bincount(self.places.ravel(), np.tile(tent, len(self.starts)))
        return (tent / totals[self.places]).astype(np.float32)

    @cached_property
    def nearest(self) -> Array:
        """(tiles, size): the image's pixel under each of a tile's."""
        return (2 * self.places + 1) * self.side // (2 * self.length)

    @cached_property
    def neighbours(self) -> tuple[Array, Array, Array]:
        """The two places that each of the image's pixels lies between, and the second's weight."""
        centres = (np.arange(self.side) + 0.5) * (self.length / self.side) - 0.5
        centres = centres.clip(0, self.length - 1)
        first, second = np.floor(centres).astype(int), np.ceil(centres).astype(int)
        return first, second, (centres - first).astype(np.float32)

    @property
    def spans(self) -> list[list[float]]:
        return ((self.starts[:, None] + (0, self.size)) * self.side / self.length).tolist()


@dataclass(frozen=True)
class Tiling:
    """The tiles of one image, row by row."""

    rows: Axis
    columns: Axis
    orientation: int = 1
    """The EXIF orientation by which the image was turned upright."""

    def __len__(self) -> int:
        return len(self.rows.starts) * len(self.columns.starts)

    @property
    def sides(self) -> tuple[int, int]:
        """The image's height and width."""
        return self.rows.side, self.columns.side

    @property
    def boxes(self) -> list[Box]:
        """The tiles' boxes; and last, if there are several, the whole image's."""
        spans = product(self.rows.spans, self.columns.spans)
        boxes = [(left, top, right, bottom) for (top, bottom), (left, right) in spans]
        return boxes + [(0.0, 0.0, self.columns.side, self.rows.side)] * (len(boxes) > 1)

    def cut(self, mask: Array) -> Iterator[Array]:
        """A mask's tiles. They take the nearest pixel, as a blend of two classes is no class."""
        for rows, columns in product(self.rows.nearest, self.columns.nearest):
            yield mask[rows].take(columns, axis=1)

    def likeliest(self, tiles: Iterator[Array]) -> Array:
        """The class of each of the image's pixels, from its tiles' (C, H, W) probabilities."""
        (above, below, down), (left, right, across) = self.rows.neighbours, self.columns.neighbours
        mask = np.empty(self.sides, np.uint8)
        for top, band in self._bands(tiles):
            ready = np.flatnonzero((above >= top) & (below < top + band.shape[1]))
            for some in np.array_split(ready, 1 + len(ready) * len(left) // _PIXELS_AT_ONCE):
                chances = band[:, above[some] - top]
                if self.rows.length != self.rows.side:
                    chances += (band[:, below[some] - top] - chances) * down[some, None]
                if self.columns.length != self.columns.side:
                    chances = chances[..., left] * (1 - across) + chances[..., right] * across
                mask[some] = chances.argmax(axis=0)
        return mask

    def _bands(self, tiles: Iterator[Array]) -> Iterator[tuple[int, Array]]:
        """The band that each row of tiles completes, led by the pixel row above, and its top."""
        rows, columns = self.rows, self.columns
        if len(self) == 1:
            yield 0, next(tiles)
            return
        band, steps = np.zeros(0), np.diff(rows.starts, append=rows.length)
        for top, step, down in zip(rows.starts.tolist(), steps, rows.shares, strict=True):
            for left, across in zip(columns.starts, columns.shares, strict=True):
                tile = next(tiles) * np.outer(down, across)
                if not band.size:
                    band = np.zeros((len(tile), 1 + rows.size, columns.length), np.float32)
                band[:, 1:, left : left + columns.size] += tile
            yield top - 1, band[:, : 1 + step]
            band[:, :-step] = band[:, step:]
            band[:, -step:] = 0


@lru_cache(maxsize=1024)  # images of one size share their tables
def tiling_of(
    height: int, width: int, shape: Shape, scale: float = 1, orientation: int = 1
) -> Tiling:
    rows, columns = Axis.of(height, shape.height, scale), Axis.of(width, shape.width, scale)
    return Tiling(rows, columns, orientation)
