"""IDX files, the format of MNIST, gzipped or not."""

import gzip
import math
import zlib
from pathlib import Path
from typing import BinaryIO, cast

import numpy as np

from will.devices import Array
from will.errors import InputError

_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_GZIP = b"\x1f\x8b"
_BEST_DEFLATE_RATIO = 1032
_CHUNK = 1 << 20
MNIST_PARTS = {"train": "train", "test": "t10k"}


def read_idx(path: Path) -> Array:
    try:
        with path.open("rb") as file:
            zipped = file.read(2) == _GZIP
            file.seek(0)
            room = path.stat().st_size * (_BEST_DEFLATE_RATIO if zipped else 1)
            return _read(cast(BinaryIO, gzip.open(file)) if zipped else file, room)
    except (ValueError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path}: {error}; download or copy the file again") from error
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error


def _read(file: BinaryIO, room: int) -> Array:
    magic = file.read(4)
    if len(magic) < 4 or magic[:2] != b"\0\0" or magic[2] not in _TYPES or not 0 < magic[3] <= 4:
        page = magic.lstrip().startswith(b"<")
        raise ValueError("this is a web page, not an IDX file" if page else "this is no IDX file")
    header = file.read(4 * magic[3])
    shape = [int.from_bytes(header[at : at + 4]) for at in range(0, 4 * magic[3], 4)]
    dtype = np.dtype(_TYPES[magic[2]])
    size = math.prod(shape) * dtype.itemsize
    cut_short = ValueError(f"it is cut short: its header promises {size:,} bytes")
    if len(header) < 4 * magic[3] or size > room:
        raise cut_short
    values = np.empty(size, np.uint8)
    for start in range(0, size, _CHUNK):  # in pieces, so that the data is never held twice
        chunk = file.read(min(_CHUNK, size - start))
        if len(chunk) < min(_CHUNK, size - start):
            raise cut_short
        values[start : start + _CHUNK] = np.frombuffer(chunk, np.uint8)
    if file.read(1):
        raise ValueError(f"it is longer than the {size:,} bytes that its header promises")
    return values.view(dtype).reshape(shape)


def find_mnist(folder: Path, part: str) -> tuple[Path, Path] | None:
    """The images and labels of `train` or `test`, under any of their usual names."""
    files = sorted(filter(Path.is_file, folder.iterdir())) if folder.is_dir() else []
    names = {f.name.lower().removesuffix(".gz").replace(".", "-"): f for f in reversed(files)}
    images = names.get(f"{MNIST_PARTS[part]}-images-idx3-ubyte")
    labels = names.get(f"{MNIST_PARTS[part]}-labels-idx1-ubyte")
    return (images, labels) if images and labels else None
