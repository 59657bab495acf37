"""Detects a data file's format from its content, and hands it to its reader."""

import codecs
import itertools
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from will.base.arrays import Array
from will.data.media.kinds import IMAGES, RECORDINGS, TEXTS
from will.data.read.arrays import numpy_files, original
from will.data.read.arrays.cifar import cifar_records, find_cifar, read_cifar
from will.data.read.arrays.idx import find_idx, idx_array, is_idx, labels_beside
from will.data.read.arrays.numpy_files import NPY
from will.data.read.arrays.ts import is_ts, read_ts
from will.data.read.folders import table_of_files
from will.data.read.grids.arff import arff_chunks, is_arff
from will.data.read.grids.columns import table_of
from will.data.read.grids.expected import Expected
from will.data.read.grids.grid import Grid, in_turn, whole
from will.data.read.grids.json_lines import is_json, json_chunks
from will.data.read.grids.parquet import PARQUET, parquet_chunks, parts_in
from will.data.read.grids.sheets import is_workbook, sheet_chunks
from will.data.read.grids.text import text_chunks
from will.data.read.grids.totals import without_totals
from will.data.read.label_files import label_grid, with_labels
from will.data.read.lists import is_list, list_grid, read_labelled_folder
from will.data.read.mask_folders import pairs_in, read_masks
from will.data.read.paths import locator
from will.data.read.request import Request
from will.data.read.split_folders import has_part, read_split
from will.data.read.streams import ZIP, Malformed, Stream, opened
from will.data.read.stretches import with_stretches
from will.data.read.texts import are_lines, line_chunks
from will.data.table import Reading, Table
from will.errors import InputError

_HEAD = 512
_FOREIGN = {
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|head|\?xml)": (
        "a web page or XML, not data; if it was downloaded, download it again"
    ),
    rb"version https://git-lfs": "only a Git LFS pointer; fetch the data with git lfs pull",
    rb"(\xef\xbb\xbf)?\s*\[\s*\[": "JSON without names; write each row as an object",
    rb"ARROW1|SQLite format": "an Arrow or SQLite file; save it as CSV or Parquet",
    rb"\x89HDF|MATLAB \d": "an HDF5 or MATLAB file; save its arrays with numpy.savez",
    rb"\x80[\x02-\x05]": "a pickle, which will never loads; save its arrays with numpy.savez",
    rb"(?s).{257}ustar|\xfd7zXZ|BZh\d1AY|7z\xbc\xaf|Rar!\x1a|\x28\xb5\x2f\xfd": (
        "an archive; unpack it, and name what it held"
    ),
}
_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_CONTROL = re.compile("[\x01-\x08\x0e-\x19]")


def read(path: Path, labels: Path | None, request: Request) -> Table:
    """A file or folder, whole, with the labels of a separate file."""
    if path.is_dir():
        try:
            return _read_folder(path, labels, request)
        except OSError as error:
            raise InputError(
                f"{error.filename or path}: cannot be read: {error.strerror}"
            ) from error
    with opened(path) as stream:
        (table,) = _tables(stream, request, has_labels=request.needs_labels and not labels)
    if table.dialect is None and not (table.labels or labels):
        labels = labels_beside(path)
    if labels and request.needs_labels:
        with opened(labels) as stream:
            return with_labels(table, _label_table(stream, table, request), request)
    return table


def read_in_turn(path: Path, request: Request, rows: int) -> Iterator[Table]:
    """Data to predict, in parts of at most so many rows, so that memory stays bounded."""

    def parts() -> Iterator[Table]:
        if not path.is_dir():
            with opened(path) as stream:
                yield from _tables(stream, request, has_labels=False, rows=rows)
        elif files := parts_in(path, request.part):
            expected = Expected(request, has_labels=False)
            yield from _of_grids(path, parquet_chunks(path, files, expected), expected, rows)
        else:
            yield read(path, None, request)

    for table in parts():
        for start in range(0, len(table), rows):
            part = table.subset(np.arange(start, min(start + rows, len(table))))
            yield replace(part, reading=Reading(table.reading.files, len(part)))


