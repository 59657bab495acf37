"""Calls a user's DataPreparer."""

from dataclasses import replace

import numpy as np

from will.base.arrays import Array
from will.base.log import Notices
from will.base.shape import Shape, to_nchw
from will.data.context import Context
from will.data.dataset import Dataset
from will.data.encoding import dataset_of
from will.data.features.shaping import shape_of
from will.data.inference.samples import samples_of
from will.data.options import DataOptions
from will.data.ports import InputPort, OutputPort, Ports
from will.data.preparer import DataPreparer
from will.data.table import Table
from will.errors import InputError

_PREPARER_STREAM = 0x9E9A
_BRIGHT = 32


def prepared_table(preparer: DataPreparer, dataset: Dataset | None, seed: int, epoch: int) -> Table:
    """One epoch's data. The preparer sees (N, C, H, W) or (N, F), and labels as numbers."""
    x = y = None
    if dataset is not None:
        x = _for_preparer(dataset.x)
        y = (
            _read_only(dataset.labels)
            if dataset.targets is None
            else _for_preparer(dataset.targets)
        )
    name = f"mode = {preparer.name}, epoch {epoch}"
    made = preparer.prepare(x, y, epoch, np.random.default_rng([seed, epoch, _PREPARER_STREAM]))
    if not isinstance(made, tuple) or len(made) != 2:
        raise InputError(f"{name}: prepare must return (x, y), not {type(made).__name__}")
    x, y = made
    if dataset is not None and dataset.schema.output.classes and y is not None:
        y = _by_name(np.asarray(y), dataset.schema.output.classes)
    return Table.of_arrays(name, x, y, is_generated=dataset is None)


def prepared_dataset(preparer: DataPreparer, given: Dataset, seed: int, epoch: int) -> Dataset:
    """One epoch's data, checked and encoded like the `given` training data."""
    table = prepared_table(preparer, None if given.generated else given, seed, epoch)
    if not (table.labels or given.autoencodes):
        raise InputError(f"{table.name}: prepare returned no targets")
    (first, *_), (last, *_), classes = given.inputs, given.truths, given.schema.output.classes
    port = given.ports.get(first) or InputPort(first, shape_of(given.x))
    output = OutputPort(
        last, Shape.flat(len(classes)) if given.targets is None else shape_of(given.targets)
    )
    ports = Ports({first: replace(port, embedding="")}, {last: output})
    context = Context(DataOptions(aem=given.autoencodes), preparer, ports, Notices(lambda _: None))
    schema = replace(given.schema, inputs={})  # it returns the net's inputs, whatever the data was
    dataset = dataset_of(samples_of(table, schema, context, "test"), schema, context)
    if given.x.dtype == np.uint8 and dataset.x.dtype != np.uint8 and dataset.x.max() > _BRIGHT:
        raise InputError(
            f"{table.name}: prepare was given bytes, and returned {dataset.x.dtype} up to "
            f"{dataset.x.max():g}; return uint8, or divide by 255"
        )
    truth = replace(dataset.truth, class_weights=given.truth.class_weights)
    return replace(dataset, truths={last: truth}, schema=given.schema)


def _for_preparer(samples: Array) -> Array:
    samples = np.asarray(samples)
    return _read_only(samples[:, 0, 0] if samples.shape[1:3] == (1, 1) else to_nchw(samples))


def _read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view


def _by_name(y: Array, classes: tuple[str, ...]) -> Array:
    """The class names for the class numbers that a preparer returns."""
    numbers = y.ndim == 1 and y.dtype.kind in "iu" and np.isin(y, range(len(classes))).all()
    return np.array(classes, object)[y] if numbers else y
