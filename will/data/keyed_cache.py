"""Keeps rows that are slow to make in the cache folder, each under a digest of its source.

A cache is a folder of files that only grow. Each process appends to a file of its own, and each
record holds a key, a row and a checksum. So runs may share a cache, a kill loses one record at
most, and adding rows costs nothing for those that are there.
"""

import hashlib
import time
import uuid
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from will.base.arrays import Array
from will.base.cache import cache_dir
from will.base.files import reason
from will.base.log import Notices

KEY_BYTES = 16
_CHECKSUM_BYTES = 4
_KEPT_FOR = 30 * 24 * 3600  # seconds since a file was last of use


def digest(*parts: str | Array) -> bytes:
    hashed = hashlib.blake2b(digest_size=KEY_BYTES)
    for part in parts:
        is_text = isinstance(part, str)
        hashed.update(part.encode(errors="backslashreplace") if is_text else _bytes_of(part))
    return hashed.digest()


class KeyedCache:
    """`recipe` states all that decides a row, but for its key. `kind` names the rows."""

    def __init__(self, kind: str, recipe: str, notices: Notices) -> None:
        self._kind, self._notices = kind, notices
        self._folder = cache_dir() / kind / digest(recipe).hex()
        self._seed = zlib.crc32(digest(recipe))  # so that another cache's record never passes
        self._own: Path | None = None
        self._writable = True

    def read(self, keys: Sequence[bytes], rows: Array) -> Array:
        """Fill in the rows that the cache holds, and return the indices of the others."""
        wanted: dict[bytes, list[int]] = {}
        for at, key in enumerate(keys):
            wanted.setdefault(key, []).append(at)
        damaged: dict[bytes, Path] = {}
        for file in _listed(self._folder):
            before = len(wanted)
            for record in _records(file, KEY_BYTES + rows[:1].nbytes + _CHECKSUM_BYTES):
                if (key := record[:KEY_BYTES]) not in wanted:
                    continue
                if self._sealed(record[:-_CHECKSUM_BYTES]) == record:
                    row = np.frombuffer(record[KEY_BYTES:-_CHECKSUM_BYTES], rows.dtype)
                    rows[wanted.pop(key)] = row.reshape(rows.shape[1:])
                else:
                    damaged[key] = file
            if len(wanted) < before:
                with suppress(OSError):
                    file.touch()
        for key in damaged.keys() & wanted.keys():
            self._notices.notice(f"the cache file {damaged[key]} is damaged; making its rows again")
        return np.array(sorted(at for places in wanted.values() for at in places), np.intp)

    def add(self, keys: Sequence[bytes], rows: Array) -> None:
        if not self._writable:
            return
        records = [self._sealed(key + row.tobytes()) for key, row in zip(keys, rows, strict=True)]
        try:
            if self._own is None:
                _remove_unused(self._folder.parent)
                self._folder.mkdir(parents=True, exist_ok=True)
                self._own = self._folder / f"{uuid.uuid4().hex[:12]}.records"
            with self._own.open("ab") as file:
                file.writelines(records)
        except OSError as error:
            self._writable = False
            self._notices.notice(
                f"the cache {self._folder.parent} cannot be written ({reason(error)}), so each "
                f"run works out its {self._kind} again; WILL_CACHE_DIR names another folder"
            )

    def _sealed(self, content: bytes) -> bytes:
        return content + zlib.crc32(content, self._seed).to_bytes(_CHECKSUM_BYTES, "little")


def _bytes_of(values: Array) -> memoryview:
    return np.ascontiguousarray(values).reshape(-1).view(np.uint8).data


def _listed(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except OSError:
        return []


def _records(path: Path, size: int) -> Iterator[bytes]:
    with suppress(OSError), path.open("rb") as file:
        while len(record := file.read(size)) == size:
            yield record


def _remove_unused(root: Path) -> None:
    def is_old(path: Path) -> bool:
        return time.time() - path.stat().st_mtime > _KEPT_FOR

    for folder in _listed(root):
        with suppress(OSError):
            for file in filter(is_old, folder.glob("*.records")):
                file.unlink()
            if is_old(folder):
                folder.rmdir()  # fails unless it is empty
