"""Reads the values of an image that has more than 8 bits for each."""

import logging
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL.PngImagePlugin import PngImageFile

from will.base.arrays import Array
from will.data.media.images.opening import (
    ORIENTATION,
    decoding_errors,
    is_heic,
    opened_image,
    require_size,
    upright,
)
from will.data.media.kinds import NEEDS_CODECS, BadFile

_HEAD = 1024
_TIFF = re.compile(rb"II[*+]\0|MM\0[*+]")
_PNG_OR_JPEG_2000 = re.compile(rb"\x89PNG.{20}\x10|\0\0\0\x0cjP  ", re.S)
_PNM = re.compile(rb"P([2356])" + 3 * rb"(?:\s|#[^\r\n]*+)++(\d{1,9})" + rb"\s")
_WHITE_IS_ZERO, _GREY, _RGB, _PREMULTIPLIED, _ALPHA = 0, 1, 2, 1, 2  # values of TIFF tags
_PHOTOMETRIC, _NO_DATA_TAG = 262, 42113
_MOST_BANDS = 4
_NO_DATA = 1e30
"""Maps mark their gaps with the largest float, or with the value in that tag."""
_LOW_BYTES = {"RGB;16B": "RGB;16L", "RGBA;16B": "RGBA;16L", "LA;16B": "RGBA"}
"""Pillow keeps only the high bytes of a PNG's colours. Unpacking them so gives the low ones."""

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # it remarks on every odd tag


@dataclass(frozen=True)
class DeepImage:
    values: Array
    """(H, W, 1 to 4) floats, as the file has them, but larger for lighter. After a grey, or after
    the colours, may come one more band, such as infrared."""
    alpha: Array | None
    """(H, W, 1), from 0 to 1."""
    full_scale: float
    """The white that the file declares; 0 for floats, and signed or 32-bit integers."""
    is_whole: bool = True
    """Whether the file holds integers."""
    has_gaps: bool = False
    """Whether some values were NaN, infinite or marked as absent. They are 0 now."""

    @property
    def colours(self) -> Array:
        return self.values[..., : 3 if self.values.shape[2] > 2 else 1]


def deep_image(path: str) -> DeepImage | None:
    """Reads an image of more than 8 bits; None for an ordinary one. Raises BadFile."""
    with decoding_errors(), Path(path).open("rb") as file:
        head = file.read(_HEAD)
        file.seek(0)
        if _TIFF.match(head):
            return _of_tiff(file)
        if (header := _PNM.match(head)) and int(header[4]) > 255:
            return _of_pnm(file, header)
        if is_heic(head):
            return _of_heic(file)
    return _by_pillow(path) if _PNG_OR_JPEG_2000.match(head) else None


def _of_tiff(file: BinaryIO) -> DeepImage | None:
    from tifffile import TiffFile

    with TiffFile(file) as tiff:
        if not tiff.pages:
            raise ValueError("it has no pages, so it may be cut short")
        page = tiff.pages.first
        bits, colours = np.max(page.bitspersample), page.tags.valueof(_PHOTOMETRIC, _GREY)
        if bits <= 8 or colours not in (_WHITE_IS_ZERO, _GREY, _RGB):
            return None
        samples = turned(_samples(page), page.tags.valueof(ORIENTATION))
        no_data = page.tags.valueof(_NO_DATA_TAG)
    full_scale = 2.0 ** int(bits) - 1 if samples.dtype.kind == "u" and bits < 32 else 0.0
    with np.errstate(over="ignore", invalid="ignore"):
        values = samples.astype(np.float32)
    gaps = ~(np.abs(values) < _NO_DATA)
    with suppress(TypeError, ValueError):
        gaps |= samples == float(no_data)
    values[gaps] = 0

    alpha, extra = None, (0, *page.extrasamples)[-1]
    if extra in (_PREMULTIPLIED, _ALPHA) and values.shape[2] in (2, 4):
        values, alpha = values[..., :-1], (values[..., -1:] / (full_scale or 1)).clip(0, 1)
        if extra == _PREMULTIPLIED:
            np.divide(values, alpha, out=values, where=alpha > 1e-6)
    if colours == _WHITE_IS_ZERO:
        values = np.where(gaps[..., :1], 0, (full_scale or 1) - values)
    return DeepImage(values, alpha, full_scale, samples.dtype.kind != "f", bool(gaps.any()))


