"""Several labels in one cell, as in `sun sea`: each tag gets an output of its own."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from will.base.arrays import Array
from will.data.cells import Lookup, distinct, is_number, spellings, value_key
from will.data.dialect import DELIMITER_NAMES, character_named
from will.data.ports import OutputPort
from will.data.stored import require
from will.data.wording import counted, listed, quoted
from will.errors import InputError

_SEPARATORS = (";", "|", ",", " ", "+", "/")
_BRACKETED = re.compile(r"[\[({](.*)[\])}]", re.S)
"""A list, as Python prints it."""


@dataclass(frozen=True)
class Tags:
    names: tuple[str, ...]
    separator: str

    def __post_init__(self) -> None:
        require(self.separator, "a separator of tags")

    @classmethod
    def fit(
        cls,
        file: str,
        labels: Sequence[str],
        port: OutputPort,
        wanted: str | None,
        match_case: bool,
    ) -> Self | None:
        """Finds the tags; None if each label is one class. `wanted` is `tag_separator`."""
        if wanted == "none":
            return None
        if wanted:
            return cls._of(labels, character_named(wanted), match_case)._suiting(file, port)
        if port.shape.size == 1 and not port.is_open:
            return None
        sigmoids = port.sigmoids and not port.open_activation
        classes = len({value_key(label) for label in labels if label})
        for separator in _SEPARATORS:
            several = [label for label in labels if len(_split(label, separator)) > 1]
            if not several or (not sigmoids and 2 * sum(map(is_number, several)) > len(several)):
                continue
            tags, plainly = cls._of(labels, separator, match_case), _are_tags(labels, separator)
            if port.is_open:
                if plainly and (sigmoids or port.open_activation):
                    return tags
            elif sigmoids and len(tags.names) == port.shape.size:
                if plainly or classes != port.shape.size:
                    return tags
            elif plainly and port.shape.size not in (classes, len(labels)):
                return tags._suiting(file, port)
        return None

    @classmethod
    def _of(cls, labels: Sequence[str], separator: str, match_case: bool) -> Self:
        counts = Counter(tag for label in labels for tag in _split(label, separator))
        names = spellings(counts, counts.values(), match_case)
        by_number = all(key.isdecimal() for key in names)
        keys = sorted(names, key=lambda key: (len(key) * by_number, key))
        return cls(tuple(names[key] for key in keys), separator)

    def _suiting(self, file: str, port: OutputPort) -> Self:
        if len(self.names) < 2:
            raise InputError(f"{file}: its labels hold fewer than two tags; unset tag_separator")
        sigmoids = port.open_activation or port.sigmoids
        if not sigmoids or not (port.is_open or port.shape.size == len(self.names)):
            raise InputError(
                f"{file}: its labels hold {counted(len(self.names), 'tag')} "
                f"({listed(self.names)}); give {port.name} node = {len(self.names)} and "
                "active = sigmoid, or set tag_separator = none if each label is one class"
            )
        return self

    def account(self) -> str:
        separator = DELIMITER_NAMES.get(self.separator, self.separator)
        return (
            f"its labels hold {counted(len(self.names), 'tag')} ({listed(self.names)}), each with "
            f"an output of its own; tag_separator = {separator}"
        )

    def encode(self, y: Array, match_case: bool, place: Callable[[int], str]) -> Array:
        """A row of zeros and ones for each label."""
        labels, codes = distinct(y)
        lookup = Lookup({name: at for at, name in enumerate(self.names)}, match_case)
        rows = np.zeros((len(labels), len(self.names)), np.int8)
        for row, label in enumerate(labels):
            for tag in _split(str(label), self.separator):
                if (at := lookup(tag)) is None:
                    raise InputError(
                        f"{place(int(np.argmax(codes == row)))}: the tag {quoted(tag)} is "
                        f"none of the {len(self.names)} of training: {listed(self.names)}"
                    )
                rows[row, at] = 1
        return rows[codes]


def _split(label: str, separator: str) -> list[str]:
    if bracketed := _BRACKETED.fullmatch(label):
        parts = [part.strip().strip("'\"") for part in bracketed[1].split(separator)]
    else:
        parts = [part.strip() for part in label.split(separator)]
    return list(filter(None, parts))


def _are_tags(labels: Sequence[str], separator: str) -> bool:
    """Whether the parts combine freely, unlike those of `very good` or of `Smith, John`."""
    rows = {tuple(map(value_key, _split(label, separator))) for label in labels} - {()}
    sets = set(map(frozenset, rows))
    uses = Counter(tag for each in sets for tag in each)
    alone, lengths = sum(len(each) == 1 for each in sets), set(map(len, sets))
    shared = 2 * sum(count > 1 for count in uses.values()) >= len(uses)
    are_numbers, repeats = all(map(is_number, uses)), any(len(set(row)) < len(row) for row in rows)
    if are_numbers and repeats and len(set(map(len, rows))) == 1:  # vectors, such as [0, 1, 1]
        return False
    if alone == len(uses) or (shared and len(sets) < len(rows)):
        return True
    if separator in "+/":
        return False
    is_listed = all(label.startswith(("[", "{")) for label in labels if label)
    if is_listed and not repeats and not (are_numbers and len(lengths) == 1):
        return True
    if are_numbers and separator == " ":
        return len(lengths) > 1 and all(map(str.isdecimal, uses))
    firsts, others = {row[0] for row in rows}, {tag for row in rows for tag in row[1:]}
    if separator in ";|" and shared and not repeats and firsts & others:  # so, no hierarchy
        return True
    return len(lengths) > 1 and (len(sets) >= 2 * len(uses) if separator == " " else shared)
