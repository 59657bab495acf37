"""The report's charts of some series: history, backtest, and forecast with its band."""

import numpy as np

from will.base.arrays import Array
from will.data.dataset import Dataset
from will.data.series.cuts import Cuts
from will.data.series.forecasts import Forecaster
from will.data.series.times import written
from will.reports.chart import Axis, Plot, legend
from will.reports.markup import card, escape
from will.reports.metrics import figure
from will.runtime.model import Model
from will.runtime.score import Score

_EACH = 3
_KEYS = {"train": "history", "validation": "backtest", "test": "forecast"}


def forecast_cards(score: Score, backtest: Dataset, model: Model) -> str:
    """`score` is that of the `backtest`."""
    assert backtest.cuts and score.backtest
    cuts, (forecasts, errors) = backtest.cuts, score.backtest
    owners, places = np.unique(cuts.owners, return_inverse=True)
    means = np.bincount(places, np.nan_to_num(errors)) / np.bincount(places)
    order = np.argsort(means, kind="stable").tolist()
    middle = order[max(0, (len(order) - _EACH) // 2) :][:_EACH]
    shown = dict.fromkeys(middle, "typical") | {
        at: "among the worst" for at in order[::-1][:_EACH] if at not in middle
    }
    ends = Cuts(cuts.panel, cuts.panel.stops[owners[list(shown)]], cuts.is_target)
    dataset = Dataset.of_cuts(ends, backtest.schema, backtest.ports)
    calibration = score.chosen or backtest.schema.output.calibration
    future = Forecaster(ends, dataset.schema, model.predict(dataset)).forecasts(calibration)
    cards = []
    for row, (at, kind) in enumerate(shown.items()):
        windows = [(cuts.origins[w], forecasts[:, w]) for w in np.flatnonzero(places == at)]
        name = ", ".join(cuts.panel.names[owners[at]]) or cuts.panel.series.column
        note = f"{kind}; " * (len(owners) > 1) + f"MASE {figure('mase', means[at])}"
        cards.append(card(escape(name), note, _chart(cuts, owners[at], windows, future[:, row])))
    return f'<div class="cards">{"".join(cards)}</div>'


def _chart(cuts: Cuts, owner: int, windows: list[tuple[int, Array]], future: Array) -> str:
    """Steps count from the series' last value."""
    panel, series = cuts.panel, cuts.panel.series
    stop, reach = panel.stops[owner], max(2 * series.horizon, 2 * series.season, 24)
    start = max(panel.starts[owner], windows[0][0] - reach)
    drawn = [(o, each[:, : stop - o], "validation") for o, each in windows] + [
        (stop, future, "test")
    ]
    values = np.hstack([panel.y[start:stop], *(each.reshape(-1) for _, each, _ in drawn)])
    values = values[np.isfinite(values)]
    across = Axis.around(start - stop + 1, series.horizon)
    (last,) = written(panel.last_times[[owner], None], [panel.last_cells[owner]], series.step)
    plot = Plot(across, Axis.around(values.min(), values.max()), 240, (f"steps after {last}", ""))
    for origin, each, kind in drawn:
        if np.isfinite(each).all():
            steps = (origin - stop + 1 + np.arange(each.shape[1])).tolist()
            if len(each) > 2:
                plot.band(steps, each[1].tolist(), each[-1].tolist(), kind)
            (plot.line if steps[1:] else plot.dots)(zip(steps, each[0].tolist(), strict=True), kind)
    known = start + np.flatnonzero(~np.isnan(panel.y[start:stop]))
    plot.line(zip((known - stop + 1).tolist(), panel.y[known].tolist(), strict=True), "train thin")
    return plot.svg() + legend(_KEYS)
