"""Fits the schema on the training samples, and makes the training and validation sets."""

from dataclasses import replace

import numpy as np

from will.base.arrays import Array
from will.config.stack import is_shipped
from will.data.context import Context
from will.data.dataset import Data, Dataset, Truth
from will.data.division import stray_classes
from will.data.features.array import Values
from will.data.features.classes import classes_for
from will.data.features.number import Number
from will.data.features.scaling import Scaling, peak_of
from will.data.inference.samples import Samples
from will.data.ports import InputPort, OutputPort
from will.data.schema import Input, Schema, Target
from will.data.wording import counted, listed
from will.errors import InputError


def with_features(stored: Schema, samples: Samples, context: Context) -> Schema:
    """The stored schema, completed with all that is fitted on the whole file."""
    inputs = {}
    for name in context.ports.inputs:
        own, old = samples.features[name], stored.inputs.get(name)
        if old and name in samples.files:  # fine-tuning may bring another kind of file
            old = replace(old, features=own.features)
        inputs[name] = old or own
    schema, table = replace(stored, inputs=inputs), samples.table
    if inputs.keys() - stored.inputs.keys():
        schema = replace(
            schema, left_out=samples.left_out, dialect=table.dialect and table.dialect()
        )
    return with_targets(schema, samples, context)


def with_targets(schema: Schema, samples: Samples, context: Context) -> Schema:
    """The schema, with these samples' classes, tags or columns for each output it lacks."""
    outputs = {name: Target() for name in context.ports.outputs if context.options.aem}
    for name, labels in samples.labels.items():
        if name not in schema.outputs:
            port = context.ports.outputs[name]
            classes = (
                () if labels.tags or labels.mask else classes_for(labels, port, context.notices)
            )
            levels = () if classes or labels.tags else port.quantiles
            outputs[name] = Target(
                labels.columns,
                classes,
                labels.tags,
                unit=labels.unit,
                quantiles=levels,
                mask=labels.mask,
            )
    every, options = outputs | schema.outputs, context.options
    if options.quantiles and outputs and not any(each.quantiles for each in every.values()):
        raise InputError(
            f"{options.where('quantiles')}quantiles is for amounts, and {samples.table.name} is "
            "learnt as classes or tags; if its targets are amounts, set layer_out.active = none"
        )
    return replace(
        schema, outputs={name: every[name] for name in context.ports.outputs if name in every}
    )


def with_statistics(data: Data, stored: Schema, context: Context) -> Data:
    """The data, with the scalings and class weights of its training samples alone."""
    train, schema, ports = data.train, data.schema, context.ports
    assert train is not None
    inputs = {
        name: each if name in stored.inputs else _measured(each, train, ports.inputs[name], context)
        for name, each in schema.inputs.items()
    }
    schema = replace(schema, inputs=inputs)
    outputs = {
        name: each
        if name in stored.outputs
        else replace(
            each, scaling=_scaling(train.of_output(name), schema, ports.outputs[name], context)
        )
        for name, each in schema.outputs.items()
    }
    inputs = {
        k: v if k in stored.inputs else _by_titles(v, train.inputs[k]) for k, v in inputs.items()
    }
    data = data.with_schema(replace(schema, inputs=inputs, outputs=outputs))
    assert data.train is not None
    data.train.truths = _weighted(data.train, context)
    return data


def _standardises(own: Input, port: InputPort, context: Context) -> bool:
    wanted = context.preparer.of_input(port.name).normalize
    return (wanted or ("standard" if own.row else "none")) == "standard"


def _measured(own: Input, train: Dataset, port: InputPort, context: Context) -> Input:
    x, scaling = train.inputs[port.name], None
    if _standardises(own, port, context) and not port.is_exact:
        scaling = Scaling.standardising(x) if port.padding is None else Scaling.of_real_steps(x)
    is_photo = port.name in train.of_files and x.dtype == np.uint8
    peak = None if port.takes_ids or own.row else 1.0 if is_photo else peak_of(x)
    if x.dtype == np.uint8 and port.shape.is_flat and peak and peak < 1 and not scaling:
        context.notices.warn(
            f"{train.name}: its bytes reach only {255 * peak:.0f}, yet they are divided "
            "by 255 like pixels; save them as floats, or set normalize = standard"
        )
    is_plain = x.dtype != np.uint8 and not (
        scaling or port.takes_ids or port.name in train.of_files
    )
    if is_plain and not port.shape.is_flat and x[:100].max() == 255:
        context.notices.warn(
            f"{train.name}: its values reach 255 but are {x.dtype}, and only bytes are divided "
            "by 255; save them as uint8, or set normalize = standard"
        )
    return replace(
        own, scaling=scaling, peak=peak, of_bytes=x.dtype == np.uint8 and not port.takes_ids
    )


def _scaling(train: Dataset, schema: Schema, port: OutputPort, context: Context) -> Scaling | None:
    """The scaling of a regression's targets. Arrays for a net with a set activation get none."""
    first, (values, _) = context.ports.input, train.with_truth()
    if not port.unbounded or values.targets is None or train.schema.output.classes:
        return None
    if train.autoencodes:
        if not (same := schema.input.scaling) or port.shape.channels == first.shape.channels:
            return same
        mean, std = np.repeat([same.mean, same.std], first.shape.pixels, axis=1).tolist()
        return Scaling(tuple(mean), tuple(std)) if port.shape.is_flat else None
    is_wanted = schema.input.row or train.of_files or port.follows_data or context.ports.are_several
    if not is_wanted or context.preparer.normalize == "none" or values.targets.dtype == np.uint8:
        return None
    return Scaling.standardising(values.targets)


def _by_titles(own: Input, x: Array) -> Input:
    """Names an array's inputs after a DataFrame's columns, so that later tables go by name."""
    feature = own.features[0]
    titles = feature.titles if isinstance(feature, Values) else ()
    if not titles or x.dtype == np.uint8 or titles == tuple(map(str, range(len(titles)))):
        return own
    values = np.asarray(x, float).reshape(len(x), -1).T
    return replace(own, features=tuple(map(Number.plain, titles, values)))


def _weighted(train: Dataset, context: Context) -> dict[str, Truth]:
    options, truths = context.options, dict(train.truths)
    wanted, where = options.class_weights, options.where("class_weights")
    of_classes = {k: v.classes for k, v in train.schema.outputs.items() if v.classes}
    if wanted and not of_classes and not is_shipped(options.origins["class_weights"]):
        has = "masks; those take pixel_weights" if train.schema.output.mask else "no classes"
        raise InputError(f"{where}class_weights is set, but {train.name} has {has}")
    for name, classes in of_classes.items() if wanted else ():
        if wanted == ("balanced",):
            labels: Array = train.of_output(name).in_windows().with_truth()[0].labels
            sizes = np.bincount(labels, minlength=len(classes))
            sizes = np.where(stray_classes(sizes), np.median(sizes[labels]), sizes)
            weights = sizes.sum() / np.count_nonzero(sizes) / np.maximum(sizes, 1)
        elif len(weights := np.array(wanted, float)) != len(classes):
            raise InputError(
                f"{where}class_weights has {counted(len(wanted), 'number')}, "
                f"but there are {len(classes)} classes: {listed(classes)}"
            )
        truths[name] = replace(truths[name], class_weights=weights)
    return truths
