"""Decides whether a column writes 1.5 or 1,5."""

import itertools
import re
from collections.abc import Collection
from functools import cached_property

import numpy as np

from will.data.cells import number_in
from will.data.dialect import Dialect
from will.data.read.grids.grid import Grid
from will.data.read.grids.numbers import holds_numbers, mark_shown, marked_cells
from will.data.read.grids.pieces import Piece, texts_in

_CELLS_JUDGED = 1000
_BELOW_A_THOUSAND = re.compile(r"-?[1-9]\d{0,2}")
_PRICE = re.compile("[€¥₹]")
_UNGROUPED = re.compile(r"-?\d{4,}")


class DecimalMarks:
    """`wanted` is the key decimal_mark, and `trained` is the training table's dialect, if any."""

    def __init__(
        self, grid: Grid, wanted: str, trained: Dialect | None, missing_words: Collection[str]
    ) -> None:
        self._grid, self._trained, self._words = grid, trained, missing_words
        self._forced = grid.decimal_mark or wanted.removeprefix("auto")
        self._columns = list(grid.cells.columns)
        self._shown: dict[int, str | None] = {}

    def why_not(self, mark: str) -> str:
        """The message for a cell that is a number only with the other mark."""
        if self._forced:
            return f"is not a number with decimal_mark = {mark}"
        own, others = ("comma", "point") if mark == "point" else ("point", "comma")
        return (
            f"has a decimal {own}, but other cells were read with a decimal {others}; "
            "use one kind, or set decimal_mark"
        )

    def of(self, column: int, numbers: list[Piece] | None = None) -> str:
        """A column's decimal mark. `numbers` are its cells without the text around them."""
        marks = self._grid.marks
        if numbers:
            self._columns[column] = numbers
            self._shown.pop(column, None)
        if column not in marks:
            mark = self._shown_by(column)
            if mark is None and (doubtful := self._doubtful(column)):
                mark = self._forced or self._mark_from_elsewhere(column, doubtful)
            if mark:
                marks[column] = self._forced or mark
        return marks.get(column, self._forced or "point")

    def _shown_by(self, column: int) -> str | None:
        if column not in self._shown:
            self._shown[column] = mark_shown(self._columns[column])
        return self._shown[column]

    def _doubtful(self, column: int) -> list[str]:
        """Some cells such as 1,234 and 1.234."""
        cells = marked_cells(self._columns[column])
        doubtful = (cell for cell in cells if number_in(cell, "point") != number_in(cell, "comma"))
        return list(itertools.islice(doubtful, _CELLS_JUDGED))

    def _mark_from_elsewhere(self, column: int, doubtful: list[str]) -> str:
        """Training's mark, unless this table shows another; else that of the other columns."""
        with_comma = [cell for cell in doubtful if "," in cell]
        shown = set(self._marks_shown.values())
        known = self._trained_marks.get(column)
        if known and all(
            self._trained_marks.get(at, known) == m for at, m in self._marks_shown.items()
        ):
            if shown or not self._moved_from(known, bool(with_comma)):
                return known
        elif len(shown) == 1:
            return shown.pop()
        elif not shown and with_comma and self._grid.delimiter == ";":
            if len(with_comma) == len(doubtful):
                return "comma"
        elif not shown and not with_comma and not self._may_group_thousands(column, doubtful):
            return "point"
        odd = (with_comma or doubtful)[0]
        row = int(np.argmax(np.strings.find(self._grid.cells[:, column], odd) >= 0))
        readings = " or ".join(f"{number_in(odd, mark):g}" for mark in ("point", "comma"))
        raise self._grid.bad_cell(
            row, column, f"may be {readings}; set decimal_mark = point or comma"
        )

    def _moved_from(self, mark: str, has_commas: bool) -> bool:
        """Whether a new delimiter hints at a spreadsheet with another country's settings."""
        assert self._trained is not None
        delimiter = self._grid.delimiter
        if delimiter == self._trained.delimiter:
            return False
        return (delimiter, has_commas) == ((",", False) if mark == "comma" else (";", True))

    def _may_group_thousands(self, column: int, doubtful: list[str]) -> bool:
        """Whether something shows that 1.234 means 1234. Three decimals are common too."""
        texts = {cell for piece in self._columns[column] for cell in texts_in(piece)}
        if any(map(_UNGROUPED.fullmatch, texts)):
            return False
        if self._grid.delimiter == ";" or any(map(_PRICE.search, doubtful)):
            return True
        rounded = [cell.endswith("0") for cell in doubtful]
        if bare := list(filter(_BELOW_A_THOUSAND.fullmatch, texts)):
            # Whoever writes 1.250 writes 850.000, and beside 1.234 a bare 987 is the smaller one.
            return any(rounded) or any(abs(int(text)) >= 100 for text in bare)
        return self._grid.delimiter != "," and all(rounded) and "0.000" not in texts

    @cached_property
    def _marks_shown(self) -> dict[int, str]:
        columns = enumerate(self._grid.cells.columns)
        numeric = (at for at, pieces in columns if holds_numbers(pieces, self._words))
        return {at: mark for at in numeric if (mark := self._shown_by(at))}

    @cached_property
    def _trained_marks(self) -> dict[int, str]:
        if not (trained := self._trained):
            return {}
        usual = trained.decimal_mark or ""
        return self._grid.by_place(
            trained.columns, [mark or usual for mark in trained.decimal_marks]
        )
