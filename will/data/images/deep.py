"""Reads the values of an image that has more than 8 bits for each."""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from will.base.arrays import Array
from will.data.images.opening import opened_image, upright

_BITS, _PHOTOMETRIC, _SAMPLE_FORMAT = 258, 262, 339  # TIFF tags
_WHITE_IS_ZERO, _UNSIGNED = 0, 1
_NO_DATA = 1e30
"""Maps mark their gaps with the largest float."""
_OTHER_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
_LOW_BYTES = {
    f"{mode};16{order}": f"{mode};16{other}"
    for mode in ("RGB", "RGBA", "RGBX")
    for order, other in _OTHER_ORDER.items()
} | {"LA;16B": "RGBA"}
"""Pillow keeps only the high bytes of 16-bit colours. Unpacking them so gives the low ones."""


@dataclass(frozen=True)
class DeepImage:
    values: Array
    """(H, W, 1 or 3) floats, as the file has them, but larger for lighter."""
    alpha: Array | None
    """(H, W, 1), from 0 to 1."""
    full_scale: float
    """The white that the file declares; 0 for floats, and signed or 32-bit integers."""
    is_whole: bool = True
    """The file holds integers."""
    has_gaps: bool = False
    """Some values were NaN or infinite, and are 0 now."""


def deep_image(image: Image.Image, source: str | Image.Image) -> DeepImage | None:
    """None for an ordinary image. `image` has just been opened from `source`."""
    if image.mode.startswith(("I", "F")):
        return _grey(image)
    tiles = getattr(image, "tile", None)
    if isinstance(source, str) and tiles and _raw_mode(tiles[0]) in _LOW_BYTES:
        return _coloured(image, source)
    return None


def _grey(image: Image.Image) -> DeepImage:
    tags, raw = getattr(image, "tag_v2", {}), np.asarray(upright(image))
    full_scale = 0.0
    if tags and tags.get(_SAMPLE_FORMAT, (_UNSIGNED,))[0] == _UNSIGNED:
        bits = tags[_BITS][0]
        raw, full_scale = (raw.view(np.uint32), 0) if bits == 32 else (raw, 2.0**bits - 1)
    elif image.mode.startswith("I;16") or (image.mode == "I" and image.format in ("PNG", "PPM")):
        full_scale = 65535.0
    gaps = ~(np.abs(raw, dtype=np.float32) < _NO_DATA)
    values = raw.astype(np.float32)
    if tags.get(_PHOTOMETRIC) == _WHITE_IS_ZERO:
        values = (full_scale or 1) - values
    values[gaps] = 0
    clear = image.info.get("transparency")
    alpha = None if clear is None else (raw != clear).astype(np.float32)[..., None]
    return DeepImage(values[..., None], alpha, full_scale, image.mode != "F", bool(gaps.any()))


def _coloured(image: Image.Image, path: str) -> DeepImage:
    with opened_image(path) as opened:
        again: Any = opened
        is_grey = _raw_mode(again.tile[0]).startswith("LA")
        again.tile = [_for_low_bytes(tile) for tile in again.tile]
        low = np.asarray(upright(again))
    values = np.asarray(upright(image), np.float32) * 256
    values += low[..., [1, 1, 1, 3]] if is_grey else low
    alpha = values[..., 3:] / 65535 if image.mode == "RGBA" else None
    if (clear := image.info.get("transparency")) is not None:
        alpha = (values != clear).any(axis=2, keepdims=True).astype(np.float32)
    return DeepImage(values[..., :3], alpha, 65535.0)


def _raw_mode(tile: Any) -> str:
    arguments = tile[3]
    return str(arguments[0] if isinstance(arguments, tuple) and arguments else arguments)


def _for_low_bytes(tile: Any) -> Any:
    mode = _LOW_BYTES[_raw_mode(tile)]
    arguments = (mode, *tile[3][1:]) if isinstance(tile[3], tuple) else mode
    return tile._replace(args=arguments) if hasattr(tile, "args") else (*tile[:3], arguments)
