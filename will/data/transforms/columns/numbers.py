"""Numbers, in forms that outliers and skew do not disturb."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from will.base.arrays import Array
from will.base.log import Notices
from will.data.transform import Graph
from will.data.transforms.columns.base import Cells, Column, Kind
from will.data.transforms.columns.disguise import FEWEST_ROWS, SLIGHT, disguised, rounded, towards
from will.data.transforms.columns.symbols import Symbol
from will.data.transforms.stored import (
    read_flag,
    read_number,
    read_numbers,
    read_record,
    read_text,
    require_keys,
)
from will.errors import InputError

_QUANTILES = np.sort([0.005, 0.995, *np.linspace(0, 1, 49)])
_CLIP = 3
"""A scaled value bends smoothly towards plus or minus this."""


@dataclass(frozen=True)
class NumberColumn(Column):
    """Gives a number's rank among the training values, its scaled value, and whether it is missing.

    A missing number is otherwise encoded as the median.
    """

    edges: tuple[float, ...]
    """The distinct quantiles. Their ranks are evenly spaced from 0 to 1."""
    centre: float
    scale: float
    has_missing: bool
    exact: bool = field(default=False, kw_only=True)
    """Whether the edges and the centre may be single rows' values, as formats 1 and 2 have them."""

    type = "number"
    _READERS = {
        **dict.fromkeys(["type", "name"], read_text),
        **dict.fromkeys(["centre", "scale"], read_number),
        "edges": read_numbers,
        "has_missing": read_flag,
    }

    @classmethod
    def fit(cls, name: str, values: Array) -> Self:
        present = np.sort(values[~np.isnan(values)])
        edges = np.unique(present[np.round(_QUANTILES * (len(present) - 1)).astype(int)])
        low, centre, high = np.quantile(present, [0.25, 0.5, 0.75])
        trimmed = -(-len(present) // 200) if len(present) > 10 else 0
        inliers = present.clip(present[trimmed], present[-1 - trimmed])
        scale = min(inliers.std(), 2 * (high - low) or np.inf)
        if inliers[0] == inliers[-1]:
            scale = present.std() if len(edges) > 1 else 1
        if len(values) >= FEWEST_ROWS:
            centre = disguised(float(centre), present)
            edges = np.unique([disguised(edge, present) for edge in edges.tolist()])
        has_missing = len(present) < len(values)
        return cls(name, tuple(edges.tolist()), float(centre), float(scale) or 1.0, has_missing)

    def shareable(self, std: float) -> Self:
        """Without the data, exact values can only be rounded: by 1% of a step between edges."""
        if not self.exact:
            return self
        edges, gaps = list(self.edges), np.diff(self.edges).tolist()
        if gaps:
            inner = zip(edges[1:-1], map(min, gaps, gaps[1:]), strict=True)
            first, last = towards(edges[0], edges[1], SLIGHT), towards(edges[-1], edges[-2], SLIGHT)
            edges = [first, *(rounded(edge, SLIGHT * gap) for edge, gap in inner), last]
        centre = rounded(self.centre, SLIGHT * self.scale)
        return replace(self, edges=tuple(edges), centre=centre, exact=False)

    def inputs(self) -> list[tuple[str, Kind]]:
        return [
            *[(f"{self.name} rank", Kind.RANK)] * (len(self.edges) > 2),
            (self.name, Kind.PLAIN),
            *[(f"{self.name} missing", Kind.PLAIN)] * self.has_missing,
        ]

    def describe(self) -> str:
        return f"{self.name}{' (some missing)' * self.has_missing}"

    def apply(self, cells: Cells, notices: Notices) -> tuple[list[Array], Array]:
        values = self.read(cells, notices)
        missing = np.isnan(values)
        if missing.any() and not self.has_missing:
            notices.notice(
                f"{cells.where} lacks values, which it never did in training; "
                "they count as the median"
            )
        return self.encode(values), missing

    def read(self, cells: Cells, notices: Notices) -> Array:
        try:
            return cells.numbers("")
        except InputError as error:
            values = cells.numbers(None)
            if np.isnan(values).all():
                raise InputError(f"{error}, as it was in training") from None
            what = str(error).partition("; ")[0]
            notices.warn(f"{what}; it counts as missing, as does any other such cell there")
            return values

    def to_onnx(self, add: Graph, raw: str) -> list[Symbol]:
        return self.encode(Symbol(add, raw))

    def encode(self, values: Any) -> list[Any]:
        """For an array, or for a `Symbol`."""
        missing = np.isnan(values)
        values = np.where(missing, self.centre, values)
        scaled = (values - self.centre) / self.scale
        inputs = [scaled / np.sqrt(1 + scaled * scaled / _CLIP**2)]
        if len(self.edges) > 2:
            ranks = np.interp(values, np.array(self.edges), np.linspace(0, 1, len(self.edges)))
            inputs.insert(0, ranks)
        return [*inputs, missing.astype(float)] if self.has_missing else inputs

    def to_json(self) -> dict[str, Any]:
        stored = {key: getattr(self, key) for key in self._READERS} | {"edges": list(self.edges)}
        return stored if self.exact else stored | {"exact": False}

    @classmethod
    def from_json(cls, stored: Any) -> Self:
        record = read_record(stored, cls._READERS | {"exact": read_flag})
        require_keys(record, NumberColumn._READERS)
        if record["scale"] <= 0 or (np.diff(record["edges"]) <= 0).any():
            raise ValueError("a column needs rising edges, and a scale above 0")
        del record["type"]
        record.setdefault("exact", True)
        return cls(**record)
