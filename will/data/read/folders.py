"""Folders of images, recordings or texts, with a folder for each class."""

import os
import unicodedata
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from will.data.media.kinds import (
    IMAGES,
    MEDIA,
    NAMED_AS_MEDIA,
    RECORDINGS,
    TEXTS,
    UNREAD_IMAGE,
    Medium,
    medium_of,
    medium_of_content,
)
from will.data.read.request import Request
from will.data.read.texts import table_of_texts
from will.data.table import ArrayColumn, Table
from will.data.wording import counted, listed
from will.errors import InputError

_SYSTEM_FOLDERS = ("__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "System Volume Information")

Files = dict[str, Medium]


def read_folder(folder: Path, request: Request, level: int = 1) -> Table:
    """Reads a folder whose subfolders, `level` deep, name the classes."""
    outside: Files = {}
    holders = [folder]
    for _ in range(level):
        entries = [entry for holder in holders for entry in _entries(holder)]
        outside |= _files_among(entries)
        holders = [Path(entry.path) for entry in entries if entry.is_dir()]
    others: list[str] = []
    inside = [(entry.name, files_under(entry.path, others)) for entry in entries if entry.is_dir()]
    medium = chosen_medium(folder, [outside, *(files for _, files in inside)], request)
    loose, classes = only(medium, outside), [(name, only(medium, files)) for name, files in inside]
    paths = [path for _, files in classes for path in files]
    unread = list(filter(UNREAD_IMAGE.search, others)) if medium is IMAGES else []
    if unread and not paths and not loose:
        raise InputError(f"{unread[0]}: will does not read this format; convert such images to PNG")
    if not paths and not loose:
        wanted = "recordings" if request.hints.has_sound else "images, texts, IDX or CIFAR files"
        raise InputError(f"{folder}: there are no samples: no {wanted}")
    if not paths or not request.needs_labels:
        return table_of_files(str(folder), loose + paths, medium, request)
    if loose:
        request.notices.notice(
            f"{folder}: ignoring {counted(len(loose), medium.noun)} outside the class folders"
        )
    if empty := [name for name, files in classes if not files]:
        request.notices.notice(
            f"{folder}: ignoring folders without {medium.noun}s: {listed(empty)}"
        )
    names = [(unicodedata.normalize("NFC", name), len(files)) for name, files in classes]
    labels = np.array([name for name, count in names for _ in range(count)], object)
    table = table_of_files(str(folder), paths, medium, request)
    table = replace(table, labels=[ArrayColumn("label", labels, str(folder), "category")])
    if unread:
        request.notices.warn(
            f"{folder}: leaving out {counted(len(unread), 'image')} in a format that will does "
            f"not read; convert them to PNG: {listed(unread)}"
        )
    strays = sum(each not in (medium, TEXTS) for _, files in inside for each in files.values())
    reading = replace(table.reading, found=len(loose) + len(paths) + len(unread) + strays)
    reading = reading.without("recordings or videos" if medium is IMAGES else "images", strays)
    reading = reading.without("outside the class folders", len(loose))
    return replace(table, reading=reading.without("in other formats", len(unread)))


def table_of_files(name: str, paths: list[str], medium: Medium, request: Request) -> Table:
    if medium is TEXTS:
        return table_of_texts(name, paths, request)
    return Table.of(name, [ArrayColumn("path", np.array(paths, object), name, medium.type)])


def files_under(folder: str, others: list[str] | None = None) -> Files:
    """Images, recordings and texts, by name, at any depth. The rest is added to `others`."""
    files: Files = {}
    waiting, seen = [folder], set()
    while waiting:
        folder = waiting.pop()
        if (real := os.path.realpath(folder)) not in seen:  # symbolic links may form a cycle
            seen.add(real)
            entries = _entries(folder)
            files |= _files_among(entries)
            if others is not None:
                others += [entry.path for entry in entries if entry.path not in files]
            waiting += [entry.path for entry in reversed(entries) if entry.is_dir()]
    return files


def holds_files(folder: Path) -> bool:
    """Whether images or recordings lie in the folder itself."""
    return any(_medium_of(each) in MEDIA for each in _entries(folder))


def only(medium: Medium, files: Files) -> list[str]:
    return [path for path, found in files.items() if found is medium]


def chosen_medium(folder: Path, groups: list[Files], request: Request) -> Medium:
    """The medium to read. Images go before recordings, unless the net is for sound."""
    counts = Counter(medium.noun for files in groups for medium in files.values())
    if counts[TEXTS.noun] and (request.hints.is_one_text or counts[TEXTS.noun] == counts.total()):
        return TEXTS
    usual, other = (RECORDINGS, IMAGES) if request.hints.has_sound else (IMAGES, RECORDINGS)
    if counts[usual.noun] and counts[other.noun]:
        remedy = "" if request.hints.has_sound else "; audio.ini reads those instead"
        ignored = [path for files in groups for path in only(other, files)]
        named = listed(ignored, 3)
        request.notices.notice(
            f"{folder}: ignoring {counted(len(ignored), other.noun)} ({named}){remedy}"
        )
    return other if counts[other.noun] and not counts[usual.noun] else usual


def subfolders(folder: Path) -> list[Path]:
    return [folder / entry.name for entry in _entries(folder) if entry.is_dir()]


def _entries(folder: Path | str) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        shown = [e for e in entries if not e.name.startswith(".") and e.name not in _SYSTEM_FOLDERS]
    return sorted(shown, key=lambda entry: (unicodedata.normalize("NFC", entry.name), entry.name))


def _files_among(entries: list[os.DirEntry[str]]) -> Files:
    return {entry.path: medium for entry in entries if (medium := _medium_of(entry))}


def _medium_of(entry: os.DirEntry[str]) -> Medium | None:
    """An entry's medium. Its name counts, so that a damaged file or a dead link is reported."""
    if NAMED_AS_MEDIA.search(entry.name):
        return medium_of(entry.name) if entry.is_file() or not Path(entry).exists() else None
    if TEXTS.names(entry.name) and entry.is_file():
        return TEXTS
    return medium_of_content(entry.path) if entry.is_file() else None
