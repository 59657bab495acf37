"""What is known of a table before it is read: the INI's keys, and what training found."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from will.data.cells import is_missing, is_number, key_of, value_key
from will.data.context import ReadRequest
from will.data.transforms.columns.categories import CategoryColumn
from will.data.transforms.columns.one_hot import OneHotColumn
from will.data.transforms.dialect import Dialect, character_named, encoding_named

T = TypeVar("T")


@dataclass(frozen=True)
class Expected:
    request: ReadRequest
    has_labels: bool = True
    """Whether the table must hold the targets."""
    as_trained: bool = True
    """False for a list of images or of labels, which has nothing to do with training's columns."""
    may_have_header: bool = True

    @cached_property
    def dialect(self) -> Dialect | None:
        return self.request.preprocessing.dialect if self.as_trained else None

    @cached_property
    def inputs(self) -> list[str]:
        columns = self.request.preprocessing.columns
        return columns.names if columns and self.as_trained else []

    @cached_property
    def targets(self) -> list[str]:
        return self.request.preprocessing.label_columns or []

    @cached_property
    def names(self) -> set[str]:
        """The keys of the names that a header may hold."""
        others = self.dialect.columns if self.dialect else ()
        named = self.request.options.label_column
        return set(map(key_of, [*named, *self.inputs, *self.targets, *others, "label"]))

    @property
    def delimiter(self) -> str | None:
        """This and the next three are what the INI insists on."""
        word = self.request.options.delimiter
        return _insisted(word and character_named(word), self.dialect and self.dialect.delimiter)

    @property
    def header(self) -> bool | int | None:
        """Whether there is one, or on which line."""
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
            columns = self.request.preprocessing.columns
            assert columns is not None
            left_out, every = {each.name for each in columns.left_out}, self.dialect.columns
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
        test = self._tests.get(name)
        return None if test is None or is_missing(cell, among_numbers=True) else test(cell)

    @cached_property
    def _tests(self) -> dict[str, Callable[[str], bool]]:
        def among(values: Sequence[str]) -> Callable[[str], bool]:
            keys = set(map(value_key, values))
            return lambda cell: value_key(cell) in keys

        preprocessing, tests = self.request.preprocessing, dict[str, Callable[[str], bool]]()
        if preprocessing.classes and len(self.targets) == 1:
            tests[self.targets[0]] = among(preprocessing.classes)
        elif not preprocessing.tags:
            tests |= dict.fromkeys(self.targets, is_number)
        for column in preprocessing.columns.columns if preprocessing.columns else ():
            if isinstance(column, OneHotColumn):
                tests[column.name] = among(column.categories)
            elif isinstance(column, CategoryColumn):
                tests[column.name] = among([spellings[0] for spellings in column.categories])
            elif column.type == "number":
                tests[column.name] = is_number
        return tests


def _insisted(wanted: T | None, trained: object) -> T | None:
    """A key that merely describes the training file gives way to a later file's own content."""
    return None if wanted == trained else wanted
