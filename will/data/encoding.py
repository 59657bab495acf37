"""Shapes samples into a dataset, and refuses those that do not suit the net or its schema."""

import math
from dataclasses import replace

import numpy as np

from will.base.arrays import Array
from will.data.cells import key_of
from will.data.context import Context
from will.data.dataset import Dataset
from will.data.features.ids import as_ids
from will.data.features.scaling import as_trained, other_scale
from will.data.features.sequence import fit_inputs, id_counts_for
from will.data.features.tokens import Tokens
from will.data.inference.samples import Samples
from will.data.ports import InputPort
from will.data.schema import Input, Schema
from will.data.table import ArrayColumn, Table, place_among, rejoined
from will.data.truths import truths_of
from will.data.windows import Windows
from will.data.wording import listed, quoted
from will.errors import InputError

_MOST_CELLS = 5_000_000
"""A larger table's text is not kept in memory while it trains."""


def dataset_of(samples: Samples, schema: Schema, context: Context) -> Dataset:
    """Shapes the inputs and targets for the net, and numbers the labels."""
    table, ports = samples.table, context.ports
    inputs = {
        name: _shaped(samples, port, schema.inputs.get(name, Input()), context)
        for name, port in ports.inputs.items()
    }
    truths = truths_of(samples, inputs[ports.input.name], schema, context)
    schema.require_fit(ports)
    reading = table.reading
    assert reading.found == len(table) + sum(reading.left_out.values()), "a sample has vanished"
    long = [each for each in samples.windows.values() if each.counts.max() > 1]
    cells = _cells(samples, schema, context)
    return Dataset(
        table.name,
        inputs,
        truths,
        schema,
        {name: replace(port, resizable=None) for name, port in ports.inputs.items()},
        _names(samples, context),
        Windows.joined(long) if long else None,
        context.options.aem and samples.part != "predict",
        of_files=frozenset(samples.files),
        reading=reading,
        cells=cells,
        rows=None if cells is None else np.arange(len(table)),
        fingerprints=samples.roles.fingerprints,
        tilings=samples.tilings,
    )


def _shaped(samples: Samples, port: InputPort, stored: Input, context: Context) -> Array:
    own = samples.features[port.name]
    x = samples.inputs[port.name]
    column, *_ = samples.columns(port.name)
    if isinstance(own.features[0], Tokens):
        if not port.takes_ids:
            raise InputError(f"{port.name} takes tokens, so an embedding must follow it")
        as_ids(
            f"the tokens of {column.where}",
            samples.windows[port.name].inputs[port.name],
            port.id_counts,
        )
        return x
    is_array = isinstance(column, ArrayColumn) and column.declared == "array"
    name = column.where if is_array else samples.table.name
    if is_array and len(context.ports.inputs) > 1:
        name = f"{name}: column {quoted(column.name)}"
    _require_same_kind(name, x, own, stored, port)
    is_nhwc = column.is_nhwc if isinstance(column, ArrayColumn) and is_array else not own.row
    return fit_values(name, x, port, stored, context, is_array, is_nhwc)


def fit_values(
    name: str,
    x: Array,
    port: InputPort,
    stored: Input,
    context: Context,
    is_array: bool = True,
    is_nhwc: bool = False,
) -> Array:
    """Every step and check that depends on an array's values, and not just on its shape."""
    x = as_trained(x, stored.peak, stored.of_bytes) if is_array else x
    x = fit_inputs(name, x, port, is_nhwc, context.notices)
    if port.takes_ids:
        x = as_ids(name, x, id_counts_for(port, x))
    is_pixels = not is_array and x.dtype == np.uint8  # which need not be read for this
    if (
        stored.peak is not None
        and not (is_pixels and stored.peak == 1)
        and (why := other_scale(x, stored.peak))
    ):
        context.notices.warn(f"{name}: {why}")
    return x


def _require_same_kind(name: str, x: Array, own: Input, stored: Input, port: InputPort) -> None:
    row = stored.row
    if not row and own.row and (own.row.one_hot or own.row.is_embedded):
        raise InputError(
            f"{name}: it has text columns, but the weights were not trained on a table"
        )
    if (sound := stored.spectrogram) and not own.spectrogram:
        size = math.prod(x.shape[1:])
        if own.row or not size or size % (sound.frames * sound.n_mels):
            raise InputError(
                f"{name}: the weights were trained on recordings; give the paths of sound "
                "files, or of a folder or list of them"
            )
    if port.takes_ids and stored.scaling:
        raise InputError(
            f"{name}: this net takes ids, but its weights were trained on normalised inputs; "
            "train it from new weights"
        )
    if not row:
        return
    if port.takes_ids and row.one_hot:
        raise InputError(
            f"{name}: this net takes ids, but the column {row.one_hot[0].column} holds categories; "
            "number them from 0, or list it in ignore_columns"
        )
    if port.padding is not None and not port.takes_ids:
        raise InputError(
            f"{name}: a table's missing values are filled in, so they cannot pad sequences; "
            "save the sequences as an .npz file, or remove padding_value"
        )
    if row.is_embedded != bool(port.embedding) and (
        row.is_embedded or row.layout != port.layout or row.one_hot
    ):
        raise InputError(
            f"{name}: the weights were trained {'with' if row.is_embedded else 'without'} a "
            f"column_embedding after {port.name}, unlike this net; use their own config, or new "
            "weights"
        )
    if row.is_embedded and not own.row:
        raise InputError(
            f"{name}: the model takes a table, not an array; give a file or a DataFrame with the "
            f"columns {listed(row.names)}"
        )
    if port.embedding and row.layout != port.layout:
        raise InputError(
            f"{name}: its columns give layout = {listed(row.layout)}, but column_embedding "
            f"has {listed(port.layout)}; set layout = auto there"
        )


def _names(samples: Samples, context: Context) -> Array:
    """Each sample's name: its `id_column`, else its file, else its number."""
    table, options = samples.table, context.options
    if options.id_column and (table.has_names or (table.labels and not table.all_are_targets)):
        try:
            at = table.find(options.id_column, "id_column")
        except InputError as error:
            context.notices.notice(f"{error}; its rows are numbered instead")
        else:
            names = [each.name for each in table.every]
            if samples.part == "predict" or at not in {
                place_among(names, n) for n in options.ignore_columns
            }:
                return table.every[at].cells()
    if table.paths is not None:
        return table.paths
    if len(samples.inputs) > 1 or not samples.files or table.held:
        return table.rows + 1
    return np.array(list(map(table.locate, samples.columns(samples.files[0])[0].cells())), object)


def _cells(samples: Samples, schema: Schema, context: Context) -> Table | None:
    """The columns to show beside results. Labelled data shows no target, ignored or new one."""
    table = samples.table
    if samples.part == "predict":
        return table
    if not (schema.is_of_table and table.dialect) or len(table) * len(table.columns) > _MOST_CELLS:
        return None
    known = schema.dialect.columns if schema.dialect else [each.column for each in schema.features]
    ignored = {place_among(known, name) for name in rejoined(known, context.options.ignore_columns)}
    keys = {key_of(name) for at, name in enumerate(known) if at not in ignored}
    targets = {at for places in samples.assignment.targets.values() for at in places}
    shown = (
        c for at, c in enumerate(table.columns) if key_of(c.name) in keys and at not in targets
    )
    return replace(table, columns=[each for each in shown if each.declared != "array"], labels=())
