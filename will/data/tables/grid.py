"""Splits a table's text into named columns of cells, however a spreadsheet or script saved it."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from will.base.arrays import Array
from will.data.cells import is_missing, is_number, key_of
from will.data.wording import counted, listed, quoted
from will.errors import InputError

BLANKS = " "
_DELIMITERS = ("\t", ";", "|", ",", "\uff0c", BLANKS)
_ROWS_JUDGED = 200
_CELLS_IN_A_PIECE = 1 << 18
_SEP_LINE = re.compile(r'"?sep=(.)"?[ \t,;]*\n', re.I)
_TEXT = np.dtypes.StringDType()

Row = tuple[int, list[str]]
"""A line number, and the cells that start on that line."""


@dataclass
class Grid:
    name: str
    delimiter: str
    header: list[str] | None
    cells: Array
    """(rows, columns) of text."""
    lines: Array
    remarks: list[str]
    """What was left out, to be shown to the user."""

    @cached_property
    def names(self) -> list[str]:
        header = self.header or [""] * self.cells.shape[1]
        return [name or f"column {at}" for at, name in enumerate(header, 1)]

    def place(self, row: int, column: int) -> str:
        return f"{self.name}:{self.lines[row]}: row {row + 1}, {self.title(column)}"

    def title(self, column: int) -> str:
        name = self.header and self.header[column]
        return f"column {quoted(name) if name else column + 1}"

    def find(self, wanted: str, key: str) -> int:
        """A column by name, by number from 1, or from the end if negative."""
        keys, width = list(map(key_of, self.names)), self.cells.shape[1]
        if key_of(wanted) in keys:
            return keys.index(key_of(wanted))
        if re.fullmatch(r"-?[0-9]{1,9}", wanted) and 0 < abs(int(wanted)) <= width:
            return int(wanted) - 1 if int(wanted) > 0 else width + int(wanted)
        raise InputError(
            f"{self.name}: {key} = {wanted}, but its columns, counting from 1, "
            f"are {listed(self.names)}"
        )


def read_grid(name: str, text: str, known_names: Collection[str] | None) -> Grid:
    """A first row that holds one of the `known_names` is the header. None: there is no header."""
    if declared := _SEP_LINE.match(text):
        text = text[declared.end() - 1 :]
    lines = text.split("\n")
    delimiter = declared[1] if declared and declared[1] != '"' else _delimiter(name, lines)
    rows = _rows(name, lines, delimiter)
    first = list(itertools.islice(rows, _ROWS_JUDGED))
    if not first:
        raise InputError(f"{name}: there are no samples")
    width = _usual_width(first)
    titles = list(itertools.takewhile(lambda row: _is_title(row[1], width), first))
    titles = titles if len(titles) < len(first) else []
    body = first[len(titles) :]
    header = None
    if known_names is not None and _is_header([cells for _, cells in body], known_names):
        line, header = body.pop(0)
        header = _header_of_width(name, (line, [header[0].lstrip("# "), *header[1:]]), width)
    elif suspects := [row for row in titles if not _is_surely_title(row[1], width)]:
        titles, body = [row for row in titles if row not in suspects], suspects + body
    remarks = [f"line {line} is taken as a title" for line, _ in titles]
    cells, numbers = _cells(name, itertools.chain(body, rows), width, header, remarks)
    grid = Grid(name, delimiter, header, cells, numbers, remarks)
    _drop_blank_columns(grid)
    repeated = [key for key, count in Counter(map(key_of, grid.names)).items() if count > 1]
    if repeated:
        raise InputError(f"{name}: several columns are named {quoted(repeated[0])}; rename them")
    return grid


def _rows(name: str, lines: list[str], delimiter: str) -> Iterator[Row]:
    """The rows that are not empty."""
    if delimiter == BLANKS:
        source = (" ".join(line.removeprefix("#").split()) + "\n" for line in lines)
    else:
        source = (line + "\n" for line in lines)
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if reader.line_num >= len(lines) > line and "\n" in cells[-1]:
                raise csv.Error("a quote is never closed")
            if any(cells := [cell.strip() for cell in cells]):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{name}:{line}: {error}; look for a stray quote mark") from error


def _delimiter(name: str, lines: list[str]) -> str:
    """The one that splits the most rows evenly. Blanks are the last resort."""
    sample = list(itertools.islice(filter(str.strip, lines), _ROWS_JUDGED))

    def evenness(delimiter: str) -> float:
        rows: list[Row] = []
        try:
            for row in _rows(name, sample, delimiter):
                rows.append(row)
        except InputError:
            pass  # the sample may end within quotes
        width = _usual_width(rows) if rows else 0
        share = sum(len(cells) == width > 1 for _, cells in rows) / max(1, len(rows))
        return share * (0.45 if delimiter == BLANKS else 1)

    present = [d for d in _DELIMITERS if d == BLANKS or any(d in line for line in sample)]
    return max(present, key=evenness)


def _usual_width(rows: list[Row]) -> int:
    counts = Counter(len(cells) for _, cells in rows)
    return max(counts, key=lambda width: (counts[width], width))


def _is_title(cells: list[str], width: int) -> bool:
    filled = sum(map(bool, cells))
    return 2 * filled <= width or filled < min(width - 1, len(cells) + 1) or any(cells[width:])


def _is_surely_title(cells: list[str], width: int) -> bool:
    """Without a header below it, an odd first line may be a damaged row or header."""
    return cells[0].startswith("#") or (
        not any(cells[1:]) and not is_number(cells[0]) and width > 2
    )


def _is_header(rows: list[list[str]], known: Collection[str]) -> bool:
    first, *others = rows
    words = [
        at for at, cell in enumerate(first) if not is_number(cell) and not is_missing(cell, True)
    ]
    if set(map(key_of, known)) & {key_of(first[at]) for at in words}:
        return True
    counting = [str(at) for at in range(len(first))]
    if len(first) > 2 and first in (counting, ["", *counting[:-1]]):  # pandas's default names
        return True
    below = {at: [row[at] for row in others if at < len(row) and row[at]] for at in words}
    if any(2 * sum(map(is_number, cells)) > len(cells) for cells in below.values()):
        return True
    if any(map(is_number, first)):
        return False
    return not any(key_of(first[at]) in map(key_of, cells) for at, cells in below.items())


def _header_of_width(name: str, row: Row, width: int) -> list[str]:
    cells = row[1]
    if any(cells[width:]) or len(cells) < width - 1:
        raise _uneven(name, row, width)
    return [*cells, ""][:width]


def _uneven(name: str, row: Row, width: int) -> InputError:
    return InputError(
        f"{name}:{row[0]}: this row has {counted(len(row[1]), 'cell')}, but the others have "
        f"{width}: {quoted(' | '.join(row[1]))}"
    )


def _cells(
    name: str, rows: Iterator[Row], width: int, header: list[str] | None, remarks: list[str]
) -> tuple[Array, Array]:
    pieces, lines = [], []
    while some := list(itertools.islice(rows, max(1, _CELLS_IN_A_PIECE // width))):
        kept = []
        for line, cells in some:
            if cells == header:
                remarks.append(f"line {line} repeats the header")
            elif cells[0].startswith("#") and len(cells) != width:
                remarks.append(f"line {line} is taken as a comment")
            elif len(cells) < width or any(cells[width:]):
                raise _uneven(name, (line, cells), width)
            else:
                kept.append(cells[:width])
                lines.append(line)
        pieces.append(np.array(kept, _TEXT).reshape(-1, width))
    if not lines:
        raise InputError(f"{name}: there are no samples, only a header")
    return np.concatenate(pieces), np.array(lines)


def _drop_blank_columns(grid: Grid) -> None:
    """Spreadsheets pad rows, and scripts end them with a delimiter."""
    blank = (grid.cells == "").all(axis=0)
    if grid.header:
        if not grid.header[-1] and not blank[-1] and grid.header[0]:
            raise InputError(
                f"{grid.name}: its rows have {len(blank)} cells, but its header names "
                f"{len(blank) - 1}; name every column"
            )
        blank &= [not name for name in grid.header]
        grid.header = list(itertools.compress(grid.header, ~blank))
    if blank.any():
        grid.cells = grid.cells[:, ~blank]
