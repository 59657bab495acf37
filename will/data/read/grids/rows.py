"""Tells the rows that are samples from empty ones, comments and repeats of the header."""

import re
from collections.abc import Iterator, Sequence

from will.data.cells import is_number
from will.data.read.grids.pieces import EvenRows
from will.data.wording import counted
from will.errors import InputError

_MOST_REMARKS = 100
_DASHES = re.compile(r"\s*(:?--+:?)?\s*")

Row = tuple[int, list[str]]
"""A line number, and the cells that start on that line."""
Block = tuple[Sequence[int], Sequence[list[str]]]
"""Line numbers, and rows that may be empty or have blanks around their cells."""


def filled(block: Block) -> Iterator[Row]:
    """The rows that are not empty, without blanks around their cells."""
    for line, cells in zip(*block, strict=True):
        # A Number stays one only if it is left alone.
        cells = [cell if cell == (bare := cell.strip()) else bare for cell in cells]
        if any(cells):
            yield line, cells


def remark(remarks: list[str], text: str) -> None:
    if len(remarks) < _MOST_REMARKS:
        remarks.append(text)


def _is_rule(cells: list[str]) -> bool:
    """Whether it is a line of dashes, as below the header of a Markdown table."""
    return (
        len(cells) > 1
        and any("---" in cell for cell in cells)
        and all(map(_DASHES.fullmatch, cells))
    )


def uneven(name: str, line: int, cells: list[str], width: int) -> InputError:
    remedy = "look for a stray quote mark" if '"' in "".join(cells) else "correct it"
    return InputError(
        f"{name}:{line}: this row has {counted(len(cells), 'cell')}, but the others have "
        f"{width}; {remedy}, or set delimiter"
    )


class Sifter:
    def __init__(
        self,
        name: str,
        header: list[str] | None,
        width: int,
        keeps_places: bool,
        remarks: list[str],
    ) -> None:
        self._name, self._header, self._width = name, header, width
        self._keeps_places, self._remarks = keeps_places, remarks
        self._empty: list[int] = []
        """The lines of empty rows, which are samples if another follows."""
        self._may_be_short = False

    def samples(self, lines: Sequence[int], rows: Sequence[list[str]]) -> Block:
        width = self._width
        if (even := EvenRows.of(rows)) and even.width == width and not self._empty:
            starts = set(map(str.strip, even.column(0)))  # these may show enough
            if starts.isdisjoint(["", *(self._header or ())[:1]]) and not _is_rule(rows[0]):
                return lines, even
        kept: list[Row] = []
        own = dict(filled((lines, rows)))
        short = sum(1 < len(cells) < width and cells[0][:1] != "#" for cells in own.values())
        self._may_be_short |= short > 1 or any(len(c) == width and not c[-1] for c in own.values())
        for line, row in zip(lines, rows, strict=True):
            if (cells := own.get(line)) is None:
                self._empty += [line] * (self._keeps_places and (len(row) >= width or width == 1))
            elif self._is_sample(line, cells):
                kept += ((each, [""] * width) for each in self._empty)
                kept.append((line, [*cells[:width], *[""] * (width - len(cells))]))
                self._empty.clear()
        return [line for line, _ in kept], [cells for _, cells in kept]

    def _is_sample(self, line: int, cells: list[str]) -> bool:
        is_short = len(cells) < self._width
        if cells == self._header and not all(map(is_number, cells)):
            remark(self._remarks, f"line {line} repeats the header")
        elif _is_rule(cells):
            remark(self._remarks, f"line {line} is taken as a rule")
        elif cells[0].startswith("#") and (
            len(cells) == 1 < self._width or (len(cells) != self._width and not self._may_be_short)
        ):
            remark(self._remarks, f"line {line} is taken as a comment")
        elif any(cells[self._width :]) or (
            is_short and not (self._header and self._may_be_short and cells[1:])
        ):
            raise uneven(self._name, line, cells, self._width)
        else:
            if is_short and not any("lack" in each for each in self._remarks):
                remark(
                    self._remarks,
                    f"rows that lack their last cells, as on line {line}, have gaps there",
                )
            return True
        return False
