"""Charts that compare runs or trials: overlaid curves, and scattered points."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from will.reports.chart import Axis, Plot, thinned
from will.reports.metrics import axis_style

_HEIGHT = 240
_LETTERS = 52  # that fit along the axis


class Mark(NamedTuple):
    """A curve, or one point."""

    points: Sequence[tuple[Any, float]]
    kind: str
    """Its CSS class."""
    title: str
    """The tooltip."""


@dataclass(frozen=True)
class NamedAxis(Axis):
    names: Sequence[str] = ()

    @classmethod
    def of(cls, names: Sequence[str]) -> "NamedAxis":
        """Name number n is at n. Names are cut, or left out, to fit."""
        step = math.ceil(len(names) * min(max(map(len, names)) + 1, 7) / _LETTERS)
        most = _LETTERS * step // len(names)
        cut = [name if len(name) <= most else f"{name[: most - 1]}\u2026" for name in names]
        return cls(range(0, len(names), step), -0.5, len(names) - 0.5, names=cut)

    def label(self, tick: float) -> str:
        return self.names[int(tick)]


@dataclass(frozen=True)
class CutAxis(Axis):
    """The labels at its ends say whether values lie beyond them."""

    least: float = 0.0
    most: float = 0.0

    @classmethod
    def of(cls, axis: Axis, values: Sequence[float]) -> "CutAxis":
        return cls(axis.ticks, axis.low, axis.high, axis.style, min(values), max(values))

    def label(self, tick: float) -> str:
        below, above = self.least < tick == self.low, self.most > tick == self.high
        return "\u2264" * below + "\u2265" * above + super().label(tick)


def score_axis(metric: str, scores: Iterable[float]) -> Axis:
    values = list(scores)
    return Axis.around(min(values), max(values), axis_style(metric))


def overlay(across: Axis, up: Axis, marks: Iterable[Mark]) -> str:
    """Later marks lie on top. A value beyond the vertical axis is drawn on its end."""
    plot = Plot(across, up, _HEIGHT)
    for mark in marks:
        points = [(x, min(max(y, up.low), up.high)) for x, y in thinned(mark.points)]
        with plot.titled(mark.title):
            if points[1:]:
                plot.line(points, mark.kind)
            plot.dots(points[-1:], mark.kind, 2.4 if points[1:] else 4.2)
    return plot.svg()
