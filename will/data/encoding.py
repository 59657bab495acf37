"""Makes a dataset of samples, and refuses those that do not suit the net or its schema."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from will.base.arrays import Array
from will.base.shape import to_nchw, to_nhwc
from will.data.cells import key_of
from will.data.context import Context
from will.data.dataset import Dataset, Truth
from will.data.features.classes import Classes, Labels
from will.data.features.ids import as_ids
from will.data.features.mask import IGNORED, of_each_mask
from will.data.features.scaling import as_trained, other_scale
from will.data.features.sequence import fit_inputs, id_counts_for, lengths_of
from will.data.features.shaping import fit_shape
from will.data.features.tokens import Tokens
from will.data.inference.samples import Samples
from will.data.media.images.tiles import tiling_of
from will.data.ports import InputPort, OutputPort
from will.data.schema import Input, Schema, Target
from will.data.storage import allocate, pieces
from will.data.table import ArrayColumn, Table, place_among, rejoined
from will.data.windows import Windows
from will.data.wording import counted, listed, quoted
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
    autoencodes = context.options.aem and samples.part != "predict"
    truths = {
        name: _masks(
            labels, samples.tilings, ports.outputs[name], ports.input, inputs[ports.input.name]
        )
        if labels.mask
        else _truth(labels, ports.outputs[name], schema.outputs.get(name, Target()), ports.input)
        for name, labels in samples.labels.items()
    }
    if autoencodes:
        x = inputs[ports.input.name]
        truths = {k: Truth(values=_as_targets(x, ports.input, v)) for k, v in ports.outputs.items()}
    elif not truths and samples.part != "predict":
        raise InputError(
            f"{table.name}: its samples have no labels. Put files in a folder for each "
            "class, name a label file such as train_data_label_file, or set aem = 1"
        )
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
        autoencodes,
        of_files=frozenset(samples.files),
        reading=reading,
        cells=cells,
        rows=None if cells is None else np.arange(len(table)),
        fingerprints=samples.roles.fingerprints,
        tilings=samples.tilings,
    )


def _shaped(samples: Samples, port: InputPort, stored: Input, context: Context) -> Array:
    own, x, (column, *_) = (
        samples.features[port.name],
        samples.inputs[port.name],
        samples.columns(port.name),
    )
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


def _truth(labels: Labels, port: OutputPort, target: Target, first: InputPort) -> Truth:
    y = labels.y
    if target.classes and labels.are_single:
        return Truth(Classes(labels).numbers(target.classes), missing=labels.missing)
    values = _values(labels, port, first)
    return Truth(
        y.reshape(len(y), -1).argmax(axis=1) if target.classes else None, values, labels.missing
    )


def _masks(
    labels: Labels, tilings: Array | None, port: OutputPort, first: InputPort, x: Array
) -> Truth:
    """Without `tilings` the samples are arrays, and their masks have the output's size."""
    y, mask, shape = labels.y, labels.mask, port.shape
    assert mask is not None
    if first.padding is not None and y.ndim == 3:
        shape = shape._replace(width=x.shape[3 if first.shape.is_flat else 2])
        y = _of_real_steps(labels, lengths_of(x, first.padding), shape.width)
    if tilings is None:
        tilings = [tiling_of(shape.height, shape.width, shape)] * len(y)
    masks = np.array([partial(mask.encode, *each) for each in zip(y, tilings, strict=True)], object)
    counts = np.array(list(map(len, tilings)))
    values = allocate((int(counts.sum()), *shape.hwc), mask.dtype)
    tiles = Windows.of({port.name: values}, None, counts)
    for at, ids in of_each_mask(labels.file, y, labels.place, lambda at: (at, masks[at]())):
        for place, tile in enumerate(tilings[at].cut(ids), tiles.firsts[at]):
            values[place, ..., 0] = tile
    return Truth(values=tiles.first_of(port.name), masks=masks, tiles=tiles)


def _of_real_steps(labels: Labels, lengths: Array, width: int) -> Array:
    """The labels of padded sequences, `width` for each. Those of the padding count for nothing."""
    y, steps = labels.y, min(labels.y.shape[2], width)
    if lengths.max() > steps:
        at = int(lengths.argmax())
        raise InputError(f"{labels.place(at)}: it has {lengths[at]} steps, but {steps} labels")
    padded = np.zeros((*y.shape[:2], width), np.result_type(y.dtype, np.int8))
    padded[..., :steps] = y[..., :steps]
    return np.where(np.arange(width) < lengths[:, None, None], padded, IGNORED)


def _as_targets(x: Array, source: InputPort, port: OutputPort) -> Array:
    if source.padding is not None:
        raise InputError("with aem = 1 the target is the input, which cannot have a padding_value")
    if port.shape.size != source.shape.size:
        raise InputError(
            f"with aem = 1 the target is the input, but {source.name} has {source.shape.size} "
            f"values ({source.shape}) and {port.name} has {port.shape.size}"
        )
    return x if port.shape == source.shape else to_nhwc(to_nchw(x[:]), port.shape)


def _values(labels: Labels, port: OutputPort, first: InputPort) -> Array:
    y, shape, of = (
        labels.y,
        port.shape,
        f" ({listed(map(quoted, port.columns))})" * bool(port.columns),
    )
    if y.ndim <= 2 and (found := np.size(y[0])) != shape.size:
        raise InputError(
            f"{labels.file}: there {'is' if found == 1 else 'are'} {counted(found, 'target')}{of} "
            f"for each sample, but {port.name} has {counted(shape.size, 'node')}; set node = "
            f"{found} there"
        )
    targets = fit_shape(labels.file, y, shape, port.name)
    if port.exclusive and not shape.is_flat and shape.channels > 1 and _is_one_hot(targets[0]):
        raise InputError(
            f"{labels.file}: its targets are one-hot masks, but the softmax of {port.name} is over "
            "the whole image; set active = pixel_softmax there"
        )
    if y.dtype == np.uint8:
        images = y.ndim > 2 or not shape.is_flat or shape.size == first.shape.size > 1
        if images and y.max() > 1:
            return targets
        # These are not pixels, so they get a type that the feed does not divide by 255.
        targets = targets.view(np.int8) if y.max() < 128 else targets.astype(np.int16)
    for piece in pieces(targets) if port.probabilities else ():
        beyond = ((targets[piece] < 0) | (targets[piece] > 1)).any(axis=(1, 2, 3))
        if beyond.any():
            raise InputError(
                f"{labels.place(piece.start + int(beyond.argmax()))}: the target{of} is not within "
                "0 to 1, as a softmax or sigmoid needs. For regression set active = none in "
                f"{port.name}; for classes give it a node for each"
            )
    return targets


def _is_one_hot(sample: Array) -> bool:
    """At each of several pixels. The others may have no class."""
    classes = np.count_nonzero(sample, axis=2)
    return bool(classes.max() == 1 < classes.sum() and sample.sum(dtype=float) > 1.5)


def _names(samples: Samples, context: Context) -> Array:
    """By `id_column`, else by the sample's file, else by its number."""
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
    """Of labelled data, those that training had, and that are neither targets nor ignored."""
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
