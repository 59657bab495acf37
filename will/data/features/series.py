"""A time series: a target in time order, and the columns that may help to forecast it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from will.base.arrays import Array
from will.base.log import Notices
from will.data.dates import ORDERS
from will.data.features.base import BaseFeature
from will.data.features.category import Category
from will.data.features.steps import Step
from will.data.stored import require
from will.data.table import Column
from will.ops.registry import register

CYCLES = ("day", "week", "year")
_SURE = 9.0
"""An effect counts only beyond three standard errors, which is the root of this."""


@dataclass(frozen=True)
class Covariate:
    """Another column of the table."""

    column: str
    category: Category | None = None
    is_static: bool = False
    """Whether the column keeps one value in each series."""
    usual: float | None = None
    """The number that most rows have, which a blank then means. Without one, the last holds."""
    mean: float = 0.0
    std: float = 1.0
    in_logs: bool = False

    def __post_init__(self) -> None:
        require(self.std > 0, "a standard deviation")

    @property
    def width(self) -> int:
        return self.category.width if self.category else 1

    def cells(self, column: Column, notices: Notices) -> Array:
        """A number or a category's id for each row, or NaN."""
        if not self.category:
            return column.quantities()[0]
        (ids,), missing = self.category.read(column, notices)
        return np.where(missing, np.nan, ids)

    def fitted(self, cells: Array) -> Self:
        """Fits its scale. Positive numbers go in as logarithms, as a price acts by its ratios."""
        if self.category or not len(cells := cells[~np.isnan(cells)]):
            return self
        values, counts = np.unique(cells, return_counts=True)
        usual = float(values[counts.argmax()]) if counts.max() > 0.5 * len(cells) else None
        in_logs = bool(values[0] > 0 and values[-1] > 1.2 * values[0] and len(values) > 2)
        cells = np.log(cells) if in_logs else cells
        usual = None if in_logs or self.is_static else usual
        std = float(cells.std()) or 1.0
        return replace(self, usual=usual, mean=float(cells.mean()), std=std, in_logs=in_logs)

    def inputs(self, cells: Array) -> Array:
        """The (rows, width) inputs. A missing number stays NaN, unless there is a usual one."""
        if self.category:
            return cells[:, None] == np.arange(1, self.width + 1)
        cells = cells if self.usual is None else np.where(np.isnan(cells), self.usual, cells)
        if self.in_logs:
            cells = np.log(np.maximum(cells, np.exp(self.mean - 6 * self.std)))
        return ((cells - self.mean) / self.std)[:, None]


@dataclass(frozen=True)
class Effects:
    """A regression of the target's changes on the covariates' changes.

    It keeps the sums, so that it can be solved for whichever columns the future comes with.
    """

    products: tuple[tuple[float, ...], ...] = ()
    """The sums of products of each pair of the covariates' inputs, with the target last."""
    count: int = 0
    is_relative: bool = False
    """Whether an effect grows with its series' level."""

    def __post_init__(self) -> None:
        require({len(self.products)}.issuperset(map(len, self.products)), "a square of sums")

    def solved(self, is_given: Array) -> tuple[Array, float]:
        """A factor for each input, and the squared error that is left."""
        factors, used = np.zeros(len(is_given)), np.flatnonzero(is_given)
        if not self.count:
            return factors, 0.0
        products = np.array(self.products)
        while True:
            own, with_target = products[np.ix_(used, used)], products[used, -1]
            inverse = np.linalg.inv(own + np.diag(1e-3 * own.diagonal() + 1e-12))
            found = inverse @ with_target
            left = max(float(products[-1, -1] - found @ with_target), 0.0)
            sureness = found**2 * max(self.count - len(used), 0) / inverse.diagonal()
            if not len(used) or sureness.min() > _SURE * 2 * left:  # changes overlap, hence the 2
                factors[used] = found
                return factors, left
            used = np.delete(used, sureness.argmin())


@register("series")
@dataclass(frozen=True)
class Series(BaseFeature):
    """A forecast's input: a window of the past of `column`, and more about that window."""

    time: str = ""
    keys: tuple[str, ...] = ()
    """The columns that tell the series apart."""
    step: Step = field(default_factory=Step)
    date_order: str | None = None
    horizon: int = 1
    season: int = 1
    lookback: int = 1
    cycles: tuple[str, ...] = ()
    """The cycles of the calendar that the net is told its place in."""
    covariates: tuple[Covariate, ...] = ()
    effects: Effects = field(default_factory=Effects)
    never_negative: bool = False

    def __post_init__(self) -> None:
        are_counts = all(0 < each < 1e5 for each in (self.horizon, self.season, self.lookback))
        has_effects = len(self.effects.products) in (0, 1 + sum(c.width for c in self.dynamic))
        are_known = set(self.cycles) <= set(CYCLES) and self.date_order in (None, *ORDERS)
        require(are_counts and has_effects and are_known, "a series")

    @property
    def dynamic(self) -> list[Covariate]:
        return [each for each in self.covariates if not each.is_static]

    @property
    def columns(self) -> list[str]:
        return [*self.keys, self.time, self.column, *(each.column for each in self.covariates)]


@register("history")
@dataclass(frozen=True)
class History(BaseFeature):
    """A series' past as a pretrained forecaster takes it: scaled, beside where it is observed."""

    steps: int = 16
    levels: int = 9
    """How many evenly spaced quantiles that net gives."""

    def __post_init__(self) -> None:
        require(0 < self.steps < 1e5 and self.levels > 1, "a length, and quantiles")
