"""Decides whether samples are classified or regressed, and makes a dataset of them."""

from dataclasses import dataclass, replace

import numpy as np

from will.base.arrays import Array
from will.base.log import Notices
from will.base.shape import Shape, to_nchw, to_nhwc
from will.data.dataset import Dataset
from will.data.ids import as_ids
from will.data.labels import Labels
from will.data.preprocessing import Preprocessing
from will.data.samples import Samples, counted
from will.data.shaping import as_array, fit_shape
from will.data.storage import pieces
from will.errors import InputError


@dataclass(frozen=True)
class Ends:
    """What data must know of a net."""

    inputs: Shape
    outputs: Shape
    probabilities: bool = False
    """The outputs stand for values from 0 to 1."""
    exclusive: bool = False
    """They add up to 1."""
    unbounded: bool = True
    """They can take any value, and so standardised targets."""
    id_counts: Array | None = None
    """As `Net.id_counts`: None unless the inputs are ids."""


def with_fitted_targets(
    preprocessing: Preprocessing, samples: Samples, ends: Ends, notices: Notices
) -> Preprocessing:
    """The preprocessing, with the classes and target names that these training samples show."""
    if samples.y is None:
        return preprocessing
    y, outputs = _targets(samples), ends.outputs.size
    classes = None
    if y.size == len(y):
        y = y.reshape(-1)
        if outputs > 1 or y.dtype.kind not in "biuf" or _is_binary(y, ends):
            classes = Labels(samples, y).classes(outputs, ends.probabilities, notices)
    elif y.shape[1:] == (outputs,) and y.dtype.kind in "biuf" and _are_classes(y, ends):
        classes = samples.target_names or [str(number) for number in range(outputs)]
    return replace(preprocessing, classes=classes, target_names=samples.target_names)


def dataset_of(
    samples: Samples, ends: Ends, preprocessing: Preprocessing, aem: bool = False
) -> Dataset:
    name = samples.name
    x = fit_shape(name, as_array(name, samples.x), ends.inputs, "layer_in", samples.is_inside)
    dataset = Dataset(name, x, preprocessing=preprocessing, names=samples.names, autoencodes=aem)
    if ends.id_counts is not None:
        dataset.x = x = as_ids(name, x, ends.id_counts, preprocessing)
        dataset.id_counts = ends.id_counts
    if aem:
        dataset.targets = _own_target(x, ends)
    elif samples.y is not None:
        y, classes = _targets(samples), preprocessing.classes
        if y.size == len(y) and classes:
            dataset.labels = Labels(samples, y.reshape(-1)).numbers(classes)
        else:
            dataset.targets = _values(samples, y, ends)
            if classes:
                dataset.labels = y.reshape(len(y), -1).argmax(axis=1)
    return dataset


def _targets(samples: Samples) -> Array:
    y = as_array(samples.label_file or samples.name, samples.y)
    if len(y) != len(x := as_array(samples.name, samples.x)):
        raise InputError(f"{samples.name}: there are {len(x):,} samples but {len(y):,} targets")
    return y


def _is_binary(y: Array, ends: Ends) -> bool:
    """One output with numbers for targets classifies if it is a probability of one of two."""
    values = np.unique(y).astype(float)
    return ends.probabilities and len(values) <= 2 and bool((values == values.round()).all())


def _are_classes(y: Array, ends: Ends) -> bool:
    """Whether rows are one-hot, or else the shares of classes that exclude each other."""
    with np.errstate(all="ignore"):
        shares = np.allclose(y.sum(axis=1, dtype=float), 1, atol=1e-3) and y.min() >= 0
    return bool(shares and (ends.exclusive or (y.max(axis=1) == 1).all()))


def _own_target(x: Array, ends: Ends) -> Array:
    if ends.outputs == ends.inputs:
        return x
    if ends.outputs.size != ends.inputs.size:
        raise InputError(
            f"with aem = 1 the target is the input, but layer_in has {ends.inputs.size} values "
            f"({ends.inputs}) and layer_out has {ends.outputs.size}"
        )
    return to_nhwc(to_nchw(x), ends.outputs)


def _values(samples: Samples, y: Array, ends: Ends) -> Array:
    file, outputs = samples.label_file or samples.name, ends.outputs
    if y.ndim <= 2 and (found := y[0].size if y.ndim == 2 else 1) != outputs.size:
        raise InputError(
            f"{file}: there {'is' if found == 1 else 'are'} {counted(found, 'target')} for each "
            f"sample, but layer_out has {counted(outputs.size, 'node')}; set node = {found} there"
        )
    targets = fit_shape(file, y, outputs, "layer_out")
    if y.dtype == np.uint8:
        pictures = y.ndim > 2 or not outputs.is_flat or outputs.size == ends.inputs.size > 1
        if pictures and y.max() > 1:
            return targets
        targets = targets.view(np.int8) if y.max() < 128 else targets.astype(np.int16)  # no pixels
    for piece in pieces(targets) if ends.probabilities else ():
        beyond = ((targets[piece] < 0) | (targets[piece] > 1)).any(axis=(1, 2, 3))
        if beyond.any():
            raise InputError(
                f"{samples.place(piece.start + int(beyond.argmax()))}: the target is not within "
                "0 to 1, as a softmax or sigmoid needs. For regression set active = none in "
                "layer_out; for classes give it a node for each"
            )
    return targets
