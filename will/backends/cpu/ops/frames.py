"""Images within a window's padding, and the patches that the window visits."""

import numpy as np

from will.backends.cpu.ops.base import Block
from will.backends.cpu.packing import spaced
from will.base.arrays import Array
from will.layers.window import Window


def new_frame(block: Block, window: Window, channels: int, fill: float = 0) -> Array:
    """Allocates a padded image and gives its inside. Written there, `framed` needs no copy."""
    rows, columns = window.rows, window.columns
    frame = _images(block, rows.extent, columns.extent, channels)
    sides = (np.s_[: columns.before], np.s_[columns.inner.stop :])
    borders = [frame[:, : rows.before], frame[:, rows.inner.stop :]]
    for border in (*borders, *(frame[:, rows.inner, side] for side in sides)):
        if border.size:
            block.task.clear(border, fill)
    inside = frame[:, rows.inner, columns.inner]
    block.frames.append((inside, window, frame))
    return inside


def framed(block: Block, x: Array, window: Window, fill: float = 0) -> Array:
    if not is_padded(window):
        return x
    for inside, its_window, frame in block.frames:
        if inside is x and its_window is window:
            return frame
    block.task.copy(x, inside := new_frame(block, window, x.shape[-1], fill))
    return framed(block, inside, window)


def gathering(
    block: Block, window: Window, channels: int, into: Array | None, add: bool, clear: bool
) -> tuple[Array, Array]:
    """Where to add up an image's gradient: its patches, and the image without its padding."""
    if into is None or is_padded(window):
        into, add = _images(block, window.rows.extent, window.columns.extent, channels), False
    if clear and not add:
        block.task.clear(into)
    inner = into[:, window.rows.inner, window.columns.inner] if is_padded(window) else into
    return patches(into, window), inner


def _images(block: Block, height: int, width: int, channels: int) -> Array:
    task = block.task
    is_narrow = channels < task.target.lanes  # padding each pixel would multiply its size
    room = channels if is_narrow else spaced(task.target.padded(channels))
    return task.scratch(len(block), height, width, room, dense=True)[..., :channels]


def is_padded(window: Window) -> bool:
    return any(slide.extent > slide.length for slide in (window.rows, window.columns))


def is_tiling(window: Window) -> bool:
    """Whether the window visits each pixel of the padded image exactly once."""
    slides = (window.rows, window.columns)
    return all(s.stride == s.size == s.reach and s.steps * s.size == s.extent for s in slides)


def patches(images: Array, window: Window) -> Array:
    """Padded (N, H, W, C) images as a (N, H', W', window rows, window columns, C) view."""
    rows, columns = window.rows, window.columns
    if images.shape[1:3] != (rows.extent, columns.extent):
        raise ValueError(f"the window does not fit images of {images.shape}")
    sample, down, across, *inner = images.strides
    shape = (len(images), rows.steps, columns.steps, rows.size, columns.size, *images.shape[3:])
    positions = (down * rows.stride, across * columns.stride)
    places = (down * rows.dilation, across * columns.dilation)
    return np.lib.stride_tricks.as_strided(images, shape, (sample, *positions, *places, *inner))
