"""The page of `--runs`: the runs' curves laid over each other, and their table."""

import os
from collections.abc import Iterator
from urllib.parse import quote

from will.reports.chart import Axis
from will.reports.curves import DATA_SETS, curve_of
from will.reports.markup import card, document, escape, html_table
from will.reports.metrics import METRIC_NAMES
from will.reports.plots import Mark, overlay, score_axis
from will.reports.run_list import RunList
from will.training.runs import LAST, Run

_COLOURS = 10


def runs_page(listed: RunList) -> str:
    runs, styles = listed.runs, _styles(listed)
    (head, *rows), align = listed.rows()
    cells = [list(map(escape, head))]
    for run, style, (name, *rest) in zip(runs, styles, rows, strict=True):
        cells.append([f'<i class="{style}"></i>{_link(listed, run, name)}', *map(escape, rest)])
    note = "scores of each run's result, and the keys that differ"
    body = card("Runs", note, html_table(cells, align, "list compared"))
    body += f'<div class="plots">{"".join(_charts(listed, styles))}</div>'
    facts = [f"{len(runs)} run{'s' * (len(runs) > 1)}"]
    facts += [f"the latest {_COLOURS} are in colour"] * (len(runs) > _COLOURS)
    return document(listed.folder.resolve().name, "", facts, body, "comparison.css")


def _styles(listed: RunList) -> list[str]:
    times = [(run.folder / LAST).stat().st_mtime for run in listed.runs]
    latest = sorted(sorted(range(len(times)), key=times.__getitem__)[-_COLOURS:])
    return [f"run-{latest.index(at)}" if at in latest else "older" for at in range(len(times))]


def _link(listed: RunList, run: Run, name: str) -> str:
    if not (report := run.folder / "report.html").is_file():
        return escape(name)
    address = os.path.relpath(report, listed.folder).replace(os.sep, "/")
    return f'<a href="./{quote(os.fsencode(address))}">{escape(name)}</a>'


def _charts(listed: RunList, styles: list[str]) -> Iterator[str]:
    for key in dict.fromkeys([*listed.score_keys, "train_loss"]):
        marks = []
        for run, style in zip(listed.runs, styles, strict=True):
            if curve := curve_of(run.state.history, key):
                marks.append(Mark(curve, style, listed.name(run)))
        if not marks:
            continue
        data_set, _, metric = key.partition("_")
        epochs = Axis.counting(int(max(mark.points[-1][0] for mark in marks)))
        scores = score_axis(metric, (y for mark in marks for _, y in mark.points))
        marks.sort(key=lambda mark: mark.kind != "older")
        title = f"{DATA_SETS[data_set].capitalize()} {METRIC_NAMES[metric]}"
        yield card(title, "by epoch", overlay(epochs, scores, marks))
