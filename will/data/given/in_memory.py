"""Images that a program holds in memory. They are read as files, so that they mean the same."""

import shutil
import tempfile
import weakref
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from will.data.given.values import is_path
from will.data.media.kinds import IMAGES, RECORDINGS, medium_of
from will.data.table import ArrayColumn
from will.errors import InputError

_AS_THEY_ARE = ("JPEG", "MPO", "PNG", "TIFF")
_TIFF_MODES = ("1", "L", "LA", "RGB", "RGBA", "CMYK", "LAB", "I", "I;16", "I;16B", "F")


def column_of_images(name: str, images: Sequence[Any], has_sound: bool) -> tuple[ArrayColumn, Any]:
    """A column of paths, PIL images or arrays; and what keeps its temporary files alive."""
    if not any(isinstance(each, Image.Image | np.ndarray) for each in images):
        medium = RECORDINGS if has_sound else medium_of(str(images[0])) or IMAGES
        paths = np.array(list(map(str, images)), object)
        return ArrayColumn(name, paths, f"the {medium.noun}s", medium.type), None
    if has_sound:
        raise InputError("the net takes recordings; give the paths of sound files, not images")
    folder = Path(tempfile.mkdtemp())
    held = _Folder()
    weakref.finalize(held, shutil.rmtree, folder, ignore_errors=True)
    files = [_file_of(each, folder / f"image {at}") for at, each in enumerate(images, 1)]
    return ArrayColumn(name, np.array(files, object), "the images", IMAGES.type), held


class _Folder:
    """The temporary files last as long as this object does."""


def _file_of(image: Any, path: Path) -> str:
    if isinstance(image, np.ndarray):
        image = Image.fromarray(image[..., 0] if image.shape[2:] == (1,) else image)
    if not isinstance(image, Image.Image):
        return str(image) if is_path(image) else ""
    try:
        _save(image, path)
    except (OSError, ValueError, AssertionError, AttributeError) as error:
        why = str(error) or "its file has been closed"
        raise InputError(f"{path.name} cannot be read: {why}") from error
    return str(path)


def _save(image: Image.Image, path: Path) -> None:
    """Saves an image. One that is not loaded yet is copied, and so decodes as its file would."""
    file = getattr(image, "fp", None)
    unread = getattr(image, "tile", None) and not getattr(image, "decoderconfig", None)
    if file and unread and image.format in _AS_THEY_ARE and not image.tell():
        file.seek(0)
        with path.open("wb") as copy:
            shutil.copyfileobj(file, copy)
        return
    image = image.copy()
    with suppress(Exception):  # a viewer ignores a broken EXIF too
        ImageOps.exif_transpose(image, in_place=True)
    if "transparency" in image.info or image.mode not in _TIFF_MODES:
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    image.save(path, "TIFF", compression="raw")
