"""Opens an image file, or says why that cannot be done."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO

from PIL import Image, UnidentifiedImageError

from will.data.limits import MOST_PIXELS
from will.data.media.images import repairs
from will.data.media.kinds import BadFile

# Only these formats are allowed, since some of Pillow's other readers run outside programs.
_COMMON_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM")
_OTHER_FORMATS = ("TIFF", "WEBP", "AVIF", "JPEG2000", "HEIF")
_TOO_LARGE = f"it has more than the limit of {MOST_PIXELS:,} pixels"
_HEIC = re.compile(rb"....ftyp(?:he[iv]|m[is]f1)", re.S)
_UNREAD = {
    rb"\xff\x0a|\0\0\0\x0cJXL ": "it is JPEG XL, which will does not read; convert it to PNG",
    rb"(?s)....ftypavi": "it is AVIF, and is damaged or needs a newer Pillow",
    rb"II[*+]\0|MM\0[*+]": (
        "it is a camera's raw file, a damaged TIFF, or one with bands that will cannot read; "
        "convert it to PNG, or save such images in a .npy file"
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
ORIENTATION = 0x0112


@contextmanager
def decoding_errors() -> Iterator[None]:
    """Turns any error within it into BadFile."""
    try:
        yield
    except Image.DecompressionBombError as error:
        raise BadFile(_TOO_LARGE) from error
    except BadFile:
        raise
    except Exception as error:  # Pillow's decoders raise all kinds
        raise BadFile(getattr(error, "strerror", None) or f"it is damaged: {error}") from error


@contextmanager
def opened_image(path: str) -> Iterator[Image.Image]:
    """Opens an image without loading its pixels. Any error while it is open raises BadFile."""
    # Given a path, Pillow maps an uncompressed TIFF, and garbles one that is stored on its side.
    with decoding_errors(), Path(path).open("rb") as file, _open(file) as image:
        require_size(*image.size)
        yield image


def require_size(width: int, height: int) -> None:
    if width * height > MOST_PIXELS:
        raise BadFile(_TOO_LARGE)
    if min(width, height) < 1:
        raise BadFile("it has no pixels")


def is_heic(head: bytes) -> bool:
    return bool(_HEIC.match(head)) and b"avif" not in head[:32]


def has_more_pages(path: str) -> bool:
    """Whether it is a stack or an animation. A photo's further pictures are only previews."""
    if not path.lower().endswith((".tif", ".tiff", ".gif")):
        return False
    with suppress(BadFile), opened_image(path) as image:
        return getattr(image, "is_animated", False)
    return False


def upright(image: Image.Image) -> Image.Image:
    """Loads it and turns it upright. Pillow's `exif_transpose` fails on any odd EXIF tag."""
    file = getattr(image, "fp", None)
    try:
        image.load()
    except OSError:
        if not (file and image.format in ("JPEG", "MPO")):
            raise
        file.seek(0)
        if not (whole := repairs.with_its_end(file.read())):
            raise
        whole.info, image = image.info, whole
    turn = _TURNS.get(orientation_of(image))
    return image if turn is None else image.transpose(turn)


def orientation_of(image: Image.Image) -> int:
    """The EXIF orientation, or 0 if none is stated."""
    with suppress(Exception):  # a viewer ignores a broken EXIF too
        return int(image.getexif().get(ORIENTATION, 0))
    return 0


def _open(file: BinaryIO) -> Image.Image:
    Image.preinit()
    with suppress(UnidentifiedImageError, ValueError):
        return Image.open(file, formats=_COMMON_FORMATS)
    file.seek(0)
    head = file.read(32)
    if is_heic(head) and not _reads_heic():
        raise BadFile("it is HEIC, which needs will-nn[heic]; run: pip install pillow-heif")
    Image.init()
    with suppress(UnidentifiedImageError):
        if head.startswith(repairs.PNG):
            return repairs.bare_png(head + file.read())
        if head.startswith(repairs.JPEG):
            return repairs.bare_jpeg(head + file.read())
        return Image.open(file, formats=[name for name in _OTHER_FORMATS if name in Image.OPEN])
    known = (why for magic, why in _UNREAD.items() if re.match(magic, head))
    raise BadFile(next(known, "it is empty, damaged, or in no format that will reads"))


@cache
def _reads_heic() -> bool:
    try:
        from pillow_heif import register_heif_opener
    except ImportError:
        return False
    register_heif_opener()
    return True
