"""The report's sections on one score: classes or targets, and the worst mistakes."""

from collections.abc import Iterator
from pathlib import PurePath

import numpy as np

from will.data.dataset import Dataset
from will.data.wording import quoted
from will.reports import scores
from will.reports.markup import card, escape, html_table, tile
from will.reports.mask_overlays import overlays
from will.reports.metrics import METRIC_NAMES, figure, main_metric, usual_metrics
from will.reports.samples_read import gallery, is_of_sound
from will.reports.score_charts import pair_cards, ranking_cards
from will.reports.thumbnails import heat_map, image_of, strength, thumbnail
from will.runtime.score import Mistake, Score

_MOST_CLASSES_COUNTED, _MOST_CLASSES_DRAWN = 20, 1000
_MOST_CELLS, _LONGEST_CELL = 100, 120


def score_tiles(name: str, score: Score, metric: str) -> Iterator[str]:
    """The run's metric comes first. The accuracy never stands without what it could hide."""
    if score.outputs:
        for each in score.outputs.values():
            key = main_metric(each, metric)
            label = f"{name} {METRIC_NAMES[key]} of {quoted(each.title)}"
            yield tile(figure(key, each.metrics[key]), label)
        yield tile(figure("loss", score.loss), f"{name} loss")
        return
    usual = usual_metrics(score, "tiles")
    for key in dict.fromkeys([*([metric] if metric != "loss" else []), *usual, "loss"]):
        label = f"{name} {METRIC_NAMES[key]}"
        if key == "f1" and score.positive is not None:
            label += f" of {quoted(score.ranked[0])}"
            label += "".join(f", from {at:.3g} up" for at in (score.thresholds or {}).values())
        yield tile(figure(key, score.metrics.get(key)), label)
        if key in score.baseline:
            yield tile(figure(key, score.baseline[key]), scores.guess(score), "baseline")
        for rival in ("naive", "seasonal") if key == "mase" else ():
            yield tile(figure(key, score.rivals[rival]), scores.RIVALS[rival], "baseline")
        if key == "loss" and score.coverage is not None:
            yield tile(figure("coverage", score.coverage), scores.interval(score))
        if key == "accuracy" and (at := scores.weakest_class(score)) is not None:
            recall = figure("recall", score.recall[at])
            yield tile(recall, f"recall of {quoted(score.names[at])}", "warning")


def score_cards(score: Score, dataset: Dataset | None, note: str) -> str:
    """`dataset` is the one that was scored."""
    if score.outputs:
        return "".join(
            score_cards(each, dataset, f"{each.title}; {note}") for each in score.outputs.values()
        )
    if score.counts is None:
        errors = card("Errors", f"in the target's units; {note}", table(scores.target_rows(score)))
        rows = ["".join(pair_cards(score)) + errors]
    else:
        cards = card("Labels" if score.labels else "Classes", note, table(scores.class_rows(score)))
        if score.confusion is not None:
            cards = card("Confusion", f"rows are true classes; {note}", _confusion(score)) + cards
        rows = [cards, "".join(ranking_cards(score))]
    mistakes = card("Worst mistakes", note, _mistakes(score, dataset)) if score.mistakes else ""
    return "".join(f'<div class="cards">{row}</div>' for row in rows if row) + mistakes


def _confusion(score: Score) -> str:
    assert score.confusion is not None and score.classes is not None
    if len(score.classes) > _MOST_CLASSES_DRAWN:
        return table(scores.confusion_rows(score), texts=2)
    shares = score.confusion / np.maximum(score.support, 1)[:, None]
    if len(score.classes) > _MOST_CLASSES_COUNTED:
        image = f'<img class="heat" alt="The confusion matrix" src="{heat_map(shares)}">'
        return image + table(scores.confusion_rows(score), texts=2)
    names = list(map(escape, score.classes))
    upright = " upright" * (max(map(len, score.classes)) > 3)
    heads = "".join(f'<th><span title="{name}">{name}</span></th>' for name in names)
    rows = []
    for row, (counts, depths) in enumerate(zip(score.confusion, strength(shares), strict=True)):
        cells = [f'<th><span title="{names[row]}">{names[row]}</span></th>']
        for column, (count, depth) in enumerate(zip(counts, depths, strict=True)):
            kind = ("right" if row == column else "wrong") + " deep" * bool(depth > 0.7)
            text = (f"{shares[row, column]:.0%}" if score.of_pixels else count) if count else ""
            cells.append(f'<td class="{kind}" style="--depth:{depth:.2f}">{text}</td>')
        rows.append(f"<tr>{''.join(cells)}</tr>")
    return (
        f'<div class="scrolls"><table class="matrix{upright}"><thead><tr><th></th>{heads}</tr>'
        f"</thead><tbody>{''.join(rows)}</tbody></table></div>"
    )


def _mistakes(score: Score, dataset: Dataset | None) -> str:
    if score.of_pixels and dataset and image_of(dataset.x, 0) is not None:
        return overlays(score, dataset)
    if dataset and dataset.cells and dataset.rows is not None:
        columns, places = dataset.cells.columns, dataset.rows[[each.at for each in score.mistakes]]
        cells = [
            [each.name for each in columns],
            *([each.cell(at) for each in columns] for at in places),
        ]
        rows = zip(scores.mistake_rows(score), cells, strict=True)
        shown = [
            (*row, *(shortened(cell, dataset) for cell in own[:_MOST_CELLS])) for row, own in rows
        ]
        return table(shown, texts=3, kind="list cells")
    if dataset is None or image_of(dataset.x, 0) is None:
        return table(scores.mistake_rows(score), texts=3)
    return gallery("".join(_figure(m, dataset) for m in score.mistakes), dataset)


def shortened(cell: str, dataset: Dataset) -> str:
    most = _LONGEST_CELL * (10 if dataset.schema.text_column else 1)
    return cell if len(cell) <= most else f"{cell[: most - 3]}..."


def _figure(mistake: Mistake, dataset: Dataset) -> str:
    image = image_of(dataset.x, mistake.at)
    assert image is not None
    images = [image]
    predicted, truth = scores.prediction(mistake), scores.truth(mistake)
    caption = f"<b>is {escape(truth)}</b><span>said {escape(predicted)}</span>"
    if isinstance(mistake.prediction, np.ndarray) and mistake.prediction.size == image.size:
        height, width, channels = image.shape
        output = mistake.prediction.reshape(channels, height, width).transpose(1, 2, 0)
        images.append(output.clip(0, 1) if image.dtype == np.uint8 else output)
        caption = f"<b>in, out</b><span>loss {figure('loss', mistake.loss)}</span>"
    name = escape(mistake.sample)
    if is_of_sound(dataset):  # a spectrogram does not show which file to listen to
        caption += f"<small>{escape(PurePath(mistake.sample).name)}</small>"
    tags = "".join(f'<img alt="{name}" src="{thumbnail(each)}">' for each in images)
    return f'<figure title="sample {name}">{tags}<figcaption>{caption}</figcaption></figure>'


def table(rows: scores.Rows, texts: int = 1, kind: str = "list") -> str:
    """The first row is the header. The first `texts` columns hold text, and the rest numbers."""
    cells = [list(map(escape, row)) for row in rows]
    return html_table(cells, ("<" * texts).ljust(len(rows[0]), ">"), kind)
