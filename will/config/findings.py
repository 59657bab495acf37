"""Gathers what is wrong with a config, so that all of it is told at once."""

from collections.abc import Iterable

from will.base.log import Notices
from will.config.ini import Finding, Origin, excerpt, printable
from will.config.option import suggestion
from will.config.stack import Stack
from will.errors import InputError

MOST_LISTED = 40
_MOST_COMPARED = 20_000


class Findings:
    def __init__(self, stack: Stack) -> None:
        self.errors = list(stack.mistakes)
        self.warnings = list(stack.warnings)
        self.notices: list[str] = []
        self.sections: dict[str, Origin] = {}
        """Each section's name, with the place where it first appears."""
        self._touched: set[str] = set()
        self._sources: dict[str, int] = {}
        self._compared = 0
        for entry in stack.entries:
            self.sections.setdefault(entry.section, entry.origin)
            self._sources.setdefault(entry.origin.source, len(self._sources))
            if not entry.origin.stored:
                self._touched.add(entry.section)

    def refuse(self, section: str, message: str, origin: Origin | None = None) -> None:
        self.errors.append(self.locate(section, message, origin))

    def warn(self, section: str, message: str, origin: Origin | None = None) -> None:
        """Whoever trained a checkpoint was told about the sections that only it supplies."""
        if section in self._touched or section not in self.sections:
            self.warnings.append(self.locate(section, message, origin))

    def locate(self, section: str, message: str, origin: Origin | None = None) -> Finding:
        return Finding(origin or self.sections.get(section), f"[{excerpt(section)}] {message}")

    def hint(self, word: str, names: Iterable[str]) -> str:
        """A suggestion, while they are cheap: thousands of wrong names must not take minutes."""
        if self._compared > _MOST_COMPARED:
            return ""
        names = [name for name in names if name != word]
        self._compared += len(names) + 1
        return suggestion(word, names)

    def report(self, notices: Notices, strict: bool) -> None:
        """Say what was gathered, and raise one error that lists every mistake."""
        for warning in [] if strict else self._lines(self.warnings):
            notices.warn(warning)
        if errors := self._lines(self.errors + (self.warnings if strict else [])):
            raise InputError("\n".join(errors))
        for notice in self.notices:
            notices.notice(printable(notice))

    def _lines(self, findings: list[Finding]) -> list[str]:
        """In the order of the files and their lines, each once."""

        def place(finding: Finding) -> tuple[int, int]:
            origin = finding.origin or Origin("")
            return self._sources.get(origin.source, len(self._sources)), origin.line

        ordered = sorted(dict.fromkeys(findings), key=place)
        lines = [str(finding) for finding in ordered[:MOST_LISTED]]
        return [*lines, f"and {len(ordered) - len(lines)} more"] if ordered[MOST_LISTED:] else lines


def listed(names: Iterable[str], most: int = MOST_LISTED) -> str:
    names = list(names)
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(excerpt, names[:most])) + more
