"""A run's report: one HTML page that needs no other file, and runs no script."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from will.base.log import Notices
from will.builder.settings import Settings
from will.data.account import account_of
from will.data.dataset import Data
from will.data.mapped import require_unchanged
from will.reports import graph
from will.reports.chart import legend
from will.reports.curves import DATA_SETS, epoch_charts
from will.reports.forecast_cards import forecast_cards
from will.reports.importance_card import importance_card
from will.reports.markup import card, document, escape, tile
from will.reports.metrics import METRIC_NAMES, figure
from will.reports.samples_read import data_card
from will.reports.score_cards import score_cards, score_tiles
from will.reports.scores import main_set
from will.reports.status import Status
from will.reports.suspect_cards import in_words, suspect_cards
from will.reports.suspects import find_suspects
from will.runtime.importance import importance
from will.runtime.model import Model


@dataclass
class Page:
    folder: Path
    settings: Settings
    model: Model
    data: Data
    on_features: Data
    notices: Notices

    def html(self, status: Status) -> str:
        history, scores = status.history, status.scores
        shown = main_set(scores)
        cards = ""
        if shown:
            require_unchanged(getattr(self.data, shown).x)  # the cards show some samples
            note = f"{DATA_SETS[shown]} data, epoch {status.scored_epoch}"
            cards = score_cards(scores[shown], getattr(self.data, shown), note)
        tiles = "".join(self._tiles(status, shown))
        charts = epoch_charts(history, status.metric)
        curves = "".join(card(title, "", svg + legend(keys)) for title, keys, svg in charts)
        body = [
            f'<div class="tiles">{tiles}</div>',
            f'<div class="cards">{curves}</div>',
            cards,
            self._closing_cards(status) if status.state in ("finished", "stopped early") else "",
            self._data_card,
            self._net_and_config,
        ]
        title = f"{self.folder.resolve().parent.name} / {self.folder.name}"
        return document(title, status.state, self._facts(history), "\n".join(body))

    def _facts(self, history: Sequence[dict[str, Any]]) -> list[str]:
        facts = [
            f"epoch {len(history) and history[-1]['epoch']} of {self.settings.run.train_epoches}"
        ]
        for name in ("train", "validation", "test"):
            if (dataset := getattr(self.data, name)) is not None and dataset.folds is not None:
                facts.append(f"validated in {dataset.folds.max() + 1} folds")
            elif dataset is not None:
                facts.append(f"{len(dataset):,} {DATA_SETS[name]} samples")
        return [*facts, f"on {self.model.backend.describe()}"]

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
        yield tile(f"{self.settings.net.parameter_count:,}", "parameters")

    def _closing_cards(self, status: Status) -> str:
        """The cards that are worked out only once training has ended."""
        if not self.data.schema.series:
            return self._importance_card() + self._suspect_cards()
        score, backtest = status.scores.get("validation"), self.data.validation
        return forecast_cards(score, backtest, self.model) if score and backtest else ""

    def _importance_card(self) -> str:
        # Photos are shuffled as their features, and a row's columns before the frozen layers.
        model = self.model
        fed = self.on_features if model.features and len(model.net.inputs) > 1 else self.data
        name, dataset = ("validation", fed.validation) if fed.validation else ("test", fed.test)
        if not dataset:
            return ""
        model = model.head if dataset.of_features else model
        found = importance(model, dataset, self.settings.run.seed)
        return importance_card(found, name) if found else ""

    def _suspect_cards(self) -> str:
        found = find_suspects(self.data, self.on_features)
        if words := in_words(found):
            self.notices.notice(f"{words}; see {self.folder / 'report.html'}")
        return suspect_cards(found)

    @cached_property
    def _data_card(self) -> str:
        account, samples = (
            account_of(self.data),
            None if self.data.schema.series else self.data.train,
        )
        return data_card(account, self.notices.about(account.files), samples)

    @cached_property
    def _net_and_config(self) -> str:
        net = self.settings.net
        diagram = f'<div class="net scrolls">{graph.html(net)}</div>'
        config = "\n".join(map(_config_line, self.settings.text.splitlines()))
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
