"""Opens an image file, or says why that cannot be done."""

import io
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from PIL import Image, UnidentifiedImageError

from will.data.limits import MOST_PIXELS

# Only these formats are allowed, since some of Pillow's other readers run outside programs.
_COMMON_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM")
_OTHER_FORMATS = ("TIFF", "WEBP", "AVIF", "JPEG2000", "HEIF")
_TOO_LARGE = f"it has more than the limit of {MOST_PIXELS:,} pixels"
_PNG = b"\x89PNG\r\n\x1a\n"
_PNG_CHUNKS_SHOWN = (b"IHDR", b"PLTE", b"tRNS", b"eXIf", b"IDAT", b"IEND")
_HEIC = re.compile(rb"....ftyp(?:he[iv]|m[is]f1)", re.S)
_UNREAD = {
    rb"\xff\x0a|\0\0\0\x0cJXL ": "it is JPEG XL, which will does not read; convert it to PNG",
    rb"(?s)....ftypavi": "it is AVIF, and is damaged or needs a newer Pillow",
    rb"II[*+]\0|MM\0[*+]": (
        "it is a damaged TIFF, or one with samples that Pillow cannot read, such as colours in "
        "floating point; save such images in a .npy file"
    ),
}
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_ORIENTATION = 0x0112


class BadImage(Exception):
    """A file cannot be decoded as an image. The message says why."""


@contextmanager
def opened_image(source: str | Image.Image) -> Iterator[Image.Image]:
    """Its pixels are not loaded yet. Whatever goes wrong while it is open raises BadImage."""
    try:
        if isinstance(source, Image.Image):
            yield source
            return
        with _open(source) as image:
            if image.width * image.height > MOST_PIXELS:
                raise BadImage(_TOO_LARGE)
            yield image
    except Image.DecompressionBombError as error:
        raise BadImage(_TOO_LARGE) from error
    except BadImage:
        raise
    except Exception as error:  # Pillow's decoders raise all kinds
        raise BadImage(getattr(error, "strerror", None) or f"it is damaged: {error}") from error


def upright(image: Image.Image) -> Image.Image:
    """Pillow's `exif_transpose` also rewrites the EXIF, and fails on any odd tag in it."""
    image.load()
    turn = None
    with suppress(Exception):  # a viewer ignores a broken EXIF too
        turn = _TURNS.get(image.getexif().get(_ORIENTATION, 1))
    return image if turn is None else image.transpose(turn)


def _open(path: str) -> Image.Image:
    Image.preinit()
    with suppress(UnidentifiedImageError, ValueError):
        return Image.open(path, formats=_COMMON_FORMATS)
    with Path(path).open("rb") as file:
        head = file.read(32)
    if _HEIC.match(head) and b"avif" not in head and not _reads_heic():
        raise BadImage("it is HEIC, which needs will-nn[heic]; run: pip install pillow-heif")
    Image.init()
    with suppress(UnidentifiedImageError):
        if head.startswith(_PNG):
            return Image.open(_without_metadata(Path(path).read_bytes()), formats=["PNG"])
        return Image.open(path, formats=[name for name in _OTHER_FORMATS if name in Image.OPEN])
    known = (why for magic, why in _UNREAD.items() if re.match(magic, head))
    raise BadImage(next(known, "it is empty, damaged, or in no format that will reads"))


@cache
def _reads_heic() -> bool:
    try:
        from pillow_heif import register_heif_opener
    except ImportError:
        return False
    register_heif_opener()
    return True


def _without_metadata(png: bytes) -> io.BytesIO:
    """Pillow refuses a PNG for a comment or profile that is large or has a wrong checksum."""
    kept, at = [_PNG], len(_PNG)
    while at + 8 <= len(png):
        size, kind = struct.unpack_from(">I4s", png, at)
        if kind in _PNG_CHUNKS_SHOWN:
            kept.append(png[at : at + size + 12])
        at += size + 12
    return io.BytesIO(b"".join(kept))
