"""The stack of INI files and overrides: later entries win."""

import functools
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from will.base.files import decode, read_bytes
from will.config import ini
from will.config.ini import COMMON, Entry, Finding, Origin, excerpt, fold
from will.config.option import find_input, split_list, suggestion
from will.errors import InputError

INCLUDE, EXTENDS, PLUGINS = "load_ini", "extends", "plugins"
FAMILY = "family"
OVERRIDE, OF_TRAIN = Origin("-s", exact=True), Origin("train()", exact=True)
_PYTHON = Origin("set_options")

MOST_BYTES = 2 << 20
MOST_LINES = 100_000
MOST_INCLUDE_DEPTH = 16
MOST_INCLUDED_FILES = 256
_STORED_ALLOWANCE = 4  # a stored config is several files merged


@functools.cache
def shipped_configs() -> Path:
    """`configs/` lies inside the package once installed, and beside it in a checkout."""
    package = Path(__file__).parents[1]
    return package / "configs" if (package / "configs").is_dir() else package.parent / "configs"


def shipped_families() -> Path:
    return shipped_configs() / "families"


def is_shipped(origin: Origin) -> bool:
    return origin.folder in (shipped_configs(), shipped_families())


def find_config(name: str | Path, folder: Path | None = None) -> Path:
    try:
        path = find_input(str(name), folder)
        for candidate in (path, shipped_configs() / path):
            if candidate.exists() and not candidate.is_dir():
                return candidate
    except (OSError, ValueError) as error:
        raise InputError(f"{excerpt(str(name))}: {error}") from error
    shipped = sorted(config.name for config in shipped_configs().glob("*.ini"))
    hint = suggestion(path.name, shipped) or f"; will ships {', '.join(shipped)}"
    raise InputError(f"{name}: there is no such config file{hint}")


def _find_base(name: str, folder: Path | None, includers: tuple[Path, ...]) -> Path:
    """Finds a file to extend, but never the file itself: a `photos.ini` may extend will's."""
    path = find_input(name, None)
    places = (folder or Path(), Path(), shipped_configs())
    found = (place / path for place in places if os.path.isfile(place / path))  # noqa: PTH113
    others = (each for each in found if each.resolve() not in includers)
    return next(others, None) or find_config(name, folder)


def repeated(first: Entry, second: Entry) -> list[Finding]:
    """A warning, if one file has set an option twice."""
    if first.origin.source != second.origin.source or first.origin.line >= second.origin.line:
        return []
    if (section := second.written.section) != first.written.section:
        return []
    message = f"{second.key} was already set on line {first.origin.line}; the last wins"
    return [Finding(second.origin, f"[{excerpt(section)}] {message}")]


