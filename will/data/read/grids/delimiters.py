"""Tells which delimiter a table has, from its first lines."""

import re
from dataclasses import dataclass
from functools import cached_property

from will.data.cells import is_number, key_of
from will.data.dialect import DELIMITER_NAMES, ONE_COLUMN
from will.data.read.grids.expected import Expected
from will.data.read.grids.grid import BLANKS
from will.data.read.grids.layout import ROWS_WITH_HEADER, filled, usual_width
from will.data.read.grids.records import Records
from will.errors import InputError

_DELIMITERS = ("\t", ";", "|", ",", "\uff0c")
_RARE_DELIMITERS = "~^:"
_ROWS_IN_DETAIL = 20
_DECIMAL_COMMA = re.compile(r"\d,\d")


@dataclass
class _Split:
    """The first lines, split by one delimiter."""

    delimiter: str
    lines: list[str]
    quotes: bool | None

    @cached_property
    def rows(self) -> list[list[str]]:
        block = Records("", iter([self.lines]), self.delimiter, self.quotes, []).first_rows()
        rows = [cells for _, cells in filled(block)]
        return [cells for cells in rows if not cells[0].startswith("# ")] or rows

    @cached_property
    def width(self) -> int:
        return usual_width(self.rows)

    @cached_property
    def evenness(self) -> float:
        return sum(len(cells) == self.width for cells in self.rows) / max(1, len(self.rows))

    @cached_property
    def cells(self) -> list[str]:
        return [cell for row in self.rows[:_ROWS_IN_DETAIL] for cell in row]

    @property
    def share_of_numbers(self) -> float:
        return sum(map(is_number, self.cells)) / len(self.cells)

    @property
    def merit(self) -> float:
        """Blanks are the last resort."""
        return (self.width > 1) * self.evenness * (0.45 if self.delimiter == BLANKS else 1)

    def names_found(self, names: set[str]) -> int:
        rows = [row for row in self.rows[:ROWS_WITH_HEADER] if len(row) == self.width]
        return max((len(names & set(map(key_of, row))) for row in rows), default=0)


def delimiter_of(name: str, lines: list[str], expected: Expected) -> str:
    """One that shows training's names, else training's own if it fits, else the most even one."""
    trained = expected.dialect.delimiter if expected.dialect else None
    present = [each for each in (*_DELIMITERS, trained) if each and any(each in x for x in lines)]
    splits = {
        each: _Split(each, lines, expected.request.options.quotes)
        for each in (*present, BLANKS, ONE_COLUMN)
    }
    if expected.inputs:
        names = set(map(key_of, expected.inputs))
        own = splits[trained if trained in splits else ONE_COLUMN]
        named = [split for split in splits.values() if split.names_found(names) == len(names)]
        if named:
            return max(named, key=lambda split: (split.evenness, split is own)).delimiter
        if trained and own.evenness == 1 and own.width in expected.widths:
            fitting = [s for s in splits.values() if s.merit == 1 and s.width in expected.widths]
            return max([own, *fitting], key=lambda split: split.share_of_numbers).delimiter
    best = max(splits.values(), key=lambda split: split.merit)
    if (
        not best.merit and expected.as_trained and len(expected.inputs) != 1
    ):  # one column is no table
        rare = (_Split(each, lines, best.quotes) for each in _RARE_DELIMITERS)
        best = next((split for split in rare if split.merit == 1), best)
    if best.delimiter != BLANKS and _are_blanks_meant(best, splits[BLANKS]):
        return BLANKS
    tied = [split for split in splits.values() if split.merit == best.merit == 1]
    return _one_of(name, tied).delimiter if len(tied) > 1 else best.delimiter


def _are_blanks_meant(best: _Split, blanks: _Split) -> bool:
    """Columns aligned with blanks may have some tabs between them too, or decimal commas."""
    if blanks.evenness < 1 or blanks.width < 2:
        return False
    if best.delimiter == ",":
        with_commas = [cell for cell in blanks.cells if "," in cell]
        return all(_DECIMAL_COMMA.search(cell) and is_number(cell) for cell in with_commas)
    if best.delimiter != "\t":
        return False
    return best.evenness < 1 or all(
        any(map(_has_numbers, row)) for row in best.rows[1:] or best.rows
    )


def _has_numbers(cell: str) -> bool:
    return not is_number(cell) and sum(map(is_number, cell.split())) > 1


def _one_of(name: str, tied: list[_Split]) -> _Split:
    """Of delimiters that all split every line evenly, the one that gives the most numbers."""
    most = max(split.share_of_numbers for split in tied)
    tied = [split for split in tied if split.share_of_numbers == most]
    first, *others = tied
    in_prose = all(line.count(",") == line.count(", ") for line in first.lines)
    if others and first.delimiter != "\t" and not (in_prose and others[0].delimiter == ","):
        one, other = (DELIMITER_NAMES.get(each.delimiter, each.delimiter) for each in tied[:2])
        raise InputError(
            f"{name}: its lines can be split in two ways; set delimiter = {one} or {other}"
        )
    return first
