"""How the training table was written. Later tables are read the same way."""

import codecs
from dataclasses import dataclass

from will.data.stored import require
from will.data.wording import listed, quoted

DELIMITER_NAMES = {",": "comma", ";": "semicolon", "\t": "tab", "|": "bar", " ": "blanks"}
ONE_COLUMN = "\0"
"""The delimiter of a file whose lines are not split."""
DELIMITER_NAMES[ONE_COLUMN] = "none"


@dataclass(frozen=True)
class Dialect:
    columns: tuple[str, ...]
    """The names of all columns, in the file's order."""
    header: bool
    decimal_marks: tuple[str, ...]
    """For each column: point, comma, or empty if its cells had neither."""
    not_missing: tuple[str, ...]
    """For each column: a word such as NA that is one of its categories, or empty."""
    match_case: bool = False
    delimiter: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    of_files: bool = False
    """Whether each row was a file of text."""

    @property
    def decimal_mark(self) -> str | None:
        """The decimal mark, if all columns agree on it."""
        marks = set(self.decimal_marks) - {""}
        return marks.pop() if len(marks) == 1 else None

    def account(self) -> str:
        """Each guess, under the key that overrides it."""
        delimiter = self.delimiter and DELIMITER_NAMES.get(self.delimiter, self.delimiter)
        mark = self.decimal_mark
        if not mark and "comma" in self.decimal_marks:
            pairs = zip(self.columns, self.decimal_marks, strict=True)
            mark = f"point (but comma in {listed(quoted(n) for n, m in pairs if m == 'comma')})"
        values = {
            "sheet": self.sheet,
            "delimiter": delimiter,
            "header": "yes" if self.header else "no",
            "decimal_mark": mark,
            "encoding": self.encoding,
        }
        return ", ".join(f"{key} = {value}" for key, value in values.items() if value)

    def __post_init__(self) -> None:
        sizes = {len(self.columns), len(self.decimal_marks), len(self.not_missing)}
        require(len(sizes) == 1, "a decimal mark and a word for each column")
        require(set(self.decimal_marks) <= {"", "point", "comma"}, "point or comma")
        require(self.delimiter is None or is_delimiter(self.delimiter), "a usable delimiter")
        require(self.encoding is None or encoding_named(self.encoding), "a known encoding")


def character_named(word: str) -> str:
    by_name = {name: each for each, name in DELIMITER_NAMES.items()}
    return (by_name | {"\\t": "\t", "space": " ", "spaces": " ", "pipe": "|"}).get(
        word.lower(), word
    )


def is_delimiter(text: str) -> bool:
    return len(text) == 1 and text not in '"\r\n'


def encoding_named(name: str) -> str | None:
    """Python's name for an encoding; None unless it is one of text."""
    try:
        "a".encode(name)
        return codecs.lookup(name).name
    except (LookupError, ValueError):
        return None
