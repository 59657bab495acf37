"""Turns a table's columns into the net's inputs. Each type of column is one class."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from will.base.arrays import Array
from will.base.log import Notices
from will.base.shape import Shape
from will.data.storage import allocate
from will.data.transform import Graph, Transform, require_count
from will.data.transforms.columns.base import Cells, Column, Kind
from will.data.transforms.columns.categories import CategoryColumn
from will.data.transforms.columns.dates import DateColumn
from will.data.transforms.columns.numbers import NumberColumn
from will.data.transforms.columns.one_hot import OneHotColumn, OneHotRows, PlainColumn
from will.data.transforms.columns.text import TextColumn
from will.data.transforms.stored import read_list, read_record, read_text, require_keys
from will.data.wording import listed, quoted
from will.layers.column_embedding import Layout

__all__ = ["TYPES", "Cells", "Columns", "LeftOut"]

TYPES: dict[str, type[Column]] = {
    kind.type: kind for kind in (NumberColumn, CategoryColumn, DateColumn, TextColumn)
}
_MOST_DESCRIBED = 100


@dataclass(frozen=True)
class LeftOut:
    name: str
    reason: str


@dataclass(frozen=True)
class Columns(Transform):
    """A table's input columns: typed for a net with `column_embedding`, else plain or one-hot."""

    key = "columns"

    columns: tuple[Column, ...]
    left_out: tuple[LeftOut, ...] = ()

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def typed(self) -> bool:
        return not any(isinstance(each, PlainColumn | OneHotColumn) for each in self.columns)

    @cached_property
    def width(self) -> int:
        return sum(column.width for column in self.columns)

    @property
    def text_columns(self) -> list[Column]:
        return [c for c in self.columns if not isinstance(c, PlainColumn | NumberColumn)]

    @cached_property
    def places(self) -> dict[str, Array]:
        """Where each column's inputs lie in a row."""
        ends = np.cumsum([column.width for column in self.columns])
        return dict(zip(self.names, np.split(np.argsort(self._order), ends), strict=False))

    @cached_property
    def layout(self) -> Layout:
        ranks, categories, words, _ = np.bincount(self._kinds, minlength=len(Kind)).tolist()
        category_ids, word_ids = (
            sum(column.id_count for column in self.columns if isinstance(column, kind))
            for kind in (CategoryColumn, TextColumn)
        )
        return Layout(ranks, categories, category_ids, words // 2, word_ids)

    def input_names(self) -> list[str]:
        """A name for each input: `age`, `colour=red`."""
        names = [name for column in self.columns for name, _ in column.inputs()]
        return [names[at] for at in self._order]

    def account(self) -> list[str]:
        """Lines that give each column's type, and why any was left out."""
        groups = {kind: [c.describe() for c in self.columns if c.type == kind] for kind in TYPES}
        groups["left out"] = [f"{each.name} ({each.reason})" for each in self.left_out]
        lines = []
        for kind, found in groups.items():
            more = len(found) - _MOST_DESCRIBED
            items = [*found[:_MOST_DESCRIBED], *[f"and {more:,} more"] * (more > 0)]
            text = ", ".join(item.replace(" ", "\0") for item in items)  # an item stays whole
            head = f"{kind}:".ljust(10)
            lines += textwrap.wrap(
                text, 96, initial_indent=head, subsequent_indent=" " * 10, break_on_hyphens=False
            )
        return [line.replace("\0", " ") for line in lines]

    def apply(
        self, table: Sequence[Cells], rows: int, notices: Notices
    ) -> tuple[Array, list[Array]]:
        """The inputs, and for each column the rows that lack a value."""
        if self.typed:
            x, places = allocate((rows, self.width), np.float32), list(self.places.values())
        else:
            x, places = allocate((rows, len(table)), float), list(np.arange(len(table))[:, None])
        missing, with_rare = [], []
        for column, cells, own in zip(self.columns, table, places, strict=True):
            inputs, lacking = column.apply(cells, notices)
            missing.append(lacking)
            for at, values in zip(own, inputs, strict=True):
                x[:, at] = values + self._first_ids[at]
            if isinstance(column, CategoryColumn) and (rare := (inputs[0] == 0) & ~lacking).any():
                with_rare.append((cells, int(rare.argmax())))
        if with_rare:
            _report_rare(with_rare, notices)
        return OneHotRows(x, self.columns) if self.text_columns and not self.typed else x, missing

    def shareable(self, stds: Sequence[float]) -> Self:
        """`stds` are those of the inputs, if they are standardised."""
        stds = stds if len(stds) == self.width else [0.0] * self.width
        columns = (each.shareable(stds[self.places[each.name][0]]) for each in self.columns)
        return replace(self, columns=tuple(columns))

    def raw_inputs(self) -> dict[str, Any]:
        """The dtype of each column in a graph that starts from the cells."""
        return {column.name: column.raw_dtype for column in self.columns}

    def raw_to_onnx(self, add: Graph, inputs: Mapping[str, str]) -> str:
        """From a value (N) for each column to the net's inputs, (N, width) in float64."""
        parts = []
        for column in self.columns:
            add.scope = f"columns/{column.name}"
            parts += column.to_onnx(add, add("Unsqueeze", inputs[column.name], [1]))
        add.scope = "columns"
        x = add("Concat", *(part.name for part in parts), axis=1)
        if not self.typed:
            return x
        return add("Add", add("Gather", x, self._order, axis=1), add.exact(self._first_ids))

    @cached_property
    def _kinds(self) -> Array:
        return np.array([kind for column in self.columns for _, kind in column.inputs()], int)

    @cached_property
    def _order(self) -> Array:
        """For each place in a row, its index among the columns' inputs."""
        return np.argsort(self._kinds, kind="stable")

    @cached_property
    def _first_ids(self) -> Array:
        """What is added to each input, so that columns that share a table get ids of their own."""
        first_ids, taken = np.zeros(self.width), dict.fromkeys(TYPES, 0)
        for column, places in zip(self.columns, self.places.values(), strict=True):
            first_ids[places[::2]] = taken[column.type]
            taken[column.type] += column.id_count
        return first_ids

    def require_fit(self, inputs: Shape, outputs: Shape, others: Iterable[Transform]) -> None:
        require_count("table inputs", self.width, "layer_in", inputs.size)

    def onnx_metadata(self) -> dict[str, Any]:
        return {"input_names": self.input_names()}

    def to_json(self) -> list[dict[str, Any]]:
        left_out = ({"name": each.name, "left_out": each.reason} for each in self.left_out)
        return [*(column.to_json() for column in self.columns), *left_out]

    @classmethod
    def from_json(cls, stored: Any) -> Self:
        found = read_list(stored, _read_column)
        columns = cls(
            tuple(each for each in found if isinstance(each, Column)),
            tuple(each for each in found if isinstance(each, LeftOut)),
        )
        if len({type(column) in TYPES.values() for column in columns.columns}) != 1:
            raise ValueError("the columns must be all typed, or all untyped")
        if columns.typed and len(set(columns.names)) < len(columns.names):
            raise ValueError("a column's name is repeated")
        return columns


def _report_rare(found: list[tuple[Cells, int]], notices: Notices) -> None:
    """`found` has each column with a rare value, and the first row that holds one."""
    (cells, row), *others = found
    texts, codes = cells.texts()
    also = f" (also in {listed(each.name for each, _ in others)})" if others else ""
    notices.notice(
        f"{cells.where} has values, such as {quoted(texts[codes[row]])}, that training saw seldom "
        f"or never; they all count as one{also}"
    )


def _read_column(stored: Any) -> Column | LeftOut:
    if not isinstance(stored, dict):
        raise TypeError("expected an object")
    if "left_out" in stored:
        record = read_record(stored, {"name": read_text, "left_out": read_text})
        require_keys(record, ["name", "left_out"])
        return LeftOut(record["name"], record["left_out"])
    if "type" not in stored:
        return (PlainColumn if stored.get("categories") is None else OneHotColumn).from_json(stored)
    if (kind := TYPES.get(read_text(stored["type"]))) is None:
        raise ValueError(f"unknown type of column {stored['type'][:40]!r}")
    return kind.from_json(stored)
