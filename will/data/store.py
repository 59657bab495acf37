"""The cache of what is slow to make: decoded images and sound, and frozen layers' features.

Each process appends rows to a file of its own, and their keys and checksums to an index beside it.
So runs may share the cache, a kill loses only the last rows, and adding rows moves no others.
"""

from __future__ import annotations

import hashlib
import os
import stat
import threading
import time
import uuid
import weakref
import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO

import numpy as np

from will.base.arrays import Array
from will.base.cache import cache_dir
from will.base.files import reason
from will.base.log import Notices
from will.data.storage import Lazy, pieces, source_of, take

_ENTRY = np.dtype([("key", "<u8"), ("start", "<u8"), ("size", "<u8"), ("crc", "<u4")])
_SECOND = 10**9
_TICK = _SECOND // 50  # nanoseconds; a disk's clock may advance only every 10 ms
_KEPT_FOR = 30 * 24 * 3600  # seconds since a file was last opened
_AT_ONCE = 1 << 14


def digest(*parts: str | Array) -> int:
    hashed = hashlib.sha256()  # processors have instructions for it
    for part in parts:
        is_text = isinstance(part, str)
        hashed.update(part.encode(errors="backslashreplace") if is_text else _bytes_of(part))
    return int.from_bytes(hashed.digest()[:8])


def file_fingerprints(paths: Iterable[str]) -> Array:
    """For each file, a key that changes whenever its name comes to hold other content."""
    here = str(Path.cwd())
    return np.fromiter((_fingerprint(os.path.join(here, path)) for path in paths), np.uint64)  # noqa: PTH118 - a Path costs more


def _fingerprint(path: str) -> int:
    try:
        return digest(f"{path} {_state(path)}")
    except (OSError, ValueError):
        return digest(path)


def _state(path: str) -> str:
    """A file's inode and times, or a hash of its content where those cannot be trusted."""
    found = os.stat(path)  # noqa: PTH116 - a Path costs more than the call
    # Windows gives the time of creation, and FAT or an old network disk only whole seconds.
    tells_versions = os.name != "nt" and found.st_ctime_ns % _SECOND
    if not (found.st_ino and tells_versions) and stat.S_ISREG(found.st_mode):
        with open(path, "rb") as file:  # noqa: PTH123 - as above
            return hashlib.file_digest(file, "sha256").hexdigest()
    if abs(age := time.time_ns() - found.st_ctime_ns) < _TICK:
        time.sleep((_TICK - age) / _SECOND)  # a change within the same tick would leave no trace
    return f"{found.st_ino} {found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}"


