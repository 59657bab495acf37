"""IDX files, the format of MNIST."""

from pathlib import Path

import numpy as np

from will.base.arrays import Array
from will.base.log import Notices
from will.data.read.streams import Malformed, Stream, opened
from will.data.storage import MOST_IN_MEMORY, allocate
from will.data.store import Store, file_fingerprints
from will.data.wording import listed
from will.errors import InputError

_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_PREFIXES = {"train": ("train",), "test": ("t10k", "test")}
_WORTH_CACHING = 4 << 20


def is_idx(head: bytes) -> bool:
    return len(head) >= 4 and head[:2] == b"\0\0" and head[2] in _TYPES and 0 < head[3] <= 4


def read_idx(path: Path) -> Array:
    with opened(path) as stream:
        return idx_array(stream, Notices())


def idx_array(stream: Stream, notices: Notices) -> Array:
    if not is_idx(stream.peek(4)):
        raise Malformed("this is not an IDX file")
    magic = stream.file.read(4)
    header = stream.file.read(4 * magic[3])
    if len(header) < 4 * magic[3]:
        raise Malformed("it is cut short within its header; download or copy it again")
    shape, dtype = np.frombuffer(header, ">u4").tolist(), np.dtype(_TYPES[magic[2]])
    size = stream.require_room(shape, dtype)
    if stream.start is not None or not _WORTH_CACHING <= size <= MOST_IN_MEMORY:
        return stream.array(shape, dtype)

    # Unzipping MNIST takes longer than all the rest of a launch.
    store, keys = Store("arrays", "", notices), file_fingerprints([str(stream.path)])
    block = allocate((1, size), np.uint8)
    if len(store.fill(keys, block)):
        stream.unpack(block[0])
        store.add(keys, block)
    return block.view(dtype).reshape(shape)


def find_idx(folder: Path, part: str) -> Path | None:
    """The images of `train` or `test`, under any of their usual names."""
    endings = tuple(f"{prefix}-images-idx3-ubyte" for prefix in _PREFIXES.get(part, ()))
    found = sorted(file for name, file in _files(folder).items() if name.endswith(endings))
    if len(found) > 1:
        raise InputError(
            f"{folder}: it holds {len(found)} IDX sets: {listed(file.name for file in found)}; "
            "name the images of one in train_data_file and test_data_file"
        )
    return found[0] if found else None


def find_mnist(folder: Path, part: str) -> tuple[Path, Path] | None:
    """Both the images and the labels."""
    images = find_idx(folder, part)
    labels = images and labels_beside(images)
    return (images, labels) if images and labels else None


def labels_beside(images: Path) -> Path | None:
    name = _plain_name(images)
    twin = name.replace("images", "labels").replace("idx3", "idx1")
    return _files(images.parent).get(twin) if twin != name else None


def _files(folder: Path) -> dict[str, Path]:
    files = sorted(filter(Path.is_file, folder.iterdir())) if folder.is_dir() else []
    return {_plain_name(file): file for file in reversed(files) if not file.name.startswith(".")}


def _plain_name(file: Path) -> str:
    return file.name.lower().removesuffix(".gz").replace(".", "-").replace("_", "-")
