"""Reading text as people save it, and writing files that are either whole or absent."""

import codecs
import os
import uuid
from pathlib import Path

from will.errors import InputError, WillError

# UTF-32's little-endian mark starts with UTF-16's, so it is tried first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def decode(raw: bytes, name: str) -> str:
    """Text in UTF-8, UTF-16, UTF-32, GBK or a Western code page, with `\\n` line ends."""
    for encoding in _likely_encodings(raw):
        try:
            text = raw.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            return text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n")
    raise InputError(f"{name}: this is not a text file; if it is meant as one, save it as UTF-8")


def _likely_encodings(raw: bytes) -> tuple[str, ...]:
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
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error


def write_atomically(path: Path, content: bytes) -> None:
    """Replace `path` in one step, so that a crash or a full disk leaves the old file whole."""
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.part")
    try:
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise WillError(f"{path}: cannot be written: {error.strerror}") from error
    finally:
        if draft.exists():
            draft.unlink()


def require_writable(path: Path) -> None:
    """Create the folder of an output file, or refuse now rather than after hours of training."""
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file")
    probe = path.with_name(f".{uuid.uuid4().hex[:8]}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        probe.touch(exist_ok=False)
        probe.unlink()
    except OSError as error:
        raise InputError(
            f"{path}: cannot write in {path.parent}: {error.strerror}; choose another folder"
        ) from error
