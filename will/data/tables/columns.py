"""Reads a grid's columns as numbers or as categories."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from will.base.arrays import Array
from will.data.cells import distinct, is_missing, is_number, marks_shown, number_in
from will.data.tables.grid import Grid
from will.data.wording import quoted
from will.errors import InputError

_CELLS_JUDGED = 1000


class CellReader:
    def __init__(self, grid: Grid, decimal_mark: str) -> None:
        self.grid, self._mark = grid, decimal_mark

    def holds_numbers(self, column: int) -> bool:
        """Whether most cells are numbers. A word among numbers is a mistake, not a category."""
        cells = self._sample(column)
        with suppress(ValueError):
            cells.astype(float)
            return True
        present = [cell for cell in cells.tolist() if not is_missing(cell, among_numbers=True)]
        return 2 * sum(map(is_number, present)) >= len(present)

    def numbers(self, column: int, remedy: str | None = "") -> Array:
        """NaN where a cell is missing; with no `remedy`, also where it is no finite number."""
        values = self._plain_numbers(column)
        if values is None:
            texts, codes = distinct(self.grid.cells[:, column])
            mark = self._mark_of(column, texts)
            found = [np.nan if is_missing(text, True) else number_in(text, mark) for text in texts]
            if None in found and remedy is not None:
                row = int(np.argmax(codes == found.index(None)))
                raise self._bad(row, column, f"is not a number{remedy}")
            values = np.array(found, float)[codes]
        if len(huge := np.flatnonzero(np.abs(values) > np.finfo(np.float32).max)):
            if remedy is None:
                values[huge] = np.nan
                return values
            raise self._bad(huge[0], column, "is infinite or too large; correct or empty it")
        return values

    def texts(self, column: int) -> tuple[list[str], Array]:
        """As `distinct`, but a missing cell's index is -1."""
        texts, codes = distinct(self.grid.cells[:, column])
        present = np.array([not is_missing(text) for text in texts])
        renumbered = np.where(present, present.cumsum() - 1, -1)
        return [text for text, kept in zip(texts, present, strict=True) if kept], renumbered[codes]

    def _sample(self, column: int) -> Array:
        return self.grid.cells[:: 1 + len(self.grid.cells) // _CELLS_JUDGED, column]

    def _plain_numbers(self, column: int) -> Array | None:
        cells = self.grid.cells[:, column]
        with suppress(ValueError), np.errstate(over="ignore"):
            values = cells.astype(float)
            if (np.strings.find(cells, "_") < 0).all() and not self._may_use_commas:
                return values
        return None

    @cached_property
    def _may_use_commas(self) -> bool:
        if self._mark != "auto":
            return self._mark == "comma"
        return bool((np.strings.find(self.grid.cells, ",") >= 0).any())

    @cached_property
    def _marks_of_table(self) -> set[str]:
        columns = filter(self.holds_numbers, range(self.grid.cells.shape[1]))
        return marks_shown({cell for at in columns for cell in self._sample(at).tolist()})

    def _mark_of(self, column: int, texts: list[str]) -> str:
        """1,234 and 1.234 take their meaning from their column, or else from the table."""
        if self._mark != "auto" or not self._may_use_commas:
            return "comma" if self._mark == "comma" else "point"
        shown = marks_shown(texts)
        if len(shown) == 1:
            return shown.pop()
        doubtful = [t for t in texts if number_in(t, "point") != number_in(t, "comma")]
        if not doubtful:
            return "point"
        elsewhere = self._marks_of_table
        if not shown and all("," not in text for text in doubtful):
            if "comma" not in elsewhere:
                return "point"
        elif not shown and len(elsewhere) == 1:
            return next(iter(elsewhere))
        elif not shown and not elsewhere and self.grid.delimiter == ";":
            return "comma"
        odd = next((text for text in doubtful if "," in text), doubtful[0])
        row = int(np.argmax(self.grid.cells[:, column] == odd))
        if shown:
            raise self._bad(row, column, "has a decimal comma, and others a point; use one kind")
        raise self._bad(row, column, "can be read in two ways; set decimal_mark = point or comma")

    def _bad(self, row: int, column: int, why: str) -> InputError:
        cell = quoted(self.grid.cells[row, column])
        return InputError(f"{self.grid.place(row, column)}: {cell} {why}")


@dataclass(frozen=True)
class GridColumn:
    """One column of a grid, as the `Columns` transform takes it."""

    reader: CellReader
    at: int

    @property
    def name(self) -> str:
        return self.reader.grid.names[self.at]

    @property
    def where(self) -> str:
        return f"{self.reader.grid.name}: {self.reader.grid.title(self.at)}"

    def holds_numbers(self) -> bool:
        return self.reader.holds_numbers(self.at)

    def numbers(self, remedy: str | None) -> Array:
        return self.reader.numbers(self.at, remedy)

    def texts(self) -> tuple[list[str], Array]:
        return self.reader.texts(self.at)
