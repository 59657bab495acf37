"""Reading text as people save it, and writing files that are either whole or absent."""

import codecs
import os
import time
import uuid
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from will.errors import InputError, WillError

# UTF-32's little-endian mark starts with UTF-16's, so it is tried first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_DRAFT = ".part"
_PAUSES = (0.01, 0.05, 0.2, 0.5, 1.0)
"""Windows refuses to replace a file while a viewer or a virus scanner has it open."""


def decode(raw: bytes, name: str) -> str:
    """Text in UTF-8, UTF-16, UTF-32, GBK or a Western code page, with `\\n` line ends."""
    for encoding in likely_encodings(raw):
        try:
            text = raw.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            return text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n")
    raise InputError(f"{name}: this is not a text file; if it is meant as one, save it as UTF-8")


def likely_encodings(raw: bytes) -> tuple[str, ...]:
    for mark, encoding in _MARKS:
        if raw.startswith(mark):
            return (encoding,)
    start = raw[:4096]
    if b"\0" in start:
        return ("utf-16-le" if start[1::2].count(0) > start[::2].count(0) else "utf-16-be",)
    return ("utf-8", "gbk", "latin-1") if _looks_like_gbk(raw) else ("utf-8", "cp1252", "latin-1")


def _looks_like_gbk(raw: bytes) -> bool:
    """Chinese comes in pairs of high bytes, while Western accents mostly stand alone."""
    sample = bytes(byte >> 7 for byte in raw[:65536])
    return 4 * sample.count(b"\1\1") > sample.count(1)


def read_bytes(path: Path, most: int = -1) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(most)
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot be read: {reason(error)}") from error


def reason(error: Exception) -> str:
    """The operating system's message, without Python's errno prefix."""
    return getattr(error, "strerror", None) or str(error)


def write_atomically(path: Path, *parts: bytes | memoryview) -> None:
    """Replace `path` in one step, so that a crash or a full disk leaves the old file whole."""
    write_in_turn(path, parts)


def write_in_turn(path: Path, parts: Iterable[bytes | memoryview]) -> None:
    """As `write_atomically`, with parts that are made as they are written."""
    try:
        if _is_stream(path):
            with path.open("wb") as file:
                file.writelines(parts)
        else:
            _replace(Path(os.path.realpath(path)), parts)
    except (OSError, ValueError) as error:
        raise WillError(f"{path}: cannot be written: {reason(error)}") from error


def _is_stream(path: Path) -> bool:
    """A pipe or a device, such as the null device, is written to and never replaced."""
    return path.exists() and not path.is_file() and not path.is_dir()


def _draft_for(path: Path) -> Path:
    return path.with_name(f".{uuid.uuid4().hex[:12]}{_DRAFT}")


def _replace(path: Path, parts: Iterable[bytes | memoryview]) -> None:
    draft = _draft_for(path)
    try:
        with draft.open("xb") as file:
            file.writelines(parts)
            file.flush()
            os.fsync(file.fileno())
        for pause in _PAUSES:
            try:
                draft.replace(path)
                return
            except PermissionError:
                time.sleep(pause)
        draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()


def remove_drafts(folder: Path) -> None:
    """Remove what killed processes left. Only safe if nobody else writes in the folder."""
    for draft in folder.glob(f".*{_DRAFT}"):
        with suppress(OSError):
            draft.unlink()


def require_writable(path: Path) -> None:
    """Create the folder of an output file, or refuse now rather than after hours of training."""
    try:
        if path.is_dir():
            raise InputError(f"{path} is a folder; name a file")
        if path.exists() and not os.access(path, os.W_OK):
            raise InputError(f"{path} is read-only; name another file")
        if not _is_stream(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            probe = _draft_for(Path(os.path.realpath(path)))
            probe.touch(exist_ok=False)
            probe.unlink()
    except (OSError, ValueError) as error:
        raise InputError(
            f"{path}: cannot write in {path.parent}: {reason(error)}; choose another folder"
        ) from error


def same_path(first: Path | str | None, second: Path | str | None) -> bool:
    """Whether both are given and name one file, which need not exist."""
    if not first or not second:
        return False
    try:
        return len({os.path.normcase(os.path.realpath(path)) for path in (first, second)}) == 1
    except (OSError, ValueError):
        return False
