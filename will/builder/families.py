"""Makes a block for each model that a `type` names, as its family's INI says."""

import functools
import json
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from will.base import hub
from will.base.log import Notices
from will.config import ini
from will.config.findings import listed
from will.config.ini import Entry, Finding, excerpt
from will.config.option import find_input, split_list
from will.config.outline import BLOCK, MODEL, TYPE, model_block
from will.config.stack import FAMILY, Stack, shipped_families
from will.errors import InputError

_CONFIG = "config"
_FILES, _TAKES, _WHEN = f"{FAMILY}.files", f"{FAMILY}.takes", f"{FAMILY}.when "


def with_models(stack: Stack, models: Mapping[str, Entry], notices: Notices) -> Stack:
    """The stack, with a block for each model. `models` has the line that names each."""
    named: dict[str, str] = {}
    for text, line in models.items():
        try:
            if (other := named.setdefault(model_block(text), text)) != text:
                raise InputError(f"{other} has the same name; rename one of the two folders")
            model = _Model(_located(text, line), notices)
            family = _family_of(model)
            stack = stack.with_defaults(family.path, family.block_for(model, model_block(text)))
        except (InputError, ValueError) as error:
            message = f"[{excerpt(line.section)}] {line.key} = {text}: "
            why = str(error)
            if isinstance(error, hub.NotFetched):
                why += ": a folder with its safetensors and all of its JSON files, subfolders too"
            elif not text.startswith(hub.HUB) and hub.could_name_a_model(text):
                why += f"; for a model on the Hugging Face Hub, write hf://{text}"
            raise InputError(f"{Finding(line.origin, message)}{why}") from error
    return stack


def _located(text: str, line: Entry) -> str:
    return text if text.startswith(hub.HUB) else find_input(text, line.origin.folder).as_posix()


class _Model:
    """A model's JSON files, each read when a value of it is first wanted."""

    def __init__(self, source: str, notices: Notices) -> None:
        self.files = {_CONFIG: "config.json"}
        self._notices = notices
        config = hub.model_file(source, self.files[_CONFIG], notices)
        self.source = hub.pinned(source, config)
        self._read = {_CONFIG: _json(config)}

    def is_place(self, text: str) -> bool:
        file, dot, _ = text.partition(".")
        return bool(dot) and file in self.files

    def values(self, place: str) -> list[str]:
        """The values at `FILE.KEY.KEY`, one for each item of a list. Null is no value."""
        file, *keys = place.split(".")
        if file not in self._read:
            try:
                path = hub.model_file(self.source, self.files[file], self._notices)
                self._read[file] = _json(path)
            except hub.NoSuchFile:
                self._read[file] = None
        return list(_values(self._read[file], keys))

    def describe(self, place: str) -> str:
        file, _, key = place.partition(".")
        return f"{key} in its {self.files[file]}"


class _Family:
    def __init__(self, path: Path) -> None:
        self.path = path
        entries = ini.parse(path.read_text(encoding="utf-8"), str(path), path.parent)[0]
        self._lines = [each for each in entries if each.key]
        self._heading = {each.key: each for each in self._lines if each.section == FAMILY}
        self.place = self._heading["known_by"].value
        self.names = split_list(self._heading["names"].value)

    def block_for(self, model: _Model, name: str) -> list[Entry]:
        """The header of a block that is the family's, with this model's values."""
        model.files |= {each.key: each.value for each in self._lines if each.section == _FILES}
        base = self._heading["block"]
        header = {TYPE: (base.value, base), MODEL: (model.source, base)}
        for line in (each for each in self._lines if _applies(each.section, model)):
            if model.is_place(line.key):
                self._require(model, line)
            elif value := _taken(model, line):
                header[line.key] = value, line
        return [Entry(BLOCK + name, k, value, line.origin) for k, (value, line) in header.items()]

    def _require(self, model: _Model, line: Entry) -> None:
        for value in model.values(line.key):
            if not _is_among(value, line.value):
                case = line.section.removeprefix(_WHEN)
                raise InputError(
                    f"{model.describe(line.key)} is {ini.printable(excerpt(value))}, and will's "
                    f"{self.path.stem} family can reproduce "
                    + (f"only {line.value}" if line.value else "only models without it")
                    + (f" when {case}" if case != line.section else "")
                    + "; choose another model"
                )


@functools.cache
def _families_in(folder: Path) -> list[_Family]:
    return [_Family(path) for path in sorted(folder.glob("*.ini"))]


def _family_of(model: _Model) -> _Family:
    families = _families_in(shipped_families())
    for family in families:
        if set(model.values(family.place)) & set(family.names):
            return family
    stated = dict.fromkeys(value for each in families for value in model.values(each.place))
    known = "; ".join(", ".join(each.names) for each in families)
    kind = f"is a model of type {listed(stated)}" if stated else "has no model_type in config.json"
    raise InputError(f"it {ini.printable(kind)}, and the families that will knows are: {known}")


def _applies(section: str, model: _Model) -> bool:
    if not section.startswith(_WHEN):
        return section == _TAKES
    place, _, patterns = section.removeprefix(_WHEN).partition("=")
    return any(_is_among(value, patterns) for value in model.values(place.strip()))


def _is_among(value: str, patterns: str) -> bool:
    return any(fnmatchcase(value.lower(), each.lower()) for each in split_list(patterns))


def _taken(model: _Model, line: Entry) -> str:
    """The first of `a or b or c` that has a value. Without one, the block's default stays."""
    for choice in line.value.split(" or "):
        if not model.is_place(choice):
            return choice
        if text := ", ".join(model.values(choice)):
            if not text.isprintable() or "$" in text:
                raise InputError(f"{model.describe(choice)} is not a plain value")
            return text
    return ""


def _values(found: Any, keys: list[str]) -> Iterator[str]:
    if isinstance(found, list):
        for item in found:
            yield from _values(item, keys)
    elif keys:
        if isinstance(found, dict):
            yield from _values(found.get(keys[0]), keys[1:])
    elif found not in (None, "", {}):
        yield found if isinstance(found, str) else json.dumps(found)


def _json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{path} cannot be read as JSON ({error}); fetch it again") from error
