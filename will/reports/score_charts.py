"""The report's charts of one score: ROC, precision-recall, calibration, predicted against true."""

from collections.abc import Iterator

import numpy as np

from will.base.arrays import Array
from will.reports.chart import LARGEST_DRAWN, Axis, Plot, legend
from will.reports.markup import card, escape
from will.reports.metrics import figure
from will.reports.scores import stated
from will.runtime.ranking import RECALLS
from will.runtime.score import Score

_MOST_CLASSES_DRAWN = 20
_HEIGHT = 300


def ranking_cards(score: Score) -> Iterator[str]:
    ranking = score.ranking
    if ranking and not np.isnan(ranking.auc).all():
        roc = _unit_square("false positive rate", "recall")
        roc.line([(0, 0), (1, 1)], "chance")
        corner = np.ones((len(ranking.auc), 1))
        rates = np.hstack([0 * corner, ranking.false_positive_rates, corner])
        recalls = np.broadcast_to([0, *RECALLS, 1], rates.shape)
        keys = _draw(roc, score.ranked, ranking.auc, np.stack([rates, recalls], axis=2))
        yield card("ROC", stated(score, "auc"), roc.svg() + keys)

        plot = _unit_square("recall", "precision")
        support = score.support if score.positive is None else score.support[[score.positive]]
        share = float(support[~np.isnan(ranking.auc)].mean()) / score.samples
        plot.line([(0, share), (1, share)], "chance")
        points = np.stack(np.broadcast_arrays(RECALLS, ranking.precisions), axis=2)
        keys = _draw(plot, score.ranked, ranking.average_precision, points)
        note = f"AP {figure('average_precision', score.average_precision)}"
        yield card("Precision-recall", note, plot.svg() + keys)
    if score.calibration is not None:
        yield _calibration(score, score.calibration)


def pair_cards(score: Score) -> Iterator[str]:
    if score.pairs is None:
        return
    for name, pairs in zip(score.errors, score.pairs.swapaxes(0, 1), strict=False):
        shown = pairs[(abs(pairs) < LARGEST_DRAWN).all(axis=1)]
        if not len(shown):
            continue
        axis = Axis.around(float(shown.min()), float(shown.max()))
        plot = Plot(axis, axis, _HEIGHT, ("true", "predicted"))
        plot.line([(end, end) for end in (axis.ticks[0], axis.ticks[-1])], "chance")
        plot.dots(shown.tolist(), "test cloud")
        note = f"; {len(shown):,} of the samples" * (len(shown) < score.samples)
        yield card("Predicted and true", escape(name) + note, plot.svg())


def _unit_square(across: str, up: str) -> Plot:
    axis = Axis.around(0, 1, "percent")
    return Plot(axis, axis, _HEIGHT, (across, up))


def _draw(plot: Plot, names: list[str], areas: Array, curves: Array) -> str:
    """Draws each class's curve, if they are few, and their mean. Returns the legend."""
    defined = np.flatnonzero(~np.isnan(areas))
    keys = {"test": names[defined[0]]}
    if len(defined) > 1:
        worst = int(np.nanargmin(areas))
        keys = {"test": f"mean of {len(defined):,}", "validation": f"worst: {names[worst]}"}
        for at in defined if len(defined) <= _MOST_CLASSES_DRAWN else ():
            plot.line(curves[at].tolist(), "train thin")
        plot.line(curves[worst].tolist(), "validation")
    plot.line(curves[defined].mean(axis=0).tolist(), "test")
    return legend(keys | {"chance": "chance"})


def _calibration(score: Score, rows: Array) -> str:
    plot = _unit_square("stated probability", "how often it was true")
    plot.line([(0, 0), (1, 1)], "chance")
    plot.line(rows[:, :2].tolist(), "test thin")
    for stated_chance, true, cases in rows.tolist():
        plot.dots([(stated_chance, true)], "test", 2 + 6 * (cases / rows[:, 2].max()) ** 0.5)
    of = "of every label" if score.labels else "of the predicted class"
    note = of if score.positive is None else f"of {escape(score.ranked[0])}"
    keys = '<small class="legend">a larger dot stands for more samples</small>'
    return card("Calibration", note, plot.svg() + keys)
