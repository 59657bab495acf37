"""Folders of images, with a folder for each class."""

import os
from pathlib import Path

import numpy as np

from will.data.context import ReadRequest
from will.data.images.loading import NAMED_AS_IMAGE, is_image, read_images
from will.data.samples import Samples
from will.data.wording import counted, listed
from will.errors import InputError

_SYSTEM_FOLDERS = ("__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "System Volume Information")
_PARTS = {
    "train": ("train", "training"),
    "validation": ("val", "valid", "validation"),
    "test": ("test", "testing"),
}


def parts_of(folder: Path) -> dict[str, Path]:
    """The `train`, `val` and `test` folders, if it holds those instead of classes."""
    found = {
        entry.name.lower(): folder / entry.name for entry in _entries(folder) if entry.is_dir()
    }
    parts = {part: found[name] for part, names in _PARTS.items() for name in names if name in found}
    return parts if "train" in parts and len(parts) == len(found) else {}


def read_folder(folder: Path, request: ReadRequest) -> Samples:
    entries = _entries(folder)
    loose = [entry.path for entry in entries if _is_image_file(entry)]
    classes = {entry.name: images_under(entry.path) for entry in entries if entry.is_dir()}
    paths = [path for files in classes.values() for path in files]
    if not paths and not loose:
        raise InputError(f"{folder}: there are no samples: no images, IDX files or CIFAR files")
    if not paths or (loose and not request.needs_labels):
        return read_images(folder, loose + paths, request)
    if loose:
        request.notices.notice(
            f"{folder}: ignoring {counted(len(loose), 'image')} outside the class folders"
        )
    if empty := [name for name, files in classes.items() if not files]:
        request.notices.notice(f"{folder}: ignoring folders without images: {listed(empty)}")
    labels = np.array([name for name, files in classes.items() for _ in files], object)
    samples = read_images(folder, paths, request, labels)
    samples.shows_all_classes = True
    return samples


def images_under(folder: str) -> list[str]:
    """In order of name, at any depth."""
    images, waiting, seen = [], [folder], set()
    while waiting:
        folder = waiting.pop()
        if (real := os.path.realpath(folder)) not in seen:  # symbolic links may form a cycle
            seen.add(real)
            entries = _entries(folder)
            images += [entry.path for entry in entries if _is_image_file(entry)]
            waiting += [entry.path for entry in reversed(entries) if entry.is_dir()]
    return images


def _entries(folder: Path | str) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        shown = [e for e in entries if not e.name.startswith(".") and e.name not in _SYSTEM_FOLDERS]
    return sorted(shown, key=lambda entry: entry.name)


def _is_image_file(entry: os.DirEntry[str]) -> bool:
    """By name as well as by content, so that a damaged image or a dead link is reported."""
    if NAMED_AS_IMAGE.search(entry.name):
        return entry.is_file() or not Path(entry).exists()
    if not entry.is_file():
        return False
    with Path(entry).open("rb") as file:
        return is_image(file.read(32))
