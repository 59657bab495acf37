"""Columns for a net without `column_embedding`: numbers as they are, and one-hot categories."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from will.base.arrays import Array
from will.base.log import Notices
from will.data.cells import Lookup, spellings, value_key
from will.data.lazy import Lazy
from will.data.storage import select
from will.data.transform import Graph
from will.data.transforms.columns.base import Cells, Column, Kind
from will.data.transforms.columns.disguise import FEWEST_ROWS, SLIGHT, disguised, rounded
from will.data.transforms.columns.symbols import Symbol, looked_up
from will.data.transforms.stored import (
    read_flag,
    read_names,
    read_number,
    read_record,
    read_text,
    require_keys,
)
from will.data.wording import listed, quoted

_UNNAMED = "<rare {}>"


@dataclass(frozen=True)
class PlainColumn(Column):
    fill: float | None = None
    """What replaces a missing number, if `missing_values = fill`: the training median."""
    exact: bool = False
    """Whether that may be a single row's value, as formats 1 and 2 have it."""

    type = "number"

    @classmethod
    def fit(cls, cells: Cells) -> Self | None:
        values = cells.numbers("; correct it, or list the column in text_columns")
        if not len(present := np.sort(values[~np.isnan(values)])):
            return None
        median = float(np.median(present))
        is_harmless = len(values) < FEWEST_ROWS or median == float(f"{median:.2g}")
        return cls(cells.name, median if is_harmless else disguised(median, present))

    def shareable(self, std: float) -> Self:
        if not (self.exact and self.fill):
            return self
        return replace(self, fill=rounded(self.fill, SLIGHT * (std or abs(self.fill))), exact=False)

    def inputs(self) -> list[tuple[str, Kind]]:
        return [(self.name, Kind.PLAIN)]

    def apply(self, cells: Cells, notices: Notices) -> tuple[list[Array], Array]:
        values = cells.numbers(", as it was in training")
        return [self._filled(values)], np.isnan(values)

    def to_onnx(self, add: Graph, raw: str) -> list[Symbol]:
        return [self._filled(Symbol(add, raw))]

    def _filled(self, values: Any) -> Any:
        return np.where(np.isnan(values), self.fill or 0, values)

    def to_json(self) -> dict[str, Any]:
        stored: dict[str, Any] = {"name": self.name, "categories": None, "fill": self.fill}
        return stored if self.exact else stored | {"exact": False}

    @classmethod
    def from_json(cls, stored: Any) -> Self:
        record = _read(stored)
        return cls(record["name"], record.get("fill"), record.get("exact", True))


@dataclass(frozen=True)
class OneHotColumn(Column):
    """`apply` gives just each row's category, or -1. `OneHotRows` spells the inputs out."""

    categories: tuple[str, ...]
    """One that a single row has keeps its input, but loses its name, so that no cell matches it."""

    type = "category"
    raw_dtype = np.str_

    @classmethod
    def fit(cls, cells: Cells) -> Self | None:
        texts, codes = cells.texts()
        counts, rows = np.bincount(codes + 1)[1:].tolist(), Counter[str]()
        for text, count in zip(texts, counts, strict=True):
            rows[value_key(text, cells.match_case)] += count
        names = spellings(texts, counts, cells.match_case)
        categories = tuple(
            names[key] if rows[key] > 1 or len(codes) < FEWEST_ROWS else _UNNAMED.format(at)
            for at, key in enumerate(sorted(names), 1)
        )
        return cls(cells.name, categories) if names else None

    def inputs(self) -> list[tuple[str, Kind]]:
        return [(f"{self.name}={category}", Kind.PLAIN) for category in self.categories]

    @property
    def width(self) -> int:
        return len(self.categories)

    def describe(self) -> str:
        return f"{self.name} ({self.width:,})"

    def apply(self, cells: Cells, notices: Notices) -> tuple[list[Array], Array]:
        texts, codes = cells.texts()
        lookup = Lookup({name: at for at, name in enumerate(self.categories)}, cells.match_case)
        found = [-1 if at is None else at for at in map(lookup, texts)]
        if unknown := [text for text, at in zip(texts, found, strict=True) if at < 0]:
            some_rare = any(n == _UNNAMED.format(at) for at, n in enumerate(self.categories, 1))
            (notices.notice if some_rare else notices.warn)(
                f"{cells.where} has values that training never saw{' twice' * some_rare}, "
                f"which count as none of its categories: {listed(map(quoted, unknown))}"
            )
        return [np.array([*found, -1])[codes]], codes < 0

    def to_onnx(self, add: Graph, raw: str) -> list[Symbol]:
        index = looked_up(add, raw, {name: at for at, name in enumerate(self.categories)}, -1)
        return [(index == np.arange(self.width)).astype(float)]

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, "categories": list(self.categories), "fill": None}

    @classmethod
    def from_json(cls, stored: Any) -> Self:
        record = _read(stored)
        return cls(record["name"], record["categories"])


def _read(stored: Any) -> dict[str, Any]:
    readers = {"name": read_text, "categories": read_names, "fill": read_number, "exact": read_flag}
    record = read_record(stored, readers)
    require_keys(record, ["name"])
    return record


class OneHotRows(Lazy):
    """Holds one number for each cell, and spells the categories out only in rows that are read."""

    dtype = np.dtype(float)

    def __init__(self, cells: Array, columns: Sequence[Column]) -> None:
        self._cells, self._columns = cells, columns
        widths = np.array([column.width for column in columns])
        self._starts = widths.cumsum() - widths
        self._is_category = np.array([isinstance(column, OneHotColumn) for column in columns])
        self.shape = (len(cells), 1, 1, int(widths.sum()))

    def __getitem__(self, index: int | slice | Array) -> Array:
        chosen = self._cells[index]
        cells, is_category = np.atleast_2d(chosen), self._is_category
        rows = np.zeros((len(cells), self.shape[-1]))
        places = self._starts + (np.maximum(cells, 0) * is_category).astype(np.intp)
        np.put_along_axis(rows, places, np.where(is_category, cells >= 0, cells), axis=1)
        return rows.reshape(*chosen.shape[:-1], *self.shape[1:])

    def subset(self, index: slice | Array) -> OneHotRows:
        return OneHotRows(select(self._cells, np.arange(len(self))[index]), self._columns)
