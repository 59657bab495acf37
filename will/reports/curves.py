"""A history's figures by epoch, as charts for the report and for notebooks."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from will.reports.chart import chart
from will.reports.scores import METRIC_NAMES

DATA_SETS = {
    "train": "training",
    "train_eval": "training, evaluated",
    "validation": "validation",
    "test": "test",
}
"""By the prefix of their figures in the history."""
_STYLES = {"loss": "log", "accuracy": "percent", "rmse": "log", "mae": "log"}
_LARGEST_DRAWN = 1e100


class Chart(NamedTuple):
    title: str
    keys: dict[str, str]
    """The legend, by CSS class."""
    svg: str


def epoch_charts(history: Sequence[dict[str, Any]], metric: str) -> Iterator[Chart]:
    """The loss, the accuracy or the RMSE, and the run's own metric."""

    def curve(key: str) -> list[tuple[int, float]]:
        pairs = ((row["epoch"], row.get(key)) for row in history)
        return [(at, y) for at, y in pairs if y is not None and abs(y) < _LARGEST_DRAWN]

    if not history:
        return
    epochs, best = history[-1]["epoch"], history[-1].get("best_epoch")
    known = (key for key in ("iou", "accuracy") for name in DATA_SETS if curve(f"{name}_{key}"))
    usual = next(known, "rmse")
    for shown in dict.fromkeys(["loss", metric, usual]):
        if curves := {name: c for name in DATA_SETS if (c := curve(f"{name}_{shown}"))}:
            title = METRIC_NAMES[shown]
            keys = {name: DATA_SETS[name] for name in curves}
            keys |= {"best": "best epoch"} if best else {}
            svg = chart(curves, epochs, best, _STYLES.get(shown, ""))
            yield Chart(title[0].upper() + title[1:], keys, svg)
    rates = curve("learn_rate")
    if len({rate for _, rate in rates}) > 1:
        yield Chart("Learning rate", {}, chart({"train": rates}, epochs, None))
