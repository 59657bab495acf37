"""A history's figures by epoch, as charts for the report and for notebooks."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from will.reports.chart import LARGEST_DRAWN, Curve, chart
from will.reports.metrics import MAIN_METRICS, METRIC_NAMES, axis_style

DATA_SETS = {
    "train": "training",
    "train_eval": "training, evaluated",
    "validation": "validation",
    "test": "test",
}
"""The name of each data set, by the prefix of its figures in the history."""


class Chart(NamedTuple):
    title: str
    keys: dict[str, str]
    """The legend, by CSS class."""
    svg: str


def curve_of(history: Sequence[dict[str, Any]], key: str) -> Curve:
    """One figure by epoch, where it was measured and can be drawn."""
    pairs = ((row["epoch"], row.get(key)) for row in history)
    return [(at, y) for at, y in pairs if y is not None and abs(y) < LARGEST_DRAWN]


def epoch_charts(history: Sequence[dict[str, Any]], metric: str) -> Iterator[Chart]:
    """Charts of the loss, the run's own metric, the task's main one, and the learning rate."""
    curve = partial(curve_of, history)
    if not history:
        return
    epochs, best = history[-1]["epoch"], history[-1].get("best_epoch")
    known = (key for key in MAIN_METRICS for name in DATA_SETS if curve(f"{name}_{key}"))
    for shown in dict.fromkeys(["loss", metric, next(known, "loss")]):
        if curves := {name: c for name in DATA_SETS if (c := curve(f"{name}_{shown}"))}:
            title = METRIC_NAMES[shown]
            keys = {name: DATA_SETS[name] for name in curves}
            keys |= {"best": "best epoch"} if best else {}
            svg = chart(curves, epochs, best, axis_style(shown))
            yield Chart(title[0].upper() + title[1:], keys, svg)
    rates = curve("learn_rate")
    if len({rate for _, rate in rates}) > 1:
        yield Chart("Learning rate", {}, chart({"train": rates}, epochs, None))
