"""Reads a grid's columns as numbers or as categories."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property

import numpy as np

from will.base.arrays import Array
from will.data.samples import quoted
from will.data.tables.cells import is_missing, is_number, key_of, marks_shown, number_in
from will.data.tables.grid import Grid
from will.errors import InputError

_CELLS_JUDGED = 1000


def distinct(values: Array) -> tuple[list[str], Array]:
    """The different texts in order of appearance, and each value's index among them."""
    seen: dict[str, int] = {}
    codes = np.array([seen.setdefault(value, len(seen)) for value in values.tolist()], np.intp)
    return list(seen), codes


def spellings(texts: Iterable[str], counts: Iterable[int]) -> dict[str, str]:
    """For each `key_of`, its commonest spelling."""
    ranked = Counter(dict(sorted(zip(texts, counts, strict=True)))).most_common()
    return {key_of(text): text for text, _ in reversed(ranked)}


class Columns:
    def __init__(self, grid: Grid, decimal_mark: str) -> None:
        self._grid, self._mark = grid, decimal_mark

    def holds_numbers(self, column: int) -> bool:
        """Whether most of its cells do. A word among numbers is a slip, not a category."""
        cells = self._sample(column)
        with suppress(ValueError):
            cells.astype(float)
            return True
        present = [cell for cell in cells.tolist() if not is_missing(cell, among_numbers=True)]
        return 2 * sum(map(is_number, present)) >= len(present)

    def numbers(self, column: int, remedy: str = "") -> Array:
        """NaN where a cell is missing."""
        values = self._plain_numbers(column)
        if values is None:
            texts, codes = distinct(self._grid.cells[:, column])
            mark = self._mark_of(column, texts)
            found = [np.nan if is_missing(text, True) else number_in(text, mark) for text in texts]
            if None in found:
                row = int(np.argmax(codes == found.index(None)))
                raise self._bad(row, column, f"is not a number{remedy}")
            values = np.array(found)[codes]
        if len(huge := np.flatnonzero(np.abs(values) > np.finfo(np.float32).max)):
            raise self._bad(huge[0], column, "is infinite or too large; correct or empty it")
        return values

    def texts(self, column: int) -> tuple[list[str], Array]:
        """As `distinct`, but a missing cell's index is -1."""
        texts, codes = distinct(self._grid.cells[:, column])
        present = np.array([not is_missing(text) for text in texts])
        renumbered = np.where(present, present.cumsum() - 1, -1)
        return [text for text, kept in zip(texts, present, strict=True) if kept], renumbered[codes]

    def _sample(self, column: int) -> Array:
        return self._grid.cells[:: 1 + len(self._grid.cells) // _CELLS_JUDGED, column]

    def _plain_numbers(self, column: int) -> Array | None:
        cells = self._grid.cells[:, column]
        with suppress(ValueError), np.errstate(over="ignore"):
            values = cells.astype(float)
            if (np.strings.find(cells, "_") < 0).all() and not self._may_use_commas:
                return values
        return None

    @cached_property
    def _may_use_commas(self) -> bool:
        if self._mark != "auto":
            return self._mark == "comma"
        return bool((np.strings.find(self._grid.cells, ",") >= 0).any())

    @cached_property
    def _marks_of_table(self) -> set[str]:
        columns = filter(self.holds_numbers, range(self._grid.cells.shape[1]))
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
        elif not shown and not elsewhere and self._grid.delimiter == ";":
            return "comma"
        odd = next((text for text in doubtful if "," in text), doubtful[0])
        row = int(np.argmax(self._grid.cells[:, column] == odd))
        if shown:
            raise self._bad(row, column, "has a decimal comma, and others a point; use one kind")
        raise self._bad(row, column, "can be read in two ways; set decimal_mark = point or comma")

    def _bad(self, row: int, column: int, why: str) -> InputError:
        cell = quoted(self._grid.cells[row, column])
        return InputError(f"{self._grid.place(row, column)}: {cell} {why}")
