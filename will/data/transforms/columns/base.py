"""What all types of column have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from will.base.arrays import Array
from will.base.log import Notices
from will.data.transform import Graph
from will.data.transforms.columns.symbols import Symbol


class Cells(Protocol):
    """One column of a table, whatever kind of file holds it."""

    @property
    def name(self) -> str: ...

    @property
    def where(self) -> str:
        """The file and the column, for a message."""

    @property
    def match_case(self) -> bool:
        """Whether texts that differ only in case are different categories."""

    def holds_numbers(self) -> bool: ...

    def numbers(self, remedy: str | None) -> Array:
        """NaN where a cell is missing. `remedy` ends the error for a cell that is not a number.

        With None, such a cell is NaN as well.
        """

    def texts(self) -> tuple[list[str], Array]:
        """The distinct texts, and each cell's index among them; -1 where it is missing."""


class Kind(IntEnum):
    """What an input is to `column_embedding`. A row holds the kinds in this order."""

    RANK = 0
    CATEGORY = 1
    WORD = 2
    PLAIN = 3


@dataclass(frozen=True)
class Column(ABC):
    name: str

    type: ClassVar[str]
    """Its word in `column_types`, in messages and in a checkpoint."""
    raw_dtype: ClassVar[Any] = np.float64
    """Of its input in an exported graph."""

    @abstractmethod
    def inputs(self) -> list[tuple[str, Kind]]:
        """The name and the kind of each input that it gives."""

    @property
    def width(self) -> int:
        return len(self.inputs())

    @property
    def id_count(self) -> int:
        """How many ids its inputs choose from. They count from 0."""
        return 0

    def describe(self) -> str:
        return self.name

    def shareable(self, std: float) -> Self:
        """Without what would give a training row away. `std` is its input's, or 0 if unknown."""
        return self

    @abstractmethod
    def apply(self, cells: Cells, notices: Notices) -> tuple[Any, Array]:
        """An array over the rows for each of its inputs, and which rows lack a value."""

    @abstractmethod
    def to_onnx(self, add: Graph, raw: str) -> list[Symbol]:
        """Its inputs as (N, n) values, side by side. `raw` has the shape (N, 1)."""

    @abstractmethod
    def to_json(self) -> dict[str, Any]: ...

    @classmethod
    @abstractmethod
    def from_json(cls, stored: Any) -> Self: ...