def _samples(page: Any) -> Array:
    """(H, W, bands), in the file's own type."""
    if page.samplesperpixel > _MOST_BANDS:
        raise BadFile(f"it has {page.samplesperpixel} bands; save such images in a .npy file")
    if page.dtype is None or page.dtype.kind not in "uif" or page.imagedepth > 1:
        raise BadFile("its samples are of a type that will does not read; save it with 16 bits")
    require_size(max(page.imagewidth, page.tilewidth), max(page.imagelength, page.tilelength))
    ends, size = np.add(page.dataoffsets, page.databytecounts), page.parent.filehandle.size
    if np.count_nonzero(ends <= size) < np.prod(page.chunked):  # tifffile would give zeros
        raise ValueError("strips are missing")
    try:
        planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
    except (ValueError, NotImplementedError, ImportError) as error:
        if isinstance(error, ImportError) or "'imagecodecs' package" in str(error):
            raise BadFile(f"it is a compressed TIFF of over 8 bits, {NEEDS_CODECS}") from error
        raise
    return np.concatenate(planes, axis=2)


def turned(samples: Array, orientation: object) -> Array:
    """The samples turned upright by an EXIF orientation. From 5 on, rows are stored as columns."""
    samples = samples.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else samples
    samples = samples[::-1] if orientation in (3, 4, 7, 8) else samples
    return samples[:, ::-1] if orientation in (2, 3, 6, 7) else samples


def _of_pnm(file: BinaryIO, header: re.Match[bytes]) -> DeepImage:
    kind, width, height, white = map(int, header.groups())
    require_size(width, height)
    channels = 3 if kind in (3, 6) else 1
    file.seek(header.end())
    count, content = height * width * channels, file.read()
    values = np.frombuffer(content, ">u2", count) if kind > 3 else content.split()[:count]
    pixels = np.array(values, np.uint16).reshape(height, width, channels)
    return DeepImage(pixels.astype(np.float32), None, white)


def _of_heic(file: BinaryIO) -> DeepImage | None:
    """Reads a deep HEIC file. The library turns it upright, and spreads its bits over 16."""
    try:
        from pillow_heif import open_heif
    except ImportError:
        return None  # opening it says what to install
    image = open_heif(file, convert_hdr_to_8bit=False)
    if not image.mode.endswith(";16"):
        return None
    require_size(*image.size)
    values = np.atleast_3d(np.asarray(image, np.float32))
    return DeepImage(values[..., :3], values[..., 3:] / 65535 if image.has_alpha else None, 65535)


def _by_pillow(path: str) -> DeepImage | None:
    with opened_image(path) as image:
        if image.mode.startswith(("I", "F")):
            values, alpha = np.asarray(upright(image), np.float32)[..., None], None
        elif isinstance(image, PngImageFile) and image.tile[0][3] in _LOW_BYTES:
            values = 256 * np.asarray(upright(image), np.float32) + _low_bytes(path)
            values, alpha = (
                values[..., :3],
                values[..., 3:] / 65535 if image.mode == "RGBA" else None,
            )
        else:
            return None
        if (clear := image.info.get("transparency")) is not None:
            alpha = (values != clear).any(axis=2, keepdims=True).astype(np.float32)
        is_whole = image.mode != "F"
        return DeepImage(
            np.nan_to_num(values, posinf=0, neginf=0), alpha, 65535 * is_whole, is_whole
        )


def _low_bytes(png: str) -> Array:
    with opened_image(png) as opened:
        image: Any = opened
        (tile,) = image.tile
        mode = _LOW_BYTES[tile[3]]
        image.tile = [tile._replace(args=mode) if hasattr(tile, "args") else (*tile[:3], mode)]
        low = np.asarray(upright(image))
    return low[..., [1, 1, 1, 3]] if tile[3].startswith("LA") else low
