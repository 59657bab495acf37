"""Splits lines into rows of cells, as RFC 4180 says. Only what breaks that is read leniently."""

import csv
import itertools
import re
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from will.data.limits import MOST_TEXT_BYTES
from will.data.read.grids.grid import BLANKS
from will.data.read.grids.pieces import EvenRows
from will.data.read.grids.rows import Block, remark
from will.errors import InputError

_COMMENT_SIGN = re.compile(r"^# +")


@dataclass(frozen=True)
class Style:
    delimiter: str
    quotes: bool | None = None
    """Whether quote marks enclose cells. With None they do, but in a line where they cannot."""
    quote: str = '"'
    escape: str | None = None

    def reader(self, lines: Iterable[str], **changes: Any) -> Iterator[list[str]]:
        csv.field_size_limit(MOST_TEXT_BYTES)
        keys: dict[str, Any] = {
            "quoting": csv.QUOTE_NONE if self.quotes is False else csv.QUOTE_MINIMAL,
            "quotechar": self.quote,
            "escapechar": self.escape,
            "strict": True,
        }
        if self.delimiter == BLANKS:
            lines = (_COMMENT_SIGN.sub("#", " ".join(line.split())) + "\n" for line in lines)
        return csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, **keys | changes)

    def rows(self, lines: Collection[str]) -> Sequence[list[str]]:
        """Splits lines into rows, quickly if they have equally many cells and no quote marks."""
        text, mark = "".join(lines), self.delimiter
        if mark != BLANKS and not any(
            each and each in text for each in (self.quote, self.escape, "\r")
        ):
            counts = set(map(str.count, lines, itertools.repeat(mark)))
            if len(counts) == 1 and (width := counts.pop() + 1) > 1:
                return EvenRows(text[:-1].replace("\n", mark).split(mark), width)
        return list(self.reader(lines))

    def fixed(self, line: str, width: int) -> list[str] | None:
        """The cells of a line that is not valid, if some reading gives `width` of them."""
        for changes in ({"escapechar": "\\"}, {"quoting": csv.QUOTE_NONE}, {"strict": False}):
            with suppress(csv.Error):
                cells = next(self.reader([line], **changes))
                if len(cells) == width:
                    return list(map(_unquoted, cells)) if "quoting" in changes else cells
        return None


def records(
    name: str, blocks: Iterator[list[str]], style: Style, width: int, remarks: list[str]
) -> Iterator[Block]:
    """Splits blocks of lines, each with its line break, into blocks of rows."""
    waiting: deque[str] = deque()
    taken: list[str] = []
    line, has_spanned = 1, False

    def lines() -> Iterator[str]:
        while waiting or _extended(waiting, blocks):
            taken.append(waiting.popleft())
            yield taken[-1]

    while waiting or _extended(waiting, blocks):
        stop = line + len(waiting)
        with suppress(csv.Error):
            if len(usual := style.rows(waiting)) == len(waiting):  # the usual, fast way
                waiting.clear()
                yield range(line, line := stop), usual
                continue
        numbers, rows, reader = [], [], style.reader(lines())
        while line < stop:
            taken.clear()
            try:
                cells: list[str] | None = next(reader)
            except csv.Error:
                cells, reader = None, style.reader(lines())
            is_stray = cells is None or (taken[1:] and len(cells) != width)
            if is_stray and not style.quotes and (fixed := style.fixed(taken[0], width)):
                remark(remarks, f"line {line} has a stray quote mark, which is kept as text")
                waiting.extendleft(reversed(taken[1:]))
                cells, taken[1:] = fixed, []
            if cells is None:
                raise InputError(
                    f"{name}:{line}: a quote mark opens a cell here, and none closes it before a "
                    "delimiter; correct it, or set quotes = 0"
                )
            if taken[1:] and style.quotes is None and not has_spanned:
                has_spanned = True
                remark(
                    remarks,
                    f"quoted cells hold line breaks, as on line {line} (if not, set quotes = 0)",
                )
            numbers.append(line)
            rows.append(cells)
            line += len(taken)
        yield numbers, rows


def _extended(waiting: deque[str], blocks: Iterator[list[str]]) -> bool:
    waiting.extend(next(blocks, []))
    return bool(waiting)


def _unquoted(cell: str) -> str:
    bare = cell.strip()
    return bare[1:-1].replace('""', '"') if len(bare) > 1 and bare[0] == bare[-1] == '"' else cell
