"""Numbers: as they are, or in forms that outliers and skew do not disturb."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from will.base.arrays import Array
from will.base.log import Notices
from will.data import fingerprints
from will.data.cells import is_number, key_of
from will.data.features.base import Feature, Kind
from will.data.features.category import fewest_rows
from will.data.features.disguise import FEWEST_ROWS, SLIGHT, disguised, rounded, towards
from will.data.features.symbols import Graph, Symbol
from will.data.quantities import NUMBER, duration_in, is_bound
from will.data.stored import require
from will.data.table import Column
from will.data.wording import listed, quoted
from will.errors import InputError
from will.ops.registry import register

_QUANTILES = np.sort([0.005, 0.995, *np.linspace(0, 1, 49)])
_MOST_FORMS, _FEW_ROWS = 32, 10
_CLIP = 3
"""A scaled value bends smoothly towards plus or minus this."""


@register("number")
@dataclass(frozen=True)
class Number(Feature):
    """A ranked number gives its rank, its scaled value, and whether it is missing."""

    fill: float = 0.0
    """The median. It stands in for a missing number."""
    edges: tuple[float, ...] = ()
    """The distinct quantiles, if it is ranked. Their ranks are evenly spaced from 0 to 1."""
    scale: float = 1.0
    has_missing: bool = False
    exact: bool = False
    """Whether the edges and the fill may be single rows' values, as formats 1 and 2 have them."""
    forms: tuple[str, ...] = ()
    """The forms of training's cells, such as `# kg`, `< #` or a word. Each has an input,
    except the first, which is the usual one."""
    of_durations: bool = False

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
        edges = _edges(present)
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

    @classmethod
    def fit(cls, column: Column) -> Self:
        """Fits a ranked number. Forms that few rows have are dropped, like rare categories."""
        of_durations = has_durations(column)
        values, forms, codes = column.quantities(of_durations)
        counts = np.bincount(codes, minlength=len(forms))
        order = np.argsort(-counts, kind="stable")[:_MOST_FORMS]
        kept = tuple(forms[at] for at in order if counts[at] >= fewest_rows(len(codes)))
        reader = cls(column.name, forms=kept if any(kept) else (), of_durations=of_durations)
        known = np.where(np.array(reader._places(forms))[codes] < 0, np.nan, values)
        fitted = cls.ranked(column.name, values if np.isnan(known).all() else known)
        return replace(fitted, forms=reader.forms, of_durations=of_durations)

    def shareable(self, std: float) -> Self:
        """Rounds values that may be single rows', by 1% of a step between edges."""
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
        names = [*[f"{name} rank"] * self._has_rank, name, *[f"{name} missing"] * self.has_missing]
        return names + [f"{name}={form or NUMBER}" for form in self.forms[1:]]

    def kinds(self) -> list[Kind]:
        return [Kind.RANK] * self._has_rank + [Kind.PLAIN] * (
            1 + self.has_missing + len(self.forms[1:])
        )

    def describe(self) -> str:
        forms = [each or NUMBER for each in self.forms] if any(self.forms) else []
        facts = ["seconds"] * self.of_durations + forms + ["some missing"] * self.has_missing
        return f"{self.column} ({listed(facts)})" if facts else self.column

    def resembles(self, cell: str) -> bool | None:
        return is_number(cell) or (None if any(self.forms) or self.of_durations else False)

    def read(self, column: Column, notices: Notices) -> tuple[list[Array], Array]:
        values, forms = self._values(column, notices)
        missing = np.isnan(values)
        if self.edges and missing.any() and not self.has_missing:
            notices.notice(
                f"{column.where} lacks values, which it never did in training; "
                "they count as the median"
            )
        return self._inputs(values, forms), missing

    def fingerprints(self, column: Column) -> tuple[Array, Array]:
        values = column.quantities(self.of_durations)[0] if self.edges else column.numbers()
        return fingerprints.of_numbers(values), values

    def made_up(self, count: int, std: float, random: np.random.Generator) -> Array:
        if not self.edges:
            return random.normal(self.fill, std, count)
        return np.interp(random.random(count), np.linspace(0, 1, len(self.edges)), self.edges)

    def to_onnx(self, add: Graph, raw: str) -> list[Symbol]:
        values = Symbol(add, raw)
        return self._inputs(values, np.isnan(values).astype(float) * 0)

    @property
    def _has_rank(self) -> bool:
        return len(self.edges) > 2

    def _places(self, forms: list[str]) -> list[int]:
        """Each form's place in `self.forms`. A number in another unit gets -1."""
        own = {form: at for at, form in enumerate(self.forms)}
        return [own.get(each, 0 if not each or is_bound(each) else -1) for each in forms]

    def _values(self, column: Column, notices: Notices) -> tuple[Array, Any]:
        """Each cell's number, and the place of its form."""
        if not self.edges:
            return column.numbers(", as it was in training"), 0
        values, forms, codes = column.quantities(self.of_durations)
        places = np.array(self._places(forms), np.int8)[codes]
        if (is_odd := places < 0).any():
            row = int(is_odd.argmax())
            usual = f"like {self.forms[0]}" if any(self.forms[:1]) else "a number"
            what = f"{column.place(row)}: {quoted(column.cell(row))} is not {usual}"
            if is_odd.all() and len(column) > _FEW_ROWS:
                raise InputError(f"{what}, as it was in training")
            notices.warn(f"{what}; it counts as missing, as does any other such cell there")
        return np.where(is_odd, np.nan, values), places

    def _inputs(self, values: Any, forms: Any) -> list[Any]:
        """The net's inputs for these values, which are an array or a `Symbol`."""
        missing = np.isnan(values)
        values = np.where(missing, self.fill, values)
        if not self.edges:
            return [values]
        scaled = (values - self.fill) / self.scale
        inputs = [scaled / np.sqrt(1 + scaled * scaled / _CLIP**2)]
        if self._has_rank:
            ranks = np.interp(values, np.array(self.edges), np.linspace(0, 1, len(self.edges)))
            inputs.insert(0, ranks)
        flags = [missing] * self.has_missing + [forms == at for at in range(1, len(self.forms))]
        return inputs + [each.astype(float) for each in flags]


def _edges(present: Array) -> Array:
    """The distinct quantiles. One value counts for half at most, or zeros could take them all."""
    values, counts = np.unique(present, return_counts=True)
    ends = np.minimum(counts, max(1, len(present) - counts.max())).cumsum()
    return np.unique(values[ends.searchsorted(np.round(_QUANTILES * (ends[-1] - 1)), "right")])


def has_durations(column: Column) -> bool:
    cells = (each for each in column.first_cells() if each.strip("0123456789.,-"))
    return any(duration_in(key_of(each)) is not None for each in cells)
