"""Locks a run's folder while it is trained, and records how that training ended."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from will.base.files import link_or_copy, patiently, reason, remove_drafts
from will.errors import Diverged, InputError
from will.training.runs import DIVERGED, PREVIOUS, Run, Standing

_LOCK = ".lock"
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)  # as on some network file systems


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Keep other processes from training in a folder. A killed process's claim ends with it."""
    from filelock import FileLock, Timeout

    lock = FileLock(folder / _LOCK, timeout=0, thread_local=False)
    try:
        lock.acquire()
    except Timeout as error:
        raise InputError(
            f"{folder}: another process is still training this run; stop it, or wait for it"
        ) from error
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise InputError(f"{folder}: cannot write in it: {reason(error)}") from error
    else:
        remove_drafts(folder)
    try:
        with _recording_failure(folder):
            yield
    finally:
        lock.release()
        with suppress(OSError):
            (folder / _LOCK).unlink()


@contextmanager
def _recording_failure(folder: Path) -> Iterator[None]:
    """Marks a run that diverges. One that was good keeps its result until it is good again."""
    previous = folder / PREVIOUS
    if before := _good_result(folder):
        link_or_copy(before, previous)
    try:
        yield
        (folder / DIVERGED).unlink(missing_ok=True)
    except Diverged:
        with suppress(OSError):
            (folder / DIVERGED).touch()
        raise
    finally:
        lost_refit = before and not before.is_file() and (folder / DIVERGED).is_file()
        if previous.is_file() and _good_result(folder) and not lost_refit:
            patiently(previous.unlink)


def _good_result(folder: Path) -> Path | None:
    run = Run.glance(folder)
    return run.result if run and run.standing == Standing.GOOD and run.result.is_file() else None
