"""Tells from the training data what a net's inputs and outputs must be."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from will.base.arrays import Array
from will.base.log import Notices
from will.config.ini import fold
from will.config.outline import VARS
from will.data.context import Context
from will.data.features.audio import frames_for, usual_seconds
from will.data.features.classes import Classes, Labels
from will.data.features.tiles import sides_of
from will.data.inference.assignment import assign
from will.data.inference.columns import wanted_types
from will.data.inference.files import files_in, medium_in
from will.data.inference.labels import read_targets
from will.data.inference.samples import Samples
from will.data.inference.types import type_of
from will.data.media.kinds import IMAGES, RECORDINGS
from will.data.ports import OutputPort
from will.data.schema import Schema
from will.data.table import ArrayColumn, Column, Table, spelt_for_ini
from will.data.wording import counted, listed, quoted
from will.errors import InputError

Sizes = dict[tuple[str, str], str]
"""Values for the keys that may be `auto`, by section and key."""

_MOST_NUMBERED_CLASSES = 20
"""In a column of a table, more whole numbers than these are taken as amounts."""


def structure_of(
    table: Table, schema: Schema, context: Context, waiting: Mapping[str, str]
) -> Sizes:
    """The values that decide the net's ports. `waiting` has the types of `auto` columns."""
    context, sizes = replace(context, notices=Notices(lambda _: None, quiet=True)), Sizes()
    first, output, options = context.ports.input, context.ports.output, context.options
    # The inputs that are still waiting would miss the columns that training gave them.
    assignment = assign(table, Schema() if waiting else schema, context, "train")
    free = [table.every[at] for at in assignment.inputs[first.name]]
    wanted = wanted_types(table, context) if waiting and table.dialect else {}
    for name, kind in waiting.items():
        kind = "text" if kind == "tokens" else kind
        types = (wanted.get(c.name) or _type_of(c, table, kind, len(free) == 1) for c in free)
        own = [each for each, found in zip(free, types, strict=True) if found == kind]
        sizes[name, "columns"] = ", ".join(spelt_for_ini(each.name) for each in own)
    if first.feature == RECORDINGS.type:
        stored = schema.input.spectrogram
        seconds = stored.seconds if stored else options.of_input(first.name).clip_seconds
        if not seconds and medium_in(free[0], table):
            seconds = usual_seconds(files_in(free[0], table, RECORDINGS, context, are_kept=True)[0])
        if seconds:
            sizes[VARS, "frames"], sizes[VARS, "seconds"] = str(frames_for(seconds)), f"{seconds:g}"
    if output.pixel_classes and free:
        sizes |= _usual_sides(free[0], table, context)
    columns = [table.every[at] for at in assignment.targets.get(output.name, ())]
    if (
        output.is_open
        and output.open_activation
        and _need_own_outputs(columns, table, output, context)
    ):
        sizes[output.name, "node"] = ", ".join(["2"] * len(columns))
    return sizes


def sizes_of(samples: Samples, context: Context) -> Sizes:
    sizes, name, first = Sizes(), samples.table.name, context.ports.input
    for port in context.ports.inputs.values():
        row, x = samples.features[port.name].row, samples.inputs.get(port.name)
        sizes[port.name, "node"] = str(0 if x is None else math.prod(x.shape[1:]))
        if row and port.embedding:
            sizes[port.embedding, "layout"] = ", ".join(map(str, row.layout))
        elif port.embedding and x is not None and port.is_open:
            raise InputError(
                f"{name}: this is no table, and the net is for tables; give a file with "
                "columns or a DataFrame, or choose another INI"
            )
    if first.feature == RECORDINGS.type and first.name not in samples.windows:
        raise InputError(
            f"{name}: it holds no recordings, and the net is for those; give a folder or "
            "list of sound files, or choose another INI"
        )
    classes, names_files = 0, samples.files == [first.name] == list(samples.features)
    for output in context.ports.outputs.values():
        if context.options.aem:
            size, activation = int(sizes[first.name, "node"]), "none"
        elif (labels := samples.labels.get(output.name)) and labels.mask:
            size, activation = len(labels.mask.values), "pixel_softmax"
        elif labels:
            size, activation = _output_for(labels, output, not names_files, context.notices)
        else:
            raise InputError(
                f"{name}: its samples have no labels to size {output.name} by. Put the files in a "
                "folder for each class, name a train_data_label_file, or set aem = 1"
            )
        sizes[output.name, "node"], sizes[output.name, "active"] = str(size), activation
        classes = max(classes, 0 if activation == "none" else max(size, 2))
    rows = len(samples.table) - (0 if samples.held_out is None else int(samples.held_out.sum()))
    row, windows = samples.features[first.name].row, samples.windows.get(first.name)
    counts = {
        "rows": rows,
        "columns": len(row.names) if row else sizes[first.name, "node"],
        "windows": rows if windows is None else windows.counts.sum(),
        "classes": classes,
    }
    return sizes | {(VARS, key): str(count) for key, count in counts.items()}


