"""Replaces `${...}` by the values of parameters and variables."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from will.config.ini import Entry, Finding, excerpt, fold
from will.config.option import suggestion
from will.config.outline import MODEL, PLACEHOLDER, words
from will.errors import InputError, OptionError
from will.tracing.arithmetic import calculate

INDEX = "index"
MOST_CHARACTERS = 16 << 20
MOST_INDIRECTIONS = 64
_COST_OF_A_LINE = 32


class BadValueError(Exception):
    """A line that cannot be expanded."""

    def __init__(self, entry: Entry, why: str) -> None:
        line = f"{excerpt(entry.key)} = {excerpt(entry.value)}: " if entry.key else ""
        super().__init__(line + why)
        self.entry = entry.written

    def in_place_of(self, section: str, key: str) -> Entry:
        """An entry that is refused when it is read, and blames the line at fault."""
        return Entry(section, key, "?", self.entry.origin, self.entry, str(self))


class Budget:
    """All the text that one expansion may read and write, so that its time has a limit too."""

    def __init__(self) -> None:
        self._left = MOST_CHARACTERS
        self.open: list[Line] = []
        """The definitions that are being worked out, each for the one before it."""

    def spend(self, entry: Entry, characters: int, lines: int = 1) -> None:
        self._left -= characters
        self.require(entry, lines)
        self._left -= lines * _COST_OF_A_LINE

    def require(self, entry: Entry, lines: int) -> None:
        if self._left < lines * _COST_OF_A_LINE:
            message = (
                f"[{excerpt(entry.section)}] with its variables and blocks written out, this "
                f"config passes the limit of {MOST_CHARACTERS >> 20} MB; use fewer or shorter ones"
            )
            raise InputError(str(Finding(entry.origin, message)))


class Line(NamedTuple):
    """An entry as it was written, with the names that it can see."""

    entry: Entry
    scope: Scope

    def text(self) -> str:
        return self.scope.substitute(self.entry)

    def entry_of(self, section: str) -> Entry:
        """The entry that this line gives a layer."""
        entry = self.entry
        try:
            start = self.scope.start_of(entry)
            origin = entry.origin._replace(folder=start.origin.folder)
            if fold(start.key) == MODEL and start.origin.stored:  # so that it is never opened
                origin = start.origin
            return Entry(section, entry.key, self.text(), origin, entry)
        except BadValueError as error:
            return error.in_place_of(section, entry.key)


class Scope:
    """Names, each worked out when it is first used."""

    def __init__(self, budget: Budget, outer: Scope | None = None, index: int | None = None):
        self.definitions: dict[str, Line] = {}
        self._budget, self._outer = budget, outer
        self._values = {} if index is None else {INDEX: str(index)}

    @classmethod
    def of(cls, variables: Mapping[str, Entry], budget: Budget) -> Scope:
        scope = cls(budget)
        scope.definitions = {name: Line(entry, scope) for name, entry in variables.items()}
        return scope

    def inner(self, index: int) -> Scope:
        return Scope(self._budget, self, index)

    def declares(self, name: str) -> bool:
        return self._home(name, None) is not None

    def substitute(self, entry: Entry) -> str:
        self._budget.spend(entry, len(entry.key) + len(entry.value))
        return PLACEHOLDER.sub(lambda match: self._evaluate(match, entry), entry.value)

    def start_of(self, entry: Entry) -> Entry:
        """The entry that wrote the start of this one's value. A path is tried from its folder."""
        scope = self
        for _ in range(MOST_INDIRECTIONS):
            name = fold(match[1].strip()) if (match := PLACEHOLDER.match(entry.value)) else None
            home = scope._home(name, entry) if name else None
            if not home or name not in home.definitions:
                break
            entry, scope = home.definitions[name]
        return entry

    def about_unknown(self, name: str, entry: Entry) -> str:
        if fold(name) == INDEX:
            return "index counts the copies of a layer that has repeat, and this one has none"
        names = [line.entry.key for scope in self._outward() for line in scope.definitions.values()]
        self._budget.spend(entry, 0, len(names))
        has_parameters = any(scope.definitions and scope._outer for scope in self._outward())
        place = "the block's parameters or [vars]" if has_parameters else "[vars]"
        hint = suggestion(name, [*names, INDEX] if self.declares(INDEX) else names)
        return f"{excerpt(name)} is not in {place}{hint or '; declare it there'}"

    def _evaluate(self, match: re.Match[str], entry: Entry) -> str:
        text = match[1].strip()
        names = [fold(text)] if self._home(fold(text), entry) else sorted(words(text))
        values = {name: home._value(name) for name in names if (home := self._home(name, entry))}
        self._budget.spend(entry, len(text) * sum(map(len, values.values())) // 8)
        try:
            result = values.get(fold(text))
            if result is None:
                result = calculate(text, values, lambda name: self.about_unknown(name, entry))
        except OptionError as error:
            raise BadValueError(entry, str(error)) from None
        self._budget.spend(entry, len(result))
        return result

    def _outward(self) -> Iterator[Scope]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope._outer

    def _home(self, name: str, asker: Entry | None) -> Scope | None:
        """The scope that defines a name. In a default `width = ${width}`, that is the outer one."""
        for scope in self._outward():
            line = scope.definitions.get(name)
            if line and line.entry is asker and line.scope is scope and scope._outer:
                continue
            if line or name in scope._values:
                return scope
        return None

    def _value(self, name: str) -> str:
        if name not in self._values:
            line, waiting = self.definitions[name], self._budget.open
            if line in waiting:
                chain = " -> ".join(each.entry.key for each in waiting[waiting.index(line) :])
                raise BadValueError(
                    line.entry, f"it depends on itself: {chain} -> {line.entry.key}"
                )
            if len(waiting) >= MOST_INDIRECTIONS:
                why = f"a value may pass through {MOST_INDIRECTIONS} names at most"
                raise BadValueError(line.entry, why)
            waiting.append(line)
            try:
                self._values[name] = line.text()
            finally:
                waiting.pop()
        return self._values[name]
