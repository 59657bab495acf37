"""Finds the files that are read along with a data file or folder, without decoding them."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from will.base.files import decode, read_bytes, same_path
from will.base.log import Notices
from will.base.shape import Shape
from will.data.arrays.cifar import find_cifar
from will.data.arrays.idx import find_idx, labels_beside
from will.data.context import ReadRequest
from will.data.ends import Ends
from will.data.listings.files import medium_of
from will.data.listings.folders import files_under
from will.data.listings.lists import is_list, read_list
from will.data.options import DataOptions
from will.data.preprocessing import Preprocessing
from will.errors import InputError

_HEAD = 1 << 16


def is_member(file: Path, source: Path) -> bool:
    """Whether reading `source` may read `file`. A source that cannot be read has no members."""
    with suppress(InputError, OSError):
        if any(same_path(file, each) for each in _arrays_of(source)):
            return True
        # Walking a large folder is slow, and only an image or a recording could be found there.
        if medium_of(str(file)):
            return any(same_path(file, each) for each in _media_of(source))
    return False


def _arrays_of(source: Path) -> Iterator[Path | None]:
    if not source.is_dir():
        yield labels_beside(source)
        return
    for part in ("train", "test"):
        if images := find_idx(source, part):
            yield from (images, labels_beside(images))
        if batches := find_cifar(source, part):
            yield from (*batches, *source.glob("*.txt"))


def _media_of(source: Path) -> list[str]:
    if source.is_dir():
        return list(files_under(str(source)))
    ends, silent = Ends(Shape(2, 2, 1), Shape.flat(1)), Notices(lambda _: None)
    request = ReadRequest(
        DataOptions(), ends, silent, 1, Preprocessing(), "predict", only_names=True
    )
    name = str(source)
    if not (source.is_file() and is_list(source, decode(read_bytes(source, _HEAD), name), request)):
        return []
    return list(read_list(source, decode(read_bytes(source), name), request).names or ())
