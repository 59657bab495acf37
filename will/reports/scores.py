"""A score in words."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from will.base.arrays import Array
from will.data.calibration import level_names
from will.data.wording import listed, quoted
from will.reports.markup import printable
from will.reports.metrics import METRIC_NAMES, figure, usual_metrics
from will.reports.table import table, text_width
from will.runtime.score import Mistake, Score

RIVALS = {
    "naive": "the last value",
    "seasonal": "the last season",
    "own": "the trained net",
    "pretrained": "the pretrained net",
}
_LOW_RECALL = 2 / 3  # of the accuracy
_WIDEST_MATRIX = 120  # columns of text
_MOST_CONFUSIONS, _MOST_MISTAKES, _MOST_VALUES = 15, 5, 4

Rows = Sequence[tuple[str, ...]]


def brief(name: str, score: Score, metric: str = "loss") -> str:
    keys = dict.fromkeys(["loss", *usual_metrics(score, "line"), metric])
    return f"{name} {stated(score, *(key for key in keys if key in score.metrics))}"


def summary(scores: Mapping[str, Score], metric: str) -> list[str]:
    """A line for each set, and more for the main one."""
    main = main_set(scores)
    return [
        headline(name, score) if name == main else brief(name.replace("_", " "), score, metric)
        for name, score in scores.items()
    ]


def fold_statistics(folds: Sequence[Score]) -> dict[str, tuple[float, float]]:
    """Each metric's mean and standard deviation, over the folds in which it is defined."""
    statistics = {}
    for key in folds[0].metrics:
        values = [each.metrics.get(key, math.nan) for each in folds]
        if len(defined := [value for value in values if not math.isnan(value)]) > 1:
            statistics[key] = float(np.mean(defined)), float(np.std(defined, ddof=1))
    return statistics


def spread(folds: Sequence[Score], metric: str) -> str:
    statistics = fold_statistics(folds)
    usual = usual_metrics(folds[0], "folds")
    shown = dict.fromkeys(key for key in (*usual, metric) if key in statistics and key != "loss")
    figures = "  ".join(
        f"{METRIC_NAMES[key]} {' +/- '.join(figure(key, value) for value in statistics[key])}"
        for key in shown
    )
    return f"validation is out of fold; over the {len(folds)} folds: {figures}"


def main_set(scores: Mapping[str, Score]) -> str | None:
    """The scored data set that says most about new data."""
    return next((name for name in ("test", "validation", "train") if name in scores), None)


def headline(name: str, score: Score, note: str = "") -> str:
    """The brief figures, and below them what those could hide."""
    if score.outputs:
        own = (headline(f"{printable(each.title)}:", each) for each in score.outputs.values())
        return "\n".join([f"{name} {stated(score, 'loss')}{note}", *own]).replace("\n", "\n  ")
    lines = [brief(name, score) + note]
    if score.of_pixels:
        ious = (
            f"{k} {figure('iou', v)}" for k, v in zip(score.names, score.iou_by_class, strict=True)
        )
        return f"{lines[0]}\n  IoU of {listed(ious)}"
    if score.counts is not None:
        lines.append(stated(score, "auc", "average_precision", "f1", "balanced_accuracy"))
    return "\n  ".join([*lines, *remarks(score)])


def stated(score: Score, *metrics: str) -> str:
    return "  ".join(f"{METRIC_NAMES[key]} {figure(key, score.metrics[key])}" for key in metrics)