@dataclass(frozen=True, eq=False)
class Stack:
    """Three tiers: a checkpoint's stored config, then files and Python calls, then `-s`.

    Each addition gives a new stack, so a file that was refused leaves no trace.
    """

    files: tuple[Path, ...] = ()
    """The files that the user named, without those that they include."""
    plugins: tuple[Path, ...] = ()
    """Python files named on the command line."""
    model: Path | None = None
    """The file that `-m` names."""
    stored_plugins: tuple[str, ...] = ()
    """The plugins that the checkpoint was trained with. They are named, never run."""
    set_since_model: tuple[Entry, ...] = ()
    """What Python has set since it named the model."""
    mistakes: tuple[Finding, ...] = ()
    warnings: tuple[Finding, ...] = ()
    _read: frozenset[Path] = frozenset()
    _stored: tuple[Entry, ...] = ()
    _loaded: tuple[Entry, ...] = ()
    _overrides: tuple[Entry, ...] = ()

    @property
    def entries(self) -> tuple[Entry, ...]:
        return self._stored + self._loaded + self._overrides

    def with_file(self, name: str | Path) -> "Stack":
        path, reading = find_config(name), _Reading(self._read)
        loaded = (*self._loaded, *reading.file(path, ()))
        return self._after(reading, _loaded=loaded, files=(*self.files, path))

    def with_defaults(self, path: Path, entries: Iterable[Entry]) -> "Stack":
        """Adds a file, unless the stack has it, and then these entries, below all other files."""
        reading = _Reading(self._read)
        first = [] if path.resolve() in self._read else reading.file(path, ())
        return self._after(reading, _loaded=(*first, *entries, *self._loaded))

    def with_options(
        self, section: str, text: str = "", *assignments: str, origin: Origin = _PYTHON
    ) -> "Stack":
        """Adds Python's `key = value; key = value`, then keywords, which may hold `;` and `#`."""
        reading = _Reading(self._read)
        entries = reading.arguments(section, ini.split_assignments(text), origin)
        for assignment in assignments:
            entries += reading.arguments(section, [assignment], origin._replace(exact=True))
        since = (*self.set_since_model, *entries)
        return self._after(reading, _loaded=(*self._loaded, *entries), set_since_model=since)

    def with_override(self, text: str) -> "Stack":
        """Adds one `[SECTION.]KEY=VALUE`, above all files."""
        target = re.split("[=\uff1d]", text, maxsplit=1)[0]
        section = target.rpartition(".")[0] if target != text else ""
        assignment, reading = text.removeprefix(f"{section}."), _Reading(self._read)
        entries = reading.arguments(section or COMMON, [assignment], OVERRIDE)
        return self._after(reading, _overrides=(*self._overrides, *entries))

    def on_model(self, text: str, model: Path, excluded: Iterable[str] = ()) -> "Stack":
        """Puts a checkpoint's config at the bottom, without the keys that it may not set."""
        banned = {fold(key) for key in (*excluded, INCLUDE, EXTENDS, PLUGINS)}
        reading = _Reading(self._read, _STORED_ALLOWANCE)
        entries = reading.text(text, str(model), stored=True)
        named = _common(entries, PLUGINS)
        return self.with_entries([])._after(
            reading,
            model=model,
            set_since_model=(),
            stored_plugins=tuple(split_list(named[-1].value)) if named else (),
            _stored=tuple(e for e in entries if e.section != COMMON or fold(e.key) not in banned),
        )

    def with_entries(self, entries: Iterable[Entry]) -> "Stack":
        """Puts a run's stored entries above the files, in place of any other run's."""
        own = (entry for entry in self._loaded if not entry.origin.stored)
        return replace(self, _loaded=(*own, *entries))

    def with_values(self, values: Mapping[Entry, str | None]) -> "Stack":
        """Gives these entries other values, each in its place. None removes an entry."""

        def changed(entries: tuple[Entry, ...]) -> tuple[Entry, ...]:
            pairs = ((entry, values.get(entry, entry.value)) for entry in entries)
            return tuple(
                entry if value == entry.value else replace(entry, value=value, filled_in=True)
                for entry, value in pairs
                if value is not None
            )

        stored, loaded, overrides = map(changed, (self._stored, self._loaded, self._overrides))
        return replace(self, _stored=stored, _loaded=loaded, _overrides=overrides)

    def _after(self, reading: "_Reading", **changes: Any) -> "Stack":
        mistakes, warnings = (
            (*self.mistakes, *reading.mistakes),
            (*self.warnings, *reading.warnings),
        )
        changes["_loaded"] = (*reading.bases, *changes.get("_loaded", self._loaded))
        read = frozenset(reading.read)
        return replace(self, mistakes=mistakes, warnings=warnings, _read=read, **changes)


def is_override(entry: Entry) -> bool:
    """Whether `-s` or `set_options` gave the entry."""
    return entry.origin == _PYTHON or entry.origin.exact


