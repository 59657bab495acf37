"""Folders of images, with a folder for each class."""

import os
import unicodedata
from pathlib import Path

import numpy as np

from will.data.context import ReadRequest
from will.data.image_names import NAMED_AS_IMAGE
from will.data.images.loading import is_image, read_images
from will.data.samples import Samples
from will.data.wording import counted, listed
from will.errors import InputError

_SYSTEM_FOLDERS = ("__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "System Volume Information")


def read_folder(folder: Path, request: ReadRequest, level: int = 1) -> Samples:
    """The folders `level` deep name the classes."""
    loose, holders = [], [folder]
    for _ in range(level):
        entries = [entry for holder in holders for entry in _entries(holder)]
        loose += [entry.path for entry in entries if _is_image_file(entry)]
        holders = [Path(entry.path) for entry in entries if entry.is_dir()]
    inside = [entry for entry in entries if entry.is_dir()]
    classes = [(entry.name, images_under(entry.path)) for entry in inside]
    paths = [path for _, files in classes for path in files]
    if not paths and not loose:
        raise InputError(f"{folder}: there are no samples: no images, IDX files or CIFAR files")
    if not paths or not request.needs_labels:
        return read_images(folder, loose + paths, request)
    if loose:
        request.notices.notice(
            f"{folder}: ignoring {counted(len(loose), 'image')} outside the class folders"
        )
    if empty := [name for name, files in classes if not files]:
        request.notices.notice(f"{folder}: ignoring folders without images: {listed(empty)}")
    names = [(unicodedata.normalize("NFC", name), len(files)) for name, files in classes]
    labels = np.array([name for name, count in names for _ in range(count)], object)
    samples = read_images(folder, paths, request, labels)
    samples.shows_all_classes, samples.found = True, len(loose) + len(paths)
    samples.left_out["outside the class folders"] = len(loose)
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


def subfolders(folder: Path) -> list[Path]:
    return [folder / entry.name for entry in _entries(folder) if entry.is_dir()]


def _entries(folder: Path | str) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        shown = [e for e in entries if not e.name.startswith(".") and e.name not in _SYSTEM_FOLDERS]
    return sorted(shown, key=lambda entry: (unicodedata.normalize("NFC", entry.name), entry.name))


def _is_image_file(entry: os.DirEntry[str]) -> bool:
    """By name as well as by content, so that a damaged image or a dead link is reported."""
    if NAMED_AS_IMAGE.search(entry.name):
        return entry.is_file() or not Path(entry).exists()
    if not entry.is_file():
        return False
    with Path(entry).open("rb") as file:
        return is_image(file.read(32))
