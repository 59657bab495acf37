"""INI syntax: text in, entries with their file and line out."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

COMMON = "will"

# Chinese keyboards type full-width forms of = : ; # [ and ], and word processors curl quotes.
_COMMENT = "[;#\uff1b\uff03]"
_OPENING, _CLOSING = "[\uff3b\u3010", "]\uff3d\u3011"
QUOTES = {'"': '"', "'": "'", "\u201c": "\u201d", "\u2018": "\u2019"}
_IN_QUOTES = "|".join(f"{left}[^{right}]*{right}" for left, right in QUOTES.items())
_NAME = f"[^{re.escape(_OPENING + _CLOSING)}\n\r]+"

_REMARK = re.compile(f"{_COMMENT}|//")
_HEADING = re.compile(rf"[{re.escape(_OPENING)}]({_NAME})[{_CLOSING}]\s*(?:{_COMMENT}.*)?")
_SEPARATOR = re.compile("[=:\uff1d\uff1a]")
_KEY = re.compile(r"\w[\w\s.\uff3f-]*")
_QUOTED = re.compile(rf"({_IN_QUOTES})\s*(?:{_COMMENT}.*)?")
_TRAILING_COMMENT = re.compile(rf"(?:^|\s){_COMMENT}")
_PART = re.compile(rf"#.*|((?:[^=;#\n]*= *(?:{_IN_QUOTES}))?(?:[^;#\n]|(?<=\S)#)*)")
_DRIVE = re.compile(r"[A-Za-z]:[\\/]")
_INVISIBLE = re.compile("[\u200b\u200e\u200f\u202a\u202c\u2060\ufeff\x1a]")
_NARROW = {wide: wide - 0xFEE0 for wide in (*range(0xFF10, 0xFF1A), *range(0xFF41, 0xFF5B), 0xFF3F)}


def fold(name: str) -> str:
    """The form in which keys and enumerated values are compared."""
    return _plain(name).replace("_", "")


def section_name(text: str) -> str:
    name = _plain(text.strip())
    return COMMON if name == "train" else name


def _plain(name: str) -> str:
    return name.lower() if name.isascii() else name.lower().translate(_NARROW)


class Origin(NamedTuple):
    """Where a value was set. Input paths are also tried from `folder`."""

    source: str
    line: int = 0
    folder: Path | None = None
    stored: bool = False
    """Whether it comes from a checkpoint, which may be a stranger's."""
    exact: bool = False
    """Whether it takes only keys that will reads. The original will's files may hold others."""

    def __str__(self) -> str:
        return f"{self.source}:{self.line}" if self.line else self.source


class Finding(NamedTuple):
    """Something to tell the user about a config."""

    origin: Origin | None
    text: str
    gist: str = ""
    """A key for duplicates. Copies of a block's layer share it, and only one is reported."""

    def __str__(self) -> str:
        return printable(f"{self.origin}: {self.text}" if self.origin else self.text)


@dataclass(eq=False, slots=True)
class Entry:
    """One `key = value` line, or with an empty key, a section's heading."""

    section: str
    key: str
    value: str
    origin: Origin
    source: "Entry | None" = None
    """The line that it was expanded from."""
    mistake: str = ""
    """Why that line could not be expanded. It is told when the entry is read."""
    filled_in: bool = False
    """Whether will chose the value, in place of `auto` or a `search(...)`."""

    @property
    def written(self) -> "Entry":
        return self.source or self


def parse(
    text: str, source: str, folder: Path | None = None, stored: bool = False
) -> tuple[list[Entry], list[Finding]]:
    """The entries of an INI, and a finding for each line that is none."""
    entries: list[Entry] = []
    mistakes: list[Finding] = []
    section = COMMON
    for number, line in _statements(text):
        origin = Origin(source, number, folder, stored)
        if line[0] in _OPENING:
            # Even a broken heading ends the section before it, so that one slip gives one message.
            name = re.match(_NAME, line.lstrip(_OPENING))
            section = section_name(name[0] if name else "") or section
            entries.append(Entry(section, "", "", origin))
            if name and name[0].strip() and _HEADING.fullmatch(line):
                continue
        elif entry := parse_assignment(line, section, origin):
            entries.append(entry)
            continue
        text = f"found `{excerpt(line)}`; write `key = value` or `[section]`, one to a line"
        mistakes.append(Finding(origin, text))
    return entries, mistakes


def _statements(text: str) -> Iterator[tuple[int, str]]:
    """Lines with their numbers. A list that ends in a comma goes on in the indented lines below."""
    start, parts = 0, list[str]()
    for number, raw in enumerate(split_lines(text), 1):
        line = raw.strip()
        if not line or _REMARK.match(line):
            continue
        if parts and raw[0].isspace() and "," in parts[-1] and _continues(parts[-1], line):
            parts[-1:] = [_uncommented(parts[-1]), line]
            continue
        if parts:
            yield start, " ".join(parts)
        start, parts = number, [line]
    if parts:
        yield start, " ".join(parts)


def _continues(before: str, line: str) -> bool:
    stands_alone = line[0] in _OPENING or (_split(line) and not _DRIVE.match(line))
    return not stands_alone and _uncommented(before).endswith(",")


def split_lines(text: str) -> list[str]:
    return _INVISIBLE.sub("", text).replace("\r\n", "\n").replace("\r", "\n").split("\n")


def parse_assignment(line: str, section: str, origin: Origin) -> Entry | None:
    pair = _split(line)
    return Entry(section, pair[0], _value(pair[1]), origin) if pair else None


def parse_argument(text: str, section: str, origin: Origin) -> Entry | None:
    """`key=value` from the command line or Python, where a value holds no comment."""
    line, *more = split_lines(text.strip())
    name = _INVISIBLE.sub("", section).strip()
    if more or not (pair := _split(line)) or not re.fullmatch(_NAME, name):
        return None
    entry = Entry(section_name(name), *pair, origin)
    return replace(entry, value=pair[1][1:-1]) if re.fullmatch(_IN_QUOTES, pair[1]) else entry


def split_assignments(text: str) -> list[str]:
    """The parts of `a = 1; b = 2`. Lines divide too, `#` starts a comment, and quotes protect."""
    parts = (part.strip() for part in _PART.findall(text))
    return [part for part in parts if part]


def _split(line: str) -> tuple[str, str] | None:
    key, *value = _SEPARATOR.split(line, maxsplit=1)
    return (key.strip(), value[0].strip()) if value and _KEY.fullmatch(key.strip()) else None


def _value(text: str) -> str:
    quoted = _QUOTED.fullmatch(text)
    return quoted[1][1:-1] if quoted else _uncommented(text)


def _uncommented(text: str) -> str:
    return _TRAILING_COMMENT.split(text, maxsplit=1)[0].strip()


def without_comment(value: str) -> str:
    """The value up to any `;` or `#`, even without a space. Numbers and names hold neither."""
    return re.split(_COMMENT, value, maxsplit=1)[0].strip()


def quote(value: str) -> str:
    """Spell a value so that `parse` gives it back, with or without a comment after it."""
    if _uncommented(value) == value and value[:1] not in QUOTES:
        return value
    spellings = (f"{left}{value}{right}" for left, right in QUOTES.items() if right not in value)
    return next(spellings, value)


def excerpt(text: str) -> str:
    return text if len(text) <= 80 else f"{text[:77]}..."


def printable(text: str) -> str:
    """One line that cannot steer a terminal, whoever wrote its words."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else " " if each.isspace() else "?" for each in text)
