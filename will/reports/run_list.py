"""Finds the runs under a folder, and compares them by their scores and their keys."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from will.base.log import Notices
from will.checkpoints.format import read_record
from will.config import ini
from will.config.difference import differences, full_name
from will.config.vocabulary import Vocabulary
from will.errors import InputError
from will.reports.metrics import MAIN_METRICS, METRIC_NAMES, figure
from will.reports.table import table, text_width
from will.training.runs import BEST_RUN, CONFIG, LAST, STUDY, Run

DATA_SETS = ("validation", "test")
NOT_SET = "-"
_DEPTH = 4
_WIDEST = 120  # columns of text, beyond which the keys go under their runs
_LONGEST_VALUE = 40
_OF_WHERE = ("output_dir",)


def run_folders(folder: Path, depth: int = _DEPTH) -> Iterator[Path]:
    """The runs under a folder, by name. In a search, only the best trial counts as a run."""
    if os.path.isfile(folder / LAST) or _has_begun(folder):  # noqa: PTH113 - it never raises
        yield folder
    elif os.path.isfile(folder / STUDY):  # noqa: PTH113
        yield from run_folders(folder / BEST_RUN, 0)
    elif depth:
        names = next(os.walk(folder), ("", [], []))[1]
        for name in sorted(names, key=lambda name: name.zfill(9) if name.isdecimal() else name):
            yield from () if name.startswith(".") else run_folders(folder / name, depth - 1)


def _has_begun(folder: Path) -> bool:
    return folder.name.isdecimal() and os.path.isfile(folder / CONFIG)  # noqa: PTH113


def read_runs(folders: Sequence[Path], notices: Notices) -> list[Run]:
    """A run that cannot be read is left out, and named."""
    runs, empty = [], [folder for folder in folders if not (folder / LAST).exists()]
    for folder in (folder for folder in folders if folder not in empty):
        try:
            runs.append(Run.of(folder, *read_record(folder / LAST)))
        except InputError as error:
            notices.warn(f"a run is left out: {error}")
    if empty:
        notices.notice(f"left out, having no checkpoint: {', '.join(map(str, empty))}")
    return runs


@dataclass(frozen=True)
class RunList:
    folder: Path
    runs: Sequence[Run]
    vocabulary: Vocabulary

    def name(self, run: Run) -> str:
        name = Path(os.path.relpath(run.folder, self.folder)).as_posix()
        return ini.printable(run.folder.resolve().name if name == "." else name)

    @cached_property
    def score_keys(self) -> list[str]:
        """The loss, the usual figure for the task, and each run's own metric."""
        wanted = {"loss", *MAIN_METRICS, *(run.state.metric for run in self.runs)}
        keys = [
            f"{name}_{metric}" for name in DATA_SETS for metric in METRIC_NAMES if metric in wanted
        ]
        known = [key for key in keys if any(key in scores_of(run) for run in self.runs)]
        scored = all(not scores_of(run).keys().isdisjoint(known) for run in self.runs)
        return known if scored else ["train_loss", *known]

    @cached_property
    def differing(self) -> list[dict[str, str]]:
        """For each run, its value of each key in which the runs differ; empty if it is not set.

        A layer that only some runs have is compared among those. `layers` stands for the rest.
        """
        values = [_values(run) for run in self.runs]
        sections = [{section for section, _ in each} for each in values]
        places: dict[tuple[str, str], None] = {}
        first_with: dict[str, int] = {}
        for at, run in enumerate(self.runs):
            firsts = {
                s: first_with.setdefault(s, at) if s not in _ALWAYS else 0 for s in sections[at]
            }
            firsts |= dict.fromkeys(_ALWAYS, 0)
            for first in sorted(set(firsts.values()) - {at}):
                for change in differences(self.runs[first].config, run.config, self.vocabulary):
                    if firsts.get(change.section) == first and change.name not in _OF_WHERE:
                        places[change.section, change.key] = None
        found = [{full_name(*place): each.get(place, "") for place in places} for each in values]
        layers = [sorted(each - _ALWAYS) for each in sections]
        shared = set.intersection(*map(set, layers))
        if any(len(each) > len(shared) for each in layers):
            for own, each in zip(layers, found, strict=True):
                each["other sections"] = ", ".join(name for name in own if name not in shared)
        return found

    def score_rows(self) -> tuple[list[list[str]], str]:
        """A head and a row for each run, and how the columns align."""
        rows = [["run", "epochs", *map(heading, self.score_keys)]]
        for run in self.runs:
            scores = scores_of(run)
            figures = (figure(key.partition("_")[2], scores.get(key)) for key in self.score_keys)
            rows.append([self.name(run), _progress(run), *figures])
        return rows, "<" + ">" * (len(rows[0]) - 1)

    def rows(self) -> tuple[list[list[str]], str]:
        """`score_rows`, with a column for each differing key."""
        (head, *rows), align = self.score_rows()
        keys = list(self.differing[0])
        pairs = zip(rows, self.differing, strict=True)
        body = [[*row, *map(_shown, values.values())] for row, values in pairs]
        return [[*head, *map(ini.printable, keys)], *body], align + "<" * len(keys)

    def text(self) -> str:
        whole = table(*self.rows())
        if max(map(text_width, whole.splitlines())) <= _WIDEST:
            return whole
        head, *rows = table(*self.score_rows()).splitlines()
        lines = [head]
        for row, values in zip(rows, self.differing, strict=True):
            words = [f"{ini.printable(k)}={_shown(value)}" for k, value in values.items() if value]
            lines += [row, *_wrapped(words)]
        return "\n".join(lines)

    def to_json(self) -> list[dict[str, Any]]:
        return [
            {"run_dir": run.folder, "checkpoint": run.result, "finished": run.state.finished}
            | {"epochs_done": run.state.epoch, "result_epoch": run.state.result_epoch}
            | scores_of(run)
            | {"differences": {key: value or None for key, value in values.items()}}
            for run, values in zip(self.runs, self.differing, strict=True)
        ]


