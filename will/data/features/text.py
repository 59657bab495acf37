"""Free text, as a bag of words and n-grams with TF-IDF weights."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import blake2b
from itertools import pairwise
from typing import Any, Self

import numpy as np

from will.base.arrays import Array
from will.base.log import Notices
from will.data.cells import key_of
from will.data.features.base import Feature, Kind
from will.data.storage import allocate
from will.data.stored import require
from will.data.table import Column
from will.data.wording import counted
from will.ops.registry import register

# Thai, Lao, Tibetan, Burmese, Khmer, kana and Chinese put no spaces between words.
_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
_MARKS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0981-\u0dff"  # not in \w
_LETTER = rf"(?:[^\W_{_UNSPACED}]|[{_MARKS}])"
_WORD = re.compile(rf"{_LETTER}+(?:['\u2019]{_LETTER}+)*|[^\s_,.;:\"'()-]")
_UNSPACED_LETTER = re.compile(f"[{_UNSPACED}]")
_MOST_TERMS = 30_000
_MOST_TERMS_IN_A_ROW = 8192
_MOST_TEXTS_COUNTED = 30_000
_MOST_HASHES_KEPT = 1 << 18
_BLANK_DIGEST = blake2b(digest_size=8)
_LENGTH = 0.04
"""Of a row's weights. Text has so many vectors that, at the other columns' pace, a net would learn
its rows by heart within an epoch. Stored models depend on this number."""
_SHORT = 6
"""Texts of fewer words, such as names, are also cut into runs of letters."""


def word_count(text: str) -> float:
    """In a script without spaces, about two characters make a word."""
    return len(text.split()) + len(_UNSPACED_LETTER.findall(text)) / 2


def terms_of(text: str, by_letters: bool) -> list[str]:
    """Words and pairs of words. In a script without spaces, each character is a word."""
    words = _WORD.findall(key_of(text))
    terms = [*words, *(f"{first} {second}" for first, second in pairwise(words))]
    for word in (f"<{word}>" for word in words if by_letters and len(word) > 1):
        terms += [f"_{word[at : at + n]}" for n in (2, 3, 4) for at in range(len(word) - n + 1)]
    return terms


def hash_of(term: str) -> str:
    """With 64 bits, no other term will match by chance. Stored models depend on this function."""
    digest = _BLANK_DIGEST.copy()  # quicker than making one
    digest.update(term.encode("utf-8", "surrogatepass"))
    return digest.hexdigest()


class _IdsByHash(dict[str, int | None]):
    """Remembers the id of each term that it is asked for, so that few are hashed twice."""

    def __init__(self, ids: dict[str, int]) -> None:
        self._ids = ids

    def __missing__(self, term: str) -> int | None:
        if len(self) >= _MOST_HASHES_KEPT:
            self.clear()
        found = self[term] = self._ids.get(hash_of(term))
        return found


@register("text")
@dataclass(frozen=True)
class Text(Feature):
    """A row has `slots` pairs of a term's id and its weight. A spare pair has the weight 0."""

    terms: tuple[str, ...] = ()
    """Those that occur in two rows or more."""
    rarities: tuple[float, ...] = ()
    """Each term's inverse document frequency."""
    slots: int = 1
    by_letters: bool = False
    hashed: bool = False
    """Whether `terms` holds the `hash_of` each."""

    def __post_init__(self) -> None:
        are_rarities = len(self.terms) == len(self.rarities) and min(self.rarities, default=1) > 0
        require(are_rarities and 0 < self.slots <= 1 << 16, "slots, and a rarity for each term")

    @classmethod
    def fit(cls, column: Column) -> Self:
        texts, codes = column.texts()
        codes = codes[codes >= 0]
        rows = [texts[at] for at in codes[:: 1 + len(codes) // _MOST_TEXTS_COUNTED]]
        by_letters = bool(np.mean([word_count(text) for text in rows]) < _SHORT)
        counts: Counter[str] = Counter()
        for text in rows:
            counts.update(set(terms_of(text, by_letters)))
        common = sorted((-count, term) for term, count in counts.items() if count > 1)
        terms = tuple(term for _, term in common[:_MOST_TERMS])
        rarities = 1 + np.log((1 + len(rows)) / (1 + np.array([counts[term] for term in terms])))
        known, some = set(terms), rows[:: 1 + len(rows) // 1000]
        lengths = [len(known.intersection(terms_of(text, by_letters))) for text in some]
        slots = int(np.clip(1.25 * np.quantile(lengths, 0.99), 8, _MOST_TERMS_IN_A_ROW))
        return cls(column.name, terms, tuple(rarities.round(3).tolist()), slots, by_letters)

    def input_names(self) -> list[str]:
        return [
            f"{self.column} {p} {at + 1}" for at in range(self.slots) for p in ("term", "weight")
        ]

    def kinds(self) -> list[Kind]:
        return [Kind.WORD] * self.width

    def resembles(self, cell: str) -> bool | None:
        return word_count(cell) > 1 or None

    def fingerprints(self, column: Column) -> tuple[Array, Array]:
        return super().fingerprints(column)[0], np.arange(len(column))  # never equal by chance

    @property
    def id_count(self) -> int:
        return len(self.terms)

    def describe(self) -> str:
        return f"{self.column} ({len(self.terms):,} terms)"

    def shareable(self, std: float) -> Self:
        if self.hashed:
            return self
        return replace(self, terms=tuple(map(hash_of, self.terms)), hashed=True)

    def made_up(self, count: int, std: float, random: np.random.Generator) -> Array:
        return random.choice(np.array([*self.terms, "unseen"], object), count)

    @cached_property
    def _id_of(self) -> Callable[[str], int | None]:
        return _IdsByHash(self._ids).__getitem__ if self.hashed else self._ids.get

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {term: at for at, term in enumerate(self.terms)}

    @cached_property
    def _rarities(self) -> Array:
        return np.array(self.rarities)

    def read(self, column: Column, notices: Notices) -> tuple[Any, Array]:
        """Of a text with too many terms, those with the largest weights are kept."""
        texts, codes = column.texts()
        bags = allocate((len(texts) + 1, self.slots, 2), np.float32)
        cut = 0
        for bag, text in zip(bags, texts, strict=False):
            counts = Counter(map(self._id_of, terms_of(text, self.by_letters)))
            del counts[None]
            ids = np.array(list(counts), int)
            weights = (1 + np.log(list(counts.values()))) * self._rarities[ids]
            cut += len(ids) > self.slots
            kept = np.argsort(-weights, kind="stable")[: self.slots]
            bag[: len(kept), 0] = ids[kept]
            bag[: len(kept), 1] = _LENGTH * weights[kept] / np.linalg.norm(weights[kept])
        if cut:
            notices.notice(
                f"{column.where} has {counted(cut, 'text')} far longer than is usual in training; "
                f"of those, the {self.slots:,} terms with the largest weights are read"
            )
        return (values[codes] for values in bags.reshape(len(bags), -1).T), codes < 0