def remarks(score: Score) -> Iterator[str]:
    """What a reader needs in order to judge the figures."""
    for metric, value in score.baseline.items():
        yield f"{guess(score)} gives {METRIC_NAMES[metric]} {figure(metric, value)}"
    if score.rivals:
        rivals = (f"{RIVALS[k]} {figure('mase', v)}" for k, v in score.rivals.items())
        yield f"MASE of {', '.join(rivals)}"
    if score.coverage is not None:
        yield f"{figure('coverage', score.coverage)} of the values lie {interval(score)}"
    if score.counts is None:
        return
    names, recall = _classes(score), score.recall
    if (at := weakest_class(score)) is not None:
        found = f"{score.counts.hits[at]:,} of {score.support[at]:,}"
        yield f"recall of {quoted(names[at])} is only {figure('recall', recall[at])} ({found})"
    if score.positive is not None:
        about = f"F1 and average precision are of {quoted(names[score.positive])}"
        thresholds = (score.thresholds or {}).values()
        yield about + "".join(f", predicted from {value:.4g} up" for value in thresholds)
    elif score.thresholds:
        yield "each label has its own threshold"
    if unanswered := int(np.sum(score.unanswered)):
        yield f"{unanswered:,} of them gave NaN, and count as wrong"


def interval(score: Score) -> str:
    first, *others = level_names(score.quantiles)
    return f"between {first} and {others[-1]}" if others else f"at or below {first}"


def guess(score: Score) -> str:
    """The baseline's strategy, in words."""
    if score.classes:
        return f"always guessing {quoted(_classes(score)[score.support.argmax()])}"
    return f"always guessing {'the commonest answers' if score.labels else 'the mean'}"


def weakest_class(score: Score) -> int | None:
    """The class with the lowest recall, if the accuracy gives no hint of it."""
    if score.accuracy is None or not score.support.any():
        return None
    at = int(np.nanargmin(score.recall))
    return at if score.recall[at] < _LOW_RECALL * score.accuracy else None


def detailed(name: str, score: Score) -> str:
    if score.outputs:
        own = (
            detailed(f"{name}, {printable(each.title)}:", each) for each in score.outputs.values()
        )
        return "\n\n".join([f"{name} {stated(score, 'loss')}", *own])
    parts = [headline(name, score, f"  ({score.samples:,} samples)")]
    if score.counts is not None:
        rows = class_rows(score)
        parts += [table(rows, "<" + ">" * len(rows[0][1:])), _confusion(score)]
    elif len(score.errors) > 1:
        parts.append(table(target_rows(score), "<>>>"))
    if score.mistakes:
        rows = mistake_rows(score)[: _MOST_MISTAKES + 1]
        parts.append("worst mistakes\n" + table(rows, "<" * len(rows[0][1:]) + ">"))
    return "\n\n".join(filter(None, parts))


def class_rows(score: Score) -> Rows:
    columns = {"precision": score.precision, "recall": score.recall, "f1": score.f1_by_class}
    if score.of_pixels:
        columns = {"iou": score.iou_by_class, "dice": columns.pop("f1")} | columns
    if score.ranking and score.positive is None:
        columns["auc"] = score.ranking.auc
    if score.labels and score.thresholds:
        columns["threshold"] = np.array([*score.thresholds.values()])
    heads = (METRIC_NAMES.get(key, key) for key in columns)
    unit = "pixels" if score.of_pixels else "samples"
    return [("label" if score.labels else "class", unit, *heads)] + [
        (name, f"{count:,}", *map(figure, columns, values))
        for name, count, *values in zip(
            _classes(score), score.support, *columns.values(), strict=True
        )
    ]


def target_rows(score: Score) -> Rows:
    return [("target", "MAE", "RMSE", "R2")] + [
        (printable(name), *map(figure, errors._fields, errors))
        for name, errors in score.errors.items()
    ]


def mistake_rows(score: Score) -> Rows:
    if score.of_pixels:
        worst = ((printable(m.sample), figure("iou", m.confidence)) for m in score.mistakes)
        return [("sample", "IoU"), *worst]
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
    if score.confusion is None:
        return ""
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
    return list(map(printable, score.names))


def _value(value: str | Array | None) -> str:
    if value is None or isinstance(value, str):
        return "NaN" if value is None else printable(value)
    shown = [f"{number:.6g}" for number in value.flat[:_MOST_VALUES]]
    return ", ".join(shown + ["..."] * (value.size > _MOST_VALUES))
