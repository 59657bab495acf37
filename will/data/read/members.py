"""Finds the files that are read along with a data file or folder, without decoding them."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from will.base.files import same_path
from will.base.log import Notices
from will.data.media.kinds import medium_of
from will.data.options import DataOptions
from will.data.read.arrays.cifar import find_cifar
from will.data.read.arrays.idx import find_idx, labels_beside
from will.data.read.folders import files_under
from will.data.read.formats import read
from will.data.read.request import Request
from will.errors import InputError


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
    table = read(source, None, Request(DataOptions(), Notices(lambda _: None), "predict"))
    columns = (
        each for each in table.columns if each.declared != "array" and not each.holds_numbers()
    )
    return [table.locate(text) for each in columns for text in each.texts()[0]]
