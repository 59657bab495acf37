"""Turns a table's columns into the net's inputs. Each type of column is one class."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np

from will.base.arrays import Array
from will.base.log import Notices
from will.base.shape import Shape
from will.data.cells import key_of, spellings
from will.data.storage import allocate
from will.data.transform import Transform, require_count
from will.data.transforms.stored import (
    read_list,
    read_names,
    read_number,
    read_record,
    read_text,
    require_keys,
)
from will.data.wording import listed, quoted
from will.errors import InputError


class Cells(Protocol):
    """One column of a table, whatever kind of file holds it."""

    @property
    def name(self) -> str: ...

    @property
    def where(self) -> str:
        """The file and the column, for a message."""

    def holds_numbers(self) -> bool: ...

    def numbers(self, remedy: str) -> Array:
        """NaN where a cell is missing. `remedy` ends the error for a cell that is not a number."""

    def texts(self) -> tuple[list[str], Array]:
        """The distinct texts, and each cell's index among them; -1 where it is missing."""


@dataclass(frozen=True)
class Column(ABC):
    name: str

    @property
    @abstractmethod
    def width(self) -> int:
        """How many inputs it gives."""

    @abstractmethod
    def input_names(self) -> list[str]: ...

    @abstractmethod
    def apply(self, cells: Cells, into: Array, notices: Notices) -> Array:
        """Write its inputs into zeros, (rows, width). Returns which rows lack a value."""

    @abstractmethod
    def to_json(self) -> dict[str, Any]: ...


@dataclass(frozen=True)
class NumberColumn(Column):
    fill: float | None = None
    """What replaces a missing number, if `missing_values = fill`: the training median."""

    @classmethod
    def fit(cls, cells: Cells) -> Self | None:
        values = cells.numbers("; correct it, or list the column in text_columns")
        values = values[~np.isnan(values)]
        return cls(cells.name, float(np.median(values))) if len(values) else None

    @property
    def width(self) -> int:
        return 1

    def input_names(self) -> list[str]:
        return [self.name]

    def apply(self, cells: Cells, into: Array, notices: Notices) -> Array:
        values = cells.numbers(", as it was in training")
        into[:, 0] = np.nan_to_num(values, nan=self.fill or 0)
        return np.isnan(values)

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, "categories": None, "fill": self.fill}


@dataclass(frozen=True)
class OneHotColumn(Column):
    categories: tuple[str, ...]

    @classmethod
    def fit(cls, cells: Cells) -> Self | None:
        texts, codes = cells.texts()
        names = spellings(texts, np.bincount(codes + 1)[1:])
        return cls(cells.name, tuple(names[key] for key in sorted(names))) if names else None

    @property
    def width(self) -> int:
        return len(self.categories)

    def input_names(self) -> list[str]:
        return [f"{self.name}={category}" for category in self.categories]

    def apply(self, cells: Cells, into: Array, notices: Notices) -> Array:
        texts, codes = cells.texts()
        known = {key_of(name): index for index, name in enumerate(self.categories)}
        if unknown := [text for text in texts if key_of(text) not in known]:
            notices.warn(
                f"{cells.where} has values that training never saw, "
                f"which count as none of its categories: {listed(map(quoted, unknown))}"
            )
        indices = np.array([*(known.get(key_of(text), -1) for text in texts), -1])[codes]
        into[indices >= 0, indices[indices >= 0]] = 1
        return codes < 0

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, "categories": list(self.categories), "fill": None}


@dataclass(frozen=True)
class Columns(Transform):
    """A table's input columns, in the order in which the net takes them."""

    key = "columns"

    columns: tuple[Column, ...]

    @classmethod
    def fit(cls, table: Iterable[Cells], text_columns: Sequence[str]) -> Self:
        """The columns named in `text_columns` hold categories, even if they look like numbers."""
        return cls(tuple(_fit_column(cells, cells.name in text_columns) for cells in table))

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def width(self) -> int:
        return sum(column.width for column in self.columns)

    @property
    def text_columns(self) -> list[Column]:
        return [column for column in self.columns if not isinstance(column, NumberColumn)]

    def input_names(self) -> list[str]:
        """A name for each input: `age`, `colour=red`."""
        return [name for column in self.columns for name in column.input_names()]

    def apply(
        self, table: Sequence[Cells], rows: int, notices: Notices
    ) -> tuple[Array, list[Array]]:
        """The inputs, and for each column the rows that lack a value."""
        x, missing, start = allocate((rows, self.width), float), [], 0
        for column, cells in zip(self.columns, table, strict=True):
            missing.append(column.apply(cells, x[:, start : start + column.width], notices))
            start += column.width
        return x, missing

    def require_fit(self, inputs: Shape, outputs: Shape, others: Iterable[Transform]) -> None:
        require_count("table inputs", self.width, "layer_in", inputs.size)

    def onnx_metadata(self) -> dict[str, Any]:
        return {"input_names": self.input_names()}

    def to_json(self) -> list[dict[str, Any]]:
        return [column.to_json() for column in self.columns]

    @classmethod
    def from_json(cls, stored: Any) -> Self:
        return cls(read_list(stored, _read_column))


def _fit_column(cells: Cells, as_text: bool) -> Column:
    numeric = not as_text and cells.holds_numbers()
    column = NumberColumn.fit(cells) if numeric else OneHotColumn.fit(cells)
    if column is None:
        raise InputError(f"{cells.where} is empty; list it in ignore_columns")
    return column


def _read_column(stored: Any) -> Column:
    record = read_record(stored, {"name": read_text, "categories": read_names, "fill": read_number})
    require_keys(record, ["name"])
    if "categories" in record:
        return OneHotColumn(record["name"], record["categories"])
    return NumberColumn(record["name"], record.get("fill"))
