"""Reading text as people save it, and writing files that are either whole or absent."""

import codecs
import os
import shutil
import stat
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from will.errors import InputError, WillError

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_ENCODINGS += ["gb18030", "big5", "cp932", "cp949", *(f"cp{page}" for page in range(1250, 1257))]
_DRAFT = ".part"
PATIENCE = 60.0
"""The seconds to wait for a file that another program has open, if a run would end without it."""
_PAUSE = 0.05
_IN_USE = (5, 32)  # Windows' codes: access denied, and sharing violation


def decode(raw: bytes, name: str) -> str:
    """With `\\n` line ends."""
    encoding = encoding_of(raw)
    if not encoding or "\0" in (text := raw.decode(encoding, "replace")):
        raise InputError(
            f"{name}: this is not a text file; if it is meant as one, save it as UTF-8"
        )
    return text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n")


def encoding_of(raw: bytes) -> str | None:
    """None for what is no text."""
    if b"\0" not in raw and raw.decode(errors="ignore").encode() == raw:
        return "utf-8"  # without the time of an import, which every launch would take
    import chardet

    found = chardet.detect(raw, include_encodings=_ENCODINGS)["encoding"]
    return found and codecs.lookup(found).name


def read_bytes(path: Path, most: int = -1) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(most)
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot be read: {reason(error)}") from error


def reason(error: Exception) -> str:
    """The operating system's message, without Python's errno prefix."""
    return getattr(error, "strerror", None) or str(error)


def patiently(change: Callable[[], object], seconds: float = PATIENCE) -> None:
    """Windows lets no one replace, move or delete a file while a virus scanner has it open."""
    for tries_left in reversed(range(1 + round(seconds / _PAUSE))):
        try:
            change()
            return
        except PermissionError as error:
            if getattr(error, "winerror", None) not in _IN_USE:
                raise
            if not tries_left:
                error.strerror = "another program seems to have it open; close that program"
                raise
        time.sleep(_PAUSE)


def write_atomically(path: Path, *parts: bytes | memoryview, patience: float = 2) -> None:
    """Replace `path` in one step, so that a crash or a full disk leaves the old file whole."""
    with drafting(path, patience) as file:
        file.writelines(parts)


def link_or_copy(file: Path, copy: Path) -> None:
    """A link is enough for a file that is replaced and never written over."""
    try:
        copy.unlink(missing_ok=True)
        os.link(file, copy)
    except OSError:  # some file systems have no links
        write_atomically(copy, read_bytes(file), patience=PATIENCE)


@contextmanager
def drafting(path: Path, patience: float = 2) -> Iterator[BinaryIO]:
    """A seekable draft, whose content goes to `path` only if the block ends without an error."""
    try:
        with _sending(path) if _is_stream(path) else _replacing(real_path(path), patience) as file:
            yield file
    except (OSError, ValueError) as error:
        raise WillError(f"{path}: cannot be written: {reason(error)}") from error


def descriptor_of(path: Path) -> int | None:
    """The open file that a name such as /dev/stdout or /dev/fd/3 stands for."""
    target = path.parent / path.readlink() if path.is_symlink() else path
    numbered = (each for each in (path, target) if each.name.isdecimal())
    return next((int(each.name) for each in numbered if same_path(each.parent, "/dev/fd")), None)


def _is_stream(path: Path) -> bool:
    """A pipe, a device or a file that the shell has opened is written to and never replaced."""
    is_special = path.exists() and not path.is_file() and not path.is_dir()
    return is_special or descriptor_of(path) is not None


@contextmanager
def _sending(path: Path) -> Iterator[BinaryIO]:
    with tempfile.TemporaryFile() as draft:
        yield draft
        draft.seek(0)
        descriptor = descriptor_of(path)  # opening it anew would empty a file behind `>>`
        stream = path.open("wb") if descriptor is None else os.fdopen(os.dup(descriptor), "wb")
        with stream:
            shutil.copyfileobj(draft, stream)


def _draft_for(path: Path) -> Path:
    return path.with_name(f".{uuid.uuid4().hex[:12]}{_DRAFT}")


@contextmanager
def _replacing(path: Path, patience: float) -> Iterator[BinaryIO]:
    if _is_read_only(path):
        raise PermissionError("it is read-only")
    draft, mode = _draft_for(path), 0o600 if path.exists() else 0o666
    try:
        with open(draft, "xb", opener=partial(os.open, mode=mode)) as file:
            _copy_access(path, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        patiently(partial(draft.replace, path), patience)
    finally:
        with suppress(OSError):
            draft.unlink()


def _copy_access(path: Path, draft: Path) -> None:
    """The owner, group, mode and ACL, as far as the disk and the user's rights allow."""
    with suppress(OSError):
        old = path.stat()
        if sys.platform != "win32":
            for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
                with suppress(OSError):
                    os.chown(draft, owner, group)
        if draft.stat().st_gid == old.st_gid:
            shutil.copystat(path, draft)
        else:  # another group must not gain the old one's rights
            draft.chmod(stat.S_IMODE(old.st_mode) & ~stat.S_IRWXG)


def _is_read_only(path: Path) -> bool:
    """The mode is asked too, since root has access to everything."""
    return path.exists() and not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222)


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
        if _is_read_only(path):
            raise InputError(f"{path} is read-only; name another file")
        if not _is_stream(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            probe = _draft_for(real_path(path))
            probe.touch(exist_ok=False)
            probe.unlink()
    except (OSError, ValueError) as error:
        raise InputError(
            f"{path}: cannot write in {path.parent}: {reason(error)}; choose another folder"
        ) from error


def real_path(path: Path | str) -> Path:
    """Unlike `Path.resolve`, it accepts a loop of links."""
    return Path(os.path.realpath(path))


def same_path(first: Path | str | None, second: Path | str | None) -> bool:
    """Whether both are given and name one file, by any link or spelling. It need not exist."""
    if not first or not second:
        return False
    with suppress(OSError, ValueError):
        one, other = Path(first).stat(), Path(second).stat()
        if one.st_ino:  # some network disks number no files
            return os.path.samestat(one, other)
    try:
        return real_path(first) == real_path(second)
    except (OSError, ValueError):
        return False
