"""Fills declared options from a stack. A mistake is recorded, and reading goes on."""

import itertools
from collections import defaultdict
from collections.abc import Container, Mapping
from typing import Any, TypeVar

from will.config.findings import Expanded, Findings, listed
from will.config.ini import COMMON, Entry, Finding, Origin, excerpt, fold
from will.config.option import Option, Options, UnknownWordError
from will.config.outline import PLACEHOLDER, words
from will.config.stack import Stack, is_shipped, repeated
from will.errors import OptionError

T = TypeVar("T", bound=Options)


class Reader(Findings):
    def __init__(self, stack: Stack, expanded: Expanded | None = None) -> None:
        expanded = expanded or Expanded(stack.entries, {})
        super().__init__(stack, expanded)
        self.choosers: Container[str] = ()
        """The keys to whose choices a plugin can add."""
        self.idle: list[Entry] = []
        """Known keys that nothing has read, once all sections are accounted for."""
        self._stored_plugins = stack.stored_plugins
        self._entries: dict[str, list[Entry]] = defaultdict(list)
        self._by_key: dict[tuple[str, str], list[Entry]] = defaultdict(list)
        self._used: set[Entry] = set()
        """The lines that were read, as written. A block's line is idle only if no copy reads it."""
        self._common: dict[tuple[Any, ...], Entry | None] = {}
        self._rank = {entry: rank for rank, entry in enumerate(expanded.entries)}
        for entry in self._rank:
            if entry.key:
                self._entries[entry.section].append(entry)
                self._by_key[entry.section, fold(entry.key)].append(entry)

    def read(self, kind: type[T], section: str) -> T:
        """An instance with the section's values. A bad one is left at its default."""
        errors_before = len(self.errors)
        options = kind()
        found = {name: e for name, each in kind.declared.items() if (e := self.find(each, section))}
        for name, entry in sorted(found.items(), key=lambda pair: self._rank[pair[1]]):
            setattr(options, name, self.parse(kind.declared[name], entry))
            options.origins[name] = entry.origin
            self._refuse_spare_items(kind, kind.declared[name], entry)
        idle = {  # a recipe may hold a key for the case that the user changes another
            name
            for name in options.idle_options()
            if name in found and not is_shipped(found[name].origin)
        }
        self._used.update(entry.written for name, entry in found.items() if name not in idle)
        if len(self.errors) == errors_before:
            self.check(options, section, {name: entry.section for name, entry in found.items()})
        return options

    def check(self, options: Options, section: str, homes: Mapping[str, str] = {}) -> None:
        """Reports values that do not fit each other. `homes` has the sections that gave them."""
        try:
            options.validate()
        except OptionError as error:
            self.refuse(homes.get(error.key, section), str(error), options.origins.get(error.key))
        for name, warning in options.warnings():
            self.warn(homes.get(name, section), warning, options.origins.get(name))

    def value(self, declaration: Option, section: str) -> Any:
        """One option's value, for options whose choices are known only at run time."""
        entry = self.take(declaration, section)
        return self.parse(declaration, entry) if entry else declaration.default

    def origin(self, declaration: Option, section: str) -> Origin | None:
        entry = self.find(declaration, section)
        return entry.origin if entry else None

    def take(self, declaration: Option, section: str) -> Entry | None:
        """Find an entry, and note that it has an effect."""
        if entry := self.find(declaration, section):
            self._used.add(entry.written)
        return entry

    def entries(self, section: str) -> list[Entry]:
        return self._entries[section]

    def unused(self, section: str) -> list[Entry]:
        return [entry for entry in self._entries[section] if entry.written not in self._used]

    def find(self, declaration: Option, section: str) -> Entry | None:
        """The entry that decides an option, under any spelling; None for the default."""
        entry = None if section == COMMON else self._last(declaration, section)
        if section == COMMON or (entry is None and declaration.inherited):
            # Every layer asks again, so the answer is kept.
            question = (declaration.keys, declaration.kind)
            if question not in self._common:
                self._common[question] = self._last(declaration, COMMON)
            return self._common[question]
        return entry

    def _last(self, declaration: Option, section: str) -> Entry | None:
        entries = [e for key in declaration.keys for e in self._by_key.get((section, key), ())]
        entries = [entry for entry in entries if not declaration.forbids(entry.origin)]
        entries.sort(key=self._rank.__getitem__)
        for first, second in itertools.pairwise(entries):
            self._used.add(first.written)
            refines = declaration.is_whole(first.key) and not declaration.is_whole(second.key)
            if not refines and not second.origin.stored:
                self.warnings += repeated(first, second)
        return entries[-1] if entries and entries[-1].value else None

    def parse(self, declaration: Option, entry: Entry) -> Any:
        if entry.mistake:
            self.refuse(entry.section, entry.mistake, entry.origin)
            return declaration.default
        try:
            return declaration.parse(entry.value, entry.origin, entry.key)
        except ValueError as error:
            if isinstance(error, UnknownWordError) and self._names_a_plugin(declaration, entry):
                self.errors.append(self.lacking(entry))
            else:
                self._refuse_value(entry, str(error))
            return declaration.default

    def _names_a_plugin(self, declaration: Option, entry: Entry) -> bool:
        return entry.origin.stored and declaration.name in self.choosers

    def lacking(self, entry: Entry) -> Finding:
        """What to say of a checkpoint's op that is not registered."""
        names = listed(self._stored_plugins)
        source = f"it was trained with {names}" if names else "it does not name the file"
        message = (
            f"{entry.key} = {excerpt(entry.value)}: this checkpoint needs a plugin, and {source}; "
            "will runs no code for a checkpoint, so pass that file with --plugin if you trust it"
        )
        return self.locate(entry.section, message, entry.origin)

    def _refuse_value(self, entry: Entry, why: str) -> None:
        value, written = excerpt(entry.value), entry.written.value
        if PLACEHOLDER.search(written) and written != entry.value:
            value = f"{excerpt(written)}, which gives {value}"
        elif any(word in self.variables for word in words(entry.value)):
            why += "; variables and arithmetic go inside ${...}"
        self.refuse(entry.section, f"{entry.key} = {value}: {why}", entry.origin)

    def _refuse_spare_items(self, kind: type[Options], declaration: Option, entry: Entry) -> None:
        if declaration.is_whole(entry.key):
            names = [name for name, each in kind.declared.items() if each.is_whole(entry.key)]
            if len(declaration.items(entry.value, entry.key)) > len(names):
                self._refuse_value(entry, f"it takes {len(names)} values at most: {listed(names)}")
