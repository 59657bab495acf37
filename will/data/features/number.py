"""Numbers: as they are, or in forms that outliers and skew do not disturb."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from will.base.arrays import Array
from will.base.log import Notices
from will.data import fingerprints
from will.data.cells import is_number
from will.data.features.base import Feature, Kind
from will.data.features.disguise import FEWEST_ROWS, SLIGHT, disguised, rounded, towards
from will.data.features.symbols import Graph, Symbol
from will.data.stored import require
from will.data.table import Column
from will.errors import InputError
from will.ops.registry import register

_QUANTILES = np.sort([0.005, 0.995, *np.linspace(0, 1, 49)])
_CLIP = 3
"""A scaled value bends smoothly towards plus or minus this."""


@register("number")
@dataclass(frozen=True)
class Number(Feature):
    """A ranked number gives its rank, its scaled value, and whether it is missing."""

    fill: float = 0.0
    """The median. It stands in for a missing number."""
    edges: tuple[float, ...] = ()
    """If it is ranked, the distinct quantiles. Their ranks are evenly spaced from 0 to 1."""
    scale: float = 1.0
    has_missing: bool = False
    exact: bool = False
    """Whether the edges and the fill may be single rows' values, as formats 1 and 2 have them."""

    def __post_init__(self) -> None:
        require(self.scale > 0 and (np.diff(self.edges) > 0).all(), "rising edges, and a scale")

    @classmethod
    def plain(cls, name: str, values: Array) -> Self:
        present = np.sort(values[~np.isnan(values)])
        median = float(np.median(present))
        is_harmless = len(values) < FEWEST_ROWS or median == float(f"{median:.2g}")
        return cls(name, median if is_harmless else disguised(median, present))

    @classmethod
    def ranked(cls, name: str, values: Array) -> Self:
        present = np.sort(values[~np.isnan(values)])
        edges = np.unique(present[np.round(_QUANTILES * (len(present) - 1)).astype(int)])
        low, median, high = np.quantile(present, [0.25, 0.5, 0.75])
        trimmed = -(-len(present) // 200) if len(present) > 10 else 0
        inliers = present.clip(present[trimmed], present[-1 - trimmed])
        scale = min(inliers.std(), 2 * (high - low) or np.inf)
        if inliers[0] == inliers[-1]:
            scale = present.std() if len(edges) > 1 else 1
        if len(values) >= FEWEST_ROWS:
            median = disguised(float(median), present)
            edges = np.unique([disguised(edge, present) for edge in edges.tolist()])
        has_missing = len(present) < len(values)
        return cls(name, float(median), tuple(edges.tolist()), float(scale) or 1.0, has_missing)

    def shareable(self, std: float) -> Self:
        """Without the data, exact values can only be rounded: by 1% of a step between edges."""
        if not self.exact:
            return self
        edges, gaps = list(self.edges), np.diff(self.edges).tolist()
        if gaps:
            inner = zip(edges[1:-1], map(min, gaps, gaps[1:]), strict=True)
            first, last = towards(edges[0], edges[1], SLIGHT), towards(edges[-1], edges[-2], SLIGHT)
            edges = [first, *(rounded(edge, SLIGHT * gap) for edge, gap in inner), last]
        scale = self.scale if edges else std or abs(self.fill)
        return replace(
            self, edges=tuple(edges), fill=rounded(self.fill, SLIGHT * scale), exact=False
        )

    def input_names(self) -> list[str]:
        name = self.column
        return [*[f"{name} rank"] * self._has_rank, name, *[f"{name} missing"] * self.has_missing]

    def kinds(self) -> list[Kind]:
        return [Kind.RANK] * self._has_rank + [Kind.PLAIN] * (1 + self.has_missing)

    def describe(self) -> str:
        return f"{self.column}{' (some missing)' * self.has_missing}"

    def resembles(self, cell: str) -> bool | None:
        return is_number(cell)

    def read(self, column: Column, notices: Notices) -> tuple[list[Array], Array]:
        values = self._values(column, notices)
        missing = np.isnan(values)
        if self.edges and missing.any() and not self.has_missing:
            notices.notice(
                f"{column.where} lacks values, which it never did in training; "
                "they count as the median"
            )
        return self._inputs(values), missing

    def fingerprints(self, column: Column) -> tuple[Array, Array]:
        return fingerprints.of_numbers(values := column.numbers()), values

    def made_up(self, count: int, std: float, random: np.random.Generator) -> Array:
        if not self.edges:
            return random.normal(self.fill, std, count)
        return np.interp(random.random(count), np.linspace(0, 1, len(self.edges)), self.edges)

    def to_onnx(self, add: Graph, raw: str) -> list[Symbol]:
        return self._inputs(Symbol(add, raw))

    @property
    def _has_rank(self) -> bool:
        return len(self.edges) > 2

    def _values(self, column: Column, notices: Notices) -> Array:
        try:
            return column.numbers("" if self.edges else ", as it was in training")
        except InputError as error:
            if not self.edges:
                raise
            if np.isnan(values := column.numbers()).all():
                raise InputError(f"{error}, as it was in training") from None
            what = str(error).partition("; ")[0]
            notices.warn(f"{what}; it counts as missing, as does any other such cell there")
            return values

    def _inputs(self, values: Any) -> list[Any]:
        """For an array, or for a `Symbol`."""
        missing = np.isnan(values)
        values = np.where(missing, self.fill, values)
        if not self.edges:
            return [values]
        scaled = (values - self.fill) / self.scale
        inputs = [scaled / np.sqrt(1 + scaled * scaled / _CLIP**2)]
        if self._has_rank:
            ranks = np.interp(values, np.array(self.edges), np.linspace(0, 1, len(self.edges)))
            inputs.insert(0, ranks)
        return [*inputs, missing.astype(float)] if self.has_missing else inputs
