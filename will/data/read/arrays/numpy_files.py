"""`.npy` and `.npz`. Headers are checked before anything is allocated, and nothing is unpickled."""

import struct
import sys
import tokenize
import warnings
import zipfile
from collections.abc import Container, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np

from will.base.arrays import Array
from will.data import storage
from will.data.read.request import Request
from will.data.read.streams import ZIP, Malformed, Stream
from will.data.table import ArrayColumn, Column, Table, samples_in
from will.data.wording import listed

NPY = b"\x93NUMPY"
_PAIRS = (
    *(("x", "y"), ("images", "labels"), ("data", "target"), ("data", "labels")),
    *(("features", "labels"), ("inputs", "targets"), ("arr_0", "arr_1")),
)
_PARTS = {"train": ("train",), "validation": ("val", "valid", "validation"), "test": ("test",)}
_IDS = ("id", "ids", "name", "names", "files", "filenames", "paths")
_LOCAL_HEADER = struct.Struct("<26xHH")


def read_npy(stream: Stream) -> Array:
    shape, fortran, dtype = _header(stream)
    # In Fortran's order a sample is spread over the whole file, so `take` could not read it.
    array = stream.array(shape[::-1] if fortran else shape, dtype, may_map=not fortran)
    if dtype.kind == "U" and array.reshape(-1).view(f"{dtype.str[0]}u4").max() > sys.maxunicode:
        raise Malformed("its text is damaged; save or copy it again")
    return array.T if fortran else array


def tables_in_turn(stream: Stream, request: Request, rows: int) -> Iterator[Table]:
    """The inputs in a .npy or .npz file, so many at a time. Nothing if it is best read at once."""
    name, part, written = str(stream.path), request.part, stream.path.stat().st_mtime_ns
    with ExitStack() as stack:
        if stream.peek(len(ZIP)) == ZIP:
            archive, members = stack.enter_context(_archive(stream))
            if _named(members, request):
                return
            x, _ = _names_of_part(members, part) or _any_names(members, part)
            stream = stack.enter_context(_opened_member(stream, archive, members[x]))
        shape, fortran, dtype = _header(stream)
        is_long = shape[:1] > (rows,) and not fortran and dtype.kind in "biuf"
        for at, values in enumerate(stream.in_turn(shape, dtype, rows) if is_long else ()):
            if stream.path.stat().st_mtime_ns != written:
                raise Malformed("it changed while will was reading it")
            where = f"{name}, from sample {at * rows + 1:,} on" if at else name
            table = Table.of(name, [ArrayColumn("x", values, where)])
            yield replace(table, rows=table.rows + at * rows)


def _header(stream: Stream) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """The shape, whether it is in Fortran's order, and the type."""
    try:
        with warnings.catch_warnings(action="ignore"):
            if np.lib.format.read_magic(stream.file) == (1, 0):
                shape, fortran, dtype = np.lib.format.read_array_header_1_0(stream.file)
            else:
                shape, fortran, dtype = np.lib.format.read_array_header_2_0(stream.file)
    except (ValueError, TypeError, SyntaxError, RecursionError, tokenize.TokenError) as error:
        raise Malformed("its array's header is damaged; save or copy it again") from error
    if dtype.kind not in "biufSU" or not dtype.itemsize or len(shape) > 8:
        raise Malformed(
            f"it holds an array of {dtype}, but will reads only numbers and text, and never "
            "unpickles objects; save it after astype(float) or astype(str)"
        )
    return shape, fortran, dtype


def read_npz(stream: Stream, request: Request, only_part: bool) -> Table | None:
    """Reads an archive. With `only_part`, only arrays named for `request.part`, or else None."""
    name = str(stream.path)
    with _archive(stream) as (archive, members):

        def member(key: str) -> Array:
            return samples_in(name, _read_member(stream, archive, members[key]))

        names = _names_of_part(members, request.part)
        if names is None and only_part:
            return None
        if _named(members, request):
            columns = [ArrayColumn(key, member(key), name) for key in members]
            if len(set(map(len, columns))) > 1:
                raise Malformed(f"its arrays {listed(members)} differ in their numbers of samples")
            return Table.of(name, columns, has_header=True)
        x, y = names or _any_names(members, request.part)
        table = Table.of_arrays(name, member(x), member(y) if y in members else None)
        ids = [] if table.labels else _ids(len(table), stream, archive, members)
        return replace(table, columns=[*table.columns, *ids])


