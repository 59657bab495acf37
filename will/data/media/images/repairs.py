"""Repairs valid images that Pillow refuses for their metadata, though any viewer shows them."""

import io
import struct

from PIL import Image

PNG, JPEG = b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff"
_END_OF_JPEG = b"\xff\xd9"
_PNG_CHUNKS_SHOWN = (b"IHDR", b"PLTE", b"tRNS", b"eXIf", b"IDAT", b"IEND")
_METADATA, _START_OF_SCAN = range(0xE0, 0xF0), 0xDA
_ADOBE_SIZE = 12


def bare_png(png: bytes) -> Image.Image:
    """A comment or profile may be too large for Pillow, or have a wrong checksum."""
    kept, at = [PNG], len(PNG)
    while at + 8 <= len(png):
        size, kind = struct.unpack_from(">I4s", png, at)
        if kind in _PNG_CHUNKS_SHOWN:
            kept.append(png[at : at + size + 12])
        at += size + 12
    return Image.open(io.BytesIO(b"".join(kept)), formats=["PNG"])


def bare_jpeg(jpeg: bytes) -> Image.Image:
    """Adobe's segment stays, since it names the colour space. The EXIF is put back afterwards."""
    kept, at, exif = [jpeg[:2]], 2, b""
    while at + 4 <= len(jpeg) and jpeg[at] == 0xFF and jpeg[at + 1] not in (_START_OF_SCAN, 0xFF):
        end = at + 2 + int.from_bytes(jpeg[at + 2 : at + 4])
        content = jpeg[at + 4 : end]
        is_adobe = content.startswith(b"Adobe") and len(content) >= _ADOBE_SIZE
        if jpeg[at + 1] not in _METADATA or is_adobe:
            kept.append(jpeg[at:end])
        elif content.startswith(b"Exif\0\0"):
            exif = exif or content
        at = end
    image = Image.open(io.BytesIO(b"".join([*kept, jpeg[at:]])), formats=["JPEG"])
    image.info["exif"] = exif
    return image


def with_its_end(jpeg: bytes) -> Image.Image | None:
    """For a file without the end marker. None if pixels are missing too: then they would depend
    on what is appended."""
    with (
        bare_jpeg(jpeg + _END_OF_JPEG) as one,
        bare_jpeg(jpeg + b"\x55" * 99 + _END_OF_JPEG) as other,
    ):
        is_whole = not one.info.get("progressive") and one.tobytes() == other.tobytes()
    return bare_jpeg(jpeg + _END_OF_JPEG) if is_whole else None
