"""How the training table was written. Later tables are read the same way."""

import codecs
from dataclasses import asdict, dataclass
from typing import Any, Self

from will.data.transform import Transform
from will.data.transforms.stored import (
    read_flag,
    read_list,
    read_names,
    read_record,
    read_text,
    require_keys,
)
from will.data.wording import listed, quoted

DELIMITER_NAMES = {",": "comma", ";": "semicolon", "\t": "tab", "|": "bar", " ": "blanks"}
ONE_COLUMN = "\0"
"""The delimiter of a file whose lines are not split."""
DELIMITER_NAMES[ONE_COLUMN] = "none"


@dataclass(frozen=True)
class Dialect(Transform):
    key = "dialect"

    columns: tuple[str, ...]
    """All of them, in the file's order."""
    header: bool
    decimal_marks: tuple[str, ...]
    """For each column: point, comma, or empty if its cells had neither."""
    not_missing: tuple[str, ...]
    """For each column: a word such as NA that is one of its categories, or empty."""
    match_case: bool = False
    delimiter: str | None = None
    encoding: str | None = None
    sheet: str | None = None

    @property
    def decimal_mark(self) -> str | None:
        """The one that all columns agree on."""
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

    def to_json(self) -> dict[str, Any]:
        return {k: list(v) if isinstance(v, tuple) else v for k, v in asdict(self).items()}

    @classmethod
    def from_json(cls, stored: Any) -> Self:
        readers: dict[str, Any] = {
            "columns": read_names,
            "header": read_flag,
            **dict.fromkeys(["decimal_marks", "not_missing"], lambda c: read_list(c, read_text)),
            "match_case": read_flag,
        }
        texts = dict.fromkeys(["delimiter", "encoding", "sheet"], read_text)
        record = read_record(stored, readers | texts)
        require_keys(record, readers)
        dialect = cls(**record)
        if not len(dialect.columns) == len(dialect.decimal_marks) == len(dialect.not_missing):
            raise ValueError("the dialect's lists differ in length")
        if set(dialect.decimal_marks) - {"", "point", "comma"}:
            raise ValueError("unknown decimal mark")
        if dialect.delimiter is not None and not is_delimiter(dialect.delimiter):
            raise ValueError("unusable delimiter")
        if dialect.encoding is not None and not encoding_named(dialect.encoding):
            raise ValueError("unknown encoding")
        return dialect


def character_named(word: str) -> str:
    by_name = {name: each for each, name in DELIMITER_NAMES.items()}
    return (by_name | {"\\t": "\t", "space": " ", "spaces": " ", "pipe": "|"}).get(
        word.lower(), word
    )


def is_delimiter(text: str) -> bool:
    return len(text) == 1 and text not in '"\r\n'


def encoding_named(name: str) -> str | None:
    """Python's name for it, if it is an encoding of text."""
    try:
        "a".encode(name)
        return codecs.lookup(name).name
    except (LookupError, ValueError):
        return None
