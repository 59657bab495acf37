"""Checks on the file that an action is asked to write."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeVar

from will.errors import InputError
from will.files import same_path

T = TypeVar("T")


def by_suffix(path: Path, flag: str, formats: Mapping[str, T]) -> T:
    if path.suffix.lower() not in formats:
        raise InputError(f"{path}: {flag} writes {', '.join(formats)}; end the name with one")
    return formats[path.suffix.lower()]


def require_apart(output: Path, inputs: Iterable[Path]) -> None:
    if any(same_path(output, path) for path in inputs):
        raise InputError(f"{output} is read by this command; choose another name to write")