class _Reading:
    """One file and all that it includes, which share one set of limits."""

    def __init__(self, read: Iterable[Path], allowance: int = 1) -> None:
        self.read = set(read)
        self.bases: list[Entry] = []
        """What an `extends` outside any file brought in. It goes below all files."""
        self.mistakes: list[Finding] = []
        self.warnings: list[Finding] = []
        self._bytes, self._lines = allowance * MOST_BYTES, allowance * MOST_LINES
        self._included = 0

    def file(self, path: Path, includers: tuple[Path, ...]) -> list[Entry]:
        raw = read_bytes(path, self._bytes + 1)
        self._spend(str(path), len(raw), 0)
        entries = self.text(decode(raw, str(path)), str(path), path.parent)
        if path.parent == shipped_families():  # how to read a model's files is no part of a net
            entries = [each for each in entries if each.section.partition(".")[0] != FAMILY]
        self.read.add(path.resolve())
        includers = (*includers, path.resolve())
        return self._bases(entries, includers) + self.with_includes(entries, includers)

    def text(
        self, text: str, source: str, folder: Path | None = None, stored: bool = False
    ) -> list[Entry]:
        self._spend(source, len(text) if stored else 0, max(text.count("\n"), text.count("\r")))
        entries, mistakes = ini.parse(text, source, folder, stored)
        self.mistakes += mistakes
        return entries

    def arguments(self, section: str, assignments: list[str], origin: Origin) -> list[Entry]:
        entries = []
        for text in assignments:
            if not (entry := ini.parse_argument(text, section, origin)):
                message = f"found `{excerpt(text)}` for [{section}]; write `key=value` on one line"
                raise InputError(str(Finding(origin, message)))
            entries.append(entry)
        self.bases += self._bases(entries, ())
        return self.with_includes(entries, ())

    def with_includes(self, entries: list[Entry], includers: tuple[Path, ...]) -> list[Entry]:
        """The entries, then the included files', which override them as in the original will."""
        naming = {*_common(entries, INCLUDE), *_common(entries, EXTENDS)}
        result = [entry for entry in entries if entry not in naming]
        for path in self._named(entries, INCLUDE, includers):
            result += self.file(path, includers)
        return result

    def _bases(self, entries: list[Entry], includers: tuple[Path, ...]) -> list[Entry]:
        """The entries of the extended files. Reading one twice would undo those in between."""
        result = []
        for path in self._named(entries, EXTENDS, includers):
            if path.resolve() not in self.read:
                result += self.file(path, includers)
        return result

    def _named(self, entries: list[Entry], key: str, includers: tuple[Path, ...]) -> Iterator[Path]:
        lines = _common(entries, key)
        for first, second in itertools.pairwise(lines):
            self.warnings += repeated(first, second)
        for entry in lines[-1:]:
            for name in split_list(entry.value):
                yield self._find(key, name, entry.origin, includers)

    def _find(self, key: str, name: str, origin: Origin, includers: tuple[Path, ...]) -> Path:
        self._included += 1
        try:
            if key == EXTENDS:
                path = _find_base(name, origin.folder, includers)
            else:
                path = find_config(name, origin.folder)
            if path.resolve() in includers:
                raise InputError(f"{path} includes itself; take it out of this list")
            if len(includers) > MOST_INCLUDE_DEPTH or self._included > MOST_INCLUDED_FILES:
                raise InputError(
                    f"a config may include {MOST_INCLUDED_FILES} files, "
                    f"{MOST_INCLUDE_DEPTH} deep; stack them with -c instead"
                )
        except (InputError, ValueError) as error:
            raise InputError(str(Finding(origin, f"{key}: {error}"))) from error
        return path

    def _spend(self, source: str, size: int, lines: int) -> None:
        self._bytes -= size
        self._lines -= lines
        if min(self._bytes, self._lines) < 0:
            raise InputError(
                f"{source}: an INI file, with those that it includes, may hold {MOST_BYTES >> 20} "
                f"MB and {MOST_LINES:,} lines at most; is this the right file?"
            )


def _common(entries: list[Entry], key: str) -> list[Entry]:
    folded = fold(key)
    return [entry for entry in entries if entry.section == COMMON and fold(entry.key) == folded]
