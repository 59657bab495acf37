"""Tells of a search while it runs: a line for each trial, and the page."""

import math
import time
from types import TracebackType
from typing import Self

from will.base.files import write_atomically
from will.errors import WillError
from will.reports.metrics import METRIC_NAMES, figure
from will.search.coordinator import most_trials
from will.search.folder import SearchFolder
from will.search.page import search_page
from will.search.preparation import Setup
from will.search.ranking import metric_name, state_name, tally, values_of
from will.search.study import COMPLETE, Study, Trial
from will.training.signals import Stop

_PAGE_PAUSE = 5.0  # seconds


class Progress:
    def __init__(
        self, setup: Setup, folder: SearchFolder, study: Study, stop: Stop, processes: int
    ) -> None:
        self._setup, self._folder, self._study, self._stop = setup, folder, study, stop
        self._at_once = processes * len(setup.worlds)
        self._notices, self._page_due = setup.example.notices, 0.0
        self._most = min(most_trials(setup), setup.space.size)

    def __enter__(self) -> Self:
        setup, study = self._setup, self._study
        if study.trials:
            self._say(f"resuming {self._folder.path} after {tally(study)}")
        else:
            self._say(f"searching in {self._folder.path}")
        at_once = f"{self._at_once} at a time, each " * (self._at_once > 1)
        self._say(
            f"trials run {at_once}on {setup.example.backend.describe()}, and are judged by the "
            f"{metric_name(study)} of {setup.validation_samples:,} samples"
        )
        return self

    def after(self, trial: Trial) -> None:
        study = self._study
        of = f"/{self._most}" if self._most < math.inf else ""
        parts = [f"trial {trial.number:>{len(of[1:])}}{of}"]
        if trial.score is not None:
            parts.append(f"{METRIC_NAMES[study.metric]} {figure(study.metric, trial.score)}")
        ending = "best so far" if trial is study.best else state_name(trial.state)
        after = f" at epoch {trial.epochs}" if trial.state != COMPLETE and not trial.error else ""
        parts += [values_of(trial), f"{trial.seconds:.1f} s", "" if ending == COMPLETE else ending]
        self._say("  ".join(filter(None, parts)) + after + f": {trial.error}" * bool(trial.error))
        if time.monotonic() >= self._page_due:
            self._write_page("searching")

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._write_page("interrupted" if error or self._stop.wanted else "finished")

    def _say(self, line: str) -> None:
        if not self._notices.quiet:
            self._notices.write(line)

    def _write_page(self, state: str) -> None:
        page = search_page(self._folder, self._study, self._setup.space, state)
        try:
            write_atomically(self._folder.page, page.encode())
        except WillError as error:
            self._notices.warn(f"{error}; the search goes on without its page")
        self._page_due = time.monotonic() + _PAGE_PAUSE
