"""Numbered run folders, and which of their weights count."""

import itertools
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from will.checkpoint import Checkpoint, read_checkpoint
from will.errors import InputError
from will.files import reason, remove_drafts, same_path
from will.notices import Notices
from will.training.options import RunOptions
from will.training.state import RunState

LAST, BEST, CONFIG = "last.safetensors", "best.safetensors", "config.ini"
_LOCK = ".lock"
_LONGEST_NAME = 80  # characters; even in Chinese, that stays within a file system's 255 bytes


@dataclass(frozen=True)
class Run:
    """A run that has a checkpoint."""

    folder: Path
    last: Checkpoint
    state: RunState

    @classmethod
    def read(cls, folder: Path) -> "Run":
        last = read_checkpoint(folder / LAST)
        return cls(folder, last, RunState.from_json(last.progress, folder / LAST))

    @property
    def result(self) -> Path:
        return self.folder / (BEST if self.state.stopped_early else LAST)


class Runs:
    """The runs of one stack of INI files. Other stacks may share its `output_dir`."""

    def __init__(self, files: Sequence[Path], options: RunOptions) -> None:
        self._files, self._options = files, options
        self.stack = "+".join(file.stem for file in files) or "will"
        self.output_dir = options.output_dir or Path("runs", self.stack[:_LONGEST_NAME])

    def folders(self) -> list[Path]:
        """Latest first."""
        try:
            entries = list(self.output_dir.iterdir()) if self.output_dir.is_dir() else []
        except OSError as error:
            raise InputError(f"{self.output_dir}: cannot be read: {reason(error)}") from error
        numbered = (entry for entry in entries if entry.name.isdecimal() and entry.is_dir())
        return sorted(numbered, key=lambda folder: -int(folder.name))

    def latest(self) -> Run | None:
        runs = (Run.read(folder) for folder in self.folders() if (folder / LAST).is_file())
        return next((run for run in runs if run.state.stack.lower() == self.stack.lower()), None)

    def new_folder(self) -> Path:
        """Making the folder claims its number, so runs that start together get one each."""
        latest = max((int(folder.name) for folder in self.folders()), default=0)
        try:
            self.output_dir.mkdir(parents=True, exist_ok=True)
            for number in itertools.count(latest + 1):
                with suppress(FileExistsError):
                    (folder := self.output_dir / f"{number:03}").mkdir()
                    break
        except (OSError, ValueError) as error:
            raise InputError(
                f"{self.output_dir}: cannot make a run folder: {reason(error)}; "
                "set another output_dir"
            ) from error
        return folder

    def trained_weights(self, notices: Notices) -> Path:
        """The file that testing, predicting and exporting use, where `-m` names none."""
        options = self._options
        if options.load_net:
            assert options.load_file is not None
            run = self.latest()
            tuned = run and same_path(run.state.started_from, options.load_file)
            if not run or not tuned or same_path(run.state.saved_to, options.load_file):
                return options.load_file
        elif not (run := self.latest()):
            if options.save_file and options.save_file.is_file():
                return options.save_file
            run = self._latest_of_a_leading_part()
        if not run.state.finished:
            notices.notice(f"the run in {run.folder} is unfinished: it is at {run.state.position}")
        return run.result

    def _latest_of_a_leading_part(self) -> Run:
        for count in reversed(range(1, len(self._files))):
            if run := Runs(self._files[:count], self._options).latest():
                return run
        missing = f", and there is no {self._options.save_file}" if self._options.save_file else ""
        raise InputError(
            f"there are no trained weights: {self.output_dir} holds no checkpoint of {self.stack}"
            f"{missing}; run --train first, or name the weights with -m"
        )


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Keep other processes from training in a folder. A killed process's claim ends with it."""
    with ExitStack() as cleanup:
        try:
            file = cleanup.enter_context((folder / _LOCK).open("ab"))
        except OSError as error:
            raise InputError(f"{folder}: cannot write in it: {reason(error)}") from error
        try:
            _lock(file.fileno())
        except (BlockingIOError, PermissionError) as error:
            raise InputError(
                f"{folder}: another process is still training this run; stop it, or wait for it"
            ) from error
        except OSError:  # some network file systems have no locks
            pass
        else:
            remove_drafts(folder)
        try:
            yield
        finally:
            file.close()
            with suppress(OSError):
                (folder / _LOCK).unlink()


def _lock(descriptor: int) -> None:
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
    else:
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
