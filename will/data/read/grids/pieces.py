"""Holds a table's cells by column, in about as much memory as its file takes on disk."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from will.base.arrays import Array

JOINT = "\0"
CELLS_IN_A_CHUNK = 1 << 18
_TEXT = np.dtypes.StringDType()

Piece = str | np.ndarray[Any, Any]
"""Some cells of a column: their texts joined by `JOINT`, or numbers that never were text."""


class Number(str):
    """A cell that its file stores as a number, so that no decimal mark applies to it."""


def spelt(number: Any) -> str:
    return "" if number != number else str(number).removesuffix(".0")


def texts_in(piece: Piece) -> list[str]:
    return piece.split(JOINT) if isinstance(piece, str) else list(map(spelt, piece.tolist()))


def pieces_of(cells: Iterable[str]) -> list[Piece]:
    """Packs cells, of which some may be a `Number`, into pieces."""
    pieces: list[Piece] = []
    for kind, run in itertools.groupby(cells, type):
        if kind is not Number:
            pieces.append(JOINT.join(cell.replace(JOINT, "").strip() for cell in run))
        elif (
            max(map(len, numbers := list(run))) > 15
            and "".join(numbers).replace("-", "").isdecimal()
        ):
            pieces.append(JOINT.join(numbers))  # a float would round such ids
        else:
            pieces.append(np.array(numbers, float))
    return pieces


class EvenRows(Sequence[list[str]]):
    """Rows of one width in a single list, which is much quicker to make than a list for each."""

    def __init__(self, cells: list[str], width: int) -> None:
        self.cells, self.width = cells, width

    def __len__(self) -> int:
        return len(self.cells) // self.width

    def __getitem__(self, index: Any) -> Any:
        rows, width = range(len(self))[index], self.width
        if isinstance(rows, int):
            return self.cells[rows * width : (rows + 1) * width]
        assert rows.step == 1
        if len(rows) == len(self):
            return self
        return EvenRows(self.cells[rows.start * width : rows.stop * width], width)

    @classmethod
    def of(cls, rows: Sequence[Sequence[str]]) -> EvenRows | None:
        """The rows in one list; None if they differ in width, or have no cells."""
        if isinstance(rows, EvenRows):
            return rows if rows.cells else None
        if len(widths := set(map(len, rows))) != 1 or not (width := widths.pop()):
            return None
        return cls(list(itertools.chain.from_iterable(rows)), width)

    def column(self, at: int) -> list[str]:
        return self.cells[at :: self.width]


def _joined(cells: list[str]) -> str:
    """The cells as one piece, without blanks around them. Most columns have none at all."""
    text = JOINT.join(cells)
    return text if text.split(maxsplit=1) == [text] else JOINT.join(map(str.strip, cells))


@dataclass
class CellStore:
    """Indexed like an array of text: `cells[row, column]` or `cells[rows, column]`."""

    columns: list[list[Piece]]
    rows: int

    @classmethod
    def of_rows(cls, rows: Sequence[Sequence[str]], has_numbers: bool = False) -> CellStore:
        """Stores rows of equal length. With `has_numbers`, some cells may be a `Number`."""
        even = EvenRows.of(rows)
        assert even or not any(rows)
        columns = map(even.column, range(even.width)) if even else ()
        return cls([pieces_of(c) if has_numbers else [_joined(c)] for c in columns], len(rows))

    @classmethod
    def joined(cls, stores: Sequence[CellStore]) -> CellStore:
        columns = zip(*(store.columns for store in stores), strict=True)
        return cls([list(itertools.chain(*parts)) for parts in columns], sum(map(len, stores)))

    def __len__(self) -> int:
        return self.rows

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, len(self.columns)

    def __getitem__(self, index: tuple[Any, int]) -> Any:
        rows, column = index
        if isinstance(rows, int | np.integer):
            return self._cell(int(rows), column)
        return np.concatenate([np.array(texts_in(p), _TEXT) for p in self.columns[column]])[rows]

    def without(self, rows: Iterable[int]) -> CellStore:
        is_kept = np.ones(self.rows, bool)
        is_kept[list(rows)] = False
        return CellStore(
            [list(_kept(pieces, is_kept)) for pieces in self.columns], int(is_kept.sum())
        )

    def row(self, row: int) -> list[str]:
        return [self._cell(row, column) for column in range(len(self.columns))]

    def is_blank(self, column: int) -> bool:
        return not any(
            piece.strip(JOINT) if isinstance(piece, str) else not np.isnan(piece).all()
            for piece in self.columns[column]
        )

    def _cell(self, row: int, column: int) -> str:
        if column not in self._starts:
            sizes = (
                piece.count(JOINT) + 1 if isinstance(piece, str) else len(piece)
                for piece in self.columns[column]
            )
            self._starts[column] = [0, *itertools.accumulate(sizes)]
        at = bisect.bisect_right(self._starts[column], row) - 1
        piece, row = self.columns[column][at], row - self._starts[column][at]
        if isinstance(piece, str):  # `split` would make a string of every earlier cell
            start = piece.replace(JOINT, " ", row - 1).index(JOINT) + 1 if row else 0
            return piece[start:].partition(JOINT)[0]
        return spelt(piece[row].item())

    @cached_property
    def _starts(self) -> dict[int, list[int]]:
        """The first row of each piece, for the columns that were asked for."""
        return {}


def _kept(pieces: list[Piece], is_kept: Array) -> Iterator[Piece]:
    for piece in pieces:
        cells = piece.split(JOINT) if isinstance(piece, str) else piece
        own, is_kept = is_kept[: len(cells)], is_kept[len(cells) :]
        if own.any():
            yield (
                JOINT.join(itertools.compress(cells, own)) if isinstance(piece, str) else piece[own]
            )


def numbers_piece(values: Array) -> Piece:
    """Numbers as a piece. A float32 of 0.1 is taken as the 0.1 that a CSV would have."""
    if values.dtype.kind == "f" and values.dtype.itemsize < 8:
        return values.astype(str).astype(float)
    return values
