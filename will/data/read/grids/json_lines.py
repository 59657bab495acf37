"""JSON Lines, or one JSON list, with an object for each row."""

import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from will.data.read.grids.expected import Expected
from will.data.read.grids.frames import frame_grid
from will.data.read.grids.grid import Grid
from will.data.read.grids.pieces import JOINT, CellStore
from will.errors import InputError

_START = re.compile(r'\s*(\[\s*)?\{\s*"')


def is_json(start: str) -> bool:
    return bool(_START.match(start))


def json_chunks(name: str, blocks: Iterator[list[str]], expected: Expected) -> list[Grid]:
    """The file's rows as grids. It is read whole, since a key may first appear in any row."""
    grids = []
    for lines, rows in _objects(name, blocks):
        grids.append(frame_grid(name, rows, expected.named))
        grids[-1].lines = np.array(lines)
    names = list(dict.fromkeys(each for grid in grids for each in grid.names))
    for grid in grids:
        own, count = dict(zip(grid.names, grid.cells.columns, strict=True)), len(grid.cells)
        grid.cells = CellStore([own.get(each, [JOINT * (count - 1)]) for each in names], count)
        grid.header = grid.names = names
    return grids


def _objects(name: str, blocks: Iterator[list[str]]) -> Iterator[tuple[list[int], list[Any]]]:
    start = 1
    for block in blocks:
        if start == 1 and "".join(block[:100]).lstrip().startswith("["):
            rows = _parsed(name, "".join(block) + "".join(map("".join, blocks)), 1)
            numbered = list(enumerate(rows, 1))
        else:
            numbered = [
                (at, _parsed(name, line, at))
                for at, line in enumerate(block, start)
                if line.strip()
            ]
        for at in (at for at, row in numbered if not isinstance(row, dict)):
            raise InputError(f'{name}:{at}: this is no object; write each row as {{"name": value}}')
        if numbered:
            yield [at for at, _ in numbered], [row for _, row in numbered]
        start += len(block)


def _parsed(name: str, text: str, line: int) -> Any:
    try:
        return json.loads(text.rstrip())
    except (ValueError, RecursionError) as error:
        at, why = line + getattr(error, "lineno", 1) - 1, getattr(error, "msg", "too deep or long")
        raise InputError(
            f"{name}:{at}: this is not valid JSON ({why}); will reads one object on each line, "
            "or one list of objects"
        ) from error
