"""INI syntax: text in, entries with their file and line out."""

import re
from dataclasses import dataclass
from pathlib import Path

COMMON = "will"

# Chinese keyboards type the full-width forms of = : ; # [ and ].
_COMMENT = "[;#\uff1b\uff03]"
_SECTION = re.compile(rf"[\[\uff3b]([^\]\uff3d]*)[\]\uff3d]\s*(?:{_COMMENT}.*)?")
_SEPARATOR = re.compile("[=:\uff1d\uff1a]")
_QUOTED = re.compile(
    rf"""(?:"([^"]*)"|'([^']*)'|\u201c([^\u201d]*)\u201d|\u2018([^\u2019]*)\u2019)"""
    rf"\s*(?:{_COMMENT}.*)?"
)
_TRAILING_COMMENT = re.compile(rf"(?:^|\s){_COMMENT}")
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u202a\u202c\u2060\x1a"))


def fold(name: str) -> str:
    """The form in which keys and enumerated values are compared."""
    return name.lower().replace("_", "")


def section_name(text: str) -> str:
    name = text.strip().lower()
    return COMMON if name == "train" else name


@dataclass(frozen=True)
class Origin:
    """Where a value was set. Input paths are also tried from `folder`."""

    source: str
    line: int = 0
    folder: Path | None = None

    def __str__(self) -> str:
        return f"{self.source}:{self.line}" if self.line else self.source


@dataclass(frozen=True, eq=False)
class Entry:
    """One `key = value` line, or with an empty key, a section's heading."""

    section: str
    key: str
    value: str
    origin: Origin


def parse(text: str, source: str, folder: Path | None = None) -> tuple[list[Entry], list[str]]:
    """The entries of an INI, and a message for each line that is none."""
    entries: list[Entry] = []
    mistakes: list[str] = []
    section = COMMON
    for number, raw in enumerate(text.translate(_INVISIBLE).split("\n"), 1):
        line, origin = raw.strip(), Origin(source, number, folder)
        if not line or re.match(_COMMENT, line):
            continue
        if (heading := _SECTION.fullmatch(line)) and heading[1].strip():
            section = section_name(heading[1])
            entries.append(Entry(section, "", "", origin))
        elif entry := parse_assignment(line, section, origin):
            entries.append(entry)
        elif entries and entries[-1].value.endswith(",") and raw[0].isspace():
            begun = entries.pop()
            entries.append(Entry(section, begun.key, begun.value + _value(line), begun.origin))
        else:
            mistakes.append(f"{origin}: found {line[:60]!r}; write `key = value` or `[section]`")
    return entries, mistakes


def parse_assignment(line: str, section: str, origin: Origin) -> Entry | None:
    key, *value = (part.strip() for part in _SEPARATOR.split(line, maxsplit=1))
    if not value or not key or key[0] in "[\uff3b":
        return None
    return Entry(section, key, _value(value[0]), origin)


def _value(text: str) -> str:
    if quoted := _QUOTED.fullmatch(text):
        return next(group for group in quoted.groups() if group is not None)
    return _TRAILING_COMMENT.split(text, maxsplit=1)[0].strip()


def without_comment(value: str) -> str:
    """Numbers and names cannot hold `;` or `#`, so there a comment needs no space before it."""
    return re.split(_COMMENT, value, maxsplit=1)[0].strip()


def quote(value: str) -> str:
    """Spell a value so that `parse` gives it back."""
    if _value(value) == value and not value.endswith(","):
        return value
    return f"'{value}'" if '"' in value else f'"{value}"'
