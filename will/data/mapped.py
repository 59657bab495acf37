"""Maps a user's large array file, and notices if it is rewritten while in use.

Touching a mapping beyond the end of its file kills the process. So samples are fetched with `take`,
which reads them from the file.
"""

import mmap
import os
import weakref
from pathlib import Path

import numpy as np

from will.base.arrays import Array
from will.errors import InputError

_LONGEST_READ = 1 << 30  # beyond that, the system may read only a part


class _Mapping(mmap.mmap):
    path: Path
    descriptor: int
    address: int
    state: tuple[int, int]

    def present_state(self) -> tuple[int, int]:
        found = os.fstat(self.descriptor)
        return found.st_size, found.st_mtime_ns

    def require_unchanged(self) -> None:
        if self.present_state() != self.state:
            raise InputError(
                f"{self.path}: it was rewritten while will was using it. Checkpoints saved so far "
                "are whole; start again once the file is complete"
            )


def map_input(path: Path, offset: int, size: int) -> Array:
    with path.open("rb") as file:
        mapping = _Mapping(file.fileno(), 0, access=mmap.ACCESS_READ)
        mapping.path, mapping.descriptor = path, os.dup(file.fileno())
    weakref.finalize(mapping, os.close, mapping.descriptor)
    whole = np.ndarray(len(mapping), np.uint8, mapping)
    mapping.address, mapping.state = whole.ctypes.data, mapping.present_state()
    return whole[offset : offset + size]


def take(samples: Array, indices: Array | slice) -> Array:
    """`samples[indices]`, read from the file if `samples` is mapped."""
    if (mapping := _mapping_of(samples)) is None:
        return samples[indices]
    mapping.require_unchanged()
    chosen = np.arange(*indices.indices(len(samples))) if isinstance(indices, slice) else indices
    step, *strides = samples.strides
    reach = zip(samples.shape[1:], strides, strict=True)
    span = sum((side - 1) * stride for side, stride in reach) + samples.itemsize
    # Windows lacks preadv, but it also lets no one shorten a mapped file.
    if hasattr(os, "preadv") and span <= step and len(chosen):
        rows = np.empty((len(chosen), span), np.uint8)
        start = samples.ctypes.data - mapping.address
        is_run = span == step and rows.nbytes < _LONGEST_READ and (np.diff(chosen) == 1).all()
        for row, index in zip(
            [rows] if is_run else rows, np.asarray(chosen).tolist(), strict=False
        ):
            os.preadv(mapping.descriptor, [row.data], start + index * step)
        shape = (len(rows), *samples.shape[1:])
        taken = np.ndarray(shape, samples.dtype, rows, strides=(span, *strides))
    else:
        taken = samples[chosen]
    mapping.require_unchanged()
    return taken


def require_unchanged(samples: Array) -> None:
    if (mapping := _mapping_of(samples)) is not None:
        mapping.require_unchanged()


def is_mapped(samples: Array) -> bool:
    return _mapping_of(samples) is not None


def _mapping_of(samples: object) -> _Mapping | None:
    while isinstance(samples, np.ndarray):
        samples = samples.base
    return samples if isinstance(samples, _Mapping) else None
