"""Gathers what is wrong with a config, so that all of it is told at once."""

import re
from collections.abc import Collection, Container, Iterable, Mapping
from typing import NamedTuple

from will.base.log import Notices
from will.config.ini import Entry, Finding, Origin, excerpt, printable
from will.config.option import suggestion
from will.config.stack import Stack
from will.config.typos import Unread, is_near_miss, withdrawn
from will.errors import InputError

MOST_LISTED = 40
_MOST_COMPARED = 20_000
_PARTICULARS = re.compile(r"\S*[\d._]\S*")


class Generated(NamedTuple):
    """Where a layer that a block or `repeat` made comes from."""

    path: tuple[str, ...]
    """The parts of its name: the section outside all blocks, then copies and members."""
    block: tuple[str, ...]
    """The path of the innermost block around it."""
    heading: Entry
    """The heading of the section that describes it."""
    user: Origin
    """The origin of the section outside all blocks."""


class Expanded(NamedTuple):
    """A stack's entries, with variables replaced and blocks written out."""

    entries: Iterable[Entry]
    generated: Mapping[str, Generated]
    variables: Container[str] = ()
    """The variables' folded names."""


class Findings:
    def __init__(self, stack: Stack, expanded: Expanded) -> None:
        self.generated, self.variables = expanded.generated, expanded.variables
        self._written: dict[tuple[str, Origin], str] = {}
        self.errors = list(stack.mistakes)
        self.warnings = list(stack.warnings)
        self.notices: list[str] = []
        self.sections: dict[str, Origin] = {}
        """Each section's name, with the place where it first appears."""
        self.withdrawn = withdrawn(stack.entries)
        self._touched: set[str] = set()
        self._sources: dict[str, int] = {}
        self._noted: set[str] = set()
        self._compared = 0
        for entry in stack.entries:
            self._sources.setdefault(entry.origin.source, len(self._sources))
        for entry in expanded.entries:
            self.sections.setdefault(entry.section, entry.origin)
            if entry.source:
                self._written[entry.section, entry.origin] = entry.source.section
            if not entry.origin.stored:
                self._touched.add(entry.section)

    def refuse(self, section: str, message: str, origin: Origin | None = None) -> None:
        self.errors.append(self.locate(section, message, origin))

    def warn(self, section: str, message: str, origin: Origin | None = None) -> None:
        """Adds a warning, except for a section that only a checkpoint supplies."""
        if section in self._touched or section not in self.sections:
            self.warnings.append(self.locate(section, message, origin))

    def skip(self, line: Unread) -> None:
        """Reports an unread line. A likely typo is an error, as it would change the run."""
        entry, origin = line.entry, line.entry.origin
        if entry.written not in self.withdrawn:
            is_error = origin.exact or (line.is_slip and not origin.stored)
            found = self.errors if is_error else self.warnings
            found.append(self.locate(entry.section, line.message, origin))

    def note(self, section: str, message: str) -> None:
        finding = self.locate(section, message)
        if section in self._touched and (finding.gist or finding.text) not in self._noted:
            self._noted.add(finding.gist or finding.text)
            self.notices.append(str(finding))

    def locate(self, section: str, message: str, origin: Origin | None = None) -> Finding:
        """A finding at its line. For a generated layer, that is where it was written."""
        made = self.generated.get(section)
        if origin is None:
            origin, written = self.sections.get(section), made.heading.section if made else section
        else:
            written = self._written.get((section, origin), section)
        text = f"[{excerpt(written)}] {message}"
        # Copies differ in their names and sizes. A `-s` has no line to tell it from another.
        gist = _PARTICULARS.sub("", text.partition(" (its input")[0])
        gist = f"{written} {gist}" if origin and origin.line else text
        if made is None or written == section:
            return Finding(origin, text, "" if written == section else gist)
        user = "" if written == made.path[0] else f", from [{excerpt(made.path[0])}] at {made.user}"
        return Finding(origin, f"{text} (in {excerpt(section)}{user})", gist)

    def outermost(self, layer: str) -> str:
        """The section outside all blocks that a layer comes from."""
        return self.generated[layer].path[0] if layer in self.generated else layer

    def hint(self, word: str, names: Iterable[str]) -> str:
        """A suggestion, within a budget: thousands of wrong names must not take minutes."""
        if self._compared > _MOST_COMPARED:
            return ""
        names = [name for name in names if name != word]
        self._compared += len(names) + 1
        return suggestion(word, names)

    def is_near_miss(self, word: str, names: Collection[str]) -> bool:
        """Whether the word is a likely typo for one of the names, within the budget of `hint`."""
        self._compared += len(names)
        return self._compared <= _MOST_COMPARED and is_near_miss(word, names)

    def report(self, notices: Notices, strict: bool) -> None:
        """Say what was gathered, and raise one error that lists every mistake."""
        for warning in [] if strict else self._lines(self.warnings):
            notices.warn(warning)
        if errors := self._lines(self.errors + (self.warnings if strict else [])):
            raise InputError("\n".join(errors))
        for notice in self.notices:
            notices.notice(printable(notice))

    def _lines(self, findings: list[Finding]) -> list[str]:
        """The findings as text, each once, in the order of the files and their lines."""

        def place(finding: Finding) -> tuple[int, int]:
            origin = finding.origin or Origin("")
            return self._sources.get(origin.source, len(self._sources)), origin.line

        distinct: dict[tuple[Origin | None, str], Finding] = {}
        for finding in findings:
            distinct.setdefault((finding.origin, finding.gist or finding.text), finding)
        ordered = sorted(distinct.values(), key=place)
        lines = [str(finding) for finding in ordered[:MOST_LISTED]]
        return [*lines, f"and {len(ordered) - len(lines)} more"] if ordered[MOST_LISTED:] else lines


def listed(names: Iterable[str], most: int = MOST_LISTED) -> str:
    names = list(names)
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(excerpt, names[:most])) + more
