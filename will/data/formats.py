"""Detects a data file's format from its content, and hands it to its reader."""

import codecs
import re
from contextlib import suppress
from pathlib import Path

from will.base.arrays import Array
from will.data.arrays.cifar import cifar_records, find_cifar, read_cifar
from will.data.arrays.idx import find_idx, idx_array, is_idx, labels_beside
from will.data.arrays.numpy_files import NPY, ZIP, read_npy, read_npz
from will.data.arrays.original import (
    is_original_binary,
    is_original_text,
    read_original_binary,
    read_original_text,
)
from will.data.context import ReadRequest
from will.data.images.folders import parts_of, read_folder
from will.data.images.lists import is_list, read_label_text, read_list
from will.data.images.loading import is_image, read_images
from will.data.samples import Samples
from will.data.streams import Malformed, Stream, opened
from will.data.tables.table import grid_for, read_table
from will.errors import InputError

_HEAD = 512
_FOREIGN = {
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|head|\?xml)": (
        "a web page or XML, not data; if it was downloaded, download it again"
    ),
    rb"version https://git-lfs": "only a Git LFS pointer; fetch the data with git lfs pull",
    rb"(\xef\xbb\xbf)?\s*(\{\s*\"|\[\s*[\[{])": "JSON; save it as CSV",
    rb"\xd0\xcf\x11\xe0": "a spreadsheet; save it as CSV",
    rb"PAR1\x15|ARROW1|SQLite format": "a Parquet, Arrow or SQLite file; save it as CSV",
    rb"\x89HDF|MATLAB \d": "an HDF5 or MATLAB file; save its arrays with numpy.savez",
    rb"\x80[\x02-\x05]": "a pickle, which will never loads; save its arrays with numpy.savez",
    rb"(?s).{257}ustar|\xfd7zXZ|BZh\d1AY|7z\xbc\xaf|Rar!\x1a|\x28\xb5\x2f\xfd": (
        "an archive; unpack it, and name what it held"
    ),
}
_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_CONTROL = re.compile("[\x01-\x08\x0e-\x19]")


def read_samples(path: Path, labels: Path | None, request: ReadRequest) -> Samples:
    try:
        if path.is_dir():
            return _read_folder(path, labels, request)
    except OSError as error:
        raise InputError(f"{error.filename or path}: cannot be read: {error.strerror}") from error
    with opened(path) as stream:
        samples = _read_file(stream, request, request.needs_labels and not labels)
        if samples.y is None and not labels and (twin := labels_beside(path)):
            labels = twin
    if labels and request.needs_labels:
        _add_labels(samples, labels, request)
    return samples


def read_companion(path: Path, request: ReadRequest) -> Samples | None:
    """The test or validation data that came with the training data in `path`, if any did."""
    if path.is_dir():
        part = request.part
        present = find_idx(path, part) or find_cifar(path, part) or part in parts_of(path)
        return read_samples(path, None, request) if present else None
    if not path.is_file():
        return None
    with opened(path) as stream:
        return read_npz(stream, request, only_part=True) if stream.peek(4) == ZIP else None


def _read_folder(folder: Path, labels: Path | None, request: ReadRequest) -> Samples:
    part = request.part if request.part in ("train", "validation") else "test"
    if images := find_idx(folder, part):
        return read_samples(images, labels, request)
    if files := find_cifar(folder, part):
        return read_cifar(folder, files, request)
    if labels:
        with opened(labels) as stream:
            return read_list(labels, _text(stream), request, folder)
    if request.part != "predict" and (parts := parts_of(folder)):
        if part not in parts:
            raise InputError(f"{folder}: it has a train folder, but none for {part} data")
        return read_folder(parts[part], request)
    return read_folder(folder, request)


def _read_file(stream: Stream, request: ReadRequest, has_labels: bool) -> Samples:
    path, head = stream.path, stream.peek(_HEAD)
    if head.startswith(ZIP):
        samples = read_npz(stream, request, only_part=False)
        assert samples is not None
        return samples
    if is_image(head):
        return read_images(path, [str(path)], request)
    try:
        if (x := _read_array(stream, request)) is not None:
            return Samples(str(path), x)
    except Malformed:
        if cifar_records(path) is None:  # a CIFAR file's first pixels may look like a header
            raise
    if stream.start == 0 and cifar_records(path) is not None:
        return read_cifar(path, [path], request)
    text = _text(stream)
    tabular = request.preprocessing.columns or (
        request.inputs.is_flat and request.options.ignore_columns
    )
    if not tabular and is_list(path, text):
        return read_list(path, text, request)
    if is_original_text(str(path), text, request):
        return read_original_text(str(path), text, request)
    return read_table(grid_for(str(path), text, request), request, has_labels)


def _read_array(stream: Stream, request: ReadRequest) -> Array | None:
    head = stream.peek(_HEAD)
    if head.startswith(NPY):
        return read_npy(stream)
    if is_idx(head):
        return idx_array(stream, request.notices)
    return read_original_binary(stream) if is_original_binary(head) else None


def _text(stream: Stream) -> str:
    head = stream.peek(_HEAD)
    for magic, what in _FOREIGN.items():
        if re.match(magic, head):
            raise Malformed(f"this is {what}")
    stray_zeros = 0 < head.count(0) < len(head) / 16 and not head.startswith(_UTF16_MARKS)
    if head.strip(b"\0") and not stray_zeros:
        with suppress(InputError):
            if not _CONTROL.search(text := stream.text(), 0, _HEAD):
                return text
    raise Malformed(
        "this is not an image, list, table, .npy, .npz, IDX or CIFAR file, nor in a format of "
        "the original will; it may be cut short, or damaged with NUL or control characters"
    )


def _add_labels(samples: Samples, path: Path, request: ReadRequest) -> None:
    count = len(samples.x) if samples.kept is None else len(samples.kept)
    with opened(path) as stream:
        y, lines = _read_array(stream, request), None
        if y is None:
            y, lines = read_label_text(str(path), _text(stream), count, request)
    if len(y) != count:
        raise InputError(
            f"{path}: it has {len(y):,} labels, but {samples.name} has {count:,} samples"
        )
    if samples.kept is not None:
        y, lines = y[samples.kept], None if lines is None else lines[samples.kept]
    samples.y, samples.lines, samples.label_file = y, lines, str(path)
