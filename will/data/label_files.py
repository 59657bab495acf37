"""Gives samples the labels in a separate file: by id where both have one, else by order."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from will.base.arrays import Array
from will.data.cells import is_number, key_of
from will.data.context import ReadRequest
from will.data.joining import NameIndex, is_id_name, label_rows, labelled_only, report_unpaired
from will.data.label_cells import is_row_index, label_places, read_labels
from will.data.samples import Samples
from will.data.tables.grid import Grid
from will.data.tables.matching import LABEL_NAMES, possible_targets
from will.data.tables.text import content_lines, grid_for, grid_of
from will.data.transform import find
from will.data.transforms.columns import Columns
from will.data.wording import listed, quoted
from will.errors import InputError

_IDS_JUDGED = 2000
_MOSTLY = 0.9


@dataclass(frozen=True)
class LabelFile:
    name: str
    y: Array
    lines: Array | None = None
    target_names: list[str] | None = None
    ids: tuple[Sequence[str], Sequence[str]] | None = None
    """Those of the samples, and those of the labels."""
    missing: Array | None = None
    """Which labels are empty."""


def with_labels(samples: Samples, labels: LabelFile, request: ReadRequest) -> Samples:
    count, y = _count(samples), labels.y
    samples = replace(samples, label_file=labels.name, target_names=labels.target_names)
    if labels.ids and list(labels.ids[0]) != list(labels.ids[1]):
        ids, label_ids = labels.ids
        lines = np.arange(1, len(y) + 1) if labels.lines is None else labels.lines
        rows = label_rows(labels.name, ids, label_ids, y, lines)
        unlabelled = (rows < 0) if samples.kept is None else (rows < 0) & samples.kept
        shown, label_shown = ids, label_ids
        if request.options.ignore_columns:  # the ids may be among them
            shown = [f"row {at + 1}" for at in range(len(ids))]
            label_shown = [f"line {line}" for line in lines]
        if unlabelled.sum() == len(samples.x):
            raise InputError(
                f"{labels.name}: none of its ids ({listed(label_shown[:3])}) is among those of "
                f"{samples.name} ({listed(shown[:3])}); correct them, or remove that column to "
                "pair labels and samples by order"
            )
        used = {label_ids[row] for row in rows[rows >= 0]}
        unused = [label_shown[at] for at, name in enumerate(label_ids) if name not in used]
        missed = [shown[at] for at in np.flatnonzero(unlabelled).tolist()]
        request.notices.notice(f"{labels.name}: its labels are matched to the samples by id")
        report_unpaired(samples, missed, unused, request.notices)
    elif len(y) != count:
        raise InputError(
            f"{labels.name}: it has {len(y):,} labels, but {samples.name} has {count:,} samples"
        )
    elif samples.kept is None and not np.any(labels.missing):
        return replace(samples, y=y, lines=labels.lines)
    else:
        rows = np.arange(count)
    has_label = rows >= 0 if labels.missing is None else (rows >= 0) & ~labels.missing[rows]
    samples = labelled_only(samples, has_label)
    if not len(samples.x):
        raise InputError(f"{labels.name}: it has no label for any sample of {samples.name}")
    rows = rows if samples.kept is None else rows[samples.kept]
    return replace(samples, y=y[rows], lines=None if labels.lines is None else labels.lines[rows])


def labels_of_arrays(labels: Samples, samples: Samples) -> LabelFile:
    """`labels` was read from a .npz file."""
    ours, theirs = (next(iter(each.ids.values()), None) for each in (samples, labels))
    if samples.ids and (shared := [name for name in samples.ids if key_of(name) in labels.ids]):
        ours = samples.ids[shared[0]]
    elif not any(map(is_id_name, list(samples.ids)[:1])):
        ours = None
    y = labels.x if labels.y is None else labels.y
    return LabelFile(labels.name, y, ids=(ours(), theirs()) if ours and theirs else None)


def text_grid(name: str, text: str, samples: Samples, request: ReadRequest) -> Grid:
    """One label to a line, `name label` pairs, or a table."""
    lines, count = list(content_lines(text)), _count(samples)
    words = [line.split() for _, line in lines[len(lines) > 1 :]]
    values = all(len(row) == request.outputs.size > 1 and is_number(row[0]) for row in words)
    if not lines or values or any(re.search("[,;\t]", line) for _, line in lines):
        return grid_for(name, text, request)
    numbered = all(is_number(row[-1]) for row in words)
    pairs = [line.rsplit(None, 1) if numbered else line.split(None, 1) for _, line in lines]
    numbers = [number for number, _ in lines]
    if all(len(pair) == 2 for pair in pairs):
        grid = grid_of(name, pairs, numbers)
        if _id_columns(grid, samples, request):
            first, *others = (key_of(label) for _, label in pairs)
            if first not in others and (
                first in LABEL_NAMES or (numbered and not is_number(first))
            ):
                return replace(grid_of(name, pairs[1:], numbers[1:]), header=pairs[0])
            return grid
    rows = [line.split()[-1:] if numbered else [line] for _, line in lines]
    headed = len(rows) == count + 1 and rows[0] not in rows[1:] and not is_number(rows[0][0])
    return grid_of(name, rows[headed:], numbers[headed:])


def labels_of_grid(grid: Grid, samples: Samples, request: ReadRequest) -> LabelFile:
    pairs = _id_columns(grid, samples, request)
    aside = [at for at, _ in pairs] or _named_as_ids(grid, request)[:1]
    places = [at for at in range(len(grid.names)) if at not in aside]
    if not find(Columns, samples.transforms):  # or else ignore_columns counts the table's columns
        places = possible_targets(grid, request, places) or places
    places = label_places(grid, places, request)
    if not pairs:
        labels = read_labels(grid, places, None, request)
        if aside:
            _warn_if_reordered(grid, aside[0], samples, request)
        return LabelFile(grid.name, labels.y, grid.lines, labels.names, None, labels.missing)
    ours = list(map(" ".join, zip(*(samples.ids[name]() for _, name in pairs), strict=True)))
    columns = (grid.cells[:, at].tolist() for at, _ in pairs)
    theirs = list(map(" ".join, zip(*columns, strict=True)))
    labels = read_labels(grid, places, theirs, request)
    ids = ours, [theirs[row] for row in labels.rows]
    lines = grid.lines[labels.rows]
    return LabelFile(grid.name, labels.y, lines, labels.names, ids, labels.missing)


def _count(samples: Samples) -> int:
    return len(samples.x) if samples.kept is None else len(samples.kept)


def _candidates(grid: Grid, request: ReadRequest) -> list[int]:
    """The columns that are not known to hold labels."""
    if len(grid.names) < 2:
        return []
    named = request.options.label_column if grid.header else ()
    targets = {grid.find(name, "label_column") for name in named}
    others = [at for at, name in enumerate(grid.names) if key_of(name) not in LABEL_NAMES]
    return [at for at in others if at not in targets]


def _is_id(name: str, request: ReadRequest) -> bool:
    return is_id_name(name) or key_of(name) == key_of(request.options.id_column or "\0")


def _named_as_ids(grid: Grid, request: ReadRequest) -> list[int]:
    """A last column such as `name` or `species_id` may well be the label."""
    named = [at for at in _candidates(grid, request) if _is_id(grid.names[at], request)]
    has_label = len(_candidates(grid, request)) < len(grid.names)
    return [at for at in named if has_label or at < len(grid.names) - 1]


def _id_columns(grid: Grid, samples: Samples, request: ReadRequest) -> list[tuple[int, str]]:
    """The label file's columns that identify a sample, each with the samples' own."""
    candidates, ours = _candidates(grid, request), {key_of(name): name for name in samples.ids}
    shared = [(at, ours[key]) for at in candidates if (key := key_of(grid.names[at])) in ours]
    shared = shared if grid.header else []
    wanted = key_of(request.options.id_column or "")
    named = [pair for pair in shared if pair[0] in _named_as_ids(grid, request)]
    named.sort(key=lambda pair: (key_of(pair[1]) != wanted, _counts_from_0(grid, pair[0])))
    for at, name in named:
        if _is_unique(grid.cells[:, at].tolist()):
            return [(at, name)]
    likely = [name for at, name in enumerate(samples.ids) if not at or _is_id(name, request)]
    theirs = _named_as_ids(grid, request) or candidates[:1]
    shared.sort(key=lambda pair: _counts_from_0(grid, pair[0]))
    for at, name in [*shared, *((at, name) for at in theirs for name in likely)]:
        is_named = _is_id(grid.names[at], request) and _is_id(name, request)
        own, cells = samples.ids[name](), grid.cells[:, at].tolist()
        if _counts_from_0(grid, at) and len(own) == len(cells) and set(own) != set(cells):
            continue  # ids from 1 would all but fit, one row off
        if _same_ids(own, cells, is_named):
            return [(at, name)]
    for at in theirs:  # ids that are words cannot agree by chance, so any column may hold them
        if not is_number(grid.cells[0, at]) and _is_unique(cells := grid.cells[:, at].tolist()):
            for name, column in samples.ids.items():
                if _same_ids(column(), cells, is_named=False):
                    return [(at, name)]
    if len(shared) > 1:  # such as a shop and a date
        keys = zip(*(grid.cells[:, at].tolist() for at, _ in shared), strict=True)
        if _is_unique(list(keys)) and len(shared) < len(grid.names):
            return shared
    return named[:1]


def _counts_from_0(grid: Grid, at: int) -> bool:
    """Such an index, as pandas writes it, says no more than the order of the rows does."""
    is_index = is_row_index(grid, at) and key_of(grid.names[at]) != "id"
    return is_index and grid.cells[:, at].tolist() == list(map(str, range(len(grid.cells))))


def _is_unique(cells: Sequence[object]) -> bool:
    return len(set(cells)) == len(cells)


def _same_ids(ours: Sequence[str], theirs: Sequence[str], is_named: bool) -> bool:
    """By their values. Columns that are not named as ids must agree almost wholly."""
    is_text = not all(map(is_number, theirs[-9:]))
    if not _is_unique(ours) or not (_is_unique(theirs) or (is_text and set(theirs) <= set(ours))):
        return False
    if not is_named and list(ours) == list(theirs) and all(map(is_number, theirs[:9])):
        return False  # it may be a target that repeats an input, and the order is right anyway
    index, some = NameIndex(ours), theirs[:: 1 + len(theirs) // _IDS_JUDGED]
    found = sum(bool(index.find(name)[1]) for name in some) * len(theirs) / len(some)
    return found >= (0.5 if is_named or is_text else _MOSTLY) * min(len(ours), len(theirs))


def _warn_if_reordered(grid: Grid, at: int, samples: Samples, request: ReadRequest) -> None:
    cells = grid.cells[:, at].tolist()
    if cells not in (sorted(cells), sorted(cells, key=lambda cell: (len(cell), cell))):
        request.notices.warn(
            f"{grid.name}: its column {quoted(grid.names[at])} is not in order, and "
            f"{samples.name} has no such ids, so labels and samples are paired by their order"
        )
