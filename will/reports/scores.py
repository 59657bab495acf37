"""A score in words."""

from will.evaluation import Score
from will.reports.table import table


def brief(name: str, score: Score) -> str:
    accuracy = "" if score.accuracy is None else f"  accuracy {score.accuracy:.2%}"
    return f"{name} loss {score.loss:.4f}{accuracy}"


def detailed(name: str, score: Score) -> str:
    headline = f"{brief(name, score)}  ({score.samples:,} samples)"
    if score.confusion is None or score.classes is None:
        return headline
    rows = [("class", "samples", "accuracy")]
    for at, (label, counts) in enumerate(zip(score.classes, score.confusion, strict=True)):
        total = counts.sum()
        rows.append((label, f"{total:,}", f"{counts[at] / total:.2%}" if total else "-"))
    return f"{headline}\n{table(rows, '<>>')}"
