"""A line chart of figures by epoch, as inline SVG."""

import math
from collections.abc import Callable, Mapping, Sequence

Curve = Sequence[tuple[int, float]]

_WIDTH, _HEIGHT = 440, 200
_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 430, 10, 174
_MOST_POINTS, _MOST_DOTS = 400, 30
_WIDEST_LINEAR = 20  # the ratio of highest to lowest from which a logarithmic axis reads better


def chart(curves: Mapping[str, Curve], epochs: int, best: int | None, style: str = "") -> str:
    """Each curve has finite values, and its name as its CSS class. `style` is `percent` or `log`.

    An axis is logarithmic only where the values span enough for that.
    """
    values = [value for curve in curves.values() for _, value in curve]
    low, high = min(values), max(values)
    is_log = style == "log" and low > 0 and high / low > _WIDEST_LINEAR
    ticks = _log_ticks(low, high) if is_log else _ticks(low, high)
    warp: Callable[[float], float] = math.log if is_log else float
    bottom, top = warp(ticks[0]), warp(ticks[-1])

    def x(epoch: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * (epoch - 1) / max(epochs - 1, 1), 1)

    def y(value: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * (warp(value) - bottom) / (top - bottom), 1)

    parts = [f'<svg class="chart" viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img">']
    for tick in ticks:
        label = f"{100 * tick:g}%" if style == "percent" else f"{tick:g}"
        parts.append(f'<path class="grid" d="M{_LEFT} {y(tick)}H{_RIGHT}"/>')
        parts.append(f'<text x="{_LEFT - 8}" y="{y(tick) + 4}" text-anchor="end">{label}</text>')
    for epoch in {1, *(round(tick) for tick in _ticks(1, epochs) if 1 <= tick <= epochs)}:
        parts.append(f'<text x="{x(epoch)}" y="{_HEIGHT - 6}" text-anchor="middle">{epoch}</text>')
    if best:
        parts.append(f'<path class="best" d="M{x(best)} {_TOP}V{_BOTTOM}"/>')
    for name, curve in curves.items():
        points = [(x(epoch), y(value)) for epoch, value in _thinned(curve)]
        path = "L".join(f"{across} {down}" for across, down in points)
        dots = points if len(points) <= _MOST_DOTS else points[-1:]
        circles = "".join(f'<circle cx="{across}" cy="{down}" r="2.6"/>' for across, down in dots)
        parts.append(f'<g class="curve {name}"><path d="M{path}"/>{circles}</g>')
    return "".join([*parts, "</svg>"])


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


def _thinned(curve: Curve) -> Curve:
    """Of a long curve, the lowest and highest point of each stretch, so that no spike is lost."""
    if len(curve) <= _MOST_POINTS:
        return curve
    size = math.ceil(2 * len(curve) / _MOST_POINTS)
    stretches = [curve[start : start + size] for start in range(0, len(curve), size)]
    extremes = {pick(each, key=lambda p: p[1]) for each in stretches for pick in (min, max)}
    return sorted(extremes | {curve[0], curve[-1]})
