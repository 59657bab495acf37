"""Keeps rows of bytes that are slow to make, such as decoded images, in the cache folder.

A cache file holds the rows, a stamp for each, and a checksum. It appears whole or not at all, and
is never changed, so runs may share it.
"""

import hashlib
import os
import stat
import time
import uuid
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from will.base.arrays import Array
from will.base.cache import cache_dir
from will.base.log import Notices
from will.data.storage import allocate, map_new, pieces, read_block

_STAMP, _CHECKSUM = 8, 4
_DAY = 24 * 3600
_KEPT_FOR = {".rows": 30 * _DAY, ".part": _DAY}
_SECOND = 10**9
_TICK = _SECOND // 50  # nanoseconds; a disk's clock may advance only every 10 ms

Maker = Callable[[Array, Array], list[int]]
"""Fills in the rows with the given indices, and returns those that it could not make."""


def stamp(path: str) -> int:
    """A fingerprint that changes whenever the name comes to hold other content."""
    try:
        state = _state(path)
    except (OSError, ValueError):
        state = ""
    return int(_digest(f"{path} {state}"), 16) | 1


def _state(path: str) -> str:
    """The inode tells files apart, and the ctime their versions. Failing those, the content."""
    found = os.stat(path)  # noqa: PTH116 - a Path costs more than the call
    # Windows gives the time of creation, and FAT or an old network disk only whole seconds.
    tells_versions = os.name != "nt" and found.st_ctime_ns % _SECOND
    if not (found.st_ino and tells_versions) and stat.S_ISREG(found.st_mode):
        with open(path, "rb") as file:  # noqa: PTH123 - as above
            return hashlib.file_digest(file, "sha256").hexdigest()
    if abs(age := time.time_ns() - found.st_ctime_ns) < _TICK:
        time.sleep((_TICK - age) / _SECOND)  # a change within the same tick would leave no trace
    return f"{found.st_ino} {found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}"


def cached_rows(key: str, stamps: Array, width: int, make: Maker, notices: Notices) -> Array:
    """(len(stamps), width) bytes. Rows that the cache under `key` holds are not made again."""
    path = cache_dir() / "data" / f"{_digest(f'{key} {width}')}.rows"
    old_rows, old_stamps = _read(path, width, notices)
    if np.array_equal(old_stamps, stamps):
        return old_rows
    size = len(stamps) * (width + _STAMP) + _CHECKSUM
    draft = path.with_suffix(f".{uuid.uuid4().hex[:8]}.part")
    try:
        try:
            block = _begin(draft, size)
        except OSError as error:
            notices.notice(
                f"the cache {path.parent} cannot be written ({error.strerror}), so the data is "
                "decoded again in each run; WILL_CACHE_DIR names another folder"
            )
            block = allocate([size], np.uint8)
        rows, new_stamps = _parts(block, width)
        missing = _reuse(old_rows, old_stamps, rows, stamps)
        del old_rows, old_stamps  # Windows replaces no file that is mapped
        new_stamps[:] = stamps
        new_stamps[make(rows, missing)] = 0
        block[-_CHECKSUM:] = _checksum(block)
        if not os.path.isfile(draft):  # noqa: PTH113 - Path.is_file raises without permission
            return rows
        del block, rows, new_stamps
        return _parts(_publish(draft, path, size), width)[0]
    finally:
        with suppress(OSError):
            draft.unlink()


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="backslashreplace"), digest_size=_STAMP).hexdigest()


def _checksum(block: Array) -> Array:
    return np.array([zlib.crc32(block[:-_CHECKSUM])], "<u4").view(np.uint8)


def _parts(block: Array, width: int) -> tuple[Array, Array]:
    count = len(block) // (width + _STAMP)
    rows, stamps = block[: count * width], block[count * width : count * (width + _STAMP)]
    return rows.reshape(count, width), stamps.view("<u8")


def _read(path: Path, width: int, notices: Notices) -> tuple[Array, Array]:
    with suppress(OSError, ValueError):
        block = read_block(path, 0, path.stat().st_size)
        if np.array_equal(block[-_CHECKSUM:], _checksum(block)):
            with suppress(OSError):
                path.touch()
            return _parts(block, width)
        notices.notice(f"the cache file {path} is damaged; making it again")
    return _parts(np.zeros(0, np.uint8), width)


def _begin(draft: Path, size: int) -> Array:
    draft.parent.mkdir(parents=True, exist_ok=True)
    for file in draft.parent.iterdir():
        with suppress(OSError):
            if time.time() - file.stat().st_mtime > _KEPT_FOR.get(file.suffix, np.inf):
                file.unlink()
    try:
        with draft.open("x+b") as opened:
            return map_new(opened, draft.parent, size)
    except OSError:
        draft.unlink(missing_ok=True)
        raise


def _reuse(old_rows: Array, old_stamps: Array, rows: Array, stamps: Array) -> Array:
    """Copy the rows that have not changed, and return the indices of the others."""
    _, old, new = np.intersect1d(old_stamps, stamps, return_indices=True)
    order = np.argsort(new)
    old, new = old[order], new[order]
    for piece in pieces(rows[: len(new)]):
        rows[new[piece]] = old_rows[old[piece]]
    return np.setdiff1d(np.arange(len(rows)), new)


def _publish(draft: Path, path: Path, size: int) -> Array:
    """Another run may replace `path` at any time, so the draft is opened before it is renamed."""
    block = read_block(draft, 0, size)
    with suppress(OSError):
        draft.replace(path)
        return block
    del block  # Windows renames no file that is mapped
    with suppress(OSError):
        draft = draft.replace(path)
    return read_block(draft, 0, size)