class Store:
    """Rows by key. `kind` names them, and `recipe` states all that decides a row but its key."""

    def __init__(self, kind: str, recipe: str, notices: Notices) -> None:
        self.kind, self.recipe, self.notices = kind, recipe, notices
        self._folder = cache_dir() / kind / f"{(key := digest(recipe)):016x}"
        self._seed = key >> 32  # so that another recipe's row never passes its checksum
        self._opened, self._lock = ExitStack(), threading.Lock()  # replicas read at once
        weakref.finalize(self, self._opened.close)
        self._files: list[IO[bytes]] = []
        self._entries, self._file_of = np.zeros(0, _ENTRY), np.zeros(0, np.intp)
        self._unsorted: list[tuple[int, Array]] = []
        self._own: tuple[IO[bytes], IO[bytes]] | None = None
        self._failed = self._has_looked = False

    def lacks(self, keys: Array) -> Array:
        """The places of the keys that it has no row for."""
        with self._lock:
            return np.flatnonzero(self._places(keys) < 0)

    def fill(self, keys: Array, rows: Sequence[Array] | Array) -> Array:
        """Reads each key's row into a contiguous array. Returns the places of those it lacks."""
        with self._lock:
            places = self._places(keys)
            found = np.flatnonzero(places >= 0)
            for some in np.split(found, range(_AT_ONCE, len(found), _AT_ONCE)):
                entries, files = self._entries[places[some]].tolist(), self._file_of[places[some]]
                for at, (_, start, size, crc), number in zip(
                    some.tolist(), entries, files.tolist(), strict=True
                ):
                    file = self._files[number]
                    row = rows[at : at + 1] if isinstance(rows, np.ndarray) else rows[at]
                    file.seek(min(start, 1 << 60))
                    if file.readinto(row) != size or zlib.crc32(row.data, self._seed) != crc:
                        places[at] = -1
                        self.notices.notice(
                            f"the cache file {file.name} is damaged; making its rows again"
                        )
            return np.flatnonzero(places < 0)

    def add(self, keys: Array, rows: Sequence[Array] | Array) -> None:
        contents = list(map(_bytes_of, rows))
        entries = np.zeros(len(keys), _ENTRY)
        entries["key"], entries["size"] = keys, list(map(len, contents))
        entries["crc"] = [zlib.crc32(each, self._seed) for each in contents]
        with self._lock:
            try:
                if len(keys) and self.is_writable():
                    self._append(entries, contents)
            except OSError as error:
                self._give_up(error)

    def is_writable(self) -> bool:
        self._look()
        try:
            if self._own is None and not self._failed:
                _remove_unused(self._folder.parent)
                self._folder.mkdir(parents=True, exist_ok=True)
                # By its name a later file comes later, so that its rows replace damaged ones.
                index = self._folder / f"{time.time_ns():x}-{uuid.uuid4().hex[:8]}.index"
                rows, keys = (
                    p.open("xb", buffering=0) for p in (index.with_suffix(".rows"), index)
                )
                self._own = self._opened.enter_context(rows), self._opened.enter_context(keys)
                self._open(index)
        except OSError as error:
            self._give_up(error)
        return not self._failed

    def _append(self, entries: Array, contents: list[memoryview]) -> None:
        assert self._own is not None
        rows, index = self._own
        entries["start"] = rows.tell() + entries["size"].cumsum() - entries["size"]
        for file, content in ((rows, b"".join(contents)), (index, entries.tobytes())):
            if file.write(content) != len(content):
                raise OSError(0, "No space left on device")
        self._unsorted.append((len(self._files) - 1, entries))

    def _give_up(self, error: OSError) -> None:
        self._failed = True
        self.notices.notice(
            f"the cache {self._folder.parent} cannot be written ({reason(error)}), so each run "
            f"works out its {self.kind} again; WILL_CACHE_DIR names another folder"
        )

    def _look(self) -> None:
        """Reads the others' indexes when first needed, as those of a large cache are long."""
        if not self._has_looked:
            self._has_looked = True
            with suppress(OSError):
                for index in sorted(self._folder.glob("*.index")):
                    with suppress(OSError):
                        self._open(index)

    def _open(self, index: Path) -> None:
        content = index.read_bytes()
        self._files.append(self._opened.enter_context(index.with_suffix(".rows").open("rb")))
        entries = np.frombuffer(content, _ENTRY, len(content) // _ENTRY.itemsize)
        self._unsorted.append((len(self._files) - 1, entries))
        with suppress(OSError):
            index.touch()

    def _places(self, keys: Array) -> Array:
        """Each key's place among the entries, or -1."""
        self._look()
        if self._unsorted:
            entries = np.concatenate([self._entries, *(each for _, each in self._unsorted)])
            files = (np.full(len(each), number) for number, each in self._unsorted)
            order = np.argsort(entries["key"], kind="stable")
            self._entries, self._file_of = entries[order], np.hstack([self._file_of, *files])[order]
            self._keys, self._unsorted = self._entries["key"].copy(), []
        if not len(self._entries):
            return np.full(len(keys), -1)
        places = self._keys.searchsorted(keys, "right") - 1
        return np.where(self._keys[places] == keys, places, -1)


class Stored(Lazy):
    """Samples that stay in a store. `remake` gives those that it has lost, by their indices."""

    def __init__(
        self, store: Store, keys: Array, example: Array, remake: Callable[[Array], Array]
    ) -> None:
        self.store, self.keys, self._remake = store, keys, remake
        self.shape, self.dtype = (len(keys), *example.shape), example.dtype

    def read(self, indices: Array) -> Array:
        samples = np.empty((len(indices), *self.shape[1:]), self.dtype)
        if len(lost := self.store.fill(self.keys[indices], samples)):
            samples[lost] = self._remake(indices[lost])
            self.store.add(self.keys[indices[lost]], samples[lost])
        return samples


def of_each(samples: Array, kind: str, compute: Callable[[Array], Array]) -> Array:
    """A small value for each sample. It is cached if the samples are, to save reading them."""
    source, rows = source_of(samples)
    if not isinstance(source, Stored):
        return np.concatenate([compute(take(samples, each)) for each in pieces(samples)])
    store, keys = Store(kind, source.store.recipe, source.store.notices), source.keys[rows]
    values = compute(np.zeros((1, *source.shape[1:]), source.dtype)).repeat(len(keys), axis=0)
    lacking = store.fill(keys, values)
    for some in (lacking[each] for each in pieces(samples) if each.start < len(lacking)):
        values[some] = compute(samples[some])
        store.add(keys[some], values[some])
    return values


def _bytes_of(values: Array) -> memoryview:
    return np.ascontiguousarray(values).reshape(-1).view(np.uint8).data


def _remove_unused(root: Path) -> None:
    for index in root.glob("*/*.index"):
        with suppress(OSError):
            if time.time() - index.stat().st_mtime > _KEPT_FOR:
                index.unlink()
                index.with_suffix(".rows").unlink()
                index.parent.rmdir()  # fails unless it is empty
