"""Finds the files that a list or a label file names."""

import os
import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from will.data.media.kinds import whole_file
from will.data.read.joining import NameIndex, ambiguous


def common_folder(paths: list[str]) -> str:
    """The paths' shared folder, with its last slash. They may be another machine's paths."""
    return re.sub(r"[^/\\]*$", "", os.path.commonprefix(paths))  # noqa: RUF071


def is_file(path: str) -> bool:
    """Whether the path names a file, or a stretch of one."""
    return os.path.isfile(whole_file(path))  # noqa: PTH113 - Path.is_file raises for a long name


def locator(folder: Path) -> Callable[[str], str]:
    """A function that tries a path from the list's folder, then from the working directory."""
    prefix = "" if folder == Path() else f"{folder}{os.sep}"

    @cache
    def composed(parent: str) -> dict[str, str]:
        with suppress(OSError, ValueError), os.scandir(parent or ".") as entries:
            return {unicodedata.normalize("NFC", entry.name): entry.name for entry in entries}
        return {}

    def on_disk(path: str) -> str:
        """macOS writes an accent as a character of its own, and other systems do not."""
        if path.isascii() or os.path.exists(path):  # noqa: PTH110
            return path
        parent, name = os.path.split(path)
        parent = on_disk(parent) if parent != path else parent
        name = composed(parent).get(unicodedata.normalize("NFC", name), name)
        return os.path.join(parent, name)  # noqa: PTH118

    def locate(path: str) -> str:
        path = path.replace("\\", "/")
        beside = on_disk(path if os.path.isabs(path) else prefix + path)  # noqa: PTH117
        if prefix and not is_file(beside) and is_file(here := on_disk(path)):
            return here
        return beside

    return locate


def finder(folder: Path, images: list[str], source: Path) -> Callable[[str], str]:
    """A function that finds a file in the folder by its path's end, with or without suffix."""
    in_folder, locate, index = locator(folder), locator(source.parent), NameIndex(images)
    listed_as = {os.path.abspath(path): path for path in images}  # noqa: PTH100

    def find(name: str) -> str:
        if not is_file(path := in_folder(name)):
            fitting = [images[at] for at in index.find(name)[1]]
            direct = [each for each in fitting if Path(each).parent == Path(path).parent]
            if len(fitting := direct or fitting) > 1 and not is_file(locate(name)):
                raise ambiguous(str(source), name, fitting)
            path = fitting[0] if len(fitting) == 1 else locate(name)
        return listed_as.get(os.path.abspath(path), path)  # noqa: PTH100

    return find
