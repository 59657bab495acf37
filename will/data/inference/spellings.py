"""Settles whether NA is a value in a column, and whether case tells its categories apart."""

import re
from collections.abc import Sequence

import numpy as np

from will.base.log import Notices
from will.data.cells import Lookup, key_of, spellings, value_key
from will.data.ports import OutputPort
from will.data.schema import Target
from will.data.table import Column
from will.data.wording import listed, quoted

_CODE = re.compile(r"[A-Z]{2,5}")
_SYMBOL = re.compile(r"[A-Z][a-z]?")
_REGIONS = {"eu", "europe", "asia", "apac", "emea", "latam", "oceania"}
_ANSWERS = {"yes", "no", "true", "false", "on", "off", "ok", "low", "high", "male"}


def settle_class(column: Column, port: OutputPort, stored: Target | None, notices: Notices) -> None:
    """NA is a class if it was one in training, or the net has an output for it."""
    words = column.words_for_gaps()
    if stored:
        lookup = Lookup(dict.fromkeys(stored.classes, 0))
        for word in [word for word in words if lookup(word) is not None][:1]:
            column.keep_word(word)
    elif words and not column.holds_numbers():
        values, count = column.texts()[0], max(port.shape.size, 2)
        if port.is_open:
            words = [word for word in words if _is_like(word, values) or len(values) == 1]
        elif not len(values) != count == len({value_key(v, column.match_case) for v in values}) + 1:
            words = []
        for word in words[:1]:
            _keep(column, word, "class", notices)


def settle_categories(columns: Sequence[Column], notices: Notices) -> None:
    """Keeps NA as a category among codes like it, for a net that is sized by the table."""
    for column in (each for each in columns if not each.holds_numbers()):
        for word in [w for w in column.words_for_gaps() if _is_like(w, column.texts()[0])][:1]:
            _keep(column, word, "category", notices)


def widen(categories: Sequence[Column], lacking: int, file: str, notices: Notices) -> bool:
    """Keeps NA, or spellings that differ in case, if just that gives the `lacking` inputs."""
    likely, possible, cased = {}, {}, 0
    for column in categories:
        words, values = column.words_for_gaps(), column.texts()[0]
        if words and not column.holds_numbers():
            possible[column] = words[0]
            if _is_like(words[0], values):
                likely[column] = words[0]
        apart, merged = ({value_key(v, case) for v in values} for case in (True, column.match_case))
        cased += len(apart) - len(merged)
    readings = [
        (kept, more) for more in {0, cased} for kept in ({}, likely, possible)
        if len(kept) + more == lacking
    ]  # fmt: skip
    if len({(len(kept), more) for kept, more in readings}) != 1:
        return False
    kept, more = readings[0]
    for column, word in kept.items():
        _keep(column, word, "category", notices)
    if more:
        categories[0].match_case = True  # for its whole table
        notices.notice(
            f"{file}: categories that differ only in case are kept apart, since the net has an "
            "input for each"
        )
    return True


def report_merges(column: Column, notices: Notices) -> None:
    texts, codes = column.texts()
    names = spellings(texts, np.bincount(codes + 1)[1:], column.match_case)
    pairs = [(text, names[value_key(text, column.match_case)]) for text in texts]
    if merged := [(text, name) for text, name in pairs if text != name]:
        by_case = any(value_key(text, True) != value_key(name, True) for text, name in merged)
        merges = listed(f"{quoted(text)} as {quoted(name)}" for text, name in merged)
        notices.notice(
            f"{column.where}: counting {merges}{'; match_case = 1 keeps them apart' * by_case}"
        )


def _is_like(word: str, values: list[str]) -> bool:
    """Whether the word is a value: NA beside EU is North America, and Na beside K is sodium."""
    pattern = {"NA": _CODE, "Na": _SYMBOL}.get(word)
    if not pattern or not values or not _ANSWERS.isdisjoint(map(key_of, values[:10])):
        return False
    alike = [value for value in values if pattern.fullmatch(value)]
    is_region = word == "NA" and not _REGIONS.isdisjoint(map(key_of, values))
    return is_region or (alike == values and any(len(value) > 1 for value in values))


def _keep(column: Column, word: str, noun: str, notices: Notices) -> None:
    column.keep_word(word)
    notices.notice(
        f"{column.where}: {quoted(word)} is taken as a {noun}; if it marks a missing value, set "
        f"missing_words = {word}"
    )
