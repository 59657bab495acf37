"""Free text, as a bag of words and n-grams with TF-IDF weights."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import blake2b
from itertools import chain, pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from will.base.arrays import Array
from will.base.log import Notices
from will.data.cells import distinct, key_of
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
_FEW_ROWS = 100
_CHARACTERS_AT_ONCE = 1 << 18
_BLANK_DIGEST = blake2b(digest_size=8)
_LENGTH = 0.04
"""The norm of a row's weights. Text has so many vectors that, at the other columns' pace, a
net would overfit within an epoch. Stored models depend on this number."""
_SHORT, _LONG, _FEW_WORDS = 6, 200, 500_000
"""Names, and texts that are not long and have few words in all, also give runs of letters."""
_TERMS_FOR_A_LONG_TEXT, _FEWEST_TERMS = 8, 2000
"""A few long texts have so many rare terms that a net would overfit through those."""


def word_count(text: str) -> float:
    """The number of words. In a script without spaces, about two characters make one."""
    return len(text.split()) + len(_UNSPACED_LETTER.findall(text)) / 2


def is_unspaced(letter: str) -> bool:
    return bool(_UNSPACED_LETTER.match(letter))


class Bags(NamedTuple):
    """Which texts hold which terms, and how often. A text's terms follow each other, in order."""

    terms: list[str]
    owners: Array
    places: Array
    """Each entry's place in `terms`."""
    counts: Array


def bags_of(texts: Sequence[str], by_letters: bool) -> Bags:
    """Words and pairs of words. In a script without spaces, each character is a word."""
    split = [_WORD.findall(key_of(text)) for text in texts]
    words, codes = distinct(np.array(list(chain.from_iterable(split)), object))
    owners = np.arange(len(texts)).repeat(list(map(len, split)))
    follows = owners[1:] == owners[:-1]
    pairs, of_pairs = np.unique((codes[:-1] * len(words) + codes[1:])[follows], return_inverse=True)
    terms = words + [f"{words[at // len(words)]} {words[at % len(words)]}" for at in pairs.tolist()]
    found = [(owners, codes), (owners[1:][follows], len(words) + of_pairs)]
    if by_letters:
        of_words = list(map(_runs_of_letters, words))
        runs, of_runs = distinct(np.array(list(chain.from_iterable(of_words)), object))
        sizes = np.array(list(map(len, of_words)), int)
        own = sizes[codes]
        places = (sizes.cumsum()[codes] - own.cumsum()).repeat(own) + np.arange(own.sum())
        found.append((owners.repeat(own), len(terms) + of_runs[places]))
        terms += runs
    keys = np.concatenate([rows * len(terms) + places for rows, places in found])
    keys, firsts, counts = np.unique(keys, return_index=True, return_counts=True)
    owners, places = np.divmod(keys, max(len(terms), 1))
    order = np.argsort(owners * (firsts.max(initial=0) + 1) + firsts)
    return Bags(terms, owners[order], places[order], counts[order])


def _runs_of_letters(word: str) -> list[str]:
    word = f"<{word}>" if len(word) > 1 else ""
    return [f"_{word[at : at + n]}" for n in (2, 3, 4) for at in range(len(word) - n + 1)]


def _in_turn(texts: Sequence[str], by_letters: bool) -> Iterator[tuple[int, Bags]]:
    """Bags of a few texts at a time, to bound memory, each with its first text's place."""
    parts = np.cumsum([len(each) + 10 for each in texts]) // _CHARACTERS_AT_ONCE
    for start, stop in pairwise([0, *(np.flatnonzero(np.diff(parts)) + 1).tolist(), len(texts)]):
        yield start, bags_of(texts[start:stop], by_letters)


def hash_of(term: str) -> str:
    """A 64-bit hash, which no other term matches by chance. Stored models depend on it."""
    digest = _BLANK_DIGEST.copy()  # quicker than making one
    digest.update(term.encode("utf-8", "surrogatepass"))
    return digest.hexdigest()


@register("text")
@dataclass(frozen=True)
class Text(Feature):
    """A bag of words: `slots` pairs of a term's id and its weight. A spare pair weighs 0."""

    terms: tuple[str, ...] = ()
    """The terms that occur in two rows or more."""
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
        length = float(np.mean([word_count(text) for text in rows]))
        by_letters = length < _SHORT or (length < _LONG and length * len(codes) < _FEW_WORDS)
        most = max(_TERMS_FOR_A_LONG_TEXT * len(codes), _FEWEST_TERMS) if length >= _LONG else None
        counts: Counter[str] = Counter()
        for _, bags in _in_turn(rows, by_letters):
            counts.update(dict(zip(bags.terms, np.bincount(bags.places).tolist(), strict=True)))
        common = sorted((-count, term) for term, count in counts.items() if count > 1)
        terms = tuple(term for _, term in common[:most][:_MOST_TERMS])
        rarities = 1 + np.log((1 + len(rows)) / (1 + np.array([counts[term] for term in terms])))
        fitted = cls(column.name, terms, tuple(rarities.round(3).tolist()), 1, by_letters)
        bags = bags_of(some := rows[:: 1 + len(rows) // 1000], by_letters)
        lengths = np.bincount(bags.owners[fitted._ids_of(bags) >= 0], minlength=len(some))
        slots = np.clip(1.25 * np.quantile(lengths, 0.99), 8, _MOST_TERMS_IN_A_ROW)
        return replace(fitted, slots=int(slots))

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

    def _ids_of(self, bags: Bags) -> Array:
        """Each entry's term id; -1 for an unknown term."""
        terms = map(hash_of, bags.terms) if self.hashed else bags.terms
        return np.array([self._ids.get(term, -1) for term in terms], int)[bags.places]

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {term: at for at, term in enumerate(self.terms)}

    @cached_property
    def _rarities(self) -> Array:
        return np.array(self.rarities)

    def read(self, column: Column, notices: Notices) -> tuple[Any, Array]:
        """Encodes the texts. One with too many terms keeps those with the largest weights."""
        texts, codes = column.texts()
        rows, cut = allocate((len(texts) + 1, self.slots, 2), np.float32), 0
        for start, bags in _in_turn(texts, self.by_letters):
            ids = self._ids_of(bags)
            owners, counts, ids = (each[ids >= 0] for each in (bags.owners, bags.counts, ids))
            weights = (1 + np.log(counts)) * self._rarities[ids]
            order = np.lexsort((-weights, owners))
            ids, weights = ids[order], weights[order]
            slots = np.arange(len(owners)) - owners.searchsorted(owners)
            cut += int(np.count_nonzero(slots == self.slots))
            owners, slots, ids, weights = (
                a[slots < self.slots] for a in (owners, slots, ids, weights)
            )
            rows[start + owners, slots, 0] = ids
            norms = np.sqrt(np.bincount(owners, weights**2))[owners]
            rows[start + owners, slots, 1] = _LENGTH * weights / norms
        if cut:
            notices.notice(
                f"{column.where} has {counted(cut, 'text')} far longer than is usual in training; "
                f"of those, the {self.slots:,} terms with the largest weights are read"
            )
        by_input = rows.reshape(len(rows), -1).T
        if len(codes) <= _FEW_ROWS:  # for which a loop over the inputs would take longest
            return by_input[:, codes], codes < 0
        return (values[codes] for values in by_input), codes < 0
