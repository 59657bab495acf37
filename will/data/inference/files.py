"""Columns that name images or recordings."""

import numpy as np

from will.base.arrays import Array
from will.data.cells import distinct, is_missing
from will.data.context import Context
from will.data.media.files import Files
from will.data.media.kinds import IMAGES, MEDIA, NAMED_AS_MEDIA, RECORDINGS, Medium, medium_of
from will.data.read.paths import is_file
from will.data.table import Column, Table
from will.data.wording import counted, in_lines
from will.errors import InputError

_CELLS_JUDGED = 9


def medium_in(column: Column, table: Table, must_exist: bool = False) -> Medium | None:
    """The medium that most of a column's first cells name. A list's paths need no suffix."""
    if column.holds_samples():
        return next((each for each in MEDIA if each.type == column.declared), None)
    cells = [cell for cell in column.first_cells() if cell and not is_missing(cell)]
    cells = cells[:: 1 + len(cells) // _CELLS_JUDGED]
    named = sum(bool(NAMED_AS_MEDIA.search(cell)) for cell in cells)
    if column.declared != "file" and 2 * named <= len(cells):
        return None
    paths = list(map(table.locate, cells))
    if must_exist and not any(map(is_file, paths)):
        return None
    found = list(map(medium_of, paths))
    return RECORDINGS if found.count(RECORDINGS) > found.count(IMAGES) else IMAGES


def files_in(
    column: Column, table: Table, medium: Medium, context: Context, are_kept: bool
) -> tuple[Files, Array]:
    """The files that a column names, and each row's place among them."""
    texts, codes = column.texts()
    paths = [*map(table.locate, texts), *[""] * bool((codes < 0).any())]
    paths, places = distinct(np.array(paths, object))
    name, notices = table.name, context.notices
    return Files(name, paths, medium.noun, notices, context.threads, are_kept), places[codes]


def readable_rows(files: Files, places: Array, table: Table, context: Context) -> Array:
    """Which rows have a readable file. Bad files are refused, or reported if they are skipped."""
    is_bad = np.isin(places, list(files.faults))
    if not (rows := np.flatnonzero(is_bad).tolist()):
        return ~is_bad
    has_lines = table.lines is not None and not table.labels
    named = in_lines(
        f"{table.place(row)}: " * has_lines
        + f"{files.paths[places[row]]}: {files.faults[places[row]]}"
        for row in rows
    )
    how_many = f"{len(rows):,} of {counted(len(places), files.noun)}"
    if is_bad.all():
        raise NoFileError(f"{table.name}: no {files.noun} can be read:\n{named}")
    if not context.options.skip_bad_images:
        key = "skip_bad_images" if files.noun == IMAGES.noun else "skip_bad_files"
        raise InputError(
            f"{table.name}: {how_many} cannot be read; fix or remove them, or set {key} = "
            f"1:\n{named}"
        )
    context.notices.warn(f"{table.name}: skipped {how_many} that cannot be read:\n{named}")
    return ~is_bad


class NoFileError(InputError):
    """Not one of a table's files can be read, though those of its next chunk may."""
