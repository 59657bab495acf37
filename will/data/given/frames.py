"""DataFrames and dicts: as tables whose columns go by name, or as plain arrays."""

from dataclasses import replace
from typing import Any

import numpy as np

from will.data.cells import key_of
from will.data.features.array import Values
from will.data.features.sequence import stacked
from will.data.given.images import is_photo, is_pil
from will.data.given.values import as_array, is_path
from will.data.ports import InputPort, Ports
from will.data.read.grids.columns import table_of
from will.data.read.grids.expected import Expected
from will.data.read.grids.frames import frame_columns, frame_grid, is_frame
from will.data.read.grids.totals import without_totals
from will.data.read.request import Request
from will.data.read.stretches import with_stretches
from will.data.row import Row
from will.data.schema import Schema
from will.data.table import ArrayColumn, Column, Table, samples_in
from will.data.wording import listed
from will.errors import InputError
from will.matrix import Matrix

_TABLE = "the table"


def is_array(frame: Any, request: Request, schema: Schema, ports: Ports) -> bool:
    """Whether a frame is an array: it holds just the net's inputs, and its names do not object."""
    port, trained = ports.input, schema.input.row
    if not hasattr(frame, "columns") or port.is_open or port.embedding or ports.named_columns:
        return False
    if frame.shape[1] != port.shape.size:
        return False
    try:
        if not np.isfinite(np.asarray(frame).astype(float)).all():
            return False
    except (TypeError, ValueError):
        return False
    return not trained or _goes_by_position(_names(frame), trained, request)


def titles_of(x: Any, port: InputPort) -> list[str]:
    """The column names of a frame that is taken as an array, so that later ones go by name."""
    names = _names(x) if hasattr(x, "columns") and not isinstance(x, Matrix) else []
    return names if port.shape.is_flat and len(set(names)) == len(names) else []


def _names(frame: Any) -> list[str]:
    return [str(name).strip() for name in frame.columns]


def in_training_order(x: Any, schema: Schema) -> Any:
    """A DataFrame's columns in training's order, for weights that took theirs as an array."""
    titles = [t for each in schema.features if isinstance(each, Values) for t in each.titles]
    if not (titles and hasattr(x, "iloc") and x.ndim == 2):
        return x
    places = {name: at for at, name in enumerate(_names(x))}
    return x.iloc[:, [places[name] for name in titles]] if places.keys() >= set(titles) else x


def aligned_targets(y: Any, x: Any, request: Request) -> Any:
    """pandas's targets in the order of their samples, if both have the same index."""
    if not (hasattr(x, "iloc") and hasattr(y, "iloc")) or x.index.equals(y.index):
        return y
    if len(x) != len(y) or not x.index.is_unique or set(x.index) != set(y.index):
        return y
    if list(range(len(x))) in (list(x.index), list(y.index)):  # it may have been reset
        request.notices.warn(
            "x and y have their index in different orders, and are paired by position; "
            "to pair them by the index, pass y.loc[x.index]"
        )
        return y
    request.notices.notice("x and y have their index in different orders, and are paired by it")
    return y.loc[x.index]


def _goes_by_position(names: list[str], trained: Row, request: Request) -> bool:
    """Whether columns go by position: the names are the inputs', or none is out of its place."""
    inputs = trained.input_names()
    if names == inputs:
        return request.part == "train" or bool(trained.one_hot)
    pairs = zip(names, inputs, strict=True)
    if set(trained.names) <= set(names) or any(a != b and a in inputs for a, b in pairs):
        return False
    if {name.casefold() for name in names} == {name.casefold() for name in inputs}:
        return False
    request.notices.warn(
        f"{_TABLE} lacks training's column names, so its columns are taken in order as "
        f"{listed(inputs)}"
    )
    return True


