"""Augmentation of a batch, (N, H, W, C).

What happens to a sample depends only on the seed, the step and its index in the dataset, so
resumed runs and replicas agree without sharing any state.
"""

import math
import zlib
from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from will.base.arrays import Array
from will.data.preparer import DataPreparer
from will.ops.rng import key_for_step, random_bits

NOISE_SALT = np.uint32(zlib.crc32(b"noise"))
_SALT = np.uint32(0xDA7A)
_MOST_STRETCH = 4 / 3  # of a crop, as in torchvision
_PIXELS_IN_CACHE = 1 << 13


class Augmenter:
    """One step's augmentation of the samples with these `indices`.

    `move`, `jitter` and `cut_out` apply it on the host. The other methods draw its random numbers,
    a row for each sample, and a GPU applies those too.
    """

    def __init__(self, options: DataPreparer, seed: int, step: int, indices: Array) -> None:
        self.options, rng_key = options, key_for_step(seed, step)
        self.keys = random_bits(indices.astype(np.uint32)[:, None], rng_key[:1], rng_key[1:], _SALT)
        self.warps = bool(options.rotate or options.zoom)

    def move(self, images: Array, blends: bool = True) -> Array:
        """Mirror, crop, rotate, zoom and shift. Pixels from beyond the border are 0.

        Unless it `blends`, each pixel is the nearest of the original.
        """
        options, (_, height, width, _) = self.options, images.shape
        mirrored, upended, transposed = self.flips(height, width).T
        if mirrored.any():
            _mirror(images, mirrored)
        if upended.any():
            images[upended] = images[upended, ::-1]
        if transposed.any():
            images[transposed] = images[transposed].swapaxes(1, 2)
        if options.random_crop:
            images = _resized_crops(images, *self.crops(), blends)
        shifts = self.shifts(height, width)
        if self.warps:
            return _warp(images, *self.turns(), shifts, blends)
        return _shift(images, shifts, self._reach(height, width)) if options.shift else images

    def jitter(self, images: Array, unit: int) -> Array:
        """Colour jitter: noise, brightness, contrast. Pixels (`unit` 255) stay in range."""
        options, (count, _, width, channels) = self.options, images.shape
        values = images.astype(np.result_type(images.dtype, np.float32), order="C", copy=False)
        for some in _few_at_a_time(images) if options.d_noise else ():
            size = values[0].size
            noise = self._bits(NOISE_SALT, (size + 1) // 2, some).view(np.int16)[:, :size]
            values[some] += (noise * self.noise_scale(unit)).reshape(-1, *values.shape[1:])
        rows = values.reshape(count, -1, width * channels)  # long rows are what numpy is fast at
        repeats = (1, 1, width if options.d_channel else width * channels)
        if options.d_brightness:
            rows += np.tile(self.brightness(channels, unit)[:, None], repeats)
        if options.d_contrast:
            rows *= np.tile(self.contrast(channels)[:, None], repeats)
        return values if unit == 1 else values.clip(0, unit, out=values)

    def cut_out(self, images: Array) -> None:
        """Blank a square about a random pixel."""
        side, corners = self.squares(*images.shape[1:3])
        for image, (top, left) in zip(images, corners.tolist(), strict=True):
            image[max(top, 0) : top + side, max(left, 0) : left + side] = 0

    def flips(self, height: int, width: int) -> Array:
        """Whether to mirror, then to turn upside down, then to transpose."""
        any_way = self.options.flip_transpose
        allowed = (self.options.flip or any_way, any_way, any_way and height == width)
        return (self.uniform("flip", 3) < 0.5) & np.array(allowed, bool)

    def crops(self) -> tuple[Array, Array]:
        """Each crop's top and left, and its height and width, as fractions of the image's."""
        area, shape, *place = self.uniform("crop", 4).T
        area = 1 - area * (1 - self.options.random_crop)
        stretch = np.minimum(_MOST_STRETCH, 1 / area) ** (shape - 0.5)  # so, both sides fit
        sizes = np.sqrt(area)[:, None] * np.stack([stretch, 1 / stretch], axis=1)
        return np.stack(place, axis=1) * (1 - sizes), sizes

    def shifts(self, height: int, width: int) -> Array:
        """Each image's shift in whole pixels, down and across."""
        reach = self._reach(height, width)
        return (self.uniform("shift", 2) * (2 * reach + 1)).astype(int) - reach

    def turns(self) -> tuple[Array, Array]:
        """The cosine and the sine of the angle, divided by the zoom."""
        angles = np.radians(self._between("rotate", (self.options.rotate,), 1))
        scales = 1 + self._between("zoom", (self.options.zoom,), 1)
        return np.cos(angles) / scales, np.sin(angles) / scales

    def brightness(self, channels: int, unit: int) -> Array:
        """The brightness to add, for each channel or for all."""
        draws = channels if self.options.d_channel else 1
        return unit * self._between("brightness", self.options.d_brightness or (0,), draws)

    def contrast(self, channels: int) -> Array:
        """The contrast factor, for each channel or for all."""
        draws = channels if self.options.d_channel else 1
        return 1 + self._between("contrast", self.options.d_contrast or (0,), draws)

    def noise_scale(self, unit: int) -> np.float32:
        """Noise is this times a random int16."""
        return np.float32(self.options.d_noise * unit / 2**15)

    def squares(self, height: int, width: int) -> tuple[int, Array]:
        """The side of the cutouts, and each one's top and left."""
        side = min(self.options.cutout, 2 * max(height, width))
        return side, (self.uniform("cutout", 2) * (height, width)).astype(int) - side // 2

    def uniform(self, purpose: str, count: int) -> Array:
        """(N, count) random numbers, from 0 to below 1."""
        return self._bits(np.uint32(zlib.crc32(purpose.encode())), count) / 2**32

    def _reach(self, height: int, width: int) -> Array:
        return np.minimum(min(self.options.shift, max(height, width)), (height - 1, width - 1))

    def _bits(self, salt: np.uint32, count: int, some: slice = slice(None)) -> Array:
        return random_bits(np.arange(count, dtype=np.uint32), salt, self.keys[some], salt)

    def _between(self, purpose: str, ends: tuple[float, ...], count: int) -> Array:
        low, high = ends if len(ends) == 2 else (-ends[0], ends[0])
        return (low + (high - low) * self.uniform(purpose, count)).astype(np.float32)


def _few_at_a_time(images: Array) -> Iterator[slice]:
    """Small temporaries stay in the processor's cache, and cost no page faults."""
    few = max(1, _PIXELS_IN_CACHE // math.prod(images.shape[1:3]))
    return (slice(at, at + few) for at in range(0, len(images), few))


def _mirror(images: Array, chosen: Array) -> None:
    _, height, width, channels = images.shape
    mirrored = np.arange(width * channels).reshape(width, channels)[::-1].ravel()
    rows = images[chosen].reshape(-1, width * channels)
    images[chosen] = rows.take(mirrored, axis=1).reshape(-1, height, width, channels)


def _resized_crops(images: Array, corners: Array, sizes: Array, blends: bool) -> Array:
    """Resizes bilinearly, first across and then down, which takes two blends and not three."""
    count, height, width, channels = images.shape
    result = np.empty((count, height, width * channels), np.result_type(images.dtype, np.float32))
    above, below, down = _neighbours(corners[:, :1], sizes[:, :1], height)
    left, right, across = _neighbours(corners[:, 1:], sizes[:, 1:], width)
    left, right = (
        (side[..., None] * channels + np.arange(channels)).reshape(count, -1)
        for side in (left, right)
    )
    down, across = (down, across) if blends else (down.round(), across.round())
    across = across.repeat(channels, axis=1)
    for at, image in enumerate(images.reshape(result.shape)):
        top = above[at, 0]
        rows = image[top : below[at, -1] + 1].astype(result.dtype)
        rows = _blend(rows.take(left[at], axis=1), rows.take(right[at], axis=1), across[at])
        result[at] = _blend(rows[above[at] - top], rows[below[at] - top], down[at, :, None])
    return result.reshape(images.shape)


def _neighbours(starts: Array, sizes: Array, length: int) -> tuple[Array, Array, Array]:
    """Along one axis, the two pixels that each new one lies between, and the second's weight."""
    places = (starts * length + sizes * (np.arange(length) + 0.5) - 0.5).clip(0, length - 1)
    first = places.astype(np.intp)
    return first, np.minimum(first + 1, length - 1), (places - first).astype(np.float32)


def _shift(images: Array, shifts: Array, reach: Array) -> Array:
    (count, height, width, channels), (down, across) = images.shape, reach
    padded = np.zeros((count, height + 2 * down, width + 2 * across, channels), images.dtype)
    padded[:, down : down + height, across : across + width] = images
    rows = padded.reshape(count, height + 2 * down, -1)
    windows = sliding_window_view(rows, (height, width * channels), axis=(1, 2))
    top, left = (reach + shifts).T
    return windows[np.arange(count), top, left * channels].reshape(images.shape)


def _warp(images: Array, cos: Array, sin: Array, shifts: Array, blends: bool) -> Array:
    """Rotate and zoom about the centre."""
    result = np.empty(images.shape, np.result_type(images.dtype, np.float32))
    for some in _few_at_a_time(images):
        _sample(images[some], cos[some], sin[some], shifts[some], blends, result[some])
    return result


def _sample(
    images: Array, cos: Array, sin: Array, shifts: Array, blends: bool, result: Array
) -> None:
    """Bilinear sampling, channel by channel."""
    count, height, width, channels = images.shape
    cos, sin = cos[:, None], sin[:, None]
    centre = np.array([height - 1, width - 1], np.float32) / 2
    start = (shifts - centre).astype(np.float32)[:, :, None, None]
    down = np.arange(height, dtype=np.float32)[:, None] + start[:, 0]
    across = np.arange(width, dtype=np.float32) + start[:, 1]
    # Places in the padded image, which has one border pixel before it and two after.
    y = ((cos * down + (centre[0] + 1)) + sin * across).clip(0, height + 1)
    x = ((centre[1] + 1 - sin * down) + cos * across).clip(0, width + 1)
    y, x = (y, x) if blends else (y.round(), x.round())
    top, left, stride = np.floor(y), np.floor(x), width + 3
    y -= top
    x -= left
    corner = top.astype(np.intp) * stride + left.astype(np.intp)
    corner += np.arange(count)[:, None, None] * ((height + 3) * stride)
    padded = np.zeros((count, height + 3, stride), result.dtype)
    plane = padded.ravel()
    for channel in range(channels):
        padded[:, 1 : height + 1, 1 : width + 1] = images[..., channel]
        a, b, c, d = (plane[at:].take(corner, mode="clip") for at in (0, 1, stride, stride + 1))
        result[..., channel] = _blend(_blend(a, b, x), _blend(c, d, x), y)


def _blend(first: Array, second: Array, weight: Array) -> Array:
    second -= first
    second *= weight
    second += first
    return second
