"""Samples that are decoded only when they are read, and never all held in memory."""

from __future__ import annotations

import math
import shutil
import tempfile
import threading
import weakref
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import IO, Any

import numpy as np

from will.base.arrays import Array
from will.base.cache import cache_dir
from will.data import fingerprints
from will.data.keyed_cache import KEY_BYTES, digest

_SKETCH = (12, 12, 3)
SUMMARY = np.dtype(
    [("digest", f"V{KEY_BYTES}"), ("crc", "<u4"), ("fingerprint", "<u8"), ("sketch", "u1", _SKETCH)]
)
"""What is known of a sample without decoding it."""


def summarise(sample: Array) -> tuple[bytes, int, int, Array]:
    white = 1 if sample.dtype == np.uint8 else 255
    sketch = (white * _sketch(sample)).round().clip(0, 255)
    return digest(sample), zlib.crc32(sample), int(fingerprints.of_rows(sample[None])[0]), sketch


def sketches(samples: Array, indices: Array) -> Array:
    """A tiny colour copy of each of these images, for an array or for lazy samples."""
    if isinstance(samples, LazySamples):
        return samples.summaries["sketch"][indices].astype(np.float32)
    return np.array([_sketch(samples[at]) for at in indices], np.float32)


def _sketch(image: Array) -> Array:
    for axis, cells in enumerate(_SKETCH[:2]):
        starts = np.arange(cells) * image.shape[axis] // cells
        counts = np.diff(starts, append=image.shape[axis]).clip(1)
        sums = np.add.reduceat(image, starts, axis, np.float32)
        image = sums / counts.reshape(-1, *[1] * (2 - axis))
    return image[..., :3] if image.shape[2] >= 3 else np.broadcast_to(image[..., :1], _SKETCH)


def digests(samples: Array) -> list[bytes]:
    """Of each sample's content, for an array or for lazy samples."""
    if isinstance(samples, LazySamples):
        return samples.summaries["digest"].tolist()
    return [digest(sample) for sample in samples]


class Decoded:
    """Decodes each of `count` samples once. They wait in a file that vanishes with the process."""

    def __init__(
        self,
        count: int,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        decode: Callable[[Sequence[int]], Array],
    ) -> None:
        self.shape, self.dtype, self._decode = shape, dtype, decode
        self._size, self._held = math.prod(shape) * dtype.itemsize, np.zeros(count, bool)
        self._file: IO[bytes] | None = None
        self._has_room = True
        self._lock = threading.Lock()  # replicas read at once

    def keep(self, numbers: Sequence[int], samples: Array) -> None:
        """Without room on the disk, they are decoded again when they are needed."""
        with self._lock, suppress(OSError):
            if self._has_room:
                self._has_room = False  # unless all goes well
                self._file = self._file or self._new_file()
                for number, sample in zip(numbers, samples, strict=True):
                    self._file.seek(number * self._size)
                    self._held[number] = self._file.write(sample.tobytes()) == self._size
                self._has_room = True

    def read(self, numbers: Array) -> Array:
        samples = np.empty((len(numbers), *self.shape), self.dtype)
        with self._lock:
            held = self._held[numbers]
            for at in np.flatnonzero(held):
                assert self._file is not None
                self._file.seek(int(numbers[at]) * self._size)
                samples[at] = np.frombuffer(self._file.read(self._size), self.dtype).reshape(
                    self.shape
                )
        if missing := numbers[~held].tolist():
            samples[~held] = decoded = self._decode(missing)
            self.keep(missing, decoded)
        return samples

    def _new_file(self) -> IO[bytes]:
        folder = cache_dir()
        folder.mkdir(parents=True, exist_ok=True)
        if shutil.disk_usage(folder).free < 2 * len(self._held) * self._size:
            raise OSError("checkpoints need the room more")
        file = tempfile.TemporaryFile(buffering=0, dir=folder)  # noqa: SIM115 - closed below
        weakref.finalize(self, file.close)
        return file


class Lazy(ABC):
    """Stands in for an (N, H, W, C) array. Indexing its first axis gives a real one."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    ndim = 4

    @abstractmethod
    def __getitem__(self, index: int | slice | Array) -> Array: ...

    @abstractmethod
    def subset(self, index: slice | Array) -> Lazy: ...

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)


class LazySamples(Lazy):
    """Images: bytes, or floats if they are deep."""

    def __init__(self, source: Decoded, numbers: Array, summaries: Array) -> None:
        self._source, self._numbers, self.summaries = source, numbers, summaries
        self.shape, self.dtype = (len(numbers), *source.shape), source.dtype

    def __getitem__(self, index: int | slice | Array) -> Array:
        numbers = self._numbers[index]
        return self._source.read(numbers) if numbers.ndim else self._source.read(numbers[None])[0]

    def subset(self, index: slice | Array) -> LazySamples:
        return LazySamples(self._source, self._numbers[index], self.summaries[index])

    def crc32(self, checksum: int) -> int:
        """`zlib.crc32` of all the samples, from each one's own. A CRC is linear in its start."""
        zeros = bytes(math.prod(self.shape[1:]) * self.dtype.itemsize)
        of_zeros = zlib.crc32(zeros)
        for own in self.summaries["crc"].tolist():
            checksum = own ^ of_zeros ^ zlib.crc32(zeros, checksum)
        return checksum
