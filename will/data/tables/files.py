"""Opens a table's file, of whatever kind, as chunks of rows."""

from collections.abc import Iterator
from dataclasses import replace

from will.data.streams import Stream
from will.data.tables.arff import arff_chunks, is_arff
from will.data.tables.expected import Expected
from will.data.tables.frames import PARQUET, parquet_chunks
from will.data.tables.grid import Grid
from will.data.tables.sheets import is_workbook, sheet_chunks
from will.data.tables.text import text_chunks


def binary_chunks(stream: Stream, expected: Expected) -> Iterator[Grid] | None:
    """None unless it is a workbook or a Parquet file."""
    if stream.peek(len(PARQUET)) == PARQUET:
        return parquet_chunks(stream)
    return sheet_chunks(stream, expected) if is_workbook(stream) else None


def written_chunks(stream: Stream, encoding: str, expected: Expected) -> Iterator[Grid]:
    name, arff = str(stream.path), is_arff(stream.start_of_text(encoding))
    blocks = stream.blocks(encoding)
    for grid in arff_chunks(name, blocks) if arff else text_chunks(name, blocks, expected):
        yield replace(grid, encoding=encoding)
