"""Lists of images or recordings: `path label` lines, or a table with a column of paths."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from will.data.cells import is_number
from will.data.media.kinds import NAMED_AS_MEDIA, SUFFIX
from will.data.read.folders import chosen_medium, files_under, only
from will.data.read.grids.columns import table_of
from will.data.read.grids.expected import Expected
from will.data.read.grids.grid import BLANKS, Grid
from will.data.read.grids.text import content_lines, grid_for, grid_of
from will.data.read.joining import report_unpaired
from will.data.read.paths import common_folder, finder, is_file, locator
from will.data.read.request import Request
from will.data.table import ArrayColumn, Reading, Table
from will.data.wording import counted, listed, quoted
from will.errors import InputError

_QUOTES = "\"'\u201c\u201d\u2018\u2019"
_PATH_END = re.compile(rf"{SUFFIX}(?=[{_QUOTES}]?(?:[\s,;|:]|$))", re.I)
_LINES_JUDGED = 20
_ROWS_JUDGED = 200


def is_list(source: Path, text: str) -> bool:
    """Whether most lines name a file. They may be the rows of a table too."""
    lines = [line for _, line in islice(content_lines(text[: 1 << 16]), _LINES_JUDGED)]
    locate = locator(source.parent)
    found = [_PATH_END.search(line) or is_file(locate(_split(line)[0])) for line in lines]
    return any(found) and 2 * sum(map(bool, found)) >= len(lines)


def list_grid(
    source: Path, text: str, request: Request, locate: Callable[[str], str]
) -> tuple[Grid, int]:
    """A list as a grid, and its column of paths."""
    return _as_table(source, text, request, locate) or (_as_lines(source, text, locate), 0)


def read_labelled_folder(folder: Path, source: Path, labels: str | Grid, request: Request) -> Table:
    """The rows of a label file that name a file in the folder, in the folder's order."""
    files = files_under(str(folder))
    present = only(medium := chosen_medium(folder, [files], request), files)
    find = finder(folder, present, source)
    if isinstance(labels, str):
        grid, column = list_grid(source, labels, request, find)
    else:
        grid, column = labels, _path_column(labels, find) or 0
    table = table_of(grid, Expected(request, as_trained=False))
    cells, order = grid.cells[:, column].tolist(), {path: at for at, path in enumerate(present)}
    paths = list(map(find, cells))
    if not any(map(is_file, paths)) and (elsewhere := common_folder(cells)):
        request.notices.notice(f"{source}: taking {elsewhere} in its paths to mean {folder}")
        paths = [find(cell[len(elsewhere) :]) for cell in cells]
    exists = [path in order or is_file(path) for path in paths]
    rows = sorted(np.flatnonzero(exists), key=lambda row: order.get(paths[row], len(order)))
    if not rows:
        one = f"{'an' if medium.type == 'image' else 'a'} {medium.noun}"
        raise InputError(f"{source}: none of its names ({listed(cells[:3])}) is {one} in {folder}")
    columns, unlabelled = list(table.columns), sorted(order.keys() - set(paths))
    columns[column] = ArrayColumn(
        grid.names[column], np.array(paths, object), str(folder), medium.type
    )
    reading = Reading((str(folder), str(source)), len(rows) + len(unlabelled))
    table = replace(table, name=str(folder), columns=columns, reading=reading)
    unused = [cell for cell, found in zip(cells, exists, strict=True) if not found]
    return report_unpaired(table.subset(np.array(rows)), unlabelled, unused, request.notices)


def _split(line: str) -> tuple[str, str]:
    """A path, which may hold blanks, and the rest of the line."""
    if ends := list(_PATH_END.finditer(line)):
        path, rest = line[: ends[-1].end()], line[ends[-1].end() :]
    else:
        path, rest = [*line.rsplit(None, 1), ""][:2]
    return path.strip(_QUOTES), rest.strip(f"{_QUOTES},;|: \t\u00a0")


def _as_table(
    source: Path, text: str, request: Request, locate: Callable[[str], str]
) -> tuple[Grid, int] | None:
    """The grid and its column of paths, if a delimiter splits every line into as many cells."""
    try:
        grid = grid_for(str(source), text, request)
        if grid.delimiter == BLANKS:
            return _with_paths_elsewhere(source, text, locate)
        if grid.header and any(is_file(locate(cell)) for cell in grid.header):
            grid = grid_for(str(source), text, request, may_have_header=False)
    except InputError:
        if request.options.ignore_columns and re.search("[,;|\t]", text):
            raise  # read as lines, it would have the ignored cells in its labels
        return None
    column = _path_column(grid, locate)
    return None if column is None else (grid, column)


def _with_paths_elsewhere(
    source: Path, text: str, locate: Callable[[str], str]
) -> tuple[Grid, int] | None:
    """Reads `label path` lines, and names without a suffix that several values follow."""
    lines = dict(content_lines(text))
    rows, first = [line.split() for line in lines.values()], islice(lines.values(), _LINES_JUDGED)
    if len(set(map(len, rows))) != 1 or any(is_file(locate(_split(line)[0])) for line in first):
        return None
    grid = grid_of(str(source), rows, list(lines))
    column = _path_column(grid, locate)
    found = column is not None and is_file(locate(rows[0][column]))
    return (grid, column or 0) if found else None


def _path_column(grid: Grid, locate: Callable[[str], str]) -> int | None:
    """The column that names the most files. Labels such as 0 and 1 may name a few by chance."""

    def names_image(cell: str) -> bool:
        with suppress(InputError):  # it names several
            return bool(NAMED_AS_MEDIA.search(cell)) or is_file(locate(cell))
        return True

    spaced = slice(None, None, 1 + len(grid.cells) // _ROWS_JUDGED)
    columns = (grid.cells[spaced, at].tolist() for at in range(len(grid.names)))
    counts = [sum(map(names_image, set(cells))) for cells in columns]
    return counts.index(max(counts)) if any(counts) else None


def _as_lines(source: Path, text: str, locate: Callable[[str], str]) -> Grid:
    rows: list[list[str]] = []
    lines, remarks = [], []
    for number, line in content_lines(text):
        path, rest = _split(line)
        if not rows and not NAMED_AS_MEDIA.search(path) and not is_file(locate(path)):
            remarks.append(f"line {number} is taken as a title")
            continue
        words = rest.split()
        rows.append([path, *(words if words and all(map(is_number, words)) else [rest])])
        lines.append(number)
        if len(rows[-1]) != len(rows[0]):
            raise InputError(
                f"{source}:{number}: {quoted(line)} has {counted(len(rows[-1]) - 1, 'value')} "
                f"after its path, but the first sample has {len(rows[0]) - 1}"
            )
    if not rows:
        raise InputError(f"{source}: there are no samples: it names no image that exists")
    labelled = any(row[1] for row in rows)
    grid = grid_of(str(source), rows if labelled else [row[:1] for row in rows], lines)
    return replace(grid, remarks=remarks)
