"""Checks on the file that an action is asked to write."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeVar

from will.base.files import real_path, require_writable
from will.cli.request import Request
from will.errors import InputError
from will.experiment.experiment import Experiment
from will.experiment.protection import (
    numbered_paths,
    require_harmless,
    require_unread,
    require_untrained_on,
)

T = TypeVar("T")

_WRITER = "this command"


def by_suffix(path: Path, flag: str, formats: Mapping[str, T]) -> T:
    if path.suffix.lower() not in formats:
        raise InputError(f"{path}: {flag} writes {', '.join(formats)}; end the name with one")
    return formats[path.suffix.lower()]


def ini_for(data: Path) -> Path:
    """The file that `--init` writes."""
    whole = Path(os.path.abspath(data))  # noqa: PTH100 - keeps links
    return Path(f"{(whole.name if data.is_dir() else whole.stem) or 'data'}.ini")


def require_output(output: Path, experiment: Experiment, request: Request) -> None:
    """Refuses an output that is not writable, or that the command also reads or writes."""
    require_harmless([output], experiment, _WRITER)
    require_unread([output], filter(None, (*request.inputs, request.init)), _WRITER)
    ini = request.init and ini_for(request.init)
    written = (request.output, request.graph, *request.export, ini, *_saved(experiment, request))
    places = [_place(path) for path in written if path]
    if places.count(_place(output)) > 1 and not output.is_char_device():
        raise InputError(f"{_WRITER} would write {output} twice; choose another name for one")
    require_writable(output)


def require_kept(inputs: Iterable[Path], experiment: Experiment, request: Request) -> None:
    """Training must not save over the inputs of a later action, of which it knows nothing."""
    require_unread(_saved(experiment, request), inputs, _WRITER)


def require_apart(output: Path, weights: Iterable[Path]) -> None:
    """Keeps an output off the weights that an action has looked up, and off their data."""
    require_unread([output], weights := list(weights), _WRITER)
    require_untrained_on([output], weights, _WRITER)


def _saved(experiment: Experiment, request: Request) -> list[Path]:
    if not (request.train or request.search):
        return []
    options = experiment.config.outline.run
    return [*filter(None, [options.save_file]), *dict.fromkeys(numbered_paths(options))]


def _place(path: Path) -> str:
    """A file that does not exist yet cannot show whether its disk ignores case."""
    return str(real_path(path)).casefold()
