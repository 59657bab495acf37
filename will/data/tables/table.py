"""CSV and TSV: which columns are inputs and targets, and what the net gets for each."""

from collections.abc import Sequence

import numpy as np

from will.base.arrays import Array
from will.data.cells import key_of
from will.data.context import ReadRequest
from will.data.inputs import fit_columns
from will.data.roles import read_roles
from will.data.samples import Samples
from will.data.splitting import held_out
from will.data.storage import select
from will.data.tables.columns import CellReader, GridColumn
from will.data.tables.grid import Grid, read_grid
from will.data.transforms.columns import Columns
from will.data.wording import counted, listed, quoted
from will.errors import InputError

LABEL_NAMES = ("label", "labels", "target", "class", "y")
_INDEX_NAMES = ("", "id", "index", "unnamed: 0")


def grid_for(name: str, text: str, request: ReadRequest) -> Grid:
    preprocessing = request.preprocessing
    inputs = preprocessing.columns.names if preprocessing.columns else []
    known = [*request.options.label_column, *inputs, *(preprocessing.target_names or ()), "label"]
    return read_grid(name, text, known)


def say_remarks(grid: Grid, request: ReadRequest) -> None:
    if grid.remarks:
        request.notices.notice(f"{grid.name}: {listed(grid.remarks)}")


def read_table(grid: Grid, request: ReadRequest, has_labels: bool) -> Samples:
    say_remarks(grid, request)
    columns = request.preprocessing.columns
    places, targets = _inputs_and_targets(grid, request, has_labels)
    reader = CellReader(grid, request.options.decimal_mark)
    table = [GridColumn(reader, at) for at in places]
    y, unlabelled = read_targets(grid, targets, request) if targets else (None, {})
    labelled = ~np.any([np.zeros(len(grid.cells), bool), *unlabelled.values()], axis=0)
    if not labelled.any():
        _rows_to_keep(grid, {}, unlabelled, request)
    roles = read_roles(lambda *key: GridColumn(reader, grid.find(*key)), request)
    aside = held_out(grid.name, request, y, labelled, roles)
    if columns is None:
        training = labelled if aside is None else labelled & ~aside
        columns = fit_columns(
            grid.name, table, y, training, request, lambda *key: grid.names[grid.find(*key)]
        )
        _require_width(grid, columns, request)
        table = [cells for cells in table if cells.name in columns.places]
    x, missing = columns.apply(table, len(grid.cells), request.notices)
    if columns.typed and request.options.missing_values != "drop":  # they are information
        missing = [np.zeros(len(x), bool)] * len(table)
    places = [cells.at for cells in table]
    kept = _rows_to_keep(grid, dict(zip(places, missing, strict=True)), unlabelled, request)
    return Samples(
        grid.name,
        x if kept.all() else select(x, np.flatnonzero(kept)),
        None if y is None else y[kept],
        names=np.flatnonzero(kept) + 1 if roles.ids is None else roles.ids[kept],
        groups=None if roles.groups is None else roles.groups[kept],
        kept=kept,
        lines=grid.lines[kept],
        shows_all_classes=True,
        transforms=(columns,),
        target_names=[grid.names[at] for at in targets] or None,
        held_out=None if aside is None else aside[kept],
    )


def _inputs_and_targets(
    grid: Grid, request: ReadRequest, has_labels: bool
) -> tuple[list[int], list[int]]:
    """The places of the input columns, and of the target columns."""
    everything, preprocessing = list(range(len(grid.names))), request.preprocessing
    if preprocessing.columns is None:
        targets = label_columns(grid, request, everything) if has_labels else []
        return _input_places(grid, request, targets), targets
    places = _stored_places(grid, preprocessing.columns.names)
    known = preprocessing.target_names if grid.header else None
    others = sorted(set(everything) - set(places))
    return places, label_columns(grid, request, others, known) if has_labels else []


def label_columns(
    grid: Grid, request: ReadRequest, candidates: list[int], known: list[str] | None = None
) -> list[int]:
    """The targets of training, else `label_column`, else the likeliest of the `candidates`."""
    keys = {key_of(grid.names[at]): at for at in candidates}
    if known and all(key_of(name) in keys for name in known):
        if (named := request.options.label_column) and not _same_columns(grid, named, known):
            request.notices.warn(
                f"label_column is ignored: the weights were trained to predict {listed(known)}; "
                "to learn another column, set fine_tune = 1"
            )
        return [keys[key_of(name)] for name in known]
    if named := request.options.label_column:
        chosen = [grid.find(name, "label_column") for name in named]
        if len(set(chosen)) < len(chosen) or set(chosen) - set(candidates):
            raise InputError(f"{grid.name}: label_column names an input, or one column twice")
        return chosen
    if known and not known[0].startswith("column "):
        raise InputError(f"{grid.name}: it lacks the target column {listed(map(quoted, known))}")
    ignored = {key_of(name) for name, _ in request.options.never_inputs}
    usable = [at for key, at in keys.items() if key not in ignored]
    likely = [keys[name] for name in LABEL_NAMES if keys.get(name) in usable]
    if likely == [keys.get("y")] and "x" in keys:  # a coordinate
        likely = []
    chosen = likely[:1] or usable[-1:]
    if request.part == "train" and len(usable) > 1:
        title = grid.title(chosen[0])
        request.notices.notice(f"{grid.name}: the target is {title}; label_column names another")
    return chosen


