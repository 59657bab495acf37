"""Lists of images: `path label` lines, or a table with a column of paths. Also label files."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from will.base.arrays import Array
from will.data.cells import is_number, key_of
from will.data.context import ReadRequest
from will.data.images.folders import images_under
from will.data.images.loading import NAMED_AS_IMAGE, SUFFIX, read_images
from will.data.samples import Samples
from will.data.tables.grid import BLANKS, Grid
from will.data.tables.matching import LABEL_NAMES, label_columns
from will.data.tables.store import CellStore
from will.data.tables.table import say_remarks
from will.data.tables.targets import read_targets
from will.data.tables.text import grid_for
from will.data.wording import counted, quoted
from will.errors import InputError

_QUOTES = "\"'\u201c\u201d\u2018\u2019"
_PATH_END = re.compile(rf"{SUFFIX}(?=[{_QUOTES}]?(?:[\s,;|]|$))", re.I)
_CONTENT = re.compile(r"[^\s,;]")
_LINES_JUDGED = 20


def is_list(source: Path, text: str) -> bool:
    lines = [line for _, line in islice(_lines(text[: 1 << 16]), _LINES_JUDGED)]
    locate = _locator(source.parent)
    found = [_PATH_END.search(line) or _is_file(locate(_split(line)[0])) for line in lines]
    return any(found) and 2 * sum(map(bool, found)) >= len(lines)


def read_list(source: Path, text: str, request: ReadRequest, folder: Path | None = None) -> Samples:
    """With a `folder`, the list holds the labels of that folder's images."""
    locate = _locator(source.parent) if folder is None else _finder(folder, source.parent)
    grid, column = _as_table(source, text, request, locate) or (_as_lines(source, text, locate), 0)
    say_remarks(grid, request)
    others = [at for at in range(len(grid.names)) if at != column]
    y = None
    if request.needs_labels and others:
        places = others if grid.delimiter == BLANKS else _label_places(grid, others, request)
        y = _labels(grid, places, request)
    paths = [locate(path) for path in grid.cells[:, column].tolist()]
    return read_images(source, paths, request, y, grid.lines.tolist())


def read_label_text(name: str, text: str, count: int, request: ReadRequest) -> tuple[Array, Array]:
    """`count` labels and their lines: one to a line, `name label` pairs, or a table."""
    lines = list(_lines(text))
    words = [line.split() for _, line in lines[-count:]]
    pairs = all(is_number(row[-1]) for row in words)
    values = all(len(row) == request.outputs.size > 1 and is_number(row[0]) for row in words)
    if not lines or values or any(re.search("[,;\t]", line) for _, line in lines):
        grid = grid_for(name, text, request)
    else:
        rows = [line.split()[-1:] if pairs else [line] for _, line in lines]
        headed = len(rows) == count + 1 and rows[0] not in rows[1:] and not is_number(rows[0][0])
        grid = _grid(name, rows[headed:], [number for number, _ in lines[headed:]])
    places = _label_places(grid, list(range(len(grid.names))), request)
    return _labels(grid, places, request), grid.lines


def _label_places(grid: Grid, places: list[int], request: ReadRequest) -> list[int]:
    """The target columns: one of numbers for each output, or else one of labels."""
    names = {key_of(name) for name in grid.header or ()}
    named = grid.header and request.options.label_column
    fits = request.ends.auto_outputs or len(places) == request.outputs.size
    values = fits and all(map(is_number, grid.cells[0, places]))
    if not named and (
        len(places) == 1 or (values and (names.isdisjoint(LABEL_NAMES) or "x" in names))
    ):
        return places
    return label_columns(grid, request, places)


def _labels(grid: Grid, places: list[int], request: ReadRequest) -> Array:
    y, missing = read_targets(grid, places, request)
    for rows in missing.values():
        if rows.any():
            raise InputError(f"{grid.name}:{grid.lines[rows.argmax()]}: this sample has no label")
    return y


def _lines(text: str) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(text.split("\n"), 1):
        if _CONTENT.search(line) and not line.lstrip().startswith("#"):
            yield number, line.strip()


def _split(line: str) -> tuple[str, str]:
    """A path, which may hold blanks, and the rest of the line."""
    if ends := list(_PATH_END.finditer(line)):
        path, rest = line[: ends[-1].end()], line[ends[-1].end() :]
    else:
        path, rest = [*line.rsplit(None, 1), ""][:2]
    return path.strip(_QUOTES), rest.strip(f"{_QUOTES},;| \t\u00a0")


def _as_table(
    source: Path, text: str, request: ReadRequest, locate: Callable[[str], str]
) -> tuple[Grid, int] | None:
    """The grid and its column of paths, if a delimiter splits every line into as many cells."""
    with suppress(InputError):
        grid = grid_for(str(source), text, request)
        if grid.delimiter == BLANKS:
            return None
        if grid.header and any(_is_file(locate(cell)) for cell in grid.header):
            grid = grid_for(str(source), text, request, may_have_header=False)
        for column in range(len(grid.names)):
            some = grid.cells[:_LINES_JUDGED, column].tolist()
            if all(NAMED_AS_IMAGE.search(cell) or _is_file(locate(cell)) for cell in some):
                return grid, column
    return None


def _as_lines(source: Path, text: str, locate: Callable[[str], str]) -> Grid:
    rows: list[list[str]] = []
    lines, remarks = [], []
    for number, line in _lines(text):
        path, rest = _split(line)
        if not rows and not NAMED_AS_IMAGE.search(path) and not _is_file(locate(path)):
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
    grid = _grid(str(source), rows if labelled else [row[:1] for row in rows], lines)
    return replace(grid, remarks=remarks)


def _grid(name: str, rows: list[list[str]], lines: list[int]) -> Grid:
    return Grid(name, BLANKS, None, CellStore.of_rows(rows), np.array(lines), [])


def _is_file(path: str) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 - Path.is_file raises for a name that is too long


def _locator(folder: Path) -> Callable[[str], str]:
    """Paths are tried from the list's folder, then from the working directory."""
    prefix = "" if folder == Path() else f"{folder}{os.sep}"

    def locate(path: str) -> str:
        path = path.replace("\\", "/")
        beside = path if os.path.isabs(path) else prefix + path  # noqa: PTH117
        return path if prefix and not _is_file(beside) and _is_file(path) else beside

    return locate


def _finder(folder: Path, beside: Path) -> Callable[[str], str]:
    """Within a folder, a name without its suffix is enough."""
    in_folder, locate = _locator(folder), _locator(beside)
    stems = {NAMED_AS_IMAGE.sub("", path): path for path in images_under(str(folder))}

    def find(path: str) -> str:
        places = (in_folder(path), stems.get(str(folder / path), ""), locate(path))
        return next(filter(_is_file, places), places[0])

    return find
