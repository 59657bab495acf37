"""What all features share. Each is a frozen dataclass, whose fields a checkpoint stores."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from will.base.arrays import Array
from will.base.log import Notices
from will.config.option import option
from will.data import fingerprints
from will.data.context import Context
from will.data.features.symbols import Graph, Symbol
from will.data.media.files import Files
from will.data.options import DataOptions
from will.data.ports import InputPort
from will.data.table import Column, Table
from will.errors import InputError
from will.ops.registry import Choice, chosen_by


@dataclass(frozen=True)
class BaseFeature(Choice):
    column: str

    chooser = chosen_by("feature", option(None, "The type of an input's columns.", kind=str))

    @classmethod
    def misdeclarations(cls) -> Iterator[str]:
        if "__dataclass_fields__" not in vars(cls):
            yield "put @dataclass(frozen=True) above it, so that checkpoints can store its fields"
        if not cls.overrides("encode"):
            yield "it needs a method encode(self, column)"

    def describe(self) -> str:
        return self.column

    def shareable(self, std: float) -> Self:
        """A copy that gives no training row away. `std` is its input's, or 0 if unknown."""
        return self

    def resembles(self, cell: str) -> bool | None:
        """Whether a cell is like those of training; None if nothing tells."""
        return None


class Kind(IntEnum):
    """What an input is to `column_embedding`. A row holds the kinds in this order."""

    RANK = 0
    CATEGORY = 1
    WORD = 2
    PLAIN = 3


@dataclass(frozen=True)
class Feature(BaseFeature):
    """Turns each cell of a column into a few numbers. Several columns share one input.

    Derive from this, and define `encode`, to add a type of column.
    """

    raw_dtype: ClassVar[Any] = np.float64
    """The dtype of its input in an exported graph."""

    @classmethod
    def fit(cls, column: Column) -> Self:
        """Makes the feature from the training rows."""
        return cls(column.name)

    def input_names(self) -> Sequence[str]:
        """A name for each number that a cell becomes."""
        return [self.column]

    def encode(self, column: Column) -> Any:
        """For each of `input_names`, an array with a value for each row."""
        raise NotImplementedError

    def read(self, column: Column, notices: Notices) -> tuple[Any, Array]:
        """The result of `encode`, and the rows that lack a value. It may warn of odd cells."""
        inputs = [np.asarray(each, float) for each in self.encode(column)]
        if [each.shape for each in inputs] != [(len(column),)] * self.width:
            raise InputError(
                f"{column.where}: {type(self).__name__}.encode must give {self.width} arrays, one "
                f"for each of its input_names, with a number for each of the {len(column):,} rows"
            )
        if not (is_finite := np.isfinite(inputs).all(axis=0)).all():
            place = column.place(int(is_finite.argmin()))
            raise InputError(f"{place}: {type(self).__name__}.encode gave NaN or infinity")
        return inputs, np.zeros(len(column), bool)

    def kinds(self) -> Sequence[Kind]:
        return [Kind.PLAIN] * self.width

    @cached_property
    def width(self) -> int:
        return len(self.input_names())

    @property
    def id_count(self) -> int:
        """How many ids its inputs choose from. They count from 0."""
        return 0

    def fingerprints(self, column: Column) -> tuple[Array, Array]:
        """Each cell's hash, however it is spelt; and values that show how often cells match."""
        own = fingerprints.of_cells(*column.texts(), column.match_case)
        return own, own

    def made_up(self, count: int, std: float, random: np.random.Generator) -> Array | None:
        """Cells like those of training, as a raw graph takes them. None if it cannot tell."""
        return None

    def to_onnx(self, add: Graph, raw: str) -> list[Symbol]:
        """Adds the nodes from `raw`, (N, 1), to the feature's inputs, each (N, n)."""
        raise InputError(
            f"onnx_input = raw cannot hold the {self.name} column {self.column!r}, as ONNX cannot "
            "encode it as will does; export without it, or train with ignore_columns = "
            f"{self.column}"
        )


@dataclass(frozen=True)
class Unknown(Feature):
    """A plugin's feature in a checkpoint, which is read before any plugin is."""

    type: str = ""
    fields: dict[str, Any] = dataclasses.field(default_factory=dict)


@dataclass(frozen=True)
class Source:
    """One column, on its way to one input."""

    table: Table
    column: Column
    port: InputPort
    context: Context
    files: Files | None
    """The files that the column names, if it holds paths."""

    @property
    def options(self) -> DataOptions:
        return self.context.options.of_input(self.port.name)


class Encoded(NamedTuple):
    x: Array
    counts: Array | None = None
    """Each sample's number of windows, if `x` holds windows."""
    weights: Array | None = None
    """Each window's weight in its sample's prediction, unless they are equal."""
    tilings: Array | None = None
    """Where each sample's tiles lie, if the windows are tiles."""
    wholes: Array | None = None
    """Each tiled image as a whole, to find copies by. A first tile may be blank."""


@dataclass(frozen=True)
class SampleFeature(BaseFeature):
    """Turns each cell into a whole sample, so its column has an input to itself."""

    def fitted(self, source: Source, is_training: bool) -> Self:
        """A copy with whatever it lacks for this data. Only training data may decide that."""
        return self

    def encode(self, source: Source) -> Encoded:
        """A sample for each of the files or distinct texts, or else for each row."""
        raise NotImplementedError

    def metadata(self) -> dict[str, Any]:
        """What an exported graph's user needs, to encode the samples outside it."""
        return {}
