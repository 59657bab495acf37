"""Small images, embedded in the report as data URLs."""

import base64
import io
import math

import numpy as np

from will.base.arrays import Array
from will.data.media.audio.recordings import Recordings
from will.data.storage import source_of, take

_LARGEST_SIDE = 128
_SMALLEST_SQUARE = 8
_HEAT = np.array([(0, 0, 10), (40, 15, 90), (150, 40, 125), (245, 115, 85), (255, 250, 190)])
"""A spectrogram's colours, from silence to its loudest value."""


def image_of(samples: Array, at: int) -> Array | None:
    """One of a dataset's samples as an image, if it is one. A recording gives its spectrogram."""
    source, rows = source_of(samples)
    if not isinstance(source, Recordings):
        return as_image(take(samples, np.array([at]))[0])
    levels, stops = source.image(rows[at]), np.linspace(0, 1, len(_HEAT))
    return np.dstack([np.interp(levels, stops, each) for each in _HEAT.T]).astype(np.uint8)


def as_image(sample: Array) -> Array | None:
    """An (H, W, C) sample as an image, if it is one. A flat square number of bytes is one too."""
    side = math.isqrt(sample.size)
    if sample.shape[:2] == (1, 1):
        is_square = sample.dtype == np.uint8 and side >= _SMALLEST_SQUARE and side**2 == sample.size
        return sample.reshape(side, side, 1) if is_square else None
    return sample if min(sample.shape[:2]) > 1 else None


def grey_of(image: Array) -> Array:
    return image[..., : 3 if image.shape[2] >= 3 else 1].mean(axis=2, dtype=np.float32)


def thumbnail(pixels: Array, largest_side: int = _LARGEST_SIDE, kind: str = "PNG") -> str:
    """A data URL for an (H, W, C) image. Values outside 0 to 1 stretch the range."""
    shown = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0]
    if shown.dtype != np.uint8:
        shown = np.nan_to_num(shown.astype(float), posinf=0, neginf=0)
        low, high = shown.min(), shown.max()
        low, high = (0, 1) if low >= 0 and high <= 1 else (low, high)
        shown = ((shown - low) * (255 / (high - low or 1))).round().astype(np.uint8)
    return _address(shown, largest_side, kind)


def heat_map(shares: Array) -> str:
    """A pixel for each cell of a confusion matrix: blue on the diagonal, red off it."""
    pixels = np.empty((*shares.shape, 4), np.uint8)
    pixels[..., :3] = (225, 72, 60)
    pixels[np.eye(len(shares), dtype=bool), :3] = (52, 104, 224)
    pixels[..., 3] = 255 * strength(shares)
    return _address(pixels, len(shares))


def strength(shares: Array) -> Array:
    """A cell's colour intensity. The root keeps rare confusions visible."""
    return np.sqrt(shares)


def _address(pixels: Array, largest_side: int, kind: str = "PNG") -> str:
    from PIL import Image

    image, file = Image.fromarray(np.ascontiguousarray(pixels)), io.BytesIO()
    image.thumbnail((largest_side, largest_side))
    image.save(file, kind, compress_level=1)
    return f"data:image/{kind.lower()};base64," + base64.b64encode(file.getvalue()).decode()
