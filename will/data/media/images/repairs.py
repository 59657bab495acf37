"""Repairs valid images that Pillow refuses for their metadata, though any viewer shows them."""

import io
import re
import struct
from collections.abc import Iterator

from PIL import Image

PNG, JPEG = b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff"
_END_OF_JPEG = b"\xff\xd9"
_PNG_CHUNKS_SHOWN = (b"IHDR", b"PLTE", b"tRNS", b"eXIf", b"IDAT", b"IEND")
_METADATA, _START_OF_SCAN = range(0xE0, 0xF0), 0xDA
_ADOBE_SIZE = 12
_FRAMES = (0xC0, 0xC1, 0xC2, 0xC9, 0xCA)
_MARKER = re.compile(rb"\xff[^\0\xd0-\xd7\xff]|\Z")
"""The next marker, or the end. Within a scan, only 0 or a restart marker follows 0xFF."""


def bare_png(png: bytes) -> Image.Image:
    """Opens a PNG without its comments and profiles, which may be too large or damaged."""
    kept, at = [PNG], len(PNG)
    while at + 8 <= len(png):
        size, kind = struct.unpack_from(">I4s", png, at)
        if kind in _PNG_CHUNKS_SHOWN:
            kept.append(png[at : at + size + 12])
        at += size + 12
    return Image.open(io.BytesIO(b"".join(kept)), formats=["PNG"])


def bare_jpeg(jpeg: bytes) -> Image.Image:
    """Opens a JPEG without its metadata, except the EXIF and Adobe's colour space."""
    kept, exif = [jpeg[:2]], b""
    for marker, start, end in _segments(jpeg):
        if marker == _START_OF_SCAN:
            kept.append(jpeg[start:])
            break
        content = jpeg[start + 4 : end]
        if marker not in _METADATA or (content[:5] == b"Adobe" and len(content) >= _ADOBE_SIZE):
            kept.append(jpeg[start:end])
        elif content.startswith(b"Exif\0\0"):
            exif = exif or content
    image = Image.open(io.BytesIO(b"".join(kept)), formats=["JPEG"])
    image.info["exif"] = exif
    return image


def with_its_end(jpeg: bytes) -> Image.Image | None:
    """Opens a JPEG that has nothing, or a phone's trailer, in place of its end marker. None if
    pixels are missing too: then a scan is absent, or they depend on what is appended."""
    lacking = 0  # of the 64 coefficients of each colour, those that have not got their last bit
    for marker, start, end in _segments(jpeg):
        if marker in _FRAMES:
            lacking = 64 * jpeg[start + 9]
        elif marker == _START_OF_SCAN and start + 8 + 2 * (colours := jpeg[start + 4]) <= end:
            first, last, bits = jpeg[start + 5 + 2 * colours :][:3]
            if not bits & 15 and not (lacking := lacking - colours * (last - first + 1)):
                bare = jpeg[:end].rstrip(b"\xff")  # padding; no scan ends in that byte
                one, other = (bare_jpeg(bare + x + _END_OF_JPEG) for x in (b"", b"U" * 99))
                return one if one.tobytes() == other.tobytes() else None
    return None


def _segments(jpeg: bytes) -> Iterator[tuple[int, int, int]]:
    """Each segment's marker, start and end. A scan's segment includes its pixels."""
    at = 2
    while (found := _MARKER.search(jpeg, at)) and (start := found.start()) + 9 < len(jpeg):
        after = _MARKER.search(jpeg, start + 2 + int.from_bytes(jpeg[start + 2 : start + 4]))
        yield jpeg[start + 1], start, (at := after.start() if after else len(jpeg))
