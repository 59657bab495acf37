"""Room for samples: in memory, in a mapped file, or made only when they are read."""

from __future__ import annotations

import math
import os
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import DTypeLike

from will.base.arrays import Array
from will.base.cache import cache_dir
from will.data.mapped import map_input
from will.data.mapped import take as take
from will.errors import InputError

MOST_IN_MEMORY = 256 << 20
_PIECE = 4 << 20


class Lazy(ABC):
    """Stands in for an array of samples. Indexing its first axis gives a real one."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]

    @abstractmethod
    def read(self, indices: Array) -> Array: ...

    def __getitem__(self, index: int | slice | Array) -> Array:
        if isinstance(index, slice):
            return self.read(np.arange(*index.indices(len(self))))
        return self.read(np.asarray(index)) if np.ndim(index) else self.read(np.array([index]))[0]

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)


class Rows(Lazy):
    """Some samples of an array, without a copy."""

    def __init__(self, source: Array, rows: Array) -> None:
        self.source, self.rows = source, rows
        self.shape, self.dtype = (len(rows), *source.shape[1:]), source.dtype

    def read(self, indices: Array) -> Array:
        return take(self.source, self.rows[indices])


class Joined(Lazy):
    """The samples of several arrays, one array after another."""

    def __init__(self, parts: Sequence[Array]) -> None:
        self._parts, self._starts = parts, np.cumsum([0, *map(len, parts)])
        self.shape, self.dtype = (int(self._starts[-1]), *parts[0].shape[1:]), parts[0].dtype

    def read(self, indices: Array) -> Array:
        samples = np.empty((len(indices), *self.shape[1:]), self.dtype)
        owners = self._starts.searchsorted(indices, "right") - 1
        for at in np.unique(owners):
            samples[owners == at] = take(self._parts[at], indices[owners == at] - self._starts[at])
        return samples


def select(samples: Array, indices: Array) -> Array:
    """Some samples: a copy if that is small, and else a view."""
    if isinstance(samples, Rows):
        return Rows(samples.source, samples.rows[indices])
    is_small = len(indices) * _bytes_each(samples) <= _PIECE and not isinstance(samples, Lazy)
    return take(samples, indices) if is_small else Rows(samples, indices)


def source_of(samples: Array) -> tuple[Array, Array]:
    """The array that holds these samples, and their places in it."""
    if isinstance(samples, Rows):
        return samples.source, samples.rows
    return samples, np.arange(len(samples))


def allocate(shape: Sequence[int], dtype: DTypeLike) -> Array:
    """An array of zeros. A large one lives in a file that vanishes with the process."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size <= MOST_IN_MEMORY:
        return np.zeros(shape, dtype)
    for folder in (cache_dir(), Path(tempfile.gettempdir())):
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryFile(dir=folder) as file:
                return _mapped(file, folder, size).view(dtype).reshape(shape)
    raise InputError(
        f"the data needs {size / 1e9:.1f} GB, and {cache_dir()} has no such room; "
        "set WILL_CACHE_DIR to a folder on a larger disk"
    )


def padded_together(views: Sequence[Array]) -> Array:
    """(1, H, W, C) samples as one array, padded with NaN to the longest."""
    (_, height, _, channels), longest = views[0].shape, max(view.shape[2] for view in views)
    dtype = np.result_type(np.float32, *{view.dtype for view in views})
    x = allocate((len(views), height, longest, channels), dtype)
    for row, view in zip(x, views, strict=True):
        row[:, : view.shape[2]], row[:, view.shape[2] :] = view[0], np.nan
    return x


def _mapped(file: IO[bytes], folder: Path, size: int) -> Array:
    """Maps a file after claiming its room, since a write on a full disk kills the process."""
    if shutil.disk_usage(folder).free < size:
        raise OSError(0, "No space left on device")
    if hasattr(os, "posix_fallocate"):
        os.posix_fallocate(file.fileno(), 0, size)
    return np.asarray(np.memmap(file, np.uint8, "r+", shape=size))


def read_input(path: Path, offset: int, size: int) -> Array:
    """Bytes that a user's file is known to hold. It may be rewritten at any time."""
    if size <= MOST_IN_MEMORY:
        return np.fromfile(path, np.uint8, size, offset=offset)
    return map_input(path, offset, size)


def pieces(samples: Array) -> Iterator[slice]:
    """Slices that are small enough to copy, so that a whole set is never copied at once."""
    step = max(1, _PIECE // max(1, _bytes_each(samples)))
    return (slice(at, at + step) for at in range(0, len(samples), step))


def _bytes_each(samples: Array) -> int:
    return math.prod(samples.shape[1:]) * samples.dtype.itemsize
