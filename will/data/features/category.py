"""Categories: as ids into an embedding, or one-hot."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from will.base.arrays import Array
from will.base.log import Notices
from will.data.cells import MISSING_SPELLINGS, Lookup, value_key
from will.data.features.base import Feature, Kind
from will.data.features.disguise import FEWEST_ROWS
from will.data.features.symbols import Graph, Symbol, looked_up
from will.data.stored import require
from will.data.table import Column
from will.data.wording import listed, quoted
from will.ops.registry import register

_MISSING, _UNNAMED = "", "<rare {}>"
_MOST_CATEGORIES = 100_000


def fewest_rows(rows: int) -> int:
    """The fewest training rows that a value needs, not to count as rare."""
    return 1 if rows < FEWEST_ROWS else 2 if rows < 200 else 3


@register("category")
@dataclass(frozen=True)
class Category(Feature):
    """A category's id. 0 serves all rare and unseen values, and a gap is a value like any other.

    One-hot, a value that a single row has keeps its input but loses its name, so nothing fits it.
    """

    categories: tuple[str, ...] = ()
    """The categories, each in its commonest spelling."""
    spellings: dict[str, int] = field(default_factory=dict)
    """The other spellings that training saw, with their categories' places."""
    one_hot: bool = False

    raw_dtype = np.str_

    def __post_init__(self) -> None:
        require(set(self.spellings.values()) <= set(range(len(self.categories))), "categories")

    @classmethod
    def fit(cls, column: Column, one_hot: bool = False) -> Self:
        texts, codes = column.texts()
        rows = list(zip([_MISSING, *texts], np.bincount(codes + 1).tolist(), strict=False))
        spelt: dict[str, list[str]] = {}
        counts: Counter[str] = Counter()
        for text, count in sorted(rows[one_hot:], key=lambda row: (-row[1], row[0])):
            spelt.setdefault(key := value_key(text, column.match_case), []).append(text)
            counts[key] += count
        if one_hot:
            least = min(fewest_rows(len(codes)), 2)
            keys = enumerate(sorted(spelt), 1)
            kept = [spelt[k] if counts[k] >= least else [_UNNAMED.format(n)] for n, k in keys]
        else:
            common = counts.most_common(_MOST_CATEGORIES)
            kept = [spelt[key] for key, count in sorted(common) if count >= fewest_rows(len(codes))]
        others = {text: at for at, each in enumerate(kept) for text in each[1:]}
        return cls(column.name, tuple(each[0] for each in kept), others, one_hot)

    def input_names(self) -> list[str]:
        name = self.column
        return [f"{name}={each}" for each in self.categories] if self.one_hot else [name]

    def kinds(self) -> list[Kind]:
        return [Kind.PLAIN] * self.width if self.one_hot else [Kind.CATEGORY]

    @property
    def id_count(self) -> int:
        return 0 if self.one_hot else 1 + len(self.categories)

    def describe(self) -> str:
        merged = [(self.categories[at], text) for text, at in self.spellings.items()][:1]
        such_as = "".join(f"; merges such as {quoted(a)} = {quoted(b)}" for a, b in merged)
        return f"{self.column} ({len(self.categories):,}{such_as})"

    def resembles(self, cell: str) -> bool | None:
        return value_key(cell) in self._by_key

    def read(self, column: Column, notices: Notices) -> tuple[list[Array], Array]:
        """Gives an id for each row, even if it is one-hot. `Row` expands those."""
        texts, codes = column.texts()
        ids = [at or 0 for at in map(Lookup(self._ids, column.match_case), [*texts, _MISSING])]
        if self.one_hot and (unknown := [t for t, at in zip(texts, ids, strict=False) if not at]):
            some_rare = any(n == _UNNAMED.format(at) for at, n in enumerate(self.categories, 1))
            (notices.notice if some_rare else notices.warn)(
                f"{column.where} has values that training never saw{' twice' * some_rare}, "
                f"which count as none of its categories: {listed(map(quoted, unknown))}"
            )
        return [np.array(ids)[codes]], codes < 0

    def made_up(self, count: int, std: float, random: np.random.Generator) -> Array:
        return random.choice(np.array([*self.categories, "unseen"], object), count)

    def to_onnx(self, add: Graph, raw: str) -> list[Symbol]:
        missing = dict.fromkeys(MISSING_SPELLINGS, self._ids.get(_MISSING, 0))
        floats = {f"{key}.0": at for key, at in self._by_key.items() if key.isdecimal()}
        ids = looked_up(add, raw, missing | floats | self._by_key | self._ids, 0)
        return [(ids == np.arange(1, self.width + 1)).astype(float) if self.one_hot else ids]

    @cached_property
    def _ids(self) -> dict[str, int]:
        places = {text: at for at, text in enumerate(self.categories)} | self.spellings
        return {text: at + 1 for text, at in places.items()}

    @cached_property
    def _by_key(self) -> dict[str, int]:
        return {value_key(text): at for text, at in self._ids.items()}
