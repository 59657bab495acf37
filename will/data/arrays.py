"""Fits arrays, samples first, to a net's input and output."""

import math

import numpy as np

from will.data.dataset import Dataset, Encoding
from will.devices import Array
from will.errors import InputError
from will.layout import Shape, to_inside


def dataset_from_arrays(
    name: str,
    x: Array,
    y: Array | None,
    shapes: tuple[Shape, Shape],
    encoding: Encoding | None = None,
) -> Dataset:
    """`shapes` are those of layer_in and layer_out. Without an `encoding`, one is fitted."""
    x = _fit(name, np.asarray(x), shapes[0], "layer_in")
    if y is None:
        return Dataset(name, x, encoding=encoding or Encoding())
    y, output = np.asarray(y), shapes[1]
    if y.shape[:1] != x.shape[:1]:
        raise InputError(f"{name}: there are {len(x)} samples but {len(np.atleast_1d(y))} targets")
    if y.size > len(y) or output.size == 1:
        return Dataset(name, x, targets=_fit(name, y, output, "layer_out"))
    labels = y.reshape(-1)
    wrong = np.flatnonzero(~np.isin(labels, np.arange(output.size)))
    if len(wrong):
        raise InputError(
            f"{name}: sample {wrong[0] + 1} has the label {labels[wrong[0]]}, but layer_out has "
            f"{output.size} nodes, so labels run from 0 to {output.size - 1}"
        )
    encoding = encoding or Encoding([str(number) for number in range(output.size)])
    return Dataset(name, x, labels.astype(np.int64), encoding=encoding)


def _fit(name: str, samples: Array, shape: Shape, layer: str) -> Array:
    if samples.ndim == 0 or not len(samples) or samples.dtype.kind not in "biuf":
        raise InputError(f"{name}: expected numbers with samples first, and at least one sample")
    if samples.dtype.kind == "f" and not np.isfinite(samples).all():
        raise InputError(f"{name}: it holds NaN or infinite values; remove or replace them")
    found = samples.shape[1:]
    if math.prod(found) == shape.size:
        if len(found) < 2 or shape.is_flat or found in (shape.outside, shape.inside[:2]):
            return to_inside(samples, shape)
        if found == shape.inside:
            return samples
    raise InputError(f"{name}: each sample has the shape {found}, but {layer} is {shape}")