def read_companion(path: Path, request: Request) -> Table | None:
    """The test or validation data that came with the training data in `path`, if any did."""
    if path.is_dir():
        part = request.part
        if parquet := parts_in(path, "train"):
            return read(path, None, request) if parts_in(path, part) not in ([], parquet) else None
        if request.hints.has_masks:
            return read(path, None, request) if part in pairs_in(path) else None
        present = find_idx(path, part) or find_cifar(path, part) or has_part(path, request)
        return read(path, None, request) if present else None
    if not path.is_file():
        return None
    with opened(path) as stream:
        is_npz = stream.peek(4) == ZIP and not is_workbook(stream)
        return numpy_files.read_npz(stream, request, only_part=True) if is_npz else None


def _read_folder(folder: Path, labels: Path | None, request: Request) -> Table:
    part = request.part if request.part in ("train", "validation") else "test"
    if not labels and (files := parts_in(folder, part)):
        expected = Expected(request, request.needs_labels)
        return next(_of_grids(folder, parquet_chunks(folder, files, expected), expected))
    if images := find_idx(folder, part):
        return read(images, labels, request)
    if files := find_cifar(folder, part):
        return read_cifar(folder, files, request)
    if labels:
        with opened(labels) as stream:
            return read_labelled_folder(folder, labels, _grid_or_text(stream, request), request)
    if request.hints.has_masks:
        return read_masks(folder, part, request)
    table = read_split(folder, part, request)
    if part == "train" and table.labels and {*table.labels[0].texts()[0]} == {"images", "masks"}:
        request.notices.warn(f"{folder}: images and masks are taken as two classes; see masks.ini")
    return table


def _tables(stream: Stream, request: Request, has_labels: bool, rows: int = 0) -> Iterator[Table]:
    """A file as one table; or with `rows`, as parts of about so many, if its format allows."""
    path, head, expected = stream.path, stream.peek(_HEAD), Expected(request, has_labels)
    name, hints = str(path), request.hints
    if (chunks := _binary_chunks(stream, expected)) is None:
        if rows and head.startswith((NPY, ZIP)):
            parts = numpy_files.tables_in_turn(stream, request, rows)
            if first := next(parts, None):
                yield from itertools.chain([first], parts)
                return
        if table := _binary_table(stream, request):
            yield table
            return
        encoding = _encoding(stream, expected, limited=not (rows and hints.inputs))
        start = stream.start_of_text(encoding)
        if is_ts(start):
            yield read_ts(name, stream.blocks(encoding))
            return
        if is_arff(start):
            chunks = arff_chunks(name, stream.blocks(encoding))
        elif is_json(start):
            stream.require_small_text()
            chunks = iter(json_chunks(name, stream.blocks(encoding), expected))
        elif hints.is_one_text and not has_labels and are_lines(path, start, expected):
            chunks = line_chunks(name, stream.blocks(encoding), request)
        elif not hints.inputs and is_list(path, start):
            grid, paths = list_grid(path, stream.text(encoding), request, locator(path.parent))
            grid.types = ["file" * (at == paths) for at in range(len(grid.names))]
            chunks = iter([grid])
        elif original.is_original_text(name, start, request):
            yield original.read_original_text(name, stream.text(encoding), request)
            return
        else:
            chunks = text_chunks(name, stream.blocks(encoding), expected)
        chunks = (replace(grid, encoding=encoding) for grid in chunks)
    yield from _of_grids(path, chunks, expected, rows)


def _of_grids(
    path: Path, chunks: Iterator[Grid], expected: Expected, rows: int = 0
) -> Iterator[Table]:
    names: list[str] = []
    streams, request = rows and expected.inputs, expected.request
    for grid in in_turn(chunks, expected.widths) if streams else [whole(chunks, expected.widths)]:
        table = table_of(grid, expected, names) if rows else without_totals(grid, expected)
        yield with_stretches(
            replace(table, locate=locator(path if path.is_dir() else path.parent)), request
        )
        names = grid.names


