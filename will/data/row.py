"""The columns that share one input, side by side."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from will.base.arrays import Array
from will.base.log import Notices
from will.data.features.base import Feature, Kind
from will.data.features.category import Category
from will.data.features.number import Number
from will.data.features.symbols import Graph
from will.data.storage import Lazy, allocate
from will.data.table import Column
from will.data.wording import listed, quoted
from will.layers.column_embedding import Layout


@dataclass(frozen=True)
class Row:
    features: tuple[Feature, ...]

    @property
    def names(self) -> list[str]:
        return [each.column for each in self.features]

    @cached_property
    def is_embedded(self) -> bool:
        """Whether it has ranks and ids, which only a `column_embedding` can read."""
        ranked = (isinstance(each, Number) and each.edges for each in self.features)
        return any(ranked) or bool((self._kinds != Kind.PLAIN).any())

    @cached_property
    def width(self) -> int:
        return sum(each.width for each in self.features)

    @cached_property
    def one_hot(self) -> list[Category]:
        return [each for each in self.features if isinstance(each, Category) and each.one_hot]

    @cached_property
    def places(self) -> dict[str, Array]:
        """Where each column's inputs lie."""
        return dict(zip(self.names, self._places, strict=True))

    @cached_property
    def layout(self) -> Layout:
        ranks, categories, words, _ = np.bincount(self._kinds, minlength=len(Kind)).tolist()
        ids = Counter[Kind]()
        for each in self.features:
            ids[each.kinds()[0]] += each.id_count
        return Layout(ranks, categories, ids[Kind.CATEGORY], words // 2, ids[Kind.WORD])

    def input_names(self) -> list[str]:
        """A name for each input: `age`, `colour=red`."""
        names = [name for each in self.features for name in each.input_names()]
        return [names[at] for at in self._order]

    def encode(
        self,
        columns: Sequence[Column],
        notices: Notices,
        visit: Callable[[Feature, Column], None] = lambda *_: None,
    ) -> tuple[Array, list[Array]]:
        """The inputs, and for each column the rows that lack a value.

        Each column is given to `visit` while it is still parsed.
        """
        one_hot = set(map(id, self.one_hot))
        widths = np.array([1 if id(each) in one_hot else each.width for each in self.features])
        places = np.split(np.arange(widths.sum()), widths.cumsum()) if one_hot else self._places
        x = allocate((len(columns[0]), widths.sum()), np.float32 if self.is_embedded else float)
        missing, with_rare = [], []
        for feature, column, own in zip(self.features, columns, places, strict=False):
            inputs, lacking = feature.read(column, notices)
            missing.append(lacking if lacking.any() else np.broadcast_to(False, len(lacking)))
            visit(feature, column)
            if isinstance(inputs, np.ndarray):
                x[:, own] = inputs.T + self._first_ids[own]
            else:
                for at, values in zip(own, inputs, strict=True):
                    x[:, at] = values + self._first_ids[at]
            if feature.kinds() == [Kind.CATEGORY] and (rare := (inputs[0] == 0) & ~lacking).any():
                with_rare.append((column, int(rare.argmax())))
        if with_rare:
            _report_rare(with_rare, notices)
        return _OneHotRows(x, self) if one_hot else x, missing

    def to_onnx(self, add: Graph, inputs: Mapping[str, str]) -> str:
        """Adds the nodes from each column's (N) values to the net's (N, width) in float64."""
        parts = []
        for each in self.features:
            add.scope = f"columns/{each.column}"
            parts += each.to_onnx(add, add("Unsqueeze", inputs[each.column], [1]))
        add.scope = "columns"
        x = add("Concat", *(part.name for part in parts), axis=1)
        if not self.is_embedded:
            return x
        return add("Add", add("Gather", x, self._order, axis=1), add.exact(self._first_ids))

    @cached_property
    def _kinds(self) -> Array:
        return np.array([kind for each in self.features for kind in each.kinds()], int)

    @cached_property
    def _order(self) -> Array:
        """For each place in the row, its index among the columns' inputs."""
        return np.argsort(self._kinds, kind="stable")

    @cached_property
    def _places(self) -> list[Array]:
        ends = np.cumsum([each.width for each in self.features])
        return np.split(np.argsort(self._order), ends)[:-1]

    @cached_property
    def _first_ids(self) -> Array:
        """What is added to each input, so that columns that share a table get ids of their own."""
        first_ids, taken = np.zeros(self.width), Counter[Kind]()
        for each, places in zip(self.features, self._places, strict=True):
            if each.id_count:
                first_ids[places[::2]] = taken[kind := each.kinds()[0]]
                taken[kind] += each.id_count
        return first_ids


class _OneHotRows(Lazy):
    """Holds an id for each one-hot cell, and spells it out only in the rows that are read."""

    dtype = np.dtype(float)

    def __init__(self, cells: Array, row: Row) -> None:
        one_hot, places = set(map(id, row.one_hot)), zip(row.features, row._places, strict=True)
        firsts = [
            (at, id(f) in one_hot)
            for f, own in places
            for at in own[: 1 if id(f) in one_hot else None]
        ]
        self._cells, self.shape = cells, (len(cells), 1, 1, row.width)
        self._starts, self._is_id = map(np.array, zip(*firsts, strict=True))

    def read(self, indices: Array) -> Array:
        cells, rows = self._cells[indices], np.zeros((len(indices), self.shape[-1]))
        places = self._starts + (np.maximum(cells - 1, 0) * self._is_id).astype(np.intp)
        np.put_along_axis(rows, places, np.where(self._is_id, cells > 0, cells), axis=1)
        return rows[:, None, None]


def _report_rare(found: list[tuple[Column, int]], notices: Notices) -> None:
    """`found` has each column with a rare value, and the first row that holds one."""
    (column, row), *others = found
    also = f" (also in {listed(each.name for each, _ in others)})" if others else ""
    notices.notice(
        f"{column.where} has values, such as {quoted(column.cell(row))}, that training saw seldom "
        f"or never; they all count as one{also}"
    )
