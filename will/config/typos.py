"""Tells a typo from a name that was never meant for will."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher
from os.path import commonprefix
from typing import NamedTuple

from will.config.ini import Entry, fold

MOST_HINTS = 20
"""The most suggestions, since thousands of wrong names must not take minutes."""
_LEAST_LIKENESS = 0.7
_SHORTEST_PART, _LONGEST_COMPARED = 5, 200
_FAMILY = re.compile(r"(.*\.)?(layer)?")
_DIGITS = re.compile(r"\d+")


class Unread(NamedTuple):
    """A line that nothing reads."""

    entry: Entry
    message: str
    is_slip: bool = False
    """Whether it resembles a line that will would read."""


def is_near_miss(word: str, names: Iterable[str]) -> bool:
    """Whether one of the other `names` was probably meant."""
    folded = fold(word[:_LONGEST_COMPARED])
    return any(_are_near(folded, fold(name[:_LONGEST_COMPARED])) for name in names if name != word)


def _are_near(word: str, name: str) -> bool:
    if word == name:  # in a section's name, underscores count
        return True
    if _DIGITS.sub("", word) == _DIGITS.sub("", name):  # layer_3 is no slip for layer_2
        return False
    # Nor is layer_b for layer_a, so what such names share does not count.
    family = _FAMILY.match(commonprefix([word, name]))  # noqa: RUF071 - these are no paths
    assert family is not None
    word, name = word[family.end() :], name[family.end() :]
    is_part = len(word) >= _SHORTEST_PART and word in name
    is_longer = len(name) >= _SHORTEST_PART and word.startswith(name)
    if is_part or is_longer or sorted(word) == sorted(name):
        return True
    return SequenceMatcher(None, word, name).ratio() >= _LEAST_LIKENESS


def withdrawn(entries: Iterable[Entry]) -> set[Entry]:
    """The lines of each key whose last value is empty. That is how a Brain undoes a typo."""
    by_key: dict[tuple[str, str], list[Entry]] = {}
    for entry in (each for each in entries if each.key):
        by_key.setdefault((entry.section, fold(entry.key)), []).append(entry)
    return {entry for own in by_key.values() if own[1:] and not own[-1].value for entry in own}
