"""Makes a model fit to hand on: no words of its training texts, no one row's value, no path."""

import re
import zlib
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from will.base.hub import HUB
from will.checkpoints.format import SOLVER_PREFIX, Checkpoint
from will.config import dialect, ini
from will.config.ini import COMMON, Entry, fold
from will.config.option import InputPath, as_number, split_list
from will.config.outline import PLACEHOLDER, TYPE, VARS, Outline, by_key, mentioned
from will.config.render import Merged, render
from will.config.stack import PLUGINS
from will.data.options import DataOptions
from will.training.options import RunOptions

_HEADING = "# The paths are left out.\n"
_LEFT_OUT = "left-out"
_PATH_KEYS = frozenset(
    key
    for group in (DataOptions, RunOptions)
    for option in group.declared.values()
    if option.kind in (Path, InputPath)
    for key in option.keys
)
_DATA_KEYS = {key for each in DataOptions.declared.values() for key in each.keys} & _PATH_KEYS
_PRETRAINED = "pretrained"
_ROOTED = re.compile(r"(/|~/|\.\.?/|[A-Za-z]:[\\/])\w")


def shareable(checkpoint: Checkpoint) -> Checkpoint:
    """The checkpoint without private data or paths. It predicts alike, and needs no other file."""
    return Checkpoint(
        {k: v for k, v in checkpoint.tensors.items() if not k.startswith(SOLVER_PREFIX)},
        checkpoint.config and without_paths(checkpoint.config),
        checkpoint.schema and checkpoint.schema.shareable(),
        {key: value for key, value in checkpoint.progress.items() if key == "epoch"},
    )


def comparable(config: str, stored_config: str) -> str:
    """The config without its paths, if the stored one has lost its own."""
    return without_paths(config) if stored_config.startswith(_HEADING) else config


def without_paths(config: str) -> str:
    """A merged config without the keys that name data, and with other paths made harmless."""
    written = ini.parse(config, "")[0]
    unwanted = set(_PATH_KEYS)
    if any(fold(entry.key) == fold("mnist_path") and entry.value for entry in written):
        unwanted |= DataOptions.declared["use_mnist"].keys  # or it would mean will's own copy
    entries = [entry for entry in written if not _is_dropped(entry, unwanted)]
    paths = _paths_among(entries)
    merged: Merged = {entry.section: [] for entry in written}
    for entry in (each for each in entries if each.key):
        merged[entry.section].append(replace(entry, value=_without_path(entry, paths)))
    named = (e.value for e in written if e.section == COMMON and fold(e.key) in _DATA_KEYS)
    marks = {_mark_of(name) for name in named if name} | set(marks_in(config))
    return _HEADING + "".join(sorted(marks)) + render(merged)


def marks_in(config: str) -> list[str]:
    """The lines that stand for the data files of a config without paths."""
    return re.findall(r"(?m)^# data file [0-9a-f]{4}\n", config)


def was_trained_on(file: Path, stored_config: str) -> bool:
    """Whether a model without its paths had a data file of this name."""
    return _mark_of(file.name) in stored_config


def _mark_of(path: str) -> str:
    """A hash of a file's name: too short to reveal it, but enough to keep an output off it."""
    return f"# data file {zlib.crc32(_file_name(path).casefold().encode()) & 0xFFFF:04x}\n"


def _is_dropped(entry: Entry, unwanted: set[str]) -> bool:
    key = fold(entry.key)
    names_a_sheet = key == "sheet" and not entry.value.isdecimal()
    is_obsolete = dialect.is_harmless(entry.key, entry.value)
    return entry.section == COMMON and (key in unwanted or names_a_sheet or is_obsolete)


def _paths_among(entries: list[Entry]) -> set[Entry]:
    """Each `pretrained`, and the variables and blocks' parameters that nothing else needs."""
    outline = Outline(entries)
    paths = {each for each in entries if fold(each.key) == _PRETRAINED or _defines(each, outline)}
    while True:
        names = {name for entry in entries if entry not in paths for name in mentioned(entry.value)}
        if not (needed := {entry for entry in paths if fold(entry.key) in names}):
            return paths
        paths -= needed


def _defines(entry: Entry, outline: Outline) -> bool:
    """Whether it gives a value to a name that `${...}` can use."""
    key, section = fold(entry.key), entry.section
    if section == VARS:
        return section in outline.definitions
    used = outline.block_of(by_key(outline.sections[section]).get(TYPE))
    blocks = [used] if used else [b for b in outline.blocks.values() if entry in b.header]
    return any(key in block.mentions and key in by_key(block.header) for block in blocks)


def _without_path(entry: Entry, paths: set[Entry]) -> str:
    key, value = fold(entry.key), entry.value
    if entry.section == COMMON:  # a message names the plugins that the model needs
        return ", ".join(map(_file_name, split_list(value))) if key == PLUGINS else value
    if entry in paths:
        is_harmless = value.startswith(HUB) or PLACEHOLDER.fullmatch(value)
        return value if is_harmless or not value or as_number(value) is not None else _LEFT_OUT
    # The keys of a plugin are unknown here, so its paths show only by their form.
    return _file_name(value) if _ROOTED.match(value) else value


def _file_name(path: str) -> str:
    return PureWindowsPath(path).name