def _usual_sides(column: Column, table: Table, context: Context) -> Sizes:
    """The median height and width of the images, at their `image_scale`."""
    if medium_in(column, table) is IMAGES:
        sides = sides_of(files_in(column, table, IMAGES, context, are_kept=table.held is None)[0])
        found = [sides[key][sides[key] > 0] for key in ("height", "width")]
        found = [np.sort(each)[len(each) // 2] for each in found if len(each)]
        found = [round(each * (context.options.image_scale or 1)) or 1 for each in found]
    else:
        found = list(column.values.shape[1:]) if isinstance(column, ArrayColumn) else []
        found = found[1:] if len(found) == 3 and found[0] <= 4 < found[2] else found
    keys = map(fold, ("image_height", "image_width"))
    return {(VARS, key): str(side) for key, side in zip(keys, found, strict=False)}


def _type_of(column: Column, table: Table, asked: str, alone: bool) -> str:
    if medium := medium_in(column, table, must_exist=True):
        return medium.type
    return "" if asked in ("image", "audio", "array") else type_of(column, alone)


def _need_own_outputs(
    columns: list[Column], table: Table, port: OutputPort, context: Context
) -> bool:
    """Whether each target needs its own output. Amounts, or flags, with the same gaps share one."""
    if len(columns) < 2:
        return False
    if not all(each.holds_bare_numbers() for each in columns):
        return True
    values, gaps, _ = read_targets(columns, table, port, None, context)
    are_flags = (np.isin(values, (0, 1)) | np.isnan(values)).all(axis=0)
    has_gaps = (
        context.options.missing_values != "drop"
        and (np.any(gaps, axis=0) != np.all(gaps, axis=0)).any()
    )
    return bool(has_gaps or are_flags.any() != are_flags.all())


def _output_for(
    labels: Labels, port: OutputPort, in_table: bool, notices: Notices
) -> tuple[int, str]:
    y = labels.y
    if labels.tags:
        return y[0].size, "sigmoid"
    if not labels.are_single:
        return y[0].size, _activation_for_rows(y.reshape(len(y), -1))
    if not _are_classes(labels, port, in_table, notices):
        return 1, "none"
    if not port.is_open:
        return port.shape.size, "softmax" if port.shape.size > 1 else "sigmoid"
    names = labels.class_names or Classes(labels).found(notices)
    if len(names) < 2:
        raise InputError(f"{labels.file}: every sample is of the class {names[0]}; two are needed")
    if in_table and len(names) > max(_MOST_NUMBERED_CLASSES, 0.8 * len(y)):
        raise InputError(
            f"{labels.file}: its {len(y):,} rows have {len(names):,} different labels, such as "
            f"{listed(map(quoted, names[:3]))}, which are neither classes nor amounts; choose "
            "another label_column, or write them as numbers"
        )
    one_probability = len(names) == 2 and port.sigmoids and not port.open_activation
    return 1 if one_probability else len(names), "softmax"


def _activation_for_rows(y: Array) -> str:
    if y.dtype.kind not in "biuf" or not 0 <= y.min() <= y.max() <= 1:
        return "none"
    if np.allclose(y.sum(axis=1, dtype=float), 1, atol=1e-3):
        return "softmax"
    return "sigmoid" if ((y == 0) | (y == 1)).all() else "none"


def _are_classes(labels: Labels, port: OutputPort, in_table: bool, notices: Notices) -> bool:
    """Whether one target for each sample names a class, rather than an amount."""
    y = labels.y.reshape(-1)
    if (
        y.dtype.kind not in "biuf"
        or labels.class_names
        or (not port.is_open and port.shape.size > 1)
    ):
        return True
    values = np.unique(y).astype(float)
    whole, count = bool((values == values.round()).all()), len(values)
    if port.classifies is not None:
        return port.classifies and whole
    if labels.are_amounts or not whole or count < 2 or (count > 2 and not port.is_open):
        return False
    if values.tolist() == [0, 1]:
        return True
    numbered = values[0] in (0, 1) and values[-1] - values[0] + 1 == count
    few, repeat = count <= _MOST_NUMBERED_CLASSES, len(y) >= 2 * count
    # Beside a photo, a number is a class more often than in a table.
    likely = numbered and (few or y.dtype.kind != "f") if in_table else numbered or few
    classes = count == 2 or (likely and repeat)
    if classes or few:
        found = f"{counted(count, 'whole number')} ({listed(f'{v:g}' for v in values)})"
        guess, other = ("classes", "none") if classes else ("amounts", "softmax")
        notices.notice(
            f"{labels.file}: its targets are {found}, taken as {guess}; "
            f"otherwise set {port.name}.active = {other}"
        )
    return classes
