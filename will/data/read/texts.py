"""Texts that are no table: one in each file, or one on each line."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from will.base.files import decode, read_bytes
from will.data.cells import key_of
from will.data.read.grids.columns import table_of
from will.data.read.grids.expected import Expected
from will.data.read.grids.grid import Grid
from will.data.read.grids.layout import ROWS_JUDGED
from will.data.read.grids.pieces import CELLS_IN_A_CHUNK, CellStore, pieces_of
from will.data.read.grids.records import Style
from will.data.read.grids.styles import Trial
from will.data.read.request import Request
from will.data.table import Table

_FILES_IN_A_PIECE = CELLS_IN_A_CHUNK >> 8


def table_of_texts(name: str, paths: list[str], request: Request) -> Table:
    pieces = []
    for at in range(0, len(paths), _FILES_IN_A_PIECE):
        files = map(Path, paths[at : at + _FILES_IN_A_PIECE])
        pieces += pieces_of(decode(read_bytes(file), str(file)) for file in files)
    grid = _grid(name, CellStore([pieces], len(paths)), range(len(paths)), request)
    table = table_of(replace(grid, of_files=True), Expected(request), grid.names)
    return replace(table, paths=np.array(paths, object), lines=None)


def are_lines(path: Path, start: str, expected: Expected) -> bool:
    """Whether it has a text on each line, and is no table. In prose, a blank follows a comma."""
    if expected.delimiter or expected.header or ".csv" in path.suffixes or ".tsv" in path.suffixes:
        return False
    lines, names = start.splitlines(keepends=True)[:ROWS_JUDGED], set(map(key_of, expected.inputs))
    for delimiter in ",;\t|":
        trial = Trial(Style(delimiter), lines, is_whole=False)
        is_prose = all(each.count(delimiter) == each.count(f"{delimiter} ") for each in lines)
        is_named = trial.rows and set(map(key_of, trial.rows[0])) & (names or {"text"})
        if is_named or (trial.is_table and len(trial.rows) > 1 and not is_prose):
            return False
    return True


def line_chunks(name: str, blocks: Iterator[list[str]], request: Request) -> Iterator[Grid]:
    """Grids with a text on each line. An empty line keeps its place, unless no text follows."""
    start, lines = 1, list[str]()
    for block in blocks:
        lines += block
        if count := max((at for at, line in enumerate(lines, 1) if line.strip()), default=0):
            cells = CellStore([pieces_of(lines[:count])], count)
            yield _grid(name, cells, range(start, start := start + count), request)
            del lines[:count]


def _grid(name: str, cells: CellStore, lines: Sequence[int], request: Request) -> Grid:
    hints = request.hints
    title = hints.inputs[0] if hints.is_one_text and hints.inputs else "text"
    return Grid(name, None, [title], cells, np.array(lines), [], types=["text"])
