"""Reads the samples of a TIFF that has more than 8 bits for each.

Pillow has no mode for most of these, and misreads some: planar colours, big-endian floats. So it
only parses the tags and decompresses the strips, and numpy interprets the bytes.
"""

import io
import math
import struct
from typing import IO, Any

import numpy as np
from PIL import Image, TiffImagePlugin

from will.base.arrays import Array
from will.data.media.images.opening import require_size
from will.data.media.kinds import BadFile

_WIDTH, _HEIGHT, BITS, _COMPRESSION, PHOTOMETRIC = 256, 257, 258, 259, 262
_STRIP_OFFSETS, _BANDS, _STRIP_ROWS, _STRIP_SIZES = 273, 277, 278, 279
_PLANAR, _PREDICTOR, EXTRA_SAMPLES, _SAMPLE_FORMAT = 284, 317, 338, 339
_TILE_WIDTH, _TILE_HEIGHT, _TILE_OFFSETS, _TILE_SIZES = 322, 323, 324, 325
_KINDS = {1: "u", 2: "i", 3: "f"}
_UNCOMPRESSED = 1
_OF_BYTES = (_UNCOMPRESSED, 5, 8, 32773, 32946, 34925, 50000)
"""The compressions that know nothing of pixels: LZW, Deflate, PackBits, LZMA and Zstandard."""
_GREY_OR_RGB = (0, 1, 2)
_MOST_BANDS = 4

Tags = TiffImagePlugin.ImageFileDirectory_v2


def deep_tags(file: IO[bytes]) -> Tags | None:
    """Those of the first page; None if that is an image for Pillow."""
    head = file.read(16)
    tags = Tags(head if b"+" in head[:4] else head[:8])
    file.seek(tags.next)
    tags.load(file)
    is_plain = tags.get(_COMPRESSION, 1) in _OF_BYTES and tags.get(PHOTOMETRIC, 1) in _GREY_OR_RGB
    return tags if is_plain and tags.get(BITS, (1,))[0] > 8 else None


def read_samples(file: IO[bytes], tags: Tags) -> Array:
    """(H, W, bands), in the file's own type."""
    height, width, bands = tags[_HEIGHT], tags[_WIDTH], tags.get(_BANDS, 1)
    if bands > _MOST_BANDS:
        raise BadFile(f"it has {bands} bands; save such images in a .npy file")
    tiled = _TILE_OFFSETS in tags
    rows = tags[_TILE_HEIGHT] if tiled else min(tags.get(_STRIP_ROWS, height), height)
    columns = tags[_TILE_WIDTH] if tiled else width
    require_size(max(width, columns), max(height, rows))
    offsets = tags[_TILE_OFFSETS if tiled else _STRIP_OFFSETS]
    sizes = tags.get(_TILE_SIZES if tiled else _STRIP_SIZES)
    depth = 1 if tags.get(_PLANAR) == 2 else bands
    counts = bands // depth, -(-height // rows), -(-width // columns)
    if not 0 < math.prod(counts) <= len(offsets):
        raise ValueError("strips are missing")

    samples = np.zeros((height, width, bands), _dtype(tags).newbyteorder("="))
    row_bytes = -(-columns * depth * tags[BITS][0] // 8)
    for at, (plane, down, across) in enumerate(np.ndindex(counts)):
        part = samples[down * rows :, across * columns :, plane:][:rows, :columns, :depth]
        shape = len(part), row_bytes
        file.seek(offsets[at])
        if (compression := tags.get(_COMPRESSION, _UNCOMPRESSED)) == _UNCOMPRESSED:
            content = np.frombuffer(file.read(math.prod(shape)), np.uint8).reshape(shape)
        elif sizes and not sizes[at]:  # a map's empty tile
            continue
        else:
            content = _decompressed(file.read(sizes[at] if sizes else -1), compression, *shape)
        part[...] = _values(content, tags, columns, depth)[:, : part.shape[1]]
    return samples


def _dtype(tags: Tags) -> np.dtype[Any]:
    bits, kind = tags[BITS][0], _KINDS[tags.get(_SAMPLE_FORMAT, (1,))[0]]
    size = next(size for size in (2, 4, 8) if 8 * size >= bits)
    if len(set(tags[BITS])) > 1 or (8 * size > bits and kind != "u"):
        raise BadFile("its samples are of a type that will does not read; save it with 16 bits")
    return np.dtype(f"{'<' if tags.prefix == b'II' else '>'}{kind}{size}")


def _decompressed(strip: bytes, compression: int, rows: int, row_bytes: int) -> Array:
    """Pillow is given the strip as a whole 8-bit grey image."""
    tags = {_WIDTH: row_bytes, _HEIGHT: rows, BITS: 8, _COMPRESSION: compression, PHOTOMETRIC: 1}
    tags |= {_STRIP_OFFSETS: 8, _STRIP_SIZES: len(strip)}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    head = b"II*\0" + struct.pack("<I", 8 + len(strip))
    file = io.BytesIO(head + strip + struct.pack("<H", len(tags)) + entries + bytes(4))
    with Image.open(file, formats=["TIFF"]) as image:
        return np.asarray(image)


def _values(content: Array, tags: Tags, columns: int, depth: int) -> Array:
    """From rows of bytes to (rows, columns, depth). A predictor stores differences."""
    rows, bits, dtype = len(content), tags[BITS][0], _dtype(tags)
    predictor = 1 if tags.get(_COMPRESSION, 1) == _UNCOMPRESSED else tags.get(_PREDICTOR, 1)
    if bits < 8 * dtype.itemsize:
        digits = np.unpackbits(content, axis=1, count=columns * depth * bits)
        weights = (1 << np.arange(bits)[::-1]).astype(dtype.newbyteorder("="))
        return digits.reshape(rows, columns, depth, bits) @ weights
    if predictor == 3:  # of bytes, with each row's most significant ones first
        content = content.reshape(rows, -1, depth).cumsum(axis=1, dtype=np.uint8)
        content = content.reshape(rows, dtype.itemsize, -1).swapaxes(1, 2).copy()
        dtype = dtype.newbyteorder(">")
    values = content.view(dtype).reshape(rows, columns, depth)
    if predictor == 2:
        whole = np.dtype(f"u{dtype.itemsize}")
        sums = values.view(whole.newbyteorder(dtype.byteorder)).cumsum(axis=1, dtype=whole)
        return sums.view(dtype.newbyteorder("="))
    return values
