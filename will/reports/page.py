"""A run's report: one HTML page that needs no other file, and runs no script."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from will.builder.settings import Settings
from will.data.dataset import Data
from will.data.mapped import require_unchanged
from will.reports import graph
from will.reports.chart import legend
from will.reports.curves import DATA_SETS, epoch_charts
from will.reports.markup import card, escape, tile
from will.reports.metrics import METRIC_NAMES, figure
from will.reports.score_cards import score_cards, score_tiles
from will.reports.scores import main_set
from will.reports.status import Status
from will.version import __version__

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_REFRESH = '<meta http-equiv="refresh" content="10">'


class Page:
    def __init__(
        self,
        folder: Path,
        settings: Settings,
        device: str,
        data: Data,
        closing_cards: Callable[[Status], str],
        data_card: Callable[[], str],
    ) -> None:
        """`closing_cards` gives those that are worked out only once training has ended."""
        self._closing_cards, self._data_card = closing_cards, data_card
        self._title = escape(f"{folder.resolve().parent.name} / {folder.name}")
        self._settings, self._device, self._data = settings, device, data

    def html(self, status: Status) -> str:
        history, scores = status.history, status.scores
        shown = main_set(scores)
        cards = ""
        if shown:
            require_unchanged(getattr(self._data, shown).x)  # the cards show some samples
            note = f"{DATA_SETS[shown]} data, epoch {status.scored_epoch}"
            cards = score_cards(scores[shown], getattr(self._data, shown), note)
        tiles = "".join(self._tiles(status, shown))
        charts = epoch_charts(history, status.metric)
        curves = "".join(card(title, "", svg + legend(keys)) for title, keys, svg in charts)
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
<div class="cards">{curves}</div>
{cards}
{self._closing_cards(status) if status.state in ("finished", "stopped early") else ""}
{self._data_card()}
{self._net_and_config}
<footer>will {__version__}</footer></body></html>
"""

    def _facts(self, history: Sequence[dict[str, Any]]) -> str:
        facts = [
            f"epoch {len(history) and history[-1]['epoch']} of {self._settings.run.train_epoches}"
        ]
        for name in ("train", "validation", "test"):
            if (dataset := getattr(self._data, name)) is not None and dataset.folds is not None:
                facts.append(f"validated in {dataset.folds.max() + 1} folds")
            elif dataset is not None:
                facts.append(f"{len(dataset):,} {DATA_SETS[name]} samples")
        return " &middot; ".join([*facts, f"on {escape(self._device)}"])

    def _tiles(self, status: Status, shown: str | None) -> Iterator[str]:
        if shown:
            yield from score_tiles(shown, status.scores[shown], status.metric)
        if history := status.history:
            last = history[-1]
            yield tile(figure("loss", last["train_loss"]), "training loss")
            if last.get("best_epoch"):
                by = f"{last['best_by']} {METRIC_NAMES[status.metric]}"
                yield tile(str(last["best_epoch"]), f"best epoch, by {by}")
            yield tile(_duration(sum(row["train_seconds"] for row in history)), "training time")
        yield tile(f"{self._settings.net.parameter_count:,}", "parameters")

    @cached_property
    def _style(self) -> str:
        return Path(__file__).with_suffix(".css").read_text(encoding="utf-8")

    @cached_property
    def _net_and_config(self) -> str:
        net = self._settings.net
        diagram = f'<div class="net scrolls">{graph.html(net)}</div>'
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
