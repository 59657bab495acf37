"""Splits lines into rows of cells. A stray quote mark never swallows the lines after it."""

import csv
import itertools
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

from will.data.cells import is_missing, is_number
from will.data.read.grids.grid import BLANKS
from will.data.read.grids.layout import ROWS_JUDGED, Block, remark, usual_width
from will.errors import InputError

_COMMENT_SIGN = re.compile(r"^# +")
_FEW_VALUES = 0.5
"""A column has few values if there are at most so many for each cell."""
_MOSTLY = 0.75
_QUOTES_TRIED = 40


class Records:
    """`blocks` are lists of lines, each with its line break.

    `quotes` says whether quote marks enclose cells; with None, they do unless they are stray.
    """

    def __init__(
        self,
        name: str,
        blocks: Iterator[list[str]],
        delimiter: str,
        quotes: bool | None,
        remarks: list[str],
    ) -> None:
        self._name, self._delimiter, self._quotes, self._remarks = name, delimiter, quotes, remarks
        self._blocks = map(_single_blanks, blocks) if delimiter == BLANKS else blocks
        self._waiting = deque(next(self._blocks, []))
        self._sample = [line for line in self._waiting if line.strip()][:ROWS_JUDGED]
        self._line, self._met_line_break = 1, False

    def __iter__(self) -> Iterator[Block]:
        while self._waiting or self._read_on():
            lines, first = list(self._waiting), self._line
            if rows := self._one_row_each(lines):
                self._waiting.clear()
                self._line += len(lines)
                yield range(first, self._line), rows
                continue
            numbers, rows = [], []
            while self._line < first + len(lines):
                numbers.append(self._line)
                rows.append(self._next_row())
            yield numbers, rows

    def first_rows(self) -> Block:
        """Of the first block. A faulty line is split as it stands, since this is only a trial."""
        if rows := self._one_row_each(list(self._waiting)) or []:
            self._waiting.clear()
        while self._waiting:
            try:
                rows.append(self._next_row())
            except InputError:
                rows.append(self._literal(self._waiting.popleft()))
        return range(len(rows)), rows

    def _read_on(self) -> bool:
        self._waiting.extend(lines := next(self._blocks, []))
        return bool(lines)

    def _reader(self, lines: Iterator[str] | list[str]) -> Iterator[list[str]]:
        return csv.reader(
            lines,
            delimiter=self._delimiter,
            skipinitialspace=True,
            quoting=csv.QUOTE_NONE if self._quotes is False else csv.QUOTE_MINIMAL,
        )

    def _one_row_each(self, lines: list[str]) -> list[list[str]] | None:
        """The fast way, which serves unless a quote may be stray."""
        with suppress(csv.Error):
            rows = list(self._reader(lines))
            if len(rows) == len(lines) and not _is_open(rows[-1]):
                even = len(set(map(len, rows)) - {0}) == 1
                return rows if even or not any('"' in x or "'" in x for x in lines) else None
        return None

    def _literal(self, line: str) -> list[str]:
        return line.removesuffix("\n").split(self._delimiter)

    def _alone(self, line: str) -> list[str] | None:
        """A line's cells, unless it leaves a quote open."""
        if '"' not in line or self._quotes is False:
            return self._literal(line)
        with suppress(csv.Error):
            cells = next(self._reader([line]))
            return None if _is_open(cells) else cells
        return None

    def _mended(self, line: str) -> list[str]:
        """A line's cells, where one quote mark is stray and the others may be in earnest."""
        if len(cells := self._literal(line)) == self._width:
            return [_unquoted(cell) for cell in cells]
        for found in itertools.islice(re.finditer('"', line), _QUOTES_TRIED):
            others = self._alone(f"{line[: found.start()]}\x1a{line[found.end() :]}") or []
            if len(others) == self._width:
                return [cell.replace("\x1a", '"') for cell in others]
        return cells

    def _next_row(self) -> list[str]:
        line, count = self._waiting[0], 1
        cells = self._alone(line)
        is_odd = cells is None or len(cells) != self._width
        if is_odd and (other := self._in_other_quotes(line)):
            cells = other
        elif cells is None:
            cells, count = self._spanning()
        elif self._quotes is None and line.count('"') == 2 and len(cells) != self._width:
            cells = self._stray(line) if len(self._literal(line)) == self._width else cells
        for _ in range(count):
            self._waiting.popleft()
        self._line += count
        return cells

    def _in_other_quotes(self, line: str) -> list[str] | None:
        """Spark escapes a quote mark with a backslash, and Weka encloses cells in apostrophes."""
        mark = '"' if '\\"' in line else "'"
        if self._quotes is False or mark not in line:
            return None
        with suppress(csv.Error):
            style: Any = {"quotechar": mark, "escapechar": "\\", "skipinitialspace": True}
            cells = next(csv.reader([line], delimiter=self._delimiter, strict=True, **style))
            return cells if len(cells) == self._width else None
        return None

    def _spanning(self) -> tuple[list[str], int]:
        """The row whose first line leaves a quote open, and how many lines it has."""
        lines: list[str] = []

        def following() -> Iterator[str]:
            while len(lines) < len(self._waiting) or self._read_on():
                lines.append(self._waiting[len(lines)])
                yield lines[-1]
            raise csv.Error("a quote is never closed")

        try:
            cells = next(self._reader(following()))
        except csv.Error as error:
            if self._quotes or len(self._mended(lines[0])) != self._width:
                raise InputError(
                    f"{self._name}:{self._line}: {error}; look for a stray quote mark"
                ) from error
            return self._stray(lines[0]), 1
        if self._quotes is None and self._are_rows(lines, cells):
            return self._stray(lines[0]), 1
        if self._quotes is None and not self._met_line_break:
            self._met_line_break = True
            remark(
                self._remarks,
                f"quoted cells hold line breaks, as on line {self._line} (if not, set quotes = 0)",
            )
        return cells, len(lines)

    def _stray(self, line: str) -> list[str]:
        remark(self._remarks, f"line {self._line} has a stray quote mark, which is kept as text")
        return self._mended(line)

    def _are_rows(self, lines: list[str], as_one: list[str]) -> bool:
        """Whether lines between two quote marks are rows of their own."""
        if len(first := self._mended(lines[0])) != self._width:
            return False
        if len(as_one) != self._width or not self._closes_cleanly(lines):
            return True
        rows = [first, *(self._alone(line) or self._mended(line) for line in lines[1:])]
        rows = [row for row in rows if any(map(str.strip, row))]
        whole = [row for row in rows if len(row) == self._width]
        if self._width == 1 or len(whole) <= _MOSTLY * len(rows):
            return False
        spanning = next(at for at, cell in enumerate(as_one) if "\n" in cell)
        verdicts = [
            is_number(cell) or is_missing(cell, True) if values is None else cell in values
            for at, values in self._usual_cells.items()
            for cell in (row[at].strip() for row in whole)
            if at != spanning or values is None
        ]
        if verdicts or len(rows) > 3:
            return not verdicts or sum(verdicts) > _MOSTLY * len(verdicts)
        raise InputError(
            f"{self._name}:{self._line}: the quote marks from here to line "
            f"{self._line + len(lines) - 1} may enclose one cell, or be stray in several rows; "
            "set quotes = 1 or 0"
        )

    def _closes_cleanly(self, lines: list[str]) -> bool:
        with suppress(csv.Error):
            next(csv.reader(lines, delimiter=self._delimiter, skipinitialspace=True, strict=True))
            return True
        return False

    @cached_property
    def _sound_rows(self) -> list[list[str]]:
        """Of the first lines, those that are rows whether or not a quote is stray."""
        rows, is_open = [], False
        for line in self._sample:
            if line.count('"') % 2:
                is_open = not is_open
            elif cells := self._alone(line):
                rows.append((is_open, [cell.strip() for cell in cells]))
        return [cells for within, cells in rows if not within] or [cells for _, cells in rows]

    @cached_property
    def _width(self) -> int:
        rows = list(self._sound_rows)
        if len(rows) < 3:  # most rows span lines
            with suppress(csv.Error):
                rows += self._reader(self._sample)
        return usual_width(rows)

    @cached_property
    def _usual_cells(self) -> dict[int, set[str] | None]:
        """For each column of few values, those values; None for a column of numbers."""
        rows = [row for row in self._sound_rows if len(row) == self._width]
        usual: dict[int, set[str] | None] = {}
        for at, cells in enumerate(zip(*rows[len(rows) > 1 :], strict=True)):
            if sum(map(is_number, cells)) > _MOSTLY * len(cells):
                usual[at] = None
            elif len(set(cells)) <= _FEW_VALUES * len(cells):
                usual[at] = set(cells)
        return usual


def _is_open(cells: list[str]) -> bool:
    return bool(cells) and cells[-1].endswith("\n")


def _unquoted(cell: str) -> str:
    bare = cell.strip()
    return bare[1:-1].replace('""', '"') if len(bare) > 1 and bare[0] == bare[-1] == '"' else cell


def _single_blanks(lines: list[str]) -> list[str]:
    return [_COMMENT_SIGN.sub("#", " ".join(line.split())) + "\n" for line in lines]