def read_label_npz(stream: Stream) -> Table:
    name = str(stream.path)
    with _archive(stream) as (archive, members):
        others = [key for key in members if key not in _IDS]
        named = [y for _, y in _PAIRS if y in members] or others * (len(others) == 1)
        if not named:
            raise Malformed(f"it holds {listed(members) or 'no arrays'}; name the labels y")
        y = ArrayColumn(
            "y", samples_in(name, _read_member(stream, archive, members[named[0]])), name
        )
        return Table.of(name, [*_ids(len(y), stream, archive, members)[:1], y], has_header=True)


def _named(members: Container[str], request: Request) -> bool:
    """Whether the config names its arrays for the net's ports."""
    return any(name.lower() in members for name in request.hints.named)


@contextmanager
def _archive(stream: Stream) -> Iterator[tuple[zipfile.ZipFile, dict[str, zipfile.ZipInfo]]]:
    try:
        with zipfile.ZipFile(stream.file) as archive:
            arrays = (each for each in archive.infolist() if each.filename.endswith(".npy"))
            yield archive, {each.filename.removesuffix(".npy").lower(): each for each in arrays}
    except (NotImplementedError, RuntimeError, ValueError, struct.error) as error:
        raise Malformed(f"this zip file cannot be read ({error}); save it again") from error


def _ids(
    count: int, stream: Stream, archive: zipfile.ZipFile, members: dict[str, zipfile.ZipInfo]
) -> list[Column]:
    found: list[Column] = []
    for name in (name for name in _IDS if name in members and len(members) > 1):
        with suppress(Malformed, UnicodeError):  # such as pickled objects
            ids = _read_member(stream, archive, members[name])
            if ids.shape == (count,):
                found.append(ArrayColumn(name, ids.astype(str), str(stream.path), "id"))
    return found


def _names_of_part(members: dict[str, zipfile.ZipInfo], part: str) -> tuple[str, str] | None:
    """A part's inputs and labels, named as Keras's `x_train` or MedMNIST's `train_images`."""
    forms = [form for word in _PARTS.get(part, ()) for form in (f"{{}}_{word}", f"{word}_{{}}")]
    return _best([(form.format(x), form.format(y)) for form in forms for x, y in _PAIRS], members)


def _best(pairs: Iterable[tuple[str, str]], members: Container[str]) -> tuple[str, str] | None:
    present = (pair for pair in pairs if pair[0] in members)
    return max(present, key=lambda pair: pair[1] in members, default=None)


def _any_names(members: dict[str, zipfile.ZipInfo], part: str) -> tuple[str, str]:
    if not members:
        raise Malformed("this is a zip archive without arrays; unpack it, and name what it held")
    if names := _best(_PAIRS, members):
        return names
    if part in ("predict", "extra_test") and (names := _names_of_part(members, "test")):
        return names
    if len(members) == 1:
        return next(iter(members)), ""
    raise Malformed(f"it holds {listed(members)}; for {part} data, name the arrays x and y")


def _read_member(stream: Stream, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Array:
    with _opened_member(stream, archive, member) as content:
        return read_npy(content)


@contextmanager
def _opened_member(
    stream: Stream, archive: zipfile.ZipFile, member: zipfile.ZipInfo
) -> Iterator[Stream]:
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise Malformed("its compression is not numpy's; save it with numpy.savez")
    size = min(member.compress_size, stream.size - member.header_offset)
    with archive.open(member) as file:
        start = None  # zipfile verifies a checksum, so only what is too large for it is mapped
        stored = member.compress_type == zipfile.ZIP_STORED and stream.start == 0
        if stored and size > storage.MOST_IN_MEMORY:
            stream.file.seek(member.header_offset)
            lengths = _LOCAL_HEADER.unpack(stream.file.read(_LOCAL_HEADER.size))
            start = member.header_offset + _LOCAL_HEADER.size + sum(lengths)
        yield Stream(stream.path, file, size, start)
