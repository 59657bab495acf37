"""Numbered run folders."""

import itertools
from collections.abc import Sequence
from pathlib import Path

from will.errors import InputError

LAST = "last.safetensors"


def default_output_dir(files: Sequence[Path]) -> Path:
    return Path("runs", "+".join(file.stem for file in files) or "will")


def runs_in(output_dir: Path) -> list[Path]:
    """Latest first."""
    folders = output_dir.iterdir() if output_dir.is_dir() else ()
    numbered = (folder for folder in folders if folder.name.isdecimal())
    return sorted(numbered, key=lambda folder: -int(folder.name))


def new_run(output_dir: Path) -> Path:
    """Making the folder claims its number, so runs that start together get one each."""
    try:
        output_dir.mkdir(parents=True, exist_ok=True)
        latest = max((int(run.name) for run in runs_in(output_dir)), default=0)
        for number in itertools.count(latest + 1):
            try:
                (folder := output_dir / f"{number:03}").mkdir()
            except FileExistsError:
                continue
            break
    except OSError as error:
        raise InputError(
            f"{output_dir}: cannot make a run folder: {error.strerror}; set another output_dir"
        ) from error
    return folder


def latest_checkpoint(output_dir: Path) -> Path | None:
    return next((run / LAST for run in runs_in(output_dir) if (run / LAST).is_file()), None)
