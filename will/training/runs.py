"""Numbered run folders, and which of their weights count."""

import itertools
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from will.base.files import reason, remove_drafts, same_path
from will.base.log import Notices
from will.checkpoints.format import Checkpoint, read_checkpoint
from will.config.ini import COMMON, Entry, fold
from will.errors import InputError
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

    def fine_tuned(self, file: Path) -> bool:
        """Whether it started from that file and saved elsewhere."""
        return same_path(self.state.started_from, file) and not same_path(self.state.saved_to, file)


class Runs:
    """The runs of one stack of INI files. Other stacks may share its `output_dir`."""

    def __init__(
        self, files: Sequence[Path], output_dir: Path | None, entries: Sequence[Entry] = ()
    ) -> None:
        self._files, self._named_dir, self._entries = files, output_dir, entries
        self.stack = "+".join(file.stem for file in files) or "will"
        self.output_dir = output_dir or Path("runs", self.stack[:_LONGEST_NAME])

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

    def trained_weights(self, options: RunOptions, notices: Notices) -> Path:
        """The file that testing, predicting and exporting use, where `-m` names none."""
        run, start = self.latest(), options.load_file if options.load_net else None
        if start and not (run and run.fine_tuned(start)):
            if not run and (part := self._latest_of_a_leading_part()) and part.fine_tuned(start):
                notices.warn(
                    f"load_net = 1 chooses {start}, and not what {part.folder} made of it; "
                    f"for that, add -m {part.result}"
                )
            return start
        if not run and options.save_file and options.save_file.is_file():
            return options.save_file
        if not (run := run or self._latest_of_a_leading_part()):
            missing = f", and there is no {options.save_file}" if options.save_file else ""
            raise InputError(
                f"there are no trained weights: {self.output_dir} holds no checkpoint of "
                f"{self.stack}{missing}; run --train first, or name the weights with -m"
            )
        if not run.state.finished:
            notices.notice(f"the run in {run.folder} is unfinished: it is at {run.state.position}")
        return run.result

    def _latest_of_a_leading_part(self) -> Run | None:
        for count in reversed(range(1, len(self._files))):
            for folder in dict.fromkeys([self._named_dir, self._dir_before(self._files[count])]):
                if run := Runs(self._files[:count], folder).latest():
                    return run
        return None

    def _dir_before(self, file: Path) -> Path | None:
        """The `output_dir` that the files below this one name."""
        named = ""
        for entry in itertools.takewhile(lambda e: e.origin.source != str(file), self._entries):
            if entry.section == COMMON and fold(entry.key) == fold("output_dir"):
                named = entry.value
        return Path(named.replace("\\", "/")) if named else None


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
