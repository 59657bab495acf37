"""CSV and TSV: which columns are inputs and targets, and what the net gets for each."""

from collections.abc import Sequence

import numpy as np

from will.base.arrays import Array
from will.data.preprocessing import Column
from will.data.samples import Reading, Samples, counted, listed, quoted
from will.data.storage import allocate
from will.data.tables.cells import key_of
from will.data.tables.columns import Columns, spellings
from will.data.tables.grid import Grid, read_grid
from will.errors import InputError

LABEL_NAMES = ("label", "labels", "target", "class", "y")
_INDEX_NAMES = ("", "id", "index", "unnamed: 0")


def grid_for(name: str, text: str, reading: Reading) -> Grid:
    preprocessing = reading.preprocessing
    inputs = [column.name for column in preprocessing.columns or ()]
    known = [*reading.options.label_column, *inputs, *(preprocessing.target_names or ()), "label"]
    return read_grid(name, text, known)


def say_remarks(grid: Grid, reading: Reading) -> None:
    if grid.remarks:
        reading.notices.notice(f"{grid.name}: {listed(grid.remarks)}")


def read_table(grid: Grid, reading: Reading, has_labels: bool) -> Samples:
    say_remarks(grid, reading)
    cells = Columns(grid, reading.options.decimal_mark)
    stored = reading.preprocessing.columns
    if stored and (places := _stored_places(grid, stored)):
        known = reading.preprocessing.target_names if grid.header else None
        others = sorted(set(range(len(grid.names))) - set(places))
        targets = label_columns(grid, reading, others, known) if has_labels else []
        columns = stored
    else:
        everything = list(range(len(grid.names)))
        targets = label_columns(grid, reading, everything) if has_labels else []
        places = _input_places(grid, reading, targets)
        columns = [_fit_column(grid, cells, at, reading) for at in places]
        _require_width(grid, columns, reading)
    x = allocate((len(grid.cells), reading.inputs.size), float)
    missing, start = {}, 0
    for column, at in zip(columns, places, strict=True):
        missing[at] = _encode(grid, cells, at, column, x[:, start : start + column.width], reading)
        start += column.width
    y, unlabelled = read_targets(grid, targets, reading) if targets else (None, {})
    kept = _rows_to_keep(grid, missing, unlabelled, reading)
    return Samples(
        grid.name,
        x if kept.all() else x[kept],
        None if y is None else y[kept],
        names=np.flatnonzero(kept) + 1,
        kept=kept,
        lines=grid.lines[kept],
        shows_all_classes=True,
        columns=columns,
        target_names=[grid.names[at] for at in targets] or None,
    )


def label_columns(
    grid: Grid, reading: Reading, candidates: list[int], known: list[str] | None = None
) -> list[int]:
    """Those that were trained on, else those named, else the likeliest of the `candidates`."""
    keys = {key_of(grid.names[at]): at for at in candidates}
    if known and all(key_of(name) in keys for name in known):
        if (named := reading.options.label_column) and not _same_columns(grid, named, known):
            reading.notices.warn(
                f"label_column is ignored: the weights were trained to predict {listed(known)}; "
                "to learn another column, set fine_tune = 1"
            )
        return [keys[key_of(name)] for name in known]
    if named := reading.options.label_column:
        chosen = [grid.find(name, "label_column") for name in named]
        if len(set(chosen)) < len(chosen) or set(chosen) - set(candidates):
            raise InputError(f"{grid.name}: label_column names an input, or one column twice")
        return chosen
    if known and not known[0].startswith("column "):
        raise InputError(f"{grid.name}: it lacks the target column {listed(map(quoted, known))}")
    ignored = {key_of(name) for name in reading.options.ignore_columns}
    usable = [at for key, at in keys.items() if key not in ignored]
    likely = [keys[name] for name in LABEL_NAMES if keys.get(name) in usable]
    if likely == [keys.get("y")] and "x" in keys:  # a coordinate
        likely = []
    chosen = likely[:1] or usable[-1:]
    if reading.part == "train" and len(usable) > 1:
        title = grid.title(chosen[0])
        reading.notices.notice(f"{grid.name}: the target is {title}; label_column names another")
    return chosen


def _same_columns(grid: Grid, named: Sequence[str], known: Sequence[str]) -> bool:
    return {key_of(grid.names[grid.find(name, "label_column")]) for name in named} == set(
        map(key_of, known)
    )


def read_targets(grid: Grid, places: list[int], reading: Reading) -> tuple[Array, dict[int, Array]]:
    """Text labels or numbers, and for each column the rows that lack one."""
    cells = Columns(grid, reading.options.decimal_mark)
    if len(places) == 1:
        texts, codes = cells.texts(places[0])
        few = len(texts) <= max(2, reading.outputs.size) and reading.outputs.size > 1
        if few or not cells.holds_numbers(places[0]):
            return np.array([*texts, ""], object)[codes], {places[0]: codes < 0}
    values = np.stack([cells.numbers(at) for at in places], axis=1)
    return values, dict(zip(places, np.isnan(values).T, strict=True))


