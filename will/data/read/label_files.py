"""Gives a table the labels in a separate file: by id where both have one, else by order."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from will.base.arrays import Array
from will.data.cells import is_number, key_of
from will.data.read.grids.columns import table_of
from will.data.read.grids.expected import Expected
from will.data.read.grids.grid import Grid
from will.data.read.grids.text import content_lines, grid_for, grid_of
from will.data.read.joining import NameIndex, is_id_name, label_rows, report_unpaired
from will.data.read.request import Request
from will.data.table import INDEX_NAMES, LABEL_NAMES, Column, Table, place_among
from will.data.wording import listed
from will.errors import InputError

_IDS_JUDGED = 2000
_MOSTLY = 0.9

Pairs = list[tuple[Column, Column]]
"""A label file's columns that identify a sample, each with the samples' own."""


def with_labels(table: Table, labels: Table, request: Request) -> Table:
    pairs = _id_columns(labels, table, request)
    aside = [theirs for theirs, _ in pairs] or _named_as_ids(labels, request)[:1]
    own = [each for each in labels.columns if each not in aside]
    own = [each for each in own if not _counts_from_0(each, labels)] or own
    ids, label_ids = (
        [" ".join(row) for row in zip(*map(_written, side), strict=True)]
        for side in ([ours for _, ours in pairs], aside[: len(pairs)])
    )
    reading = replace(table.reading, files=(table.name, labels.name))
    table = replace(table, reading=reading, all_are_targets=labels.dialect is None)
    if ids != label_ids:
        lines = labels.rows + 1 if labels.lines is None else labels.lines
        samples, rows = label_rows(labels.name, ids, label_ids, lines)
        table = _joined(table, samples, rows, (ids, label_ids), lines, request)
    elif len(labels) != len(table):
        raise InputError(
            f"{labels.name}: it has {len(labels):,} labels, but {table.name} has "
            f"{len(table):,} samples"
        )
    else:
        rows = _by_order(aside[0], table, request) if aside and not pairs else np.arange(len(table))
    chosen = replace(labels, columns=own).subset(rows)
    return replace(table, labels=chosen.columns, lines=chosen.lines)


def _joined(
    table: Table,
    samples: Array,
    rows: Array,
    ids: tuple[list[str], list[str]],
    lines: Array,
    request: Request,
) -> Table:
    """The table with a row for each of the `samples`, whose labels are in these `rows`."""
    (ours, theirs), file = ids, table.label_file
    used = {theirs[row] for row in rows.tolist()}
    unused = [at for at, name in enumerate(theirs) if name not in used]
    if request.options.ignore_columns:  # the ids may be among them
        ours, theirs = [f"row {at + 1}" for at in table.rows], [f"line {line}" for line in lines]
    if not len(samples):
        raise InputError(
            f"{file}: none of its ids ({listed(theirs[:3])}) is among those of {table.name} "
            f"({listed(ours[:3])}); correct them, or remove that column to pair labels and "
            "samples by order"
        )
    request.notices.notice(f"{file}: its labels are matched to the samples by id")
    unlabelled = [ours[at] for at in np.setdiff1d(np.arange(len(table)), samples).tolist()]
    table = report_unpaired(table, unlabelled, [theirs[at] for at in unused], request.notices)
    return replace(table.subset(samples), keys=samples)


def label_grid(name: str, text: str, samples: Table, request: Request) -> Grid:
    """Reads a label file: one label to a line, `name label` pairs, or a table."""
    lines = list(content_lines(text))
    words = [line.split() for _, line in lines[len(lines) > 1 :]]
    values = all(len(row) == request.hints.output_size > 1 and is_number(row[0]) for row in words)
    if not lines or values or any(re.search("[,;\t]", line) for _, line in lines):
        return grid_for(name, text, request)
    numbered = all(is_number(row[-1]) for row in words)
    pairs = [line.rsplit(None, 1) if numbered else line.split(None, 1) for _, line in lines]
    numbers = [number for number, _ in lines]
    if all(len(pair) == 2 for pair in pairs):
        grid = grid_of(name, pairs, numbers)
        if _id_columns(table_of(grid, Expected(request, as_trained=False)), samples, request):
            first, *others = (key_of(label) for _, label in pairs)
            if first not in others and (
                first in LABEL_NAMES or (numbered and not is_number(first))
            ):
                return replace(grid_of(name, pairs[1:], numbers[1:]), header=pairs[0])
            return grid
    rows = [line.split()[-1:] if numbered else [line] for _, line in lines]
    headed = len(rows) == len(samples) + 1 and rows[0] not in rows[1:] and not is_number(rows[0][0])
    return grid_of(name, rows[headed:], numbers[headed:])


def _written(column: Column) -> list[str]:
    return column.cells(with_gaps=True).tolist()


def _candidates(labels: Table, request: Request) -> list[Column]:
    """The columns that are not known to hold labels."""
    names = [each.name for each in labels.columns]
    named = (*request.options.label_column, *request.hints.named) if labels.has_header else ()
    targets = {place_among(names, name) for name in named}
    others = (c for at, c in enumerate(labels.columns) if at not in targets and len(names) > 1)
    return [each for each in others if key_of(each.name) not in LABEL_NAMES]


def _is_id(column: Column, request: Request) -> bool:
    return is_id_name(column.name) or key_of(column.name) == key_of(
        request.options.id_column or "\0"
    )


def _named_as_ids(labels: Table, request: Request) -> list[Column]:
    """The columns that are named like ids. A last one, such as `name`, may be the label."""
    candidates = _candidates(labels, request)
    has_label = len(candidates) < len(labels.columns)
    return [
        c for c in candidates if _is_id(c, request) and (has_label or c is not labels.columns[-1])
    ]


def _id_columns(labels: Table, samples: Table, request: Request) -> Pairs:
    candidates, named_so = _candidates(labels, request), _named_as_ids(labels, request)
    own = [each for each in samples.columns if each.declared != "array"]
    by_key = {key_of(each.name): each for each in own} if labels.has_header else {}
    shared = [(c, by_key[key_of(c.name)]) for c in candidates if key_of(c.name) in by_key]
    shared.sort(key=lambda pair: _counts_from_0(pair[0], labels))
    wanted = key_of(request.options.id_column or "")
    named = sorted(
        (p for p in shared if p[0] in named_so), key=lambda p: key_of(p[1].name) != wanted
    )
    for pair in named:
        if _is_unique(_written(pair[0])):
            return [pair]
    likely = [each for at, each in enumerate(own) if not at or _is_id(each, request)]
    theirs = named_so or candidates[:1]
    for column, other in [*shared, *((column, other) for column in theirs for other in likely)]:
        cells, others = _written(column), _written(other)
        if (
            _counts_from_0(column, labels)
            and len(cells) == len(others)
            and set(cells) != set(others)
        ):
            continue  # ids from 1 would all but fit, one row off
        if _same_ids(others, cells, _is_id(column, request) and _is_id(other, request)):
            return [(column, other)]
    for column in theirs:  # ids that are words cannot agree by chance, so any column may hold them
        if not is_number(column.cell(0)) and _is_unique(cells := _written(column)):
            for other in own:
                if _same_ids(_written(other), cells, is_named=False):
                    return [(column, other)]
    if 1 < len(shared) < len(labels.columns):  # such as a shop and a date
        keys = zip(*(_written(column) for column, _ in shared), strict=True)
        if _is_unique(list(keys)):
            return shared
    return named[:1]


def _counts_from_0(column: Column, labels: Table) -> bool:
    """Whether it is an index as pandas writes one, which only repeats the order of the rows."""
    name = key_of(column.name)
    is_index = (
        column is labels.columns[0] and labels.has_header and name in INDEX_NAMES and name != "id"
    )
    return is_index and _written(column) == list(map(str, range(len(column))))


def _is_unique(cells: Sequence[object]) -> bool:
    return len(set(cells)) == len(cells)


def _same_ids(ours: Sequence[str], theirs: Sequence[str], is_named: bool) -> bool:
    """Whether two columns hold the same ids. Those not named as ids must agree almost wholly."""
    is_text = not all(map(is_number, theirs[-9:]))
    if not _is_unique(ours) or not (_is_unique(theirs) or (is_text and set(theirs) <= set(ours))):
        return False
    if not is_named and list(ours) == list(theirs) and all(map(is_number, theirs[:9])):
        return False  # it may be a target that repeats an input, and the order is right anyway
    index, some = NameIndex(ours), theirs[:: 1 + len(theirs) // _IDS_JUDGED]
    found = sum(bool(index.find(name)[1]) for name in some) * len(theirs) / len(some)
    return found >= (0.5 if is_named or is_text else _MOSTLY) * min(len(ours), len(theirs))


def _by_order(ids: Column, table: Table, request: Request) -> Array:
    """The row of each sample's label, where only the labels have ids."""
    cells, options, name = _written(ids), request.options, key_of(ids.name)
    order = sorted(range(len(cells)), key=lambda at: (len(cells[at]), cells[at]))
    is_sorted = cells == sorted(cells) or order == sorted(order)
    if is_sorted or name in map(key_of, options.ignore_columns):
        return np.arange(len(cells))
    numbers = [cells[at] for at in order]
    count_rows = any(numbers == list(map(str, range(n, n + len(cells)))) for n in (0, 1))
    if count_rows and name == key_of(options.id_column or ""):
        return np.array(order)
    raise InputError(
        f"{ids.where} is not in order, and {table.name} has no such ids. If its rows follow the "
        f"samples, set ignore_columns = {ids.name}"
        + f"; if the ids number the samples, set id_column = {ids.name}"
        * count_rows
    )
