"""Fills declared options from a stack, and gathers every mistake before reporting any."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from will.config.dialect import DEAD_KEYS
from will.config.ini import COMMON, Entry, Origin, fold
from will.config.option import Option, Options, suggestion
from will.config.stack import Stack
from will.errors import InputError, OptionError
from will.notices import Notices

T = TypeVar("T", bound=Options)

MOST_LISTED = 40

Vocabulary = Mapping[str, list[Option]]
"""Every option that could stand in one kind of section, under each of its folded keys."""


def vocabulary(options: Iterable[Option]) -> Vocabulary:
    by_key: dict[str, list[Option]] = {}
    for declaration in options:
        for key in declaration.keys:
            by_key.setdefault(key, []).append(declaration)
    return by_key


class Reader:
    def __init__(self, stack: Stack) -> None:
        self.errors = list(stack.mistakes)
        self.warnings: list[str] = []
        self.notices: list[str] = []
        self.sections: dict[str, Origin] = {}
        """Each section's name, with the place where it first appears."""
        self._entries: dict[str, list[Entry]] = defaultdict(list)
        self._by_key: dict[tuple[str, str], list[tuple[int, Entry]]] = defaultdict(list)
        self._used: set[Entry] = set()
        for rank, entry in enumerate(stack.entries):
            self.sections.setdefault(entry.section, entry.origin)
            if entry.key:
                self._entries[entry.section].append(entry)
                self._by_key[entry.section, fold(entry.key)].append((rank, entry))

    def read(self, kind: type[T], section: str) -> T:
        """An instance with the section's values. A bad one is recorded, and left at its default."""
        errors_before = len(self.errors)
        options = kind()
        found = {name: self._find(each, section) for name, each in kind.declared.items()}
        for name, entries in found.items():
            if entries:
                setattr(options, name, self._parse(kind.declared[name], entries[-1]))
                if entries[-1].value:
                    options.origins[name] = entries[-1].origin
        idle = set(options.idle_options())
        self._used.update(e for name, entries in found.items() if name not in idle for e in entries)
        if len(self.errors) == errors_before:
            try:
                options.validate()
            except OptionError as error:
                self.refuse(section, str(error), options.origins.get(error.key))
            for name, warning in options.cautions():
                self.warn(section, warning, options.origins.get(name))
        return options

    def value(self, declaration: Option, section: str) -> Any:
        """One option's value, for options whose choices are known only at run time."""
        entries = self._find(declaration, section)
        self._used.update(entries)
        return self._parse(declaration, entries[-1]) if entries else declaration.default

    def origin(self, declaration: Option, section: str) -> Origin | None:
        entries = self._find(declaration, section)
        return entries[-1].origin if entries else None

    def refuse(self, section: str, message: str, origin: Origin | None = None) -> None:
        self.errors.append(self._locate(section, message, origin))

    def warn(self, section: str, message: str, origin: Origin | None = None) -> None:
        self.warnings.append(self._locate(section, message, origin))

    def _locate(self, section: str, message: str, origin: Origin | None) -> str:
        origin = origin or self.sections.get(section)
        return f"{origin}: [{section}] {message}" if origin else f"[{section}] {message}"

    def _find(self, declaration: Option, section: str) -> list[Entry]:
        """The entries that set an option, under any spelling; the last one wins."""
        ranked = [pair for key in declaration.keys for pair in self._by_key.get((section, key), ())]
        entries = [entry for _, entry in sorted(ranked, key=lambda pair: pair[0])]
        self._warn_of_repeats(entries, declaration)
        if declaration.inherited and section != COMMON and not (entries and entries[-1].value):
            self._used.update(entries)
            return self._find(declaration, COMMON)
        return entries

    def _warn_of_repeats(self, entries: list[Entry], declaration: Option) -> None:
        whole = fold(declaration.part[0]) if declaration.part else None
        for first, second in itertools.pairwise(entries):
            refines = fold(first.key) == whole != fold(second.key)
            same_file = first.origin.source == second.origin.source
            if same_file and first.origin.line < second.origin.line and not refines:
                message = f"{second.key} was already set on line {first.origin.line}; the last wins"
                self.warn(second.section, message, second.origin)

    def _parse(self, declaration: Option, entry: Entry) -> Any:
        try:
            return declaration.parse(entry.value, entry.origin, entry.key)
        except ValueError as error:
            self.refuse(entry.section, f"{entry.key} = {entry.value[:80]}: {error}", entry.origin)
            return declaration.default

    def account_for_the_rest(
        self, vocabulary_of: Callable[[str], Vocabulary | None], sections: Iterable[str]
    ) -> None:
        """Tell idle keys from unknown ones, in the sections that were read."""
        idle: list[Entry] = []
        for section in sections:
            known = vocabulary_of(section) or {}
            for entry in self._entries[section]:
                if entry in self._used:
                    continue
                if declarations := known.get(fold(entry.key)):
                    self._require_some_reading(declarations, entry)
                    idle.append(entry)
                elif fold(entry.key) in DEAD_KEYS:
                    idle.append(entry)
                else:
                    self._warn_of_unknown(entry, known)
        if names := dict.fromkeys(_describe(entry) for entry in idle if entry.value):
            self.notices.append(
                "these keys have no effect, being obsolete or not used by the chosen type, "
                f"solver or schedule: {', '.join(names)}"
            )

    def _require_some_reading(self, declarations: list[Option], entry: Entry) -> None:
        """An idle key with a bad value is still a mistake."""
        for declaration in declarations[1:]:
            try:
                declaration.parse(entry.value, entry.origin, entry.key)
            except ValueError:
                continue
            return
        self._parse(declarations[0], entry)

    def _warn_of_unknown(self, entry: Entry, known: Vocabulary) -> None:
        hint = ""
        if len(self.warnings) < MOST_LISTED:
            hint = suggestion(entry.key, (each[0].name for each in known.values()))
        message = f"unknown key {entry.key}{hint or '; see will --options'}"
        self.warn(entry.section, message, entry.origin)

    def report(self, notices: Notices, strict: bool) -> None:
        """Say what was gathered, and raise one error that lists every mistake."""
        errors = list(dict.fromkeys(self.errors + (self.warnings if strict else [])))
        for warning in [] if strict else _shortened(list(dict.fromkeys(self.warnings))):
            notices.warn(warning)
        if errors:
            raise InputError("\n".join(_shortened(errors)))
        for notice in self.notices:
            notices.notice(notice)


def _describe(entry: Entry) -> str:
    return entry.key if entry.section == COMMON else f"{entry.section}.{entry.key}"


def _shortened(messages: list[str]) -> list[str]:
    left_out = len(messages) - MOST_LISTED
    return [*messages[:MOST_LISTED], f"and {left_out} more"] if left_out > 0 else messages
