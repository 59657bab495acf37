"""What `Brain.run` returns."""

from collections.abc import Iterable
from typing import Any

from will.reports.curves import epoch_charts

_COLUMNS, _WIDTH, _HEIGHT, _HEADER = 2, 460, 252, 46
# Some notebooks put the SVG into their own page, so each rule is confined to it.
_STYLE = """
.will-history { font: 12px system-ui, sans-serif; fill: #66708a; }
.will-history rect { fill: #fff; }
.will-history .title { font-size: 15px; font-weight: 600; fill: #1c2433; }
.will-history .chart { overflow: visible; }
.will-history .grid { stroke: #e4e8f0; }
.will-history .best { stroke: #66708a; stroke-dasharray: 3 4; }
.will-history .curve path { fill: none; stroke: currentColor; stroke-width: 2; }
.will-history circle, .will-history tspan { fill: currentColor; }
.will-history .train { color: #8b95ad; }
.will-history .train_eval { color: #1fa37a; }
.will-history .validation { color: #e8892b; }
.will-history .test { color: #3468e0; }
"""


class History(list[dict[str, Any]]):
    """A list with a row for each epoch, which a notebook shows as charts."""

    def __init__(self, rows: Iterable[dict[str, Any]] = (), metric: str = "loss") -> None:
        super().__init__(rows)
        self._metric = metric

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds a plain list, so that it opens without will."""
        return list, (list(self),)

    def _repr_svg_(self) -> str | None:
        """IPython's hook."""
        charts = list(epoch_charts(self, self._metric))
        if not charts:
            return None
        width = _WIDTH * min(len(charts), _COLUMNS)
        height = _HEIGHT * -(-len(charts) // _COLUMNS)
        parts = []
        for at, (title, keys, svg) in enumerate(charts):
            row, column = divmod(at, _COLUMNS)
            legend = "".join(
                f'<tspan class="{name}" dx="{12 * bool(place)}">{words}</tspan>'
                for place, (name, words) in enumerate(keys.items())
                if name != "best"
            )
            size = f'y="{_HEADER}" width="{_WIDTH - 20}" height="{_HEIGHT - _HEADER - 6}"'
            parts.append(
                f'<g transform="translate({column * _WIDTH + 6} {row * _HEIGHT})">'
                f'<text class="title" x="12" y="22">{title}</text>'
                f'<text x="12" y="39">{legend}</text>{svg.replace("<svg", f"<svg {size}", 1)}</g>'
            )
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" class="will-history" width="{width}" '
            f'height="{height}" viewBox="0 0 {width} {height}">'
            f"<style>{_STYLE}</style>"
            f'<rect width="100%" height="100%" rx="12"/>{"".join(parts)}</svg>'
        )
