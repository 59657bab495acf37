"""`--init`: looks at some data, and writes a short INI that extends the recipe for it."""

import os
import shlex
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from will.base.files import reason
from will.cli.request import Answer, Request
from will.config.ini import quote
from will.data.images.folders import images_under, parts_of
from will.data.wording import counted, listed
from will.errors import InputError
from will.experiment.experiment import Experiment
from will.reports.markup import printable


@dataclass(frozen=True)
class Proposal:
    recipe: str
    found: str
    """What the data holds, in words."""
    keys: dict[str, str | Path] = field(default_factory=dict)
    """For `[will]`: the data, and whatever was detected that the user may want to correct."""


def _photos(data: Path) -> Proposal | None:
    if not data.is_dir():
        return None
    parts = parts_of(data) or {"train": data}
    photos = [Path(each).relative_to(parts["train"]) for each in images_under(str(parts["train"]))]
    counts = Counter(photo.parts[0] for photo in photos if len(photo.parts) > 1)
    if len(counts) < 2:
        if not photos:
            return None
        raise InputError(
            f"{parts['train']}: its photos are not sorted into classes; give it a subfolder for "
            "each class, two at least, such as cats/ and dogs/"
        )
    keys: dict[str, str | Path] = {f"{part}_data_file": path for part, path in parts.items()}
    if "validation" in parts:
        keys["validation_split"] = "0"
    classes = listed(f"{name} ({count:,})" for name, count in counts.items())
    found = f"{counted(sum(counts.values()), 'photo')} in {len(counts):,} classes: {classes}"
    return Proposal("photos.ini", found, keys)


_KINDS: dict[str, Callable[[Path], Proposal | None]] = {
    "a folder with a subfolder of photos for each class": _photos,
}
"""What `--init` recognises. Each is asked in turn, and gives None for other data."""


def run(experiment: Experiment, request: Request) -> Answer:
    data = request.init
    assert data is not None
    proposal, whole = _propose(data), Path(os.path.abspath(data))  # noqa: PTH100 - keeps links
    path = Path(f"{(whole.name if data.is_dir() else whole.stem) or 'data'}.ini")
    keys = {"extends": proposal.recipe} | proposal.keys
    lines = [f"{key} = {_spelt(value)}" for key, value in keys.items()]
    found = " ".join(printable(proposal.found).split())
    hint = f"A key here overrides the recipe's; `will -c {path} --print-config` shows them all."
    _write_new(path, "\n".join([f"# {found}", f"# {hint}", "", "[will]", *lines, ""]))
    command = f"will -c {shlex.quote(str(path))} --train"
    facts = {"ini": path, "recipe": proposal.recipe, "found": found, "command": command}
    return Answer(f"{data}: {found}\nwrote {path}; to train, run:\n\n    {command}", facts)


def _propose(data: Path) -> Proposal:
    if not os.path.exists(data):  # noqa: PTH110 - it never raises
        raise InputError(f"{data}: it does not exist; name {' or '.join(_KINDS)}")
    for recognise in _KINDS.values():
        if proposal := recognise(data):
            return proposal
    raise InputError(
        f"{data}: will has no recipe for this; --init takes {' or '.join(_KINDS)}. For other "
        "data, start from a shipped config such as mnist-cv.ini, and set train_data_file"
    )


def _spelt(value: str | Path) -> str:
    """So that the INI reader gives it back unchanged."""
    text = value.as_posix() if isinstance(value, Path) else value
    if printable(text) != text or "\n" in text or "\\" in text:
        raise InputError(f"{text!r}: an INI cannot hold this name; rename it")
    return quote(text)


def _write_new(path: Path, text: str) -> None:
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError as error:
        raise InputError(
            f"{path} exists, and --init never overwrites a file; use it, or remove it first"
        ) from error
    except OSError as error:
        raise InputError(
            f"{path}: cannot be written: {reason(error)}; run --init in another folder"
        ) from error
