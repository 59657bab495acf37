"""A table as named columns of cells, whatever kind of file held it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress

import numpy as np

from will.base.arrays import Array
from will.data.cells import key_of
from will.data.read.grids.pieces import CellStore
from will.data.wording import quoted
from will.errors import InputError

BLANKS = " "


@dataclass
class Grid:
    """A whole table, or a chunk of its rows."""

    name: str
    delimiter: str | None
    """The delimiter; None if the file is no delimited text."""
    header: list[str] | None
    cells: CellStore
    lines: Array
    remarks: list[str]
    """What was left out or repaired, to be shown to the user."""
    encoding: str | None = None
    sheet: str | None = None
    decimal_mark: str | None = None
    """The decimal mark, if the file's format prescribes one."""
    types: Sequence[str] = ()
    """Each column's type, if the file declares them: number, category, file, text, or empty."""
    of_files: bool = False
    rows_before: int = 0
    held: object = None
    """What must live as long as the cells, such as the folder of the files that they name."""
    marks: dict[int, str] = field(default_factory=dict)
    """The decimal mark that each column has been read with. The chunks of a file share this."""

    @cached_property
    def names(self) -> list[str]:
        """The columns' names. In a later table without a header, training's replace them."""
        header = self.header or [""] * self.cells.shape[1]
        return [name or f"column {at}" for at, name in enumerate(header, 1)]

    def place(self, row: int, column: int) -> str:
        number = self.rows_before + row + 1
        return f"{self.name}:{self.lines[row]}: row {number}, {self.title(column)}"

    def title(self, column: int) -> str:
        name = self.header and self.header[column]
        return f"column {quoted(name) if name else column + 1}"

    def bad_cell(self, row: int | np.intp, column: int, why: str) -> InputError:
        cell = quoted(self.cells[row, column])
        return InputError(f"{self.place(int(row), column)}: {cell} {why}")

    def by_place(self, names: Sequence[str], values: Sequence[str]) -> dict[int, str]:
        """Moves a value for each of another table's columns to this table's places."""
        by_key = dict(zip(map(key_of, names), values, strict=True))
        found = {at: by_key.get(key_of(name)) for at, name in enumerate(self.names)}
        return {at: value for at, value in found.items() if value}


def whole(chunks: Iterable[Grid], widths: Iterable[int] = ()) -> Grid:
    """All the chunks as one. `widths` are those that a table without a header may have."""
    parts = list(chunks)
    grid = replace(
        parts[0],
        cells=CellStore.joined([part.cells for part in parts]),
        lines=np.concatenate([part.lines for part in parts]),
        types=parts[-1].types,
        held=parts[-1].held,
    )
    return _without(grid, _padding(grid, widths))


def in_turn(chunks: Iterable[Grid], widths: Iterable[int]) -> Iterator[Grid]:
    """The chunks one at a time, each without the blank columns that `whole` removes."""
    padding, rows, marks = None, 0, dict[int, str]()
    for grid in chunks:
        padding = padding or _padding(grid, widths)
        for at in compress(range(len(padding)), padding):
            if not grid.header and not grid.cells.is_blank(at):
                raise InputError(
                    f"{grid.name}: column {at + 1} is empty at first, but not later; add a header"
                )
        yield replace(_without(grid, padding), rows_before=rows, marks=marks)
        rows += len(grid.cells)


def _padding(grid: Grid, widths: Iterable[int]) -> list[bool]:
    """Which columns are only padding, as spreadsheets and trailing delimiters leave."""
    header, width = grid.header, grid.cells.shape[1]
    if not header and width in widths:  # a blank column then holds missing values
        return [False] * width
    blank = [not (header and header[at]) and grid.cells.is_blank(at) for at in range(width)]
    if header and not header[-1] and not blank[-1] and header[0]:
        raise InputError(
            f"{grid.name}: its rows have {width} cells, but its header names {width - 1}; "
            "name every column"
        )
    if all(blank):
        raise InputError(f"{grid.name}: there are no samples")
    return blank


def _without(grid: Grid, padding: list[bool]) -> Grid:
    kept = [not blank for blank in padding]
    cells = CellStore(list(compress(grid.cells.columns, kept)), len(grid.cells))
    grid = replace(grid, header=grid.header and list(compress(grid.header, kept)), cells=cells)
    grid.types = list(compress(grid.types, kept))
    repeated = [key for key, count in Counter(map(key_of, grid.names)).items() if count > 1]
    if repeated:
        raise InputError(
            f"{grid.name}: several columns are named {quoted(repeated[0])}; rename them, or set "
            "header = no if that row holds a sample"
        )
    return grid