_ALWAYS = frozenset({ini.COMMON, "data_preparer"})
"""Sections that every run has, though its config may leave them out."""


def scores_of(run: Run) -> dict[str, float]:
    """The scores of the epoch whose weights are the run's result."""
    epoch = run.state.result_epoch
    row = run.state.history[epoch - 1] if epoch else {}
    row = row | run.state.best_figures if run.state.leaves_best else row
    prefixes = tuple(f"{name}_" for name in (*DATA_SETS, "train"))
    scores = {key: value for key, value in row.items() if key.startswith(prefixes)}
    return {
        key: value for key, value in scores.items() if value is not None and key != "train_seconds"
    }


def heading(key: str) -> str:
    data_set, _, metric = key.partition("_")
    return f"{data_set.replace('validation', 'val.')} {METRIC_NAMES[metric]}"


def _progress(run: Run) -> str:
    state = run.state
    if not state.finished:
        return f"{state.epoch} of {state.epochs}"
    return f"{state.epoch}, best {state.best_epoch}" if state.leaves_best else str(state.epoch)


def _values(run: Run) -> dict[tuple[str, str], str]:
    return {(e.section, e.key): e.value for e in ini.parse(run.config, "")[0] if e.key}


def _shown(value: str) -> str:
    half = _LONGEST_VALUE // 2 - 1
    cut = value if len(value) <= _LONGEST_VALUE else f"{value[:half]}...{value[-half:]}"
    return ini.printable(cut) or NOT_SET


def _wrapped(words: Sequence[str]) -> list[str]:
    lines: list[str] = []
    for word in words:
        if lines and text_width(lines[-1] + word) + 2 <= 80:
            lines[-1] += f"  {word}"
        else:
            lines.append(f"    {word}")
    return lines
