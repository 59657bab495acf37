"""A run's report: one HTML page that needs no other file, and runs no script."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from will.builder.settings import Settings
from will.data.dataset import Data
from will.reports import graph
from will.reports.chart import chart
from will.reports.markup import card, escape
from will.reports.score_cards import score_cards
from will.reports.scores import METRIC_NAMES, figure
from will.reports.status import Status
from will.runtime.evaluation import Score
from will.version import __version__

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_REFRESH = '<meta http-equiv="refresh" content="10">'
_DATA_SETS = {
    "train": "training",
    "train_eval": "training, evaluated",
    "validation": "validation",
    "test": "test",
}
"""By the prefix of their figures in the history."""
_LARGEST_DRAWN = 1e100


class Page:
    def __init__(self, folder: Path, settings: Settings, device: str, data: Data) -> None:
        self._title = escape(f"{folder.resolve().parent.name} / {folder.name}")
        self._settings, self._device, self._data = settings, device, data

    def html(self, status: Status) -> str:
        history, scores = status.history, status.scores
        shown = next((name for name in ("test", "validation", "train") if name in scores), None)
        cards = ""
        if shown:
            note = f"{_DATA_SETS[shown]} data, epoch {status.scored_epoch}"
            cards = score_cards(scores[shown], getattr(self._data, shown), note)
        tiles = "".join(self._tiles(history, shown, scores))
        return f"""<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
{_REFRESH if status.state == "training" else ""}
<title>{self._title}</title><style>{self._style}</style></head>
<body><header><h1>{self._title}</h1>
<span class="state {status.state}">{status.state}</span>
<p>{self._facts(history)}</p></header>
<div class="tiles">{tiles}</div>
<div class="cards">{"".join(self._curves(history))}</div>
{cards}
{self._net_and_config}
<footer>will {__version__}</footer></body></html>
"""

    def _facts(self, history: Sequence[dict[str, Any]]) -> str:
        facts = [
            f"epoch {len(history) and history[-1]['epoch']} of {self._settings.run.train_epoches}"
        ]
        for name in ("train", "validation", "test"):
            if (dataset := getattr(self._data, name)) is not None:
                facts.append(f"{len(dataset):,} {_DATA_SETS[name]} samples")
        return " &middot; ".join([*facts, f"on {escape(self._device)}"])

    def _tiles(
        self, history: Sequence[dict[str, Any]], shown: str | None, scores: Mapping[str, Score]
    ) -> Iterator[str]:
        tiles = []
        if shown:
            loss, *others = scores[shown].metrics.items()
            for metric, value in [*others, loss]:
                tiles.append((figure(metric, value), f"{shown} {METRIC_NAMES[metric]}"))
        if history:
            last = history[-1]
            tiles.append((figure("loss", last["train_loss"]), "training loss"))
            if last.get("best_epoch"):
                tiles.append((last["best_epoch"], f"best epoch, by {last['best_by']} loss"))
            tiles.append((_duration(sum(row["train_seconds"] for row in history)), "training time"))
        tiles.append((f"{self._settings.net.parameter_count:,}", "parameters"))
        for shown, label in tiles:
            yield f"<div><b>{escape(str(shown))}</b>{escape(label)}</div>"

    def _curves(self, history: Sequence[dict[str, Any]]) -> Iterator[str]:
        def curve(key: str) -> list[tuple[int, float]]:
            pairs = ((row["epoch"], row.get(key)) for row in history)
            return [(at, y) for at, y in pairs if y is not None and abs(y) < _LARGEST_DRAWN]

        if not history:
            return
        epochs, best = history[-1]["epoch"], history[-1].get("best_epoch")
        for metric, title, style in (
            ("loss", "Loss", "log"),
            ("accuracy", "Accuracy", "percent"),
            ("rmse", "RMSE", "log"),
        ):
            if curves := {name: c for name in _DATA_SETS if (c := curve(f"{name}_{metric}"))}:
                keys = [f'<i class="{name}"></i>{_DATA_SETS[name]}' for name in curves]
                legend = "".join(keys) + '<i class="best"></i>best epoch' * bool(best)
                yield card(title, legend, chart(curves, epochs, best, style))
        rates = curve("learn_rate")
        if len({rate for _, rate in rates}) > 1:
            yield card("Learning rate", "", chart({"train": rates}, epochs, None))

    @cached_property
    def _style(self) -> str:
        return Path(__file__).with_suffix(".css").read_text(encoding="utf-8")

    @cached_property
    def _net_and_config(self) -> str:
        net = self._settings.net
        diagram = f'<div class="net scrolls">{graph.svg(net)}</div>'
        config = "\n".join(map(_config_line, self._settings.text.splitlines()))
        cards = card("Net", f"{net.flops:,} FLOPs for one sample", diagram)
        cards += card("Config", "", f'<pre class="scrolls">{config}</pre>')
        return f'<div class="cards">{cards}</div>'


def _config_line(line: str) -> str:
    tag = "b" if line.startswith("[") else "em" if line.startswith(("#", ";")) else "span"
    return f"<{tag}>{escape(line)}</{tag}>"


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.{1 if seconds >= 1 else 3}f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
