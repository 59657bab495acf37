"""Writes the kinds of image that Pillow cannot."""

import struct
import zlib

import numpy as np


def tiff(values, bits=None, white_is_zero=False, deflate=False):
    """`values` are (H, W) or (H, W, 3), larger for lighter."""
    height, width, channels = np.atleast_3d(values).shape
    bits = bits or 8 * values.itemsize
    content = (~values if white_is_zero else values).astype(values.dtype.newbyteorder("<"))
    if bits == 12:
        spread = np.unpackbits(values.astype(">u2").view(np.uint8)).reshape(height, width, 16)
        content = np.packbits(spread[..., 4:].reshape(height, -1), axis=1)
    strip = zlib.compress(content.tobytes()) if deflate else content.tobytes()
    tags = {
        256: width,
        257: height,
        258: bits,
        259: 8 if deflate else 1,
        262: 2 if channels == 3 else int(not white_is_zero),
        273: 8,
        277: channels,
        278: height,
        279: len(strip),
        339: "uif".index(values.dtype.kind) + 1,
    }
    entries = b"".join(struct.pack("<HHIHH", tag, 3, 1, value, 0) for tag, value in tags.items())
    head = b"II*\0" + struct.pack("<I", 8 + len(strip))
    return head + strip + struct.pack("<H", len(tags)) + entries + bytes(4)


def deep_png(values):
    """`values` are (H, W, C), of 16 bits."""

    def chunk(content):
        size, checksum = (struct.pack(">I", n) for n in (len(content) - 4, zlib.crc32(content)))
        return size + content + checksum

    height, width, channels = values.shape
    header = struct.pack(">IIBB3x", width, height, 16, (0, 4, 2, 6)[channels - 1])
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values))
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, (b"IHDR" + header, b"IDAT" + rows, b"IEND")))
