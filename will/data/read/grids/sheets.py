"""Excel and OpenDocument workbooks."""

import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import IO, Any, NamedTuple

from will.data.cells import key_of
from will.data.limits import MOST_TEXT_BYTES
from will.data.read.grids.expected import Expected
from will.data.read.grids.frames import cell_text
from will.data.read.grids.grid import Grid
from will.data.read.grids.layout import ROWS_WITH_HEADER, grids_of
from will.data.read.grids.ods import Span, spans_of_ods
from will.data.read.grids.pieces import CELLS_IN_A_CHUNK
from will.data.read.grids.rows import Block
from will.data.read.streams import ZIP, Malformed, Stream
from will.data.wording import listed, quoted

_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_WORKBOOK_MEMBERS = {"workbook.xml", "workbook.bin", "content.xml"}
_MOST_CELLS = 100_000_000
_REFERENCE = re.compile(rb'<(?:\w+:)?c r="([A-Z]{1,7})(\d{1,10})"[^>/]*>')
_RECORD = re.compile(rb"([\x80-\xff]?[\0-\x7f])([\x80-\xff]{0,3}[\0-\x7f])")
_ROW_RECORD, _VALUE_RECORDS = 0, range(2, 12)


class _Sheet(NamedTuple):
    cells: Any
    is_visible: bool
    merged: list[Span]


def is_workbook(stream: Stream) -> bool:
    head = stream.peek(4)
    if head != ZIP:
        return head == _OLD_EXCEL
    try:
        with suppress(NotImplementedError, ValueError), zipfile.ZipFile(stream.file) as archive:
            return not _WORKBOOK_MEMBERS.isdisjoint(
                name.rpartition("/")[2] for name in archive.namelist()
            )
        return False
    finally:
        stream.file.seek(0)


def sheet_chunks(stream: Stream, expected: Expected) -> Iterator[Grid]:
    _require_room(stream)
    name, sheets = str(stream.path), _sheets(stream)
    title = _choice(sheets, expected)
    for grid in grids_of(name, _blocks(sheets[title]), expected, [], has_numbers=True):
        yield replace(grid, sheet=title)


def _sheets(stream: Stream) -> dict[str, _Sheet]:
    """The sheets that have cells, by title."""
    import python_calamine as calamine

    with _reading():
        book = calamine.CalamineWorkbook.from_filelike(stream.file)
        spans, sheets = spans_of_ods(stream.file), {}
        for each in book.sheets_metadata:
            if each.typ == calamine.SheetTypeEnum.WorkSheet:
                cells = book.get_sheet_by_name(each.name, load_merged_cells=spans is None)
                merged = cells.merged_cell_ranges if spans is None else spans.get(each.name, [])
                is_visible = each.visible == calamine.SheetVisibleEnum.Visible
                sheets[each.name] = _Sheet(cells, is_visible, merged)
    if not (sheets := {title: each for title, each in sheets.items() if each.cells.height}):
        raise Malformed("its sheets are empty, so there are no samples")
    return sheets


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, SystemExit, MemoryError):
        raise
    except BaseException as error:  # a panic of the Rust library is no Exception
        raise Malformed(
            f"it cannot be read as a workbook ({error}); save it without a password, or as CSV"
        ) from error


def _require_room(stream: Stream) -> None:
    """Refuses a huge sheet. The library allocates every cell, and aborts if memory runs out."""
    if stream.peek(4) != ZIP:
        return
    with (
        suppress(NotImplementedError, RuntimeError, ValueError),
        zipfile.ZipFile(stream.file) as archive,
    ):
        for member in (name for name in archive.namelist() if "worksheets/" in name):
            with archive.open(member) as file:
                is_binary = member.endswith(".bin") and "binaryIndex" not in member
                rows, columns = (_extent_of_records if is_binary else _extent_of_xml)(file)
            if rows * columns > _MOST_CELLS:
                raise Malformed(
                    f"a sheet reaches to row {rows:,} and column {columns:,}, but {_MOST_CELLS:,} "
                    "cells are the limit; delete stray cells, or save it as CSV"
                )
    stream.file.seek(0)


def _extent_of_xml(file: IO[bytes]) -> tuple[int, int]:
    rows, columns = 0, 0
    while content := file.read(1 << 22):
        found = _REFERENCE.findall(content)
        rows = max([rows, *(int(row) for _, row in found[-1:])])
        columns = max([columns, *map(_column_number, {each for each, _ in found})])
    return rows, columns


def _extent_of_records(file: IO[bytes]) -> tuple[int, int]:
    """The extent of an .xlsb sheet. Each row's and cell's record starts with its place."""
    content, at, row, rows, columns = file.read(MOST_TEXT_BYTES), 0, 0, 0, 0
    while header := _RECORD.match(content, at):
        at, kind = header.end(), header[1][0]
        if kind == _ROW_RECORD:
            row = int.from_bytes(content[at : at + 4], "little")
        elif kind in _VALUE_RECORDS:
            column = int.from_bytes(content[at : at + 4], "little")
            rows, columns = max(rows, row + 1), max(columns, column + 1)
        at += sum((byte & 0x7F) << 7 * place for place, byte in enumerate(header[2]))
    return rows, columns


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**at for at, letter in enumerate(reversed(letters)))


def _choice(sheets: dict[str, _Sheet], expected: Expected) -> str:
    """The sheet that the INI names, else the only one that can be meant."""
    if wanted := expected.sheet:
        by_key = {str(at): title for at, title in enumerate(sheets, 1)}
        by_key |= {key_of(title): title for title in sheets}
        if key_of(wanted) in by_key:
            return by_key[key_of(wanted)]
        if len(sheets) > 1 or not expected.inputs:  # the key may be meant for the training file
            raise Malformed(f"sheet = {wanted}, but its sheets are {listed(map(quoted, sheets))}")
    names = set(map(key_of, expected.inputs or expected.request.options.label_column))
    tests: list[Callable[[str], object]] = [
        lambda title: sheets[title].is_visible,
        lambda title: names <= _first_cells(sheets[title].cells),
        lambda title: sheets[title].cells.height > 1 and sheets[title].cells.width > 1,
        lambda title: expected.dialect and title == expected.dialect.sheet,
    ]
    titles = list(sheets)
    for test in tests:
        titles = list(filter(test, titles)) or titles
    if len(titles) > 1:
        raise Malformed(
            f"it has tables on the sheets {listed(map(quoted, titles))}; choose one, as in "
            f"sheet = {titles[0]}"
        )
    return titles[0]


def _first_cells(sheet: Any) -> set[str]:
    with _reading():
        rows = sheet.to_python(nrows=ROWS_WITH_HEADER)
    return {key_of(cell_text(cell)) for row in rows for cell in row}


def _blocks(sheet: _Sheet) -> Iterator[Block]:
    with _reading():
        rows, (top, left) = sheet.cells.to_python(), sheet.cells.start
    for (start, column), (last, _) in sheet.merged:  # a merged cell holds for all its rows
        if top <= start < top + len(rows) and 0 <= column - left < len(rows[0]):
            for row in rows[start - top + 1 : last - top + 1]:
                row[column - left] = rows[start - top][column - left]
    first = top + 1
    step = max(1, CELLS_IN_A_CHUNK // len(rows[0]))
    for at in range(0, len(rows), step):
        # A stray cell far below leaves many empty rows.
        some = [
            list(map(cell_text, row)) if row.count("") < len(row) else row
            for row in rows[at : at + step]
        ]
        yield range(first + at, first + at + len(some)), some
