"""Tables with typed cells: DataFrames, dicts and Arrow batches. Each reads as its CSV would."""

import datetime
import decimal
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from will.data.cells import key_of
from will.data.read.grids.grid import Grid
from will.data.read.grids.pieces import (
    CELLS_IN_A_CHUNK,
    CellStore,
    Number,
    Piece,
    numbers_piece,
    pieces_of,
    spelt,
)
from will.data.wording import quoted
from will.errors import InputError


def is_frame(data: Any) -> bool:
    """A table of pandas, Polars or Arrow; a dict of columns or of one row; a list of dicts."""
    if isinstance(data, list | tuple):
        return bool(data) and all(isinstance(row, Mapping) for row in data)
    return isinstance(data, Mapping) or hasattr(data, "columns")


def frame_grid(name: str, data: Any, whole: Container[str]) -> Grid:
    """A frame as a grid. Records and vectors become several columns, unless named in `whole`."""
    given = zip(*frame_columns(name, data), strict=True)
    pairs = [each for pair in given for each in _flattened(name, *pair, whole)]
    names, columns = [title for title, _ in pairs], [column for _, column in pairs]
    lengths = set(map(len, columns))
    if len(lengths) > 1:
        raise InputError(
            f"{name}: its columns differ in length, from {min(lengths)} to {max(lengths)}"
        )
    if not (rows := max(lengths, default=0)):
        raise InputError(f"{name}: there are no samples")
    unnamed = names == list(range(len(names)))  # as pandas numbers the columns of a bare array
    header = None if unnamed else [str(each).strip() for each in names]
    cells = CellStore(list(map(_pieces, columns)), rows)
    return Grid(name, None, header, cells, np.arange(1, rows + 1), [])


def cell_text(value: Any) -> str:
    """A value's text, as a CSV would have it."""
    if isinstance(value, str):
        return str(value)
    if isinstance(value, bool | np.bool_):
        return str(bool(value))
    if isinstance(value, datetime.timedelta | np.timedelta64):
        value = np.timedelta64(value) / np.timedelta64(1, "s")
    if isinstance(value, int | float | np.integer | np.floating | decimal.Decimal):
        return Number(text) if (text := spelt(value)) else ""
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]").item()
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return ""
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, set | frozenset):
        return str(sorted(map(cell_text, value)))
    return str(value.tolist() if isinstance(value, np.ndarray) else value)


def frame_columns(name: str, data: Any) -> tuple[list[Any], list[Any]]:
    if isinstance(data, Mapping):
        if not all(hasattr(v, "__len__") and not isinstance(v, str | bytes) for v in data.values()):
            return frame_columns(name, [data])
        return list(data), list(data.values())
    if isinstance(data, Sequence):
        names = list(dict.fromkeys(key for row in data for key in row))
        return names, [[row.get(key) for row in data] for key in names]
    if hasattr(data, "column_names"):  # Arrow
        return list(data.column_names), list(data.columns)
    if not hasattr(data, "iloc"):  # Polars
        return list(data.columns), [data[key] for key in data.columns]
    levels = [key for key in data.index.names if key is not None and key not in data.columns]
    columns = [data.index.get_level_values(key) for key in levels]
    columns += [column for _, column in data.items()]
    return [*levels, *data.columns], columns


def _flattened(
    file: str, name: Any, column: Any, whole: Container[str]
) -> Iterator[tuple[Any, Any]]:
    is_plain = (
        getattr(getattr(column, "dtype", None), "kind", "O") != "O" or key_of(str(name)) in whole
    )
    start = [] if is_plain else _listed(_part_of(column, 0, 100))
    first = next((each for each in start if _is_nested(each) and len(each)), None)
    if isinstance(first, Mapping):
        cells: list[Any] = [each if isinstance(each, Mapping) else {} for each in _listed(column)]
        for key in dict.fromkeys(key for each in cells for key in each):
            yield from _flattened(file, f"{name}.{key}", [each.get(key) for each in cells], whole)
    elif first is not None and (kind := _kind(first)) in "iuf":
        cells = [each if _is_nested(each) else None for each in _listed(column)]
        sizes = sorted({np.size(each) for each in cells if each is not None})
        if sizes[1:] and kind == "f":
            raise InputError(
                f"{file}: the lists in the column {quoted(str(name))} have from {sizes[0]} to "
                f"{sizes[-1]} numbers; give them one length, or list it in ignore_columns"
            )
        if sizes[1:]:  # ids or tags
            yield name, column
            return
        gap = np.full(sizes[0], np.nan)
        values = np.array([gap if each is None else np.ravel(each) for each in cells], float)
        yield from ((f"{name}[{at}]", each) for at, each in enumerate(values.T))
    else:
        yield name, column


def _is_nested(cell: Any) -> bool:
    return isinstance(cell, Mapping | list | np.ndarray)


def _kind(cell: Any) -> str:
    try:
        return np.asarray(cell).dtype.kind
    except ValueError:  # lists of unequal lists
        return "O"


def _listed(column: Any) -> list[Any]:
    return column.to_pylist() if hasattr(column, "to_pylist") else list(column)


def _part_of(column: Any, start: int, count: int) -> Any:
    """Some rows of a column, by position. pandas slices slowly, so a short one stays whole."""
    if len(column) <= count and hasattr(column, "iloc"):
        return column
    return getattr(column, "iloc", column)[start : start + count]


def _pieces(column: Any) -> list[Piece]:
    pieces: list[Piece] = []
    step = CELLS_IN_A_CHUNK // 4
    for start in range(0, len(column), step):
        part = _part_of(column, start, step)
        values = part if isinstance(part, list | tuple) else np.asarray(part)
        if (
            isinstance(values, np.ndarray)
            and values.dtype.kind == "f"
            and (np.abs(values) >= 2**53).any()
        ):
            values = _listed(part)  # beside a null, whole numbers have become floats
        if isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "iuf":
            pieces.append(numbers_piece(values))
        else:
            pieces += pieces_of(
                value if type(value) is str else cell_text(value) for value in values
            )
    return pieces
