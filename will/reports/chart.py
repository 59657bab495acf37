"""Charts as inline SVG. The page's CSS gives them their colours."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from will.reports.markup import escape

Curve = Sequence[tuple[int, float]]
Points = Iterable[Sequence[float]]

LARGEST_DRAWN = 1e100
_WIDTH, _HEIGHT = 440, 200
_LEFT, _RIGHT, _TOP, _BELOW = 52, 430, 10, 26
_TITLE = 18  # the room for an axis's title
_MOST_POINTS, _MOST_DOTS = 400, 30
_WIDEST_LINEAR = 20  # the ratio of highest to lowest from which a logarithmic axis reads better


@dataclass(frozen=True)
class Axis:
    ticks: Sequence[float]
    low: float
    high: float
    style: str = ""
    """`percent`, `log`, `count` or nothing."""

    @classmethod
    def around(cls, low: float, high: float, style: str = "") -> Axis:
        """An axis that holds both values. It is logarithmic only if they span enough for that."""
        if style == "log" and not (low > 0 and high / low > _WIDEST_LINEAR):
            style = ""
        ticks = _log_ticks(low, high) if style == "log" else _ticks(low, high)
        return cls(ticks, ticks[0], ticks[-1], style)

    @classmethod
    def counting(cls, last: int) -> Axis:
        """An axis of whole numbers from 1, as for epochs."""
        marks = sorted({1, *(round(tick) for tick in _ticks(1, last) if 1 <= tick <= last)})
        return cls(marks, 1, max(last, 2), "count")

    def share(self, value: float) -> float:
        """How far along the axis the value lies, from 0 to 1."""
        warp = math.log if self.style == "log" else float
        return (warp(value) - warp(self.low)) / (warp(self.high) - warp(self.low))

    def label(self, tick: float) -> str:
        if self.style == "percent":
            return f"{100 * tick:g}%"
        return f"{tick:.0f}" if self.style == "count" else f"{tick:g}"


class Plot:
    """Each `kind` is a CSS class, or several."""

    def __init__(
        self, x: Axis, y: Axis, height: int = _HEIGHT, titles: tuple[str, str] | None = None
    ) -> None:
        self._x_axis, self._y_axis, self._height = x, y, height
        room = _TITLE if titles else 0
        self._left, self._bottom = _LEFT + room, height - _BELOW - room
        self._parts = []
        for tick in y.ticks:
            self._parts.append(f'<path class="grid" d="M{self._left} {self._y(tick)}H{_RIGHT}"/>')
            self._text(self._left - 8, self._y(tick) + 4, y.label(tick), "end")
        for tick in x.ticks:
            self._text(self._x(tick), self._bottom + 20, x.label(tick))
        if titles:
            self._text((self._left + _RIGHT) / 2, height - 4, titles[0])
            self._parts.append('<g transform="rotate(-90)">')
            self._text(-(_TOP + self._bottom) / 2, 10, titles[1])
            self._parts.append("</g>")

    def line(self, points: Points, kind: str) -> None:
        path = "L".join(f"{self._x(x)} {self._y(y)}" for x, y in points)
        self._parts.append(f'<g class="curve {kind}"><path d="M{path}"/></g>')

    def dots(self, points: Points, kind: str, radius: float = 2.6) -> None:
        places = (f'cx="{self._x(x)}" cy="{self._y(y)}"' for x, y in points)
        circles = "".join(f'<circle {place} r="{radius:.1f}"/>' for place in places)
        self._parts.append(f'<g class="curve {kind}">{circles}</g>')

    def band(self, xs: Sequence[float], lows: list[float], highs: list[float], kind: str) -> None:
        points = zip([*xs, *reversed(xs)], lows + highs[::-1], strict=True)
        self.line(points, f"{kind} band")

    def upright(self, x: float, kind: str) -> None:
        self._parts.append(f'<path class="{kind}" d="M{self._x(x)} {_TOP}V{self._bottom}"/>')

    @contextmanager
    def titled(self, title: str) -> Iterator[None]:
        """What is drawn meanwhile shows the title under the pointer."""
        self._parts.append(f'<g class="titled"><title>{escape(title)}</title>')
        yield
        self._parts.append("</g>")

    def svg(self) -> str:
        box = f"0 0 {_WIDTH} {self._height}"
        return f'<svg class="chart" viewBox="{box}" role="img">{"".join(self._parts)}</svg>'

    def _text(self, x: float, y: float, text: str, anchor: str = "middle") -> None:
        shown = escape(text)
        self._parts.append(f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}">{shown}</text>')

    def _x(self, value: float) -> float:
        return round(self._left + (_RIGHT - self._left) * self._x_axis.share(value), 1)

    def _y(self, value: float) -> float:
        return round(self._bottom - (self._bottom - _TOP) * self._y_axis.share(value), 1)


def chart(curves: Mapping[str, Curve], epochs: int, best: int | None, style: str = "") -> str:
    """Figures by epoch. Each curve has finite values, and its name as its CSS class."""
    values = [value for curve in curves.values() for _, value in curve]
    plot = Plot(Axis.counting(epochs), Axis.around(min(values), max(values), style))
    if best:
        plot.upright(best, "best")
    for name, curve in curves.items():
        points = thinned(curve)
        plot.line(points, name)
        plot.dots(points if len(points) <= _MOST_DOTS else points[-1:], name)
    return plot.svg()


def legend(keys: Mapping[str, str]) -> str:
    """The legend's HTML, from the words for each CSS class."""
    items = (f'<span><i class="{name}"></i>{escape(words)}</span>' for name, words in keys.items())
    return f'<small class="legend">{"".join(items)}</small>'


def _ticks(low: float, high: float) -> list[float]:
    """Round numbers from at most `low` to at least `high`."""
    span = max(high - low, 1e-4 * abs(high), 1e-30) if high > low else abs(high) / 10 or 1
    unit = 10.0 ** math.floor(math.log10(span / 5))
    step = next(unit * factor for factor in (1, 2, 5, 10, 20) if unit * factor >= span / 5)
    first = math.floor(low / step)
    return [step * count for count in range(first, max(math.ceil(high / step), first + 1) + 1)]


def _log_ticks(low: float, high: float) -> list[float]:
    first, last = math.floor(math.log10(low)), math.ceil(math.log10(high))
    if last - first > 3:
        step = math.ceil((last - first) / 6)
        return [10.0**power for power in range(first, last + step, step)]
    ticks = [factor * 10.0**power for power in range(first, last + 1) for factor in (1, 3)]
    return ticks[ticks[1] <= low : -1 - (ticks[-3] >= high)]


def thinned(curve: Curve) -> Curve:
    """A long curve's lowest and highest point in each stretch, so that no spike is lost."""
    if len(curve) <= _MOST_POINTS:
        return curve
    size = math.ceil(2 * len(curve) / _MOST_POINTS)
    stretches = [curve[start : start + size] for start in range(0, len(curve), size)]
    extremes = {pick(each, key=lambda p: p[1]) for each in stretches for pick in (min, max)}
    return sorted(extremes | {curve[0], curve[-1]})
