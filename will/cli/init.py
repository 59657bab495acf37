"""`--init`: looks at some data, and writes a short INI that extends the recipe for it."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from will.base.files import reason
from will.base.log import Notices
from will.cli.console import as_typed
from will.cli.outputs import ini_for
from will.cli.request import Answer, Request
from will.config.ini import COMMON, quote
from will.config.option import split_list
from will.config.stack import is_override, shipped_configs
from will.data.account import columns_of
from will.data.given import NOTHING
from will.data.media.kinds import IMAGES, MEDIA, TEXTS
from will.data.read.folders import files_under, only
from will.data.read.grids.parquet import parts_in
from will.data.read.mask_folders import pairs_in
from will.data.read.split_folders import class_level, has_classes_of, parts_of
from will.data.schema import Schema
from will.data.wording import counted, listed
from will.errors import InputError
from will.experiment.config import Config
from will.experiment.experiment import Experiment
from will.reports.markup import printable

_RECIPES = {
    "image": ("photo", "photos.ini"),
    "audio": ("recording", "audio.ini"),
    "text": ("text", "text.ini"),
}
_TABLE_SUFFIXES = {".jsonl", ".csv", ".tsv", ".xlsx", ".xls", ".ods", ".parquet", ".arff"}
"""The content decides what is a table. With these names, the reason why it is none is shown."""


@dataclass(frozen=True)
class Proposal:
    recipe: str
    found: str
    """What the data holds, in words."""
    keys: dict[str, str | Path] = field(default_factory=dict)
    """For `[will]`: the data, and whatever was detected that the user may want to correct."""
    remarks: Sequence[str] = ()
    """Lines that are shown, and written as comments."""


def _mask_folders(data: Path, config: Config) -> Proposal | None:
    if not (data.is_dir() and (pairs := pairs_in(data))):
        return None
    images, masks = (len(only(IMAGES, files_under(str(each)))) for each in pairs["train"])
    keys: dict[str, str | Path] = {"train_data_file": data}
    if "validation" in pairs:
        keys["validation_split"] = "0"
    found = f"{counted(images, 'image')} and {counted(masks, 'mask')}"
    hint = "If a value in the masks means `not labelled`, name it: ignore_label = 255"
    return Proposal("masks.ini", found, keys, [hint]) if masks else None


def _class_folders(data: Path, config: Config) -> Proposal | None:
    if not data.is_dir():
        return None
    chosen = {entry.key: entry.value for entry in config.stack.entries}.get("class_level", "")
    level = int(chosen) if chosen.isdecimal() else 0
    parts = (not level and parts_of(data)) or {"train": data}
    files = files_under(str(parts["train"]))
    medium = max(MEDIA, key=lambda each: len(only(each, files)))
    medium = medium if only(medium, files) else TEXTS
    noun, recipe = _RECIPES[medium.type]
    paths = [Path(each).relative_to(parts["train"]) for each in only(medium, files)]
    level = level or class_level(parts["train"], 0, config.notices)
    counts = Counter(path.parts[level - 1] for path in paths if len(path.parts) > level)
    if len(counts) < 2:
        if not paths:
            return None
        raise InputError(
            f"{parts['train']}: its {noun}s are not sorted into classes; give it a subfolder for "
            "each class, two at least, such as cats/ and dogs/"
        )
    keys: dict[str, str | Path] = {
        f"{part}_data_file": path
        for part, path in parts.items()
        if part == "train" or has_classes_of(path, parts["train"])
    }
    if level > 1:
        keys["class_level"] = str(level)
    if "validation_data_file" in keys:
        keys["validation_split"] = "0"
    classes = listed(f"{name} ({count:,})" for name, count in counts.items())
    found = f"{counted(sum(counts.values()), noun)} in {len(counts):,} classes: {classes}"
    return Proposal(recipe, found, keys)


def _table(data: Path, config: Config) -> Proposal | None:
    """It reads the table as training will, with any `-s` keys."""
    if data.is_dir() and not parts_in(data, "train"):
        return None
    if any(entry.key == "horizon" for entry in config.stack.entries):
        return _series(data, config)
    try:
        samples = _read(data, config, "table.ini")
    except InputError as error:
        if _TABLE_SUFFIXES.isdisjoint(suffix.lower() for suffix in data.suffixes):
            return None
        raise InputError(f"{error}\n(--init takes keys with -s, and writes them down)") from error
    schema = Schema(samples.features, left_out=samples.left_out)
    if [each.name for each in schema.features if each.name != "category"] == ["date"]:
        with suppress(InputError):
            if series := _series(data, config, "horizon=1"):
                return series
    targets = [name for labels in samples.labels.values() for name in labels.columns]
    keys: dict[str, str | Path] = {"train_data_file": data}
    if targets and all(map(_is_listable, targets)):
        keys["label_column"] = ", ".join(targets)
    types = [f"{each.column}: {each.name}" for each in schema.features if each.name != "number"]
    if types := list(filter(_is_listable, types)):
        keys["column_types"] = ", ".join(types)
    found = (
        f"{counted(len(samples.table), 'row')}, to predict {listed(targets)} from these columns:"
    )
    return Proposal(
        "text.ini" if schema.text_column else "table.ini", found, keys, columns_of(schema)
    )


def _series(data: Path, config: Config, *guessed: str) -> Proposal | None:
    """Unless a horizon is given, the table must hold only series that are nearly whole."""
    panel, _ = _read(data, config, "forecast.ini", "layer_history.columns=", *guessed)
    series, lengths = panel.series, panel.stops - panel.starts
    if guessed and (series.dynamic or panel.reading.found < 0.8 * lengths.sum()):
        return None
    named = {"label_column": [series.column], "time_column": [series.time]}
    keys: dict[str, str | Path] = {"train_data_file": data}
    for key, names in (named | {"series_column": series.keys}).items():
        if names and all(map(_is_listable, names)):
            keys[key] = ", ".join(names)
    keys["horizon"] = str(max(1, min(max(series.season, 4), int(lengths.max()) // 6)))
    found = f"series of {series.column} in steps of {series.step.describe()}: {panel.account()}"
    return Proposal("forecast.ini", found, keys, ["horizon is the number of steps to forecast"])


def _read(data: Path, config: Config, recipe: str, *overrides: str) -> Any:
    stack = config.stack.with_file(shipped_configs() / recipe)
    for each in (f"train_data_file={data}", *overrides):
        stack = stack.with_override(each)
    config = replace(config.with_stack(stack), notices=Notices(config.notices.write, quiet=True))
    [(*_, found)] = config.survey_data(None, NOTHING).read
    return found


def _is_listable(name: str) -> bool:
    return split_list(name, spaces=False) == [name] and name.isprintable()


_KINDS: dict[str, Callable[[Path, Config], Proposal | None]] = {
    "a folder with images/ and masks/": _mask_folders,
    "a folder with a subfolder of photos, recordings or texts for each class": _class_folders,
    "a table": _table,
}
"""What `--init` recognises. Each is asked in turn, and gives None for other data."""


def run(experiment: Experiment, request: Request) -> Answer:
    data = request.init
    assert data is not None
    proposal, path = _propose(data, experiment.config), ini_for(data)
    keys = {"extends": proposal.recipe} | proposal.keys
    overrides = filter(is_override, experiment.config.stack.entries)
    keys |= {entry.key: entry.value for entry in overrides if entry.section == COMMON}
    lines = [f"{key} = {_spelt(value)}" for key, value in keys.items()]
    found = " ".join(printable(proposal.found).split())
    hint = f"A key here overrides the recipe's; `will -c {path} --print-config` shows them all."
    remarks = [f"  {printable(line)}" for line in proposal.remarks]
    comments = [f"# {line}" for line in (found, *remarks, hint)]
    _write_new(path, "\n".join([*comments, "", "[will]", *lines, ""]))
    command = as_typed(["will", "-c", str(path), "--train"])
    facts = {"ini": path, "recipe": proposal.recipe, "found": found, "command": command}
    said = [f"{data}: {found}", *remarks, f"wrote {path}; to train, run:", "", f"    {command}"]
    return Answer("\n".join(said), facts)


def _propose(data: Path, config: Config) -> Proposal:
    if not os.path.exists(data):  # noqa: PTH110 - it never raises
        raise InputError(f"{data}: it does not exist; name {' or '.join(_KINDS)}")
    for recognise in _KINDS.values():
        if proposal := recognise(data, config):
            return proposal
    raise InputError(
        f"{data}: will has no recipe for this; --init takes {' or '.join(_KINDS)}. For other "
        "data, start from a shipped config such as mnist-cv.ini, and set train_data_file"
    )


def _spelt(value: str | Path) -> str:
    """So that the INI reader gives it back unchanged."""
    text = value.as_posix() if isinstance(value, Path) else value
    has_false_separator = isinstance(value, Path) and "\\" in text  # it would be read as /
    if printable(text) != text or "\n" in text or has_false_separator:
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
