"""Numbered run folders, and the record of which INI files made each."""

import itertools
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import Any

from will.base.files import reason, same_path
from will.base.log import Notices
from will.checkpoints.format import read_checkpoint, read_record
from will.config.stack import shipped_configs
from will.errors import InputError
from will.training.state import RunState

LAST, BEST, CONFIG = "last.safetensors", "best.safetensors", "config.ini"
REFIT, PREVIOUS, DIVERGED = "refit.safetensors", "previous.safetensors", "diverged"
SEARCH_PREFIX, STUDY, BEST_INI, BEST_RUN = "search-", "study.json", "best.ini", "best"
_LONGEST_NAME = 80  # characters; even in Chinese, that stays within a file system's 255 bytes
_SHIPPED = "will:"
_BLOWN_UP = 100
"""A loss that is this many times an untrained net's shows a run that has diverged."""


class Standing(IntEnum):
    """How a run has ended, from the best to the worst."""

    GOOD = 0
    UNFINISHED = 1
    DIVERGED = 2


@dataclass(frozen=True)
class Run:
    """A run that has a checkpoint."""

    folder: Path
    config: str
    state: RunState
    tells_of_refit: bool = True
    """False if it was saved without `refits`, as in formats 1 and 2."""

    @classmethod
    def of(cls, folder: Path, config: str, progress: dict[str, Any]) -> "Run":
        state = RunState.from_json(progress, folder / LAST)
        return cls(folder, config, state, "refits" in progress)

    @classmethod
    def read(cls, folder: Path) -> "Run":
        last = read_checkpoint(folder / LAST, whole=False)
        return cls.of(folder, last.config, last.progress)

    @classmethod
    def glance(cls, folder: Path) -> "Run | None":
        """The run as its checkpoint's header tells it, or None if that cannot be read."""
        with suppress(InputError):
            return cls.of(folder, *read_record(folder / LAST))
        return None

    @property
    def complete(self) -> bool:
        """Whether nothing is left to train, not even a refit."""
        return self.state.finished and (not self.state.refits or (self.folder / REFIT).is_file())

    @cached_property
    def standing(self) -> Standing:
        """How the latest training ended, whatever the run had reached before it was resumed."""
        if self.blew_up() or (not self.complete and (self.folder / DIVERGED).is_file()):
            return Standing.DIVERGED
        return Standing.GOOD if self.complete else Standing.UNFINISHED

    @property
    def falls_back(self) -> bool:
        """Whether its result is still the one from before it was resumed."""
        return (self.folder / PREVIOUS).is_file() and self.standing != Standing.GOOD

    @property
    def failure(self) -> str:
        """What went wrong, in words, for a run whose standing is not good."""
        if self.standing == Standing.DIVERGED:
            return "has diverged"
        stage = "its refit is missing" if self.state.finished else f"it is at {self.state.position}"
        return f"is unfinished: {stage}"

    @property
    def result(self) -> Path:
        if self.falls_back:
            return self.folder / PREVIOUS
        return self.folder / REFIT if (self.folder / REFIT).is_file() else self.before_refit

    @property
    def before_refit(self) -> Path:
        return self.folder / (BEST if self.state.leaves_best else LAST)

    def started_from(self, file: Path) -> bool:
        return same_path(self.state.started_from, file)

    def fine_tuned(self, file: Path) -> bool:
        """Whether it started from that file and saved elsewhere."""
        return self.started_from(file) and not same_path(self.state.saved_to, file)

    def blew_up(self) -> bool:
        """Whether the loss of its result is finite, yet far above an untrained net's."""
        rows = self.state.history[: self.state.result_epoch]

        def grew(key: str, factor: float) -> bool:
            losses = [row[key] for row in rows if row.get(key) is not None]
            return bool(losses) and losses[-1] > factor * max(losses[0], 1)

        # Only other data shows what the last step did, but there one stray row may do much.
        held_out = (grew(f"{name}_loss", _BLOWN_UP**3) for name in ("validation", "test"))
        if grew("train_loss", _BLOWN_UP) or any(held_out):
            return True
        if not rows or (loss := rows[-1]["train_loss"]) <= _BLOWN_UP:
            return False
        # It may have blown up within the first epoch. Then only the targets' scale can tell.
        schema = read_checkpoint(self.folder / LAST, whole=False).schema
        targets = schema.outputs.values() if schema else ()
        sizes = [
            len(t.classes or t.names) if t.classes or t.tags or t.scaling else 0 for t in targets
        ]
        return bool(sizes) and all(sizes) and loss > _BLOWN_UP * sum(sizes)


