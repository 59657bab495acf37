"""Categories, as ids into an embedding."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from will.base.arrays import Array
from will.base.log import Notices
from will.data.cells import MISSING_SPELLINGS, Lookup, value_key
from will.data.transform import Graph
from will.data.transforms.columns.base import Cells, Column, Kind
from will.data.transforms.columns.disguise import FEWEST_ROWS
from will.data.transforms.columns.symbols import Symbol, looked_up
from will.data.transforms.stored import read_list, read_names, read_record, read_text, require_keys
from will.data.wording import quoted

MISSING = ""
_MOST_CATEGORIES = 100_000


def fewest_rows(rows: int) -> int:
    """A value in fewer training rows than this is rare."""
    return 1 if rows < FEWEST_ROWS else 2 if rows < 200 else 3


@dataclass(frozen=True)
class CategoryColumn(Column):
    """Id 0 serves all rare and unseen values. A missing cell is a value like any other."""

    categories: tuple[tuple[str, ...], ...]
    """From id 1 on, the spellings that training saw of each, the commonest first."""

    type = "category"
    raw_dtype = np.str_

    @classmethod
    def fit(cls, name: str, texts: list[str], codes: Array, match_case: bool = False) -> Self:
        seen = Counter(dict(zip([MISSING, *texts], np.bincount(codes + 1).tolist(), strict=False)))
        spellings: dict[str, list[str]] = {}
        counts: Counter[str] = Counter()
        for text, count in sorted(seen.items(), key=lambda item: (-item[1], item[0])):
            spellings.setdefault(key := value_key(text, match_case), []).append(text)
            counts[key] += count
        least = fewest_rows(len(codes))
        kept = [key for key, count in counts.most_common(_MOST_CATEGORIES) if count >= least]
        return cls(name, tuple(tuple(spellings[key]) for key in sorted(kept)))

    def inputs(self) -> list[tuple[str, Kind]]:
        return [(self.name, Kind.CATEGORY)]

    @property
    def id_count(self) -> int:
        return 1 + len(self.categories)

    def describe(self) -> str:
        merged = next((each for each in self.categories if len(each) > 1), None)
        such_as = f"; merges such as {quoted(merged[0])} = {quoted(merged[1])}" if merged else ""
        return f"{self.name} ({len(self.categories):,}{such_as})"

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {text: at for at, each in enumerate(self.categories, 1) for text in each}

    @cached_property
    def _ids_by_key(self) -> dict[str, int]:
        return {value_key(text): at for text, at in self._ids.items()}

    def apply(self, cells: Cells, notices: Notices) -> tuple[list[Array], Array]:
        texts, codes = cells.texts()
        ids = [at or 0 for at in map(Lookup(self._ids, cells.match_case), [*texts, MISSING])]
        return [np.array(ids)[codes]], codes < 0

    def to_onnx(self, add: Graph, raw: str) -> list[Symbol]:
        missing = dict.fromkeys(MISSING_SPELLINGS, self._ids.get(MISSING, 0))
        floats = {f"{key}.0": at for key, at in self._ids_by_key.items() if key.isdecimal()}
        return [looked_up(add, raw, missing | floats | self._ids_by_key | self._ids, 0)]

    def to_json(self) -> dict[str, Any]:
        categories = [list(each) for each in self.categories] or None
        return {"type": self.type, "name": self.name, "categories": categories}

    @classmethod
    def from_json(cls, stored: Any) -> Self:
        readers = {"type": read_text, "name": read_text}
        record = read_record(stored, readers | {"categories": lambda c: read_list(c, read_names)})
        require_keys(record, readers)
        return cls(record["name"], record.get("categories", ()))
