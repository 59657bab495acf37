"""How each metric is named, written and drawn, and which metrics sum up a score."""

import math
from typing import Literal

from will.runtime.score import OF_MASKS, Score

METRIC_NAMES = {
    "loss": "loss",
    "accuracy": "accuracy",
    "auc": "AUC",
    "average_precision": "average precision",
    "f1": "F1",
    "balanced_accuracy": "balanced accuracy",
    "mae": "MAE",
    "rmse": "RMSE",
    "r2": "R2",
    "mase": "MASE",
    "coverage": "coverage",
    "iou": "IoU",
    "dice": "Dice",
}
MAIN_METRICS = ("iou", "accuracy", "rmse")
"""The one metric that stands for masks, for classes and for a regression."""
_USUAL = {  # for each place in the output: the metrics of classes, and those of a regression
    "line": ((*OF_MASKS, "accuracy"), ("mase", "mae", "rmse", "r2")),
    "folds": ((*OF_MASKS, "accuracy", "auc"), ("rmse", "mae")),
    "tiles": (
        (*OF_MASKS, "accuracy", "balanced_accuracy", "auc", "f1"),
        ("mase", "rmse", "mae", "r2"),
    ),
}
_PERCENTAGES = ("accuracy", "balanced_accuracy", "precision", "recall", "coverage")
_FRACTIONS = ("auc", "average_precision", "f1", *OF_MASKS)


def main_metric(score: Score, asked: str = "loss") -> str:
    """The one metric to show beside the loss: the run's own if the score has it."""
    if asked != "loss" and asked in score.metrics:
        return asked
    return next(key for key in score.metrics if key in MAIN_METRICS)


def usual_metrics(score: Score, place: Literal["line", "folds", "tiles"]) -> list[str]:
    return [key for key in _USUAL[place][score.counts is None] if key in score.metrics]


def figure(metric: str, value: float | None) -> str:
    """A metric's value, with the digits that matter. One that is undefined is a dash."""
    if value is None or (math.isnan(value) and metric != "loss"):
        return "-"
    if metric in _PERCENTAGES:
        return f"{value:.2%}"
    if metric in _FRACTIONS:
        return f"{value:.4f}"
    if metric in ("loss", "r2") and (value == 0 or 1e-3 <= abs(value) < 1e6):
        return f"{value:.4f}"
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"


def axis_style(metric: str) -> str:
    return "percent" if metric in _PERCENTAGES else "" if metric in _FRACTIONS else "log"