def table_of_frame(frame: Any, y: Any, request: Request, schema: Schema, ports: Ports) -> Table:
    """A frame and `y` as a table, whose cells are read as a file's would be."""
    names, columns = frame_columns(_TABLE, frame)
    if y is not None and names == list(range(len(names))):
        names = [f"column {at + 1}" for at in names]
    targets = {} if y is None else _target_columns(y, schema.target_columns, len(ports.outputs) > 1)
    if targets and len(set(names)) < len(names):
        raise InputError(f"{_TABLE}: two of its columns have the same name; rename one")
    for rows in {len(each) for each in targets.values()} - {len(columns[0])}:
        raise InputError(f"{_TABLE}: there are {len(columns[0]):,} samples but {rows:,} targets")
    every = dict(zip(names, columns, strict=True)) | targets
    held: list[Any] = []
    whole = {k: c for k, v in every.items() if (c := _whole_samples(str(k), v, ports, held))}
    takes_images = schema.input.image and not ports.input.shape.is_flat
    if request.part != "train" and not (
        whole or schema.is_of_table or schema.dialect or takes_images
    ):
        raise InputError(
            f"{_TABLE}: the weights were not trained on a table; give images, or an array of "
            f"numbers for a {ports.input.name} of {ports.input.shape}"
        )
    if cells := {key: values for key, values in every.items() if key not in whole}:
        expected = Expected(request, request.needs_labels)
        unsplit = expected.named | {key_of(str(name)) for name in targets}
        grid = frame_grid(_TABLE, cells if whole or targets else frame, unsplit)
        if whole or request.part == "predict":
            table = table_of(grid, expected, grid.names if whole else ())
        else:
            table = without_totals(grid, expected)
        table = with_stretches(table, request)
    else:
        table = Table.of(_TABLE, list(whole.values()), has_header=True)
    found = [*(table.columns if cells else ()), *whole.values()]
    if len(lengths := set(map(len, found))) > 1:
        raise InputError(
            f"{_TABLE}: its columns differ in length, from {min(lengths)} to {max(lengths)}"
        )
    keys = {key_of(str(name)) for name in targets}
    labels = [each for each in found if key_of(each.name) in keys]
    return replace(
        table,
        columns=[each for each in found if each not in labels],
        labels=labels,
        held=held or None,
    )


def label_columns(y: Any, file: str, ports: Ports) -> list[Column]:
    """The columns of `y`, for samples that are no table."""
    named = _target_columns(y, [], True) if len(ports.outputs) > 1 else {"y": y}
    return [
        ArrayColumn(name, samples_in(file, as_array(each)), file) for name, each in named.items()
    ]


def _whole_samples(name: str, values: Any, ports: Ports, held: list[Any]) -> Column | None:
    """A column whose cells are images or arrays. A table's cell may be a list of tags, though."""
    if getattr(values, "ndim", 0) == 1 and getattr(values.dtype, "kind", "O") != "O":
        return None
    first: Any = next(
        (each for each in getattr(values, "array", values)[:100] if each is not None), None
    )
    port = next((p for p in ports.inputs.values() if name in (p.name, *p.columns)), None)
    is_numbers = isinstance(first, np.ndarray | list) and np.asarray(first).dtype.kind in "biuf"
    if not (is_pil(first) or (is_numbers and (ports.named_columns or np.ndim(first) > 1))):
        return None
    if port and (sequences := stacked(_TABLE, list(values), port)) is not None:
        return ArrayColumn(name, sequences, _TABLE, is_nhwc=True)
    fits = (port is None and ports.named_columns) or (port and np.size(first) == port.shape.size)
    if is_pil(first) or (is_photo(first) and not fits):
        from will.data.given.in_memory import column_of_images

        column, folder = column_of_images(name, list(values), False)
        held.append(folder)
        return column
    is_stacked = isinstance(values, np.ndarray) and values.ndim > 1
    return ArrayColumn(name, samples_in(_TABLE, values if is_stacked else list(values)), _TABLE)


def _target_columns(y: Any, trained: list[str], by_name: bool) -> dict[str, Any]:
    if is_frame(y) and not isinstance(y, Matrix):
        own, columns = frame_columns("y", y)
    elif hasattr(y, "name") and not is_path(y):
        own, columns = [y.name], [y]
    elif (values := as_array(y)).ndim and len(values):
        own, columns = [], list(values.reshape(len(values), -1).T)
    else:
        raise InputError("y needs a target for each row; to name a column, set label_column")
    numbered = ["y"] if len(columns) == 1 else [f"y{at + 1}" for at in range(len(columns))]
    named = [name for name in own if isinstance(name, str) and name]
    choices = [
        *([] if (by_name and named) or set(named) == set(trained) else [trained]),
        named,
        numbered,
    ]
    names = next(each for each in choices if len(each) == len(columns))
    return dict(zip(names, columns, strict=True))