def _same_columns(grid: Grid, named: Sequence[str], known: Sequence[str]) -> bool:
    return {key_of(grid.names[grid.find(name, "label_column")]) for name in named} == set(
        map(key_of, known)
    )


def read_targets(
    grid: Grid, places: list[int], request: ReadRequest
) -> tuple[Array, dict[int, Array]]:
    """Text labels or numbers, and for each column the rows that lack one."""
    cells = CellReader(grid, request.options.decimal_mark)
    if len(places) == 1:
        texts, codes = cells.texts(places[0])
        few = len(texts) <= max(2, request.outputs.size) and request.outputs.size > 1
        if few or not cells.holds_numbers(places[0]):
            return np.array([*texts, ""], object)[codes], {places[0]: codes < 0}
    values = np.stack([cells.numbers(at) for at in places], axis=1)
    return values, dict(zip(places, np.isnan(values).T, strict=True))


def _stored_places(grid: Grid, columns: list[str]) -> list[int]:
    """Where the training data's input columns are in this table."""
    keys = {key_of(name): at for at, name in enumerate(grid.names)}
    numbered = all(name.startswith("column ") for name in columns)
    if len(keys) == len(columns) and (numbered or not grid.header):
        return list(range(len(columns)))
    if numbered:
        keys = {f"column {at + 1}": at for at in keys.values()}
    if lacking := [name for name in columns if key_of(name) not in keys]:
        has = f"its columns are {listed(grid.names)}" if grid.header else "it has no header"
        raise InputError(
            f"{grid.name}: it lacks {listed(map(quoted, lacking))}, which training used; {has}"
        )
    return [keys[key_of(name)] for name in columns]


def _input_places(grid: Grid, request: ReadRequest, targets: list[int]) -> list[int]:
    options = request.options
    ignored = {grid.find(name, key) for name, key in options.never_inputs}
    if not targets and request.options.aem:
        ignored |= {grid.find(name, "label_column") for name in options.label_column}
    places = [at for at in range(len(grid.names)) if at not in ignored and at not in targets]
    if grid.header and places[:1] == [0] and key_of(grid.header[0]) in _INDEX_NAMES:
        first = grid.cells[:, 0].tolist()
        if len(set(first)) == len(first):
            request.notices.notice(f"{grid.name}: ignoring {grid.title(0)}, which only names rows")
            return places[1:]
    return places


def _require_width(grid: Grid, columns: Columns, request: ReadRequest) -> None:
    if not (width := columns.width):
        raise InputError(
            f"{grid.name}: it has no input columns, only {listed(map(quoted, grid.names))}; "
            "cells are separated by commas, semicolons or tabs"
        )
    if width != request.inputs.size and not request.ends.auto_inputs:
        if columns.typed:
            raise InputError(
                f"{grid.name}: its columns give {counted(width, 'input')}, but layer_in has "
                f"{request.inputs.size}; set node = auto there"
            )
        texts = sorted(columns.text_columns, key=lambda column: -column.width)
        parts = [f"{len(columns.names) - len(texts)} from numbers"]
        parts += [
            f"{column.width} from the categories of {quoted(column.name)}" for column in texts
        ]
        raise InputError(
            f"{grid.name}: its columns give {counted(width, 'input')} ({listed(parts)}), but "
            f"layer_in has {request.inputs.size}; set node = {width} there, or list columns in "
            "ignore_columns or label_column"
        )


def _rows_to_keep(
    grid: Grid, inputs: dict[int, Array], targets: dict[int, Array], request: ReadRequest
) -> Array:
    """`inputs` and `targets` tell, by column, which cells are missing. No target is made up."""
    policy, none = request.options.missing_values, np.zeros(len(grid.cells), bool)
    lacks_input = np.any([none, *inputs.values()], axis=0)
    lacks_target = np.any([none, *targets.values()], axis=0)
    lacking = lacks_input | lacks_target
    if policy == "error" and lacking.any():
        row = int(lacking.argmax())
        column = min(at for at, missing in (inputs | targets).items() if missing[row])
        raise InputError(
            f"{grid.place(row, column)}: {quoted(grid.cells[row, column])} is a missing value "
            f"({counted(lacking.sum(), 'row')} in all); set missing_values = drop or fill"
        )
    dropped = lacks_target if policy == "fill" else lacking
    if dropped.all():
        raise InputError(f"{grid.name}: there are no samples, since every row lacks a value")
    for verb, rows in (("dropped", dropped), ("filled in", lacking & ~dropped)):
        if rows.any():
            request.notices.notice(
                f"{grid.name}: {verb} {counted(rows.sum(), 'row')} with missing values, "
                f"on line {listed(grid.lines[rows])}"
            )
    return ~dropped