def _binary_chunks(stream: Stream, expected: Expected) -> Iterator[Grid] | None:
    if stream.peek(len(PARQUET)) == PARQUET:
        return parquet_chunks(stream.path, stream.file, expected)
    return sheet_chunks(stream, expected) if is_workbook(stream) else None


def _binary_table(stream: Stream, request: Request) -> Table | None:
    path, head = stream.path, stream.peek(_HEAD)
    if head.startswith(ZIP):
        return numpy_files.read_npz(stream, request, only_part=False)
    if IMAGES.starts(head):
        return table_of_files(str(path), [str(path)], IMAGES, request)
    try:
        if (x := _array(stream, request)) is not None:
            return Table.of_arrays(str(path), x)
    except Malformed:
        if cifar_records(path) is None:  # a CIFAR file's first pixels may look like a header
            raise
    if stream.start == 0 and cifar_records(path) is not None:
        return read_cifar(path, [path], request)
    if RECORDINGS.starts(head) or RECORDINGS.names(path.name):
        return table_of_files(str(path), [str(path)], RECORDINGS, request)
    if request.hints.dialect and request.hints.dialect.of_files and TEXTS.names(path.name):
        return table_of_files(str(path), [str(path)], TEXTS, request)
    return None


def _array(stream: Stream, request: Request) -> Array | None:
    head = stream.peek(_HEAD)
    if head.startswith(NPY):
        return numpy_files.read_npy(stream)
    if is_idx(head):
        return idx_array(stream, request.notices)
    return original.read_original_binary(stream) if original.is_original_binary(head) else None


def _encoding(stream: Stream, expected: Expected, limited: bool = True) -> str:
    """Refuses a file that is no text, and a `limited` one that is too large to be held whole."""
    head = stream.peek(_HEAD)
    for magic, what in _FOREIGN.items():
        if re.match(magic, head):
            raise Malformed(f"this is {what}")
    stray_zeros = 0 < head.count(0) < len(head) / 16 and not head.startswith(_UTF16_MARKS)
    if head.strip(b"\0") and not stray_zeros:
        if limited:
            stream.require_small_text()
        usual = expected.dialect.encoding if expected.dialect else None
        encoding = stream.encoding(expected.encoding, usual, limited)
        if encoding and 16 * len(_CONTROL.findall(head.decode(encoding, "ignore"))) <= len(head):
            return encoding
        if expected.encoding and not encoding:
            raise Malformed(f"it is not text in encoding = {expected.encoding}")
    raise Malformed(
        "this is not an image, list, table, .npy, .npz, IDX or CIFAR file, nor in a format of "
        "the original will; it may be cut short, or damaged with NUL or control characters"
    )


def _label_table(stream: Stream, samples: Table, request: Request) -> Table:
    name = str(stream.path)
    if (y := _array(stream, request)) is not None:
        return Table.of_arrays(name, y)
    if stream.peek(len(ZIP)) == ZIP and not is_workbook(stream):
        return numpy_files.read_label_npz(stream)
    found = _grid_or_text(stream, request)
    grid = label_grid(name, found, samples, request) if isinstance(found, str) else found
    return table_of(grid, Expected(request, as_trained=False))


def _grid_or_text(stream: Stream, request: Request) -> Grid | str:
    """A label file as a grid if its format has one, and else as text."""
    expected = Expected(request, as_trained=False)
    chunks = _binary_chunks(stream, expected)
    if chunks is not None:
        return whole(chunks)
    text = stream.text(encoding := _encoding(stream, expected))
    return (
        whole(json_chunks(str(stream.path), stream.blocks(encoding), expected))
        if is_json(text)
        else text
    )
