"""What is known of a table before it is read: the INI's keys, and what training found."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from will.data.cells import is_missing, key_of
from will.data.dialect import Dialect, character_named, encoding_named
from will.data.read.grids.grid import Grid
from will.data.read.request import Request
from will.data.wording import counted, listed
from will.errors import InputError

T = TypeVar("T")
_ROWS_JUDGED = 50


@dataclass(frozen=True)
class Expected:
    request: Request
    has_labels: bool = True
    """Whether the table must hold the targets."""
    as_trained: bool = True
    """False for a list of images or of labels, which has nothing to do with training's columns."""
    may_have_header: bool = True

    @cached_property
    def dialect(self) -> Dialect | None:
        return self.request.hints.dialect if self.as_trained else None

    @cached_property
    def inputs(self) -> list[str]:
        return list(self.request.hints.inputs) if self.as_trained else []

    @cached_property
    def targets(self) -> list[str]:
        return list(self.request.hints.targets)

    @cached_property
    def names(self) -> set[str]:
        """The keys of the names that a header may hold."""
        others = self.dialect.columns if self.dialect else ()
        named = (*self.request.options.label_column, *self.request.hints.named)
        return set(map(key_of, [*named, *self.inputs, *self.targets, *others, "label"]))

    @property
    def keeps_places(self) -> bool:
        """Whether an empty row is a sample, so that those after it keep their numbers."""
        return self.request.part == "predict" and bool(self.inputs)

    @cached_property
    def named(self) -> set[str]:
        """The keys of the columns that the config names as a whole."""
        options = self.request.options
        names = *options.label_column, *(name for name, _ in options.never_inputs), *self.targets
        return set(map(key_of, names))

    @property
    def delimiter(self) -> str | None:
        """The delimiter that the INI insists on. `header`, `encoding` and `sheet` are alike."""
        word = self.request.options.delimiter
        return _insisted(word and character_named(word), self.dialect and self.dialect.delimiter)

    @property
    def header(self) -> bool | int | None:
        """Whether the INI says that there is a header, or on which line."""
        if not self.may_have_header:
            return False
        word = self.request.options.header
        wanted = (word or False) if isinstance(word, int) else {"yes": True, "no": False}.get(word)
        same = self.dialect and wanted is not None and bool(wanted) == self.dialect.header
        return None if same else wanted

    @property
    def encoding(self) -> str | None:
        name = self.request.options.encoding
        return _insisted(name and encoding_named(name), self.dialect and self.dialect.encoding)

    @property
    def sheet(self) -> str | None:
        return _insisted(self.request.options.sheet, self.dialect and self.dialect.sheet)

    @cached_property
    def layouts(self) -> list[list[str]]:
        """The columns that a later table without a header may have, in their order."""
        inputs, targets = self.inputs, self.targets
        if not inputs:
            return []
        if not self.dialect:  # format 1 does not store where the targets stood
            found = [inputs + targets, targets + inputs, inputs]
        else:
            left_out, every = set(self.request.hints.left_out), self.dialect.columns
            unused = set(every) - set(inputs) - set(targets)
            absent = [set(), unused - left_out, left_out, unused]
            absent += [each | set(targets) for each in absent]
            found = [[name for name in every if name not in each] for each in absent]
        return [list(layout) for layout in dict.fromkeys(map(tuple, found))]

    @property
    def widths(self) -> set[int]:
        return set(map(len, self.layouts))

    def fits(self, name: str, cell: str) -> bool | None:
        """Whether a cell is like those of that training column; None if nothing tells."""
        test = self.request.hints.tests.get(name)
        return None if test is None or is_missing(cell, among_numbers=True) else test(cell)

    def mismatches(self, layout: list[str], rows: list[list[str]]) -> int:
        pairs = (pair for row in rows for pair in zip(layout, row, strict=False))
        return sum(self.fits(*pair) is False for pair in pairs)

    def fit_a_layout(self, rows: list[list[str]]) -> bool:
        """Whether rows without a header are mostly like those of training."""
        layouts = (each for each in self.layouts if rows and len(each) == len(rows[0]))
        return any(2 * self.mismatches(each, rows) <= len(rows) for each in layouts)


def names_of_training(grid: Grid, expected: Expected) -> list[str]:
    """A later table's column names. By position, where either table has no header."""
    inputs, width = expected.inputs, len(grid.names)
    numbered = all(name.startswith("column ") for name in inputs)
    if not inputs or (grid.header and not numbered):
        return grid.names
    layouts = [layout for layout in expected.layouts if len(layout) == width]
    if numbered and not (layouts and (expected.dialect or width == len(inputs))):
        return [f"column {at}" for at in range(1, width + 1)]
    if not layouts:
        whole = max(expected.layouts, key=len)
        raise InputError(
            f"{grid.name}: it has no header and {counted(width, 'column')}, unlike the training "
            f"table, whose columns are {listed(whole)}; add a header, or set delimiter"
        )
    if expected.has_labels:
        layouts = [each for each in layouts if set(expected.targets) <= set(each)] or layouts
    if len(layouts) == 1:
        return layouts[0]
    rows = [grid.cells.row(row) for row in range(min(len(grid.cells), _ROWS_JUDGED))]

    counts = [expected.mismatches(each, rows) for each in layouts]
    best, *others = (each for each, n in zip(layouts, counts, strict=True) if n == min(counts))
    for other in others:
        if any(best.index(name) != other.index(name) for name in inputs):
            raise InputError(
                f"{grid.name}: it has no header, and its columns may be {listed(best)}, or else "
                f"{listed(other)}; add a header"
            )
    return best


def _insisted(wanted: T | None, trained: object) -> T | None:
    """The key's value, unless it merely describes the training file. Then the content decides."""
    return None if wanted == trained else wanted
