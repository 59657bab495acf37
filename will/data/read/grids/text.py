"""Delimited text, however a spreadsheet or a script saved it."""

import io
import itertools
import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from will.data.read.grids.expected import Expected
from will.data.read.grids.grid import BLANKS, Grid, whole
from will.data.read.grids.layout import ROWS_JUDGED, grids_of
from will.data.read.grids.pieces import CellStore
from will.data.read.grids.records import records
from will.data.read.grids.styles import style_of
from will.data.read.request import Request
from will.data.read.streams import blocks_of_lines
from will.errors import InputError

_SEP_LINE = re.compile(r'"?sep=([^"\n])"?[ \t,;]*\n', re.I)
_CONTENT = re.compile(r"[^\s,;]")


def text_chunks(name: str, blocks: Iterator[list[str]], expected: Expected) -> Iterator[Grid]:
    first: list[str] = []
    for block in blocks:
        first += block
        if len(first) > ROWS_JUDGED:
            break
    if declared := first and _SEP_LINE.match(first[0]):
        first[0] = "\n"
    if not any(map(str.strip, first)):
        raise InputError(f"{name}: there are no samples")
    sample = first[: 10 * ROWS_JUDGED]
    is_whole = len(first) <= ROWS_JUDGED
    trial = style_of(name, sample, is_whole, declared[1] if declared else None, expected)
    remarks: list[str] = []
    rows = records(name, itertools.chain([first], blocks), trial.style, trial.width, remarks)
    for grid in grids_of(
        name, rows, expected, remarks, has_comments=trial.style.delimiter == BLANKS
    ):
        yield replace(grid, delimiter=trial.style.delimiter)


def grid_for(name: str, text: str, request: Request, may_have_header: bool = True) -> Grid:
    """The grid of a list of images or of labels."""
    expected = Expected(request, as_trained=False, may_have_header=may_have_header)
    return whole(text_chunks(name, blocks_of_lines(io.StringIO(text)), expected))


def content_lines(text: str) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(text.split("\n"), 1):
        if _CONTENT.search(line) and not line.lstrip().startswith("#"):
            yield number, line.strip()


def grid_of(name: str, rows: list[list[str]], lines: list[int]) -> Grid:
    return Grid(name, BLANKS, None, CellStore.of_rows(rows), np.array(lines), [])