class Runs:
    """The runs of one stack of INI files. Other stacks may share its `output_dir`."""

    def __init__(self, files: Sequence[Path], output_dir: Path | None) -> None:
        self.files = files
        self.stack = "+".join(file.stem for file in files) or "will"
        self.output_dir = output_dir or Path("runs", self.stack[:_LONGEST_NAME])

    @property
    def names(self) -> list[str]:
        """The files, as `-c` takes them."""
        return [file.name if _is_shipped(file) else str(file) for file in self.files]

    @property
    def described(self) -> str:
        return " + ".join(self.names) or "this net"

    def folders(self, prefix: str = "") -> list[Path]:
        """The numbered folders, latest first. A search's has a `prefix` before its number."""
        try:
            entries = list(self.output_dir.iterdir()) if self.output_dir.is_dir() else []
        except OSError as error:
            raise InputError(f"{self.output_dir}: cannot be read: {reason(error)}") from error
        numbered = (e for e in entries if e.name.startswith(prefix) and _number(e, prefix) >= 0)
        return sorted(filter(Path.is_dir, numbered), key=lambda folder: -_number(folder, prefix))

    def files_seen_from(self, folder: Path) -> list[str]:
        """The INI files relative to a run's folder, so that the whole project can move."""
        return [_seen_from(folder, file) for file in self.files]

    def made(self, run: Run) -> bool:
        """Whether the run records these very files."""
        recorded, own = run.state.files, self.files_seen_from(run.folder)
        return bool(own) and list(map(os.path.normcase, recorded)) == [*map(os.path.normcase, own)]

    def possibly_own(self, notices: Notices) -> Iterator[Run]:
        """This stack's runs, and those of unknown files with the same names; latest first."""
        for run in self._all(notices):
            if run.state.stack.lower() == self.stack.lower() and not self._is_anothers(run):
                yield run

    def of_search(self) -> Iterator[Run]:
        """The run of a search's best trial, if the last file is that search's best.ini."""
        for file in self.files[-1:]:
            folder = file.parent / BEST_RUN
            found = file.name == BEST_INI and (folder / LAST).is_file()
            if found and self.made(run := Run.read(folder)):
                yield run

    def new_folder(self, prefix: str = "") -> Path:
        """Making the folder claims its number, so runs that start together get one each."""
        latest = max((_number(folder, prefix) for folder in self.folders(prefix)), default=0)
        try:
            self.output_dir.mkdir(parents=True, exist_ok=True)
            for number in itertools.count(latest + 1):
                with suppress(FileExistsError):
                    (folder := self.output_dir / f"{prefix}{number:03}").mkdir()
                    break
        except (OSError, ValueError) as error:
            raise InputError(
                f"{self.output_dir}: cannot make a run folder: {reason(error)}; "
                "set another output_dir"
            ) from error
        return folder

    def _all(self, notices: Notices) -> Iterator[Run]:
        """Damage to the latest is an error, since an older run is hardly the one meant."""
        folders = [folder for folder in self.folders() if (folder / LAST).is_file()]
        yield from map(Run.read, folders[:1])
        for folder in folders[1:]:
            try:
                yield Run.of(folder, *read_record(folder / LAST))
            except InputError as error:
                notices.warn(f"an earlier run is left out: {error}")

    def _is_anothers(self, run: Run) -> bool:
        """Whether it records a file that still exists, and is not this stack's."""
        recorded, own = run.state.files, self.files_seen_from(run.folder)
        if recorded and len(recorded) != len(own):
            return True
        return any(
            os.path.normcase(name) != os.path.normcase(ours)
            and (name.startswith(_SHIPPED) or os.path.isfile(run.folder / name))  # noqa: PTH113 - it never raises
            for name, ours in zip(recorded, own, strict=False)
        )


def _number(folder: Path, prefix: str) -> int:
    return int(digits) if (digits := folder.name.removeprefix(prefix)).isdecimal() else -1


def _is_shipped(file: Path) -> bool:
    return same_path(file.parent, shipped_configs())


def _seen_from(folder: Path, file: Path) -> str:
    if _is_shipped(file):
        return _SHIPPED + file.name
    try:
        return Path(os.path.relpath(file.resolve(), folder.resolve())).as_posix()
    except ValueError:  # on another of Windows's drives
        return file.resolve().as_posix()
