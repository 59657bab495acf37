"""Checks on the file that an action is asked to write."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeVar

from will.base.files import require_writable, same_path
from will.cli.request import Request
from will.errors import InputError
from will.experiment.experiment import Experiment

T = TypeVar("T")


def by_suffix(path: Path, flag: str, formats: Mapping[str, T]) -> T:
    if path.suffix.lower() not in formats:
        raise InputError(f"{path}: {flag} writes {', '.join(formats)}; end the name with one")
    return formats[path.suffix.lower()]


def require_output(output: Path, experiment: Experiment, request: Request) -> None:
    """It must be writable, and replace nothing that the command uses."""
    config = experiment.config
    saved = [config.outline.run.save_file] if request.train else []
    require_apart(output, [*config.input_files, *request.predict, config.stack.model, *saved])
    require_writable(output)


def require_apart(output: Path, inputs: Iterable[Path | None]) -> None:
    if any(same_path(output, path) for path in inputs):
        raise InputError(f"{output} is read by this command; choose another name to write")
