"""The files of a run folder that people read. Failing to write one never ends the run."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from time import monotonic
from typing import Any, Protocol

from will.base.files import write_atomically
from will.base.log import Notices
from will.builder.settings import Settings
from will.data.dataset import Data
from will.errors import InputError, WillError
from will.reports.status import Status
from will.runtime.model import Model
from will.training.events import EpochDone, Event, TrainingDone

_FIGURE = re.compile("(train_eval|train|validation|test)_(.+)")
_LEAST_PAUSE = 1.0  # seconds between reports
_PAUSE_PER_COST = 100  # so that reports take about 1% of a run at most


class RunListener(Protocol):
    def __call__(self, event: Event) -> None: ...

    def close(self) -> None:
        """Training has ended, perhaps by an error."""


def run_listeners(
    folder: Path,
    settings: Settings,
    model: Model,
    data: Data,
    notices: Notices,
    on_features: Data | None = None,
) -> list[RunListener]:
    """Listeners that keep those files up to date. Only the leading process makes them.

    `on_features` is `data` as training takes it: the same, or the frozen backbones' output for it.
    """

    @cache
    def painter() -> Callable[[Status], str]:
        from will.reports.page import Page  # late, to keep it out of the time before the first step

        return Page(folder, settings, model, data, on_features or data, notices).html

    listeners: list[RunListener] = [
        Log(folder / "log.csv", notices),
        Report(folder / "report.html", lambda status: painter()(status), notices),
    ]
    if settings.run.tensorboard:
        listeners.append(TensorBoard(folder / "tensorboard", notices))
    return listeners


class Log:
    """A row for each epoch. A row is appended only to a file that is just as it was left."""

    def __init__(self, path: Path, notices: Notices) -> None:
        self._path, self._notices = path, notices
        self._columns: list[str] = []
        self._size: int | None = None

    def __call__(self, event: Event) -> None:
        if isinstance(event, EpochDone) and not self._append(row := event.to_json()):
            self._rewrite([*event.earlier, row])
        elif isinstance(event, TrainingDone):
            self._rewrite(event.history)

    def close(self) -> None:
        """Rows are written at once, so there is nothing to flush."""

    def _append(self, row: dict[str, Any]) -> bool:
        if self._size is not None and row.keys() <= set(self._columns):
            with suppress(OSError), self._path.open("ab") as file:
                if file.tell() == self._size:
                    self._size += file.write(self._line(row))
                    file.flush()
                    return True
        return False

    def _rewrite(self, rows: Sequence[dict[str, Any]]) -> None:
        self._columns, self._size = list(dict.fromkeys(key for row in rows for key in row)), None
        header = dict(zip(self._columns, self._columns, strict=True))
        content = b"".join(map(self._line, [header, *rows]))
        with _or_warn(self._path, self._notices):
            write_atomically(self._path, content)
            self._size = len(content)

    def _line(self, row: dict[str, Any]) -> bytes:
        cells = ("" if (cell := row.get(key)) is None else str(cell) for key in self._columns)
        return f"{','.join(cells)}\n".encode()


class Report:
    """Rewrites the page after an epoch, unless epochs are so short that this would slow them."""

    def __init__(self, path: Path, page: Callable[[Status], str], notices: Notices) -> None:
        self._path, self._page, self._notices = path, page, notices
        self._status = Status()
        self._due, self._last_cost = monotonic() + _LEAST_PAUSE, 0.0

    def __call__(self, event: Event) -> None:
        if isinstance(event, EpochDone):
            self._status.after_epoch(event)
            if monotonic() >= self._due:
                self._write()
        elif isinstance(event, TrainingDone):
            self._status.after_training(event)
            self._write()

    def close(self) -> None:
        if self._status.state == "training":
            self._status.state = "interrupted"
            self._write()

    def _write(self) -> None:
        began = monotonic()
        with _or_warn(self._path, self._notices):
            write_atomically(self._path, self._page(self._status).encode())
        cost = monotonic() - began
        # One slow write, such as the first with its imports, says little about the next.
        self._due = began + max(_LEAST_PAUSE, _PAUSE_PER_COST * min(cost, self._last_cost))
        self._last_cost = cost


class TensorBoard:
    """Each figure of the log as a scalar: `loss/train`, `accuracy/test`, `learn_rate`."""

    def __init__(self, folder: Path, notices: Notices) -> None:
        if not find_spec("tensorboardX"):
            raise InputError(
                "tensorboard = 1 needs will-nn[tensorboard]; run: pip install tensorboardX"
            )
        self._folder, self._notices = folder, notices
        self._writer: Any = None

    def __call__(self, event: Event) -> None:
        if isinstance(event, EpochDone):
            with _or_warn(self._folder, self._notices):
                self._add(event)
        elif isinstance(event, TrainingDone):
            self.close()

    def close(self) -> None:
        if (writer := self._writer) is not None:
            self._writer = None
            with _or_warn(self._folder, self._notices):
                writer.close()

    def _add(self, event: EpochDone) -> None:
        rows = [event.to_json()]
        if self._writer is None:
            from tensorboardX import SummaryWriter

            # Events of an earlier, killed process may lack epochs, so all are written anew.
            for stale in self._folder.glob("events.out.tfevents.*"):
                stale.unlink()
            self._writer = SummaryWriter(str(self._folder.resolve()), flush_secs=5)
            rows[:0] = event.earlier
        for row in rows:
            for key, value in row.items():
                if isinstance(value, float) and math.isfinite(value):
                    tag = _FIGURE.sub(r"\2/\1", key)
                    self._writer.add_scalar(tag, value, row["epoch"])


@contextmanager
def _or_warn(path: Path, notices: Notices) -> Iterator[None]:
    try:
        yield
    except (OSError, WillError) as error:
        why = error if isinstance(error, WillError) else f"{path}: {error.strerror}"
        notices.warn(f"{why}; training goes on, and it is tried again after each epoch")
