"""The binary files of CIFAR-10 and CIFAR-100: one or two labels, then 3 x 32 x 32 bytes."""

from pathlib import Path

import numpy as np

from will.base.arrays import Array
from will.data.read.request import Request
from will.data.read.streams import Malformed, opened
from will.data.storage import allocate, read_input
from will.data.table import Table

_IMAGE = (3, 32, 32)
_BYTES = 3 * 32 * 32
_CLASSES = {1: (10,), 2: (20, 100)}
_NAME_FILES = {10: "batches.meta.txt", 20: "coarse_label_names.txt", 100: "fine_label_names.txt"}
_FILES = {"train": ("data_batch_*.bin", "train.bin"), "test": ("test_batch.bin", "test.bin")}


def cifar_records(path: Path) -> Array | None:
    """A CIFAR file's records, else None. It has no header, so size and labels identify it."""
    size = path.stat().st_size
    for labels, classes in _CLASSES.items():
        if size % (labels + _BYTES) == 0:
            records = read_input(path, 0, size).reshape(-1, labels + _BYTES)
            if (records[:, :labels] < classes).all():
                return records
    return None


def find_cifar(folder: Path, part: str) -> list[Path]:
    return sorted(file for pattern in _FILES.get(part, ()) for file in folder.glob(pattern))


def read_cifar(path: Path, files: list[Path], request: Request) -> Table:
    batches: list[Array] = []
    for file in files:
        with opened(file):
            records = cifar_records(file)
            if records is None or (batches and records.shape[1] != batches[0].shape[1]):
                raise Malformed("this is not a complete CIFAR file; download or copy it again")
            batches.append(records)
    records = batches[0]
    if len(batches) > 1:
        joined = allocate((sum(map(len, batches)), records.shape[1]), np.uint8)
        records = np.concatenate(batches, out=joined)
    classes = _CLASSES[records.shape[1] - _BYTES]
    column = 0 if request.hints.output_size == classes[0] else len(classes) - 1
    return Table.of_arrays(
        str(path),
        records[:, -_BYTES:].reshape(-1, *_IMAGE),
        records[:, column],
        class_names=_class_names(files[0].parent, classes[column]),
    )


def _class_names(folder: Path, count: int) -> list[str]:
    if not (folder / _NAME_FILES[count]).is_file():
        return []
    with opened(folder / _NAME_FILES[count]) as stream:
        names = stream.text(stream.encoding() or "utf-8").split()
    return names if len(set(names)) == len(names) == count else []