def _stored_places(grid: Grid, columns: list[Column]) -> list[int]:
    """Where the training data's inputs stand in this table."""
    keys = {key_of(name): at for at, name in enumerate(grid.names)}
    numbered = all(column.name.startswith("column ") for column in columns)
    if len(keys) == len(columns) and (numbered or not grid.header):
        return list(range(len(columns)))
    if numbered:
        keys = {f"column {at + 1}": at for at in keys.values()}
    if lacking := [column.name for column in columns if key_of(column.name) not in keys]:
        has = f"its columns are {listed(grid.names)}" if grid.header else "it has no header"
        raise InputError(
            f"{grid.name}: it lacks {listed(map(quoted, lacking))}, which training used; {has}"
        )
    return [keys[key_of(column.name)] for column in columns]


def _input_places(grid: Grid, reading: Reading, targets: list[int]) -> list[int]:
    options = reading.options
    ignored = {grid.find(name, "ignore_columns") for name in options.ignore_columns}
    if not targets and reading.options.aem:
        ignored |= {grid.find(name, "label_column") for name in options.label_column}
    places = [at for at in range(len(grid.names)) if at not in ignored and at not in targets]
    if grid.header and places[:1] == [0] and key_of(grid.header[0]) in _INDEX_NAMES:
        first = grid.cells[:, 0].tolist()
        if len(set(first)) == len(first):
            reading.notices.notice(f"{grid.name}: ignoring {grid.title(0)}, which only names rows")
            return places[1:]
    return places


def _fit_column(grid: Grid, cells: Columns, at: int, reading: Reading) -> Column:
    as_text = {grid.find(name, "text_columns") for name in reading.options.text_columns}
    if at not in as_text and cells.holds_numbers(at):
        values = cells.numbers(at, "; correct it, or list the column in text_columns")
        if len(values := values[~np.isnan(values)]):
            return Column(grid.names[at], fill=float(np.median(values)))
    else:
        texts, codes = cells.texts(at)
        if names := spellings(texts, np.bincount(codes + 1)[1:]):
            return Column(grid.names[at], tuple(names[key] for key in sorted(names)))
    raise InputError(f"{grid.name}: {grid.title(at)} is empty; list it in ignore_columns")


def _require_width(grid: Grid, columns: list[Column], reading: Reading) -> None:
    width = sum(column.width for column in columns)
    if not width:
        raise InputError(
            f"{grid.name}: it has no input columns, only {listed(map(quoted, grid.names))}; "
            "cells are parted by commas, semicolons or tabs"
        )
    if width != reading.inputs.size:
        texts = sorted((c for c in columns if c.categories), key=lambda column: -column.width)
        parts = [f"{len(columns) - len(texts)} from numbers"]
        parts += [
            f"{column.width} from the categories of {quoted(column.name)}" for column in texts
        ]
        raise InputError(
            f"{grid.name}: its columns give {counted(width, 'input')} ({listed(parts)}), but "
            f"layer_in has {reading.inputs.size}; set node = {width} there, or list columns in "
            "ignore_columns or label_column"
        )


def _encode(
    grid: Grid, cells: Columns, at: int, column: Column, into: Array, reading: Reading
) -> Array:
    """Write one column's inputs, and return which rows lack it."""
    if column.categories is None:
        values = cells.numbers(at, ", as it was in training")
        into[:, 0] = np.nan_to_num(values, nan=column.fill or 0)
        return np.isnan(values)
    texts, codes = cells.texts(at)
    known = {key_of(name): index for index, name in enumerate(column.categories)}
    if unknown := [text for text in texts if key_of(text) not in known]:
        reading.notices.warn(
            f"{grid.name}: {grid.title(at)} has values that training never saw, "
            f"which count as none of its categories: {listed(map(quoted, unknown))}"
        )
    indices = np.array([*(known.get(key_of(text), -1) for text in texts), -1])[codes]
    into[indices >= 0, indices[indices >= 0]] = 1
    return codes < 0


def _rows_to_keep(
    grid: Grid, inputs: dict[int, Array], targets: dict[int, Array], reading: Reading
) -> Array:
    """`inputs` and `targets` tell, by column, which cells are missing. No target is made up."""
    policy, none = reading.options.missing_values, np.zeros(len(grid.cells), bool)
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
            reading.notices.notice(
                f"{grid.name}: {verb} {counted(rows.sum(), 'row')} with missing values, "
                f"on line {listed(grid.lines[rows])}"
            )
    return ~dropped
