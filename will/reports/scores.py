"""A score in words."""

import math
from collections.abc import Sequence

import numpy as np

from will.base.arrays import Array
from will.reports.markup import printable
from will.reports.table import table, text_width
from will.runtime.evaluation import Mistake, Score

METRIC_NAMES = {"loss": "loss", "accuracy": "accuracy", "mae": "MAE", "rmse": "RMSE", "r2": "R2"}
_WIDEST_MATRIX = 120  # columns of text
_MOST_CONFUSIONS, _MOST_MISTAKES, _MOST_VALUES = 15, 5, 4

Rows = Sequence[tuple[str, ...]]


def brief(name: str, score: Score) -> str:
    words = (f"{METRIC_NAMES[key]} {figure(key, value)}" for key, value in score.metrics.items())
    return f"{name} {'  '.join(words)}"


def detailed(name: str, score: Score) -> str:
    parts = [f"{brief(name, score)}  ({score.samples:,} samples)"]
    if unanswered := int(np.sum(score.unanswered)):
        parts[0] += f"\n{unanswered:,} of them gave NaN, and count as wrong"
    if score.confusion is not None:
        parts += [table(class_rows(score), "<>>>"), _confusion(score)]
    elif len(score.errors) > 1:
        parts.append(table(target_rows(score), "<>>>"))
    if score.mistakes:
        parts.append("worst mistakes\n" + table(mistake_rows(score)[: _MOST_MISTAKES + 1], "<<<>"))
    return "\n\n".join(filter(None, parts))


def figure(metric: str, value: float | None) -> str:
    """A metric's value, with the digits that matter. One that is undefined is a dash."""
    if value is None or (math.isnan(value) and metric != "loss"):
        return "-"
    if metric in ("accuracy", "precision", "recall"):
        return f"{value:.2%}"
    if metric in ("loss", "r2") and (value == 0 or 1e-3 <= abs(value) < 1e6):
        return f"{value:.4f}"
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"


def class_rows(score: Score) -> Rows:
    columns = (_classes(score), score.support, score.precision, score.recall)
    return [("class", "samples", "precision", "recall")] + [
        (name, f"{count:,}", figure("precision", precision), figure("recall", recall))
        for name, count, precision, recall in zip(*columns, strict=True)
    ]


def target_rows(score: Score) -> Rows:
    return [("target", "MAE", "RMSE", "R2")] + [
        (printable(name), *map(figure, errors._fields, errors))
        for name, errors in score.errors.items()
    ]


def mistake_rows(score: Score) -> Rows:
    return [("sample", "true", "predicted", "loss")] + [
        (printable(each.sample), truth(each), prediction(each), figure("loss", each.loss))
        for each in score.mistakes
    ]


def confusion_rows(score: Score) -> Rows:
    """The pairs of classes that are mixed up most often."""
    assert score.confusion is not None
    classes, support = _classes(score), score.support
    truths, guesses = np.nonzero(score.confusion)
    counts = score.confusion[truths, guesses] * (truths != guesses)
    order = np.argsort(-counts, kind="stable")[:_MOST_CONFUSIONS]
    return [("true", "predicted", "samples", "of the class")] + [
        (classes[true], classes[guess], f"{count:,}", f"{count / support[true]:.1%}")
        for true, guess, count in zip(truths[order], guesses[order], counts[order], strict=True)
        if count
    ]


def truth(mistake: Mistake) -> str:
    return _value(mistake.truth)


def prediction(mistake: Mistake) -> str:
    confidence = "" if mistake.confidence is None else f" ({mistake.confidence:.0%})"
    return _value(mistake.prediction) + confidence


def _confusion(score: Score) -> str:
    """The matrix if it fits a screen, with numbered columns if need be; else its largest cells."""
    assert score.confusion is not None
    classes = _classes(score)
    numbers = [f"#{number}" for number in range(1, len(classes) + 1)]
    numbered = list(map("{} {}".format, numbers, classes))
    for heads, names in ((classes, classes), (numbers, numbered)):
        if 3 * len(classes) > _WIDEST_MATRIX:
            break
        rows = [("", *heads)] + [
            (name, *(str(count or ".") for count in counts))
            for name, counts in zip(names, score.confusion, strict=True)
        ]
        matrix = table(rows, "<" + ">" * len(classes))
        if max(map(text_width, matrix.splitlines())) <= _WIDEST_MATRIX:
            return f"confusion (rows are true classes, columns predicted)\n{matrix}"
    pairs = confusion_rows(score)
    return f"commonest confusions\n{table(pairs, '<<>>')}" if pairs[1:] else ""


def _classes(score: Score) -> list[str]:
    return list(map(printable, score.classes or ()))


def _value(value: str | Array | None) -> str:
    if value is None or isinstance(value, str):
        return "NaN" if value is None else printable(value)
    shown = [f"{number:.6g}" for number in value.flat[:_MOST_VALUES]]
    return ", ".join(shown + ["..."] * (value.size > _MOST_VALUES))
