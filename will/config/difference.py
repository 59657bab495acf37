"""Compares two merged configs by what they mean: `0.10` is `0.1`, and a default is no change."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from will.config import ini
from will.config.option import Option, as_number
from will.config.outline import Outline
from will.config.vocabulary import Vocabulary

_MOST_LISTED, _MOST_QUOTED = 12, 60


class Difference(NamedTuple):
    """One key whose value differs. An empty value is one that is not set."""

    section: str
    key: str
    before: str
    now: str

    @property
    def name(self) -> str:
        return full_name(self.section, self.key)

    def __str__(self) -> str:
        before, now = (value[:_MOST_QUOTED] or "not set" for value in (self.before, self.now))
        return f"{self.name} was {before} and is {now}"


def full_name(section: str, key: str) -> str:
    """A key's name as `-s` spells it."""
    return key if section == ini.COMMON else f"{section}.{key}"


def differences(before: str, now: str, vocabulary: Vocabulary) -> list[Difference]:
    old, new = _values(before), _values(now)
    outline = Outline(ini.parse(now, "")[0])
    own_keys = set(filter(outline.has_own_keys, outline.sections))
    found = []
    for section, key in old | new:
        pair = old.get((section, key), ""), new.get((section, key), "")
        declarations = [] if section in own_keys else vocabulary(section).get(ini.fold(key), [])
        if pair[0] != pair[1] and not _mean_the_same(pair, key, declarations):
            found.append(Difference(section, key, *pair))
    return found


def in_words(changes: Iterable[Difference]) -> str:
    words = [str(change) for change in changes]
    more = [f"and {len(words) - _MOST_LISTED} more"] if words[_MOST_LISTED:] else []
    return "; ".join(words[:_MOST_LISTED] + more)


def _values(config: str) -> dict[tuple[str, str], str]:
    return {(e.section, e.key): e.value for e in ini.parse(config, "")[0] if e.key}


def _mean_the_same(pair: tuple[str, str], key: str, declarations: list[Option]) -> bool:
    if not declarations:
        return as_number(pair[0]) is not None and as_number(pair[0]) == as_number(pair[1])
    try:
        meanings = [[_meaning(each, value, key) for each in declarations] for value in pair]
    except ValueError:
        return False
    return meanings[0] == meanings[1]


def _meaning(declaration: Option, text: str, key: str) -> object:
    if declaration.is_whole(key):  # where it is not set, a part of it may be
        return declaration.items(text, key)
    value = declaration.parse(text, ini.Origin(""), key)
    return os.path.normcase(os.path.realpath(value)) if isinstance(value, Path) else value
