"""What a cell or a label means: a number in any country's spelling, text, or nothing."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property

import numpy as np

from will.base.arrays import Array

_MISSING = {"", "na", "n/a", "n.a.", "nan", "null", "?", "#n/a", "<na>", "\\n"}
MISSING_SPELLINGS = tuple(sorted(_MISSING))
_NO_NUMBER = {"none", "nil", "missing", "-", "--", "\u2013", "\u2014", "."}
_NO_NUMBER |= {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
_CURRENCIES = "$\u20ac\u00a3\u00a5\u20b9"
_DECORATION = str.maketrans("\u2212\u2013\u2019", "--'", _CURRENCIES)
_INVISIBLE = str.maketrans("", "", "\u200b\u200e\u200f\u2060\u00ad")


def _grammar(mark: str, others: str) -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}(?:(?:[{others} ']\d\d)*[{others} ']\d{{3}})+|\d*"
    return re.compile(rf"([-+]?) ?({whole})(?:[{mark}](\d*))?(e[-+]?\d+)? ?(%?)", re.I | re.A)


_GRAMMARS = {"point": _grammar(".", ","), "comma": _grammar(",", ".")}
_LONGEST_NUMBER = 64
_WHOLE = re.compile(r"(-?\d+)[.,](?!000$)0+")
_AS_FLOAT = re.compile(r"-?\d+\.\d+(e\+\d\d?)?", re.A | re.I)
_FLAGS = {"true": "1", "false": "0", "1": "true", "0": "false"}


def key_of(text: str) -> str:
    """A key that is equal for names that differ only in case, blanks or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).translate(_INVISIBLE).casefold().split())


def value_key(text: str, match_case: bool = False) -> str:
    """A key that is equal for all spellings of one value. A code may be written 7 or 7.0."""
    key = " ".join(unicodedata.normalize("NFKC", text).translate(_INVISIBLE).split())
    if whole := _WHOLE.fullmatch(key):
        return whole[1]
    return key if match_case else key.casefold()


def is_missing(cell: str, among_numbers: bool = False) -> bool:
    key = key_of(cell)
    return key in _MISSING or (among_numbers and key in _NO_NUMBER)


def number_in(cell: str, mark: str) -> float | None:
    """A cell's number, with `mark` (point or comma) as decimal mark. 12% is 0.12; (5) is -5."""
    text = key_of(cell).translate(_DECORATION).strip().removeprefix("'")
    if text[:1] == "(" and text[-1] == ")":
        text = f"-{text[1:-1]}"
    if text.lstrip("+-") in ("inf", "infinity"):
        return math.inf
    found = _GRAMMARS[mark].fullmatch(text) if len(text) <= _LONGEST_NUMBER else None
    if not found or not (found[2] or found[3]):
        return None
    sign, whole, fraction, exponent, percent = found.groups("")
    value = float(f"{sign}{re.sub(r'[^0-9]', '', whole)}.{fraction}{exponent}")
    return value / 100 if percent else value


def numbers_among(words: Iterable[str]) -> list[float]:
    """The numbers that some words are, such as the -999 in `missing_words`."""
    return [value for word in words if (value := number_in(word, "point")) is not None]


def is_number(cell: str) -> bool:
    return any(number_in(cell, mark) is not None for mark in _GRAMMARS)


def marks_for(cell: str) -> list[str]:
    """The decimal marks with which a cell is a number."""
    return [mark for mark in _GRAMMARS if number_in(cell, mark) is not None]


def distinct(values: Array) -> tuple[list[str], Array]:
    """The different texts in order of appearance, and each value's index among them."""
    seen: dict[str, int] = {}
    codes = np.array([seen.setdefault(value, len(seen)) for value in values.tolist()], np.intp)
    return list(seen), codes


def spellings(
    texts: Iterable[str], counts: Iterable[int], match_case: bool = False
) -> dict[str, str]:
    """For each `value_key`, its commonest spelling."""
    ranked = Counter(dict(sorted(zip(texts, counts, strict=True)))).most_common()
    return {value_key(text, match_case): text for text, _ in reversed(ranked)}


class Lookup:
    """Finds a value among those of training, however a later file spells it."""

    def __init__(self, known: Mapping[str, int], match_case: bool = False) -> None:
        self._known, self._match_case = known, match_case

    def __call__(self, text: str) -> int | None:
        if text in self._known:
            return self._known[text]
        key = value_key(text, self._match_case)
        if key not in self._by_key and _AS_FLOAT.fullmatch(key) and float(key).is_integer():
            key = f"{float(key):.0f}"  # as numpy.savetxt writes a code
        found = self._by_key.get(key, self._by_digits.get(key.lstrip("0")))
        is_flag = found is None and key in _FLAGS and self._by_key.keys() <= _FLAGS.keys()
        return self._by_key.get(_FLAGS[key]) if is_flag else found

    @cached_property
    def _by_key(self) -> dict[str, int]:
        pairs = reversed(list(self._known.items()))
        return {value_key(text, self._match_case): at for text, at in pairs}

    @cached_property
    def _by_digits(self) -> dict[str, int]:
        """A spreadsheet drops the leading zeros of a code, as in 01234."""
        codes = [(key.lstrip("0"), at) for key, at in self._by_key.items() if key.isdecimal()]
        counts = Counter(digits for digits, _ in codes)
        return {digits: at for digits, at in codes if digits and counts[digits] == 1}
