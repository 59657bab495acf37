"""A table's rows as its file has them, so that a report can show the worst ones."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from will.base.arrays import Array

MOST_CELLS = 5_000_000
"""A larger table's text is not kept in memory while it trains."""


@dataclass(frozen=True)
class WrittenRows:
    columns: list[str]
    read: Callable[[int], list[str]]
    rows: Array
    """For each sample, what `read` takes."""

    def of(self, sample: int) -> list[str]:
        return self.read(int(self.rows[sample]))

    def subset(self, samples: Array) -> WrittenRows:
        return replace(self, rows=self.rows[samples])
