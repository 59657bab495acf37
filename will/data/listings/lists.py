"""Lists of images or recordings: `path label` lines, or a table with a column of paths."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from will.base.arrays import Array
from will.data.cells import is_number
from will.data.context import ReadRequest
from will.data.joining import report_unpaired
from will.data.label_cells import LabelCells, label_places, read_labels
from will.data.listings.files import medium_of_list, read_files
from will.data.listings.folders import chosen_medium, files_under, only
from will.data.listings.paths import common_folder, finder, is_file, locator
from will.data.media import IMAGE_SUFFIX, IMAGES, NAMED_AS_MEDIA, SUFFIX
from will.data.samples import Samples
from will.data.tables.grid import BLANKS, Grid
from will.data.tables.matching import possible_targets
from will.data.tables.table import say_remarks
from will.data.tables.text import content_lines, grid_for, grid_of
from will.data.wording import counted, listed, quoted
from will.errors import InputError

_QUOTES = "\"'\u201c\u201d\u2018\u2019"
_PATH_END, _IMAGE_END = (
    re.compile(rf"{suffix}(?=[{_QUOTES}]?(?:[\s,;|:]|$))", re.I)
    for suffix in (SUFFIX, IMAGE_SUFFIX)
)
_LINES_JUDGED = 20
_ROWS_JUDGED = 200


def is_list(source: Path, text: str, request: ReadRequest) -> bool:
    """To a flat net, a table of features stays one, though it may name their recordings."""
    path_end = _IMAGE_END if request.inputs.is_flat else _PATH_END
    lines = [line for _, line in islice(content_lines(text[: 1 << 16]), _LINES_JUDGED)]
    locate = locator(source.parent)
    found = [path_end.search(line) or is_file(locate(_split(line)[0])) for line in lines]
    return any(found) and 2 * sum(map(bool, found)) >= len(lines)


def read_list(source: Path, text: str, request: ReadRequest) -> Samples:
    locate = locator(source.parent)
    grid, column = _list_grid(source, text, request, locate)
    rows, y, labels = _labels_beside(grid, column, request)
    paths = [locate(path) for path in grid.cells[rows, column].tolist()]
    _warn_of_conflicts(source, paths, y, request)
    samples = read_files(source, paths, request, y, grid.lines[rows].tolist())
    if labels:
        samples.target_names, samples.found = labels.names, len(labels.rows)
        samples.left_out["without a label"] = int(labels.missing.sum())
    return samples


def read_labelled_folder(
    folder: Path, source: Path, labels: str | Grid, request: ReadRequest
) -> Samples:
    """The images that a label file names, in the folder's order."""
    files = files_under(str(folder))
    images = only(medium := chosen_medium(folder, [files], request), files)
    find = finder(folder, images, source)
    if isinstance(labels, str):
        grid, column = _list_grid(source, labels, request, find)
    else:
        grid, column = labels, _path_column(labels, find) or 0
    labelled, y, read = _labels_beside(grid, column, request)
    cells, lines = grid.cells[labelled, column].tolist(), grid.lines[labelled]
    paths, order = list(map(find, cells)), {path: at for at, path in enumerate(images)}
    if not any(map(is_file, paths)) and (elsewhere := common_folder(cells)):
        request.notices.notice(f"{source}: taking {elsewhere} in its paths to mean {folder}")
        paths = [find(cell[len(elsewhere) :]) for cell in cells]
    exists = [path in order or is_file(path) for path in paths]
    rows = sorted(np.flatnonzero(exists), key=lambda row: order.get(paths[row], len(order)))
    if not rows:
        one = "an image" if medium is IMAGES else f"a {medium.noun}"
        raise InputError(f"{source}: none of its names ({listed(cells[:3])}) is {one} in {folder}")
    paths, y = [paths[row] for row in rows], None if y is None else y[rows]
    _warn_of_conflicts(source, paths, y, request)
    samples = read_files(source, paths, request, y, lines[rows].tolist())
    samples.name, samples.label_file = str(folder), str(source)
    samples.target_names = read.names if read else None
    unlabelled = sorted(order.keys() - set(paths))
    samples.found = len(paths) + len(unlabelled)
    samples.left_out["without a label"] = len(unlabelled)
    unused = [cell for cell, found in zip(cells, exists, strict=True) if not found]
    report_unpaired(samples, unlabelled, unused, request.notices)
    return samples


def _list_grid(
    source: Path, text: str, request: ReadRequest, locate: Callable[[str], str]
) -> tuple[Grid, int]:
    grid, column = _as_table(source, text, request, locate) or (_as_lines(source, text, locate), 0)
    say_remarks(grid, request)
    return grid, column


def _labels_beside(
    grid: Grid, column: int, request: ReadRequest
) -> tuple[Array, Array | None, LabelCells | None]:
    """The rows that are samples, their labels, and all that was read. `column` has the paths."""
    others = possible_targets(grid, request, [at for at in range(len(grid.names)) if at != column])
    if not (request.needs_labels and others):
        return np.arange(len(grid.cells)), None, None
    places = others if grid.delimiter == BLANKS else label_places(grid, others, request)
    labels = read_labels(grid, places, grid.cells[:, column].tolist(), request)
    return labels.rows[~labels.missing], labels.y[~labels.missing], labels


def _warn_of_conflicts(
    source: Path, paths: list[str], y: Array | None, request: ReadRequest
) -> None:
    if y is None or len(set(paths)) == len(paths):
        return
    last = {path: at for at, path in enumerate(paths)}
    if torn := sorted({p for at, p in enumerate(paths) if np.any(y[at] != y[last[p]])}):
        noun = medium_of_list(paths, request).noun
        request.notices.warn(
            f"{source}: it gives different labels to {counted(len(torn), noun)} "
            f"({listed(torn)}), and each line is a sample of its own; if they are tags, set "
            "tag_separator = semicolon"
        )


def _split(line: str) -> tuple[str, str]:
    """A path, which may hold blanks, and the rest of the line."""
    if ends := list(_PATH_END.finditer(line)):
        path, rest = line[: ends[-1].end()], line[ends[-1].end() :]
    else:
        path, rest = [*line.rsplit(None, 1), ""][:2]
    return path.strip(_QUOTES), rest.strip(f"{_QUOTES},;|: \t\u00a0")


def _as_table(
    source: Path, text: str, request: ReadRequest, locate: Callable[[str], str]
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
    """For `label path` lines, and for names without a suffix that several values follow."""
    lines = dict(content_lines(text))
    rows, first = [line.split() for line in lines.values()], islice(lines.values(), _LINES_JUDGED)
    if len(set(map(len, rows))) != 1 or any(is_file(locate(_split(line)[0])) for line in first):
        return None
    grid = grid_of(str(source), rows, list(lines))
    column = _path_column(grid, locate)
    found = column is not None and is_file(locate(rows[0][column]))
    return (grid, column or 0) if found else None


def _path_column(grid: Grid, locate: Callable[[str], str]) -> int | None:
    """The one that names the most images. Labels such as 0 and 1 may name a few by chance."""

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
