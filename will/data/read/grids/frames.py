"""Tables whose cells have types: DataFrames, dicts and Parquet. Each reads as its CSV would."""

import datetime
import decimal
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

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
from will.data.read.streams import Malformed, Stream
from will.errors import InputError

PARQUET = b"PAR1\x15"
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")


def is_frame(data: Any) -> bool:
    """A table of pandas, Polars or Arrow; a dict of columns or of one row; a list of dicts."""
    if isinstance(data, list | tuple):
        return bool(data) and all(isinstance(row, Mapping) for row in data)
    return isinstance(data, Mapping) or hasattr(data, "columns")


def frame_grid(name: str, data: Any) -> Grid:
    names, columns = frame_columns(name, data)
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


def parquet_chunks(stream: Stream) -> Iterator[Grid]:
    try:
        import pyarrow.parquet
    except ImportError as error:
        raise Malformed(
            "this is a Parquet file, which needs pyarrow: pip install 'will-nn[parquet]'"
        ) from error
    rows = 0
    try:
        file = pyarrow.parquet.ParquetFile(stream.file, pre_buffer=False, buffer_size=1 << 20)
        names = [name for name in file.schema_arrow.names if not _UNNAMED_INDEX.fullmatch(name)]
        size = max(1, CELLS_IN_A_CHUNK // max(1, len(names)))
        for batch in file.iter_batches(size, columns=names, use_threads=False):
            if batch.num_rows:
                grid = frame_grid(str(stream.path), batch)
                grid.lines += rows
                rows += batch.num_rows
                yield grid
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise Malformed(
            f"this Parquet file cannot be read ({error}); save or copy it again"
        ) from error
    if not rows:
        raise Malformed("there are no samples")


def cell_text(value: Any) -> str:
    """As a CSV would have it."""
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
    columns += [data.iloc[:, at] for at in range(data.shape[1])]
    return [*levels, *data.columns], columns


def _pieces(column: Any) -> list[Piece]:
    pieces: list[Piece] = []
    step = CELLS_IN_A_CHUNK // 4
    for start in range(0, len(column), step):
        part = getattr(column, "iloc", column)[start : start + step]
        values = part if isinstance(part, list | tuple) else np.asarray(part)
        if isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "iuf":
            pieces.append(numbers_piece(values))
        else:
            pieces += pieces_of(
                value if type(value) is str else cell_text(value) for value in values
            )
    return pieces
