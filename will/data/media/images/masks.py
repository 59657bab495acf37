"""Reads the values of a mask, exactly as a tool saved them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from will.base.arrays import Array
from will.data.media.kinds import BadFile

COLOUR = 1 << 24
"""A value is a whole number, or this plus 0xRRGGBB. A grey is its level, in any kind of file."""
LARGEST = 0xFFFF


class Census(NamedTuple):
    """A mask's histogram. With a `palette`, the values are its indices."""

    values: Array
    pixels: Array
    flat: Array
    """How many of those pixels lie within an area of their value, roughly."""
    palette: tuple[int, ...] = ()
    is_lossy: bool = False


@dataclass(frozen=True)
class Drawing:
    """A mask as runs of equal pixels, since those are few."""

    census: Census
    runs: Array
    """Each run's place in the census."""
    lengths: Array
    sides: tuple[int, int]
    states_orientation: bool = False

    def painted(self, table: Array) -> Array:
        """(H, W), with the table's entry in place of each value of the census."""
        return table[self.runs].repeat(self.lengths).reshape(self.sides)


def drawing_of(mask: str | Array) -> Drawing:
    """Reads a mask from a file, or from (H, W) numbers. Raises BadFile."""
    if not isinstance(mask, str):
        return Drawing(*_counted(_whole(mask)), mask.shape)
    from will.data.media.images.opening import opened_image, orientation_of, upright

    with opened_image(mask) as image:
        is_lossy, is_stated = image.format in ("JPEG", "MPO"), bool(orientation_of(image))
        image = upright(image)
        colours = np.array(image.getpalette() or [] if image.mode == "P" else [], int)
        palette = tuple(value_of(colours.reshape(-1, 3)).tolist())
        if palette or image.mode.startswith(("I", "F")):
            census, *runs = _counted(_whole(np.asarray(image)))
        elif image.mode in ("1", "L"):
            census, *runs = _counted(np.asarray(image.convert("L")))
        else:
            census, *runs = _counted(np.asarray(image.convert("RGBA")).view("<u4")[..., 0])
            census = census._replace(values=_shown(census.values))
    if palette:  # an index beyond the palette shows as black
        palette += (0,) * (int(census.values.max()) + 1 - len(palette))
    census = census._replace(palette=palette, is_lossy=is_lossy)
    return Drawing(census, runs[0], runs[1], (image.height, image.width), is_stated)


def value_of(rgb: Array) -> Array:
    red, green, blue = np.moveaxis(np.asarray(rgb, int), -1, 0)
    return np.where((red == green) & (green == blue), red, COLOUR | red << 16 | green << 8 | blue)


def rgb_of(values: Array) -> Array:
    values = np.asarray(values, int)[..., None]
    return np.where(values >= COLOUR, values >> (16, 8, 0) & 255, values)


def name_of(value: int) -> str:
    return f"#{value - COLOUR:06x}" if value >= COLOUR else str(value)


def _whole(values: Array) -> Array:
    """Checks that the values are whole. NaN becomes -1, which is ignored."""
    if values.dtype.kind == "f":
        values = np.nan_to_num(values, nan=-1)
        if (values != values.round()).any():
            raise BadFile("it holds fractions, and a class is a whole number")
    if values.dtype.kind not in "biuf" or values.max() > LARGEST:
        raise BadFile(f"its values are no whole numbers up to {LARGEST}")
    return values


def _counted(pixels: Array) -> tuple[Census, Array, Array]:
    row, grid = pixels.reshape(-1), pixels[::2, ::2]
    starts = np.append(0, np.flatnonzero(row[1:] != row[:-1]) + 1)
    values, runs = np.unique(row[starts], return_inverse=True)
    lengths, corner = np.diff(starts, append=len(row)), grid[:-1, :-1]
    is_flat = (corner == grid[1:, :-1]) & (corner == grid[:-1, 1:]) & (corner == grid[1:, 1:])
    flat = np.searchsorted(np.sort(corner[is_flat], kind="stable"), values, "right")
    census = Census(values.astype(int), np.bincount(runs, lengths), 4 * np.diff(flat, prepend=0))
    return census, runs, lengths


def _shown(packed: Array) -> Array:
    """The values of RGBA pixels. Clear ones are 0, and black ink on a clear sheet is its alpha."""
    rgba = packed[:, None] >> (0, 8, 16, 24) & 255
    values, alpha = value_of(rgba[:, :3]), rgba[:, 3]
    if alpha.min() < 255 and not values[alpha > 0].any():
        return alpha
    return np.where(alpha > 0, values, 0)
