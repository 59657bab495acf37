"""What is worked out from the training samples: the split, the scalings and class weights."""

from dataclasses import replace

import numpy as np

from will.base.arrays import Array
from will.base.shape import Shape
from will.data.dataset import Dataset
from will.data.options import DataOptions
from will.data.preprocessing import Scaling
from will.data.samples import counted, listed
from will.data.storage import pieces, select
from will.errors import InputError

_SPLIT_STREAM = 0x5B117
_PEAK_SAMPLES = 200


def split(dataset: Dataset, fraction: float, seed: int) -> tuple[Dataset, Dataset]:
    """Training and validation samples, each in the file's order, with the classes in proportion."""
    groups = np.zeros(len(dataset), int) if dataset.labels is None else dataset.labels
    sizes = np.bincount(groups)
    exact = sizes * fraction
    quotas, room = exact.astype(int), np.maximum(sizes - 1, 0)  # no class leaves training
    neediest = np.argsort(quotas - exact, kind="stable")
    quotas[neediest[(quotas < room)[neediest]][: round(exact.sum()) - quotas.sum()]] += 1
    if not quotas.sum():
        raise InputError(
            f"{dataset.name}: validation_split = {fraction:g} of {counted(len(dataset), 'sample')} "
            "sets none aside; raise it, or remove it"
        )
    order = np.random.default_rng([seed, _SPLIT_STREAM]).permutation(len(dataset))
    order = order[np.argsort(groups[order], kind="stable")]
    ranks = np.arange(len(dataset)) - np.repeat(sizes.cumsum() - sizes, sizes)
    aside = ranks < np.repeat(quotas, sizes)
    return _subset(dataset, np.sort(order[~aside])), _subset(dataset, np.sort(order[aside]))


def _subset(dataset: Dataset, indices: Array) -> Dataset:
    x, labels, targets, names = dataset.x, dataset.labels, dataset.targets, dataset.names
    chosen = select(x, indices)
    return replace(
        dataset,
        x=chosen,
        labels=None if labels is None else labels[indices],
        targets=chosen if targets is x else None if targets is None else select(targets, indices),
        names=indices + 1 if names is None else [names[at] for at in indices],
    )


def standard_scaling(samples: Array) -> Scaling:
    """Each channel's mean and deviation, in one pass. A constant channel is only shifted."""
    channels, unit = samples.shape[-1], 255 if samples.dtype == np.uint8 else 1
    origin = samples[0].astype(float).reshape(-1, channels)[0]  # keeps large means from cancelling
    origins = np.tile(origin, samples[0].size // channels)
    sums = np.zeros((2, len(origins)))
    for piece in pieces(samples):
        values = samples[piece].reshape(-1, len(origins)) - origins
        sums += values.sum(axis=0), np.einsum("ij,ij->j", values, values)
    mean, square = sums.reshape(2, -1, channels).mean(axis=1) / len(samples)
    deviation = np.sqrt(np.maximum(square - mean**2, 0)) / unit
    mean = (mean + origin) / unit
    deviation[deviation <= np.maximum(1e-14 * np.abs(mean), 1e-30)] = 1
    return Scaling(tuple(mean.tolist()), tuple(deviation.tolist()))


def peak(samples: Array) -> float:
    """About the largest value as the net gets it, from some evenly spaced samples."""
    if samples.dtype == np.uint8:
        return 1.0
    return float(np.abs(samples[:: 1 + len(samples) // _PEAK_SAMPLES]).max())


def same_scaling(scaling: Scaling, inputs: Shape, outputs: Shape) -> Scaling | None:
    """An autoencoder's targets are scaled as its inputs, where its output's channels allow."""
    if outputs.channels == inputs.channels:
        return scaling
    if not outputs.is_flat:
        return None
    mean, deviation = np.repeat([scaling.mean, scaling.deviation], inputs.pixels, axis=1).tolist()
    return Scaling(tuple(mean), tuple(deviation))


def class_weights(options: DataOptions, dataset: Dataset) -> Array | None:
    wanted, classes = options.class_weights, dataset.preprocessing.classes
    if not wanted:
        return None
    where = options.where("class_weights")
    if dataset.labels is None or classes is None:
        raise InputError(f"{where}class_weights is set, but {dataset.name} has no classes")
    if wanted == ("balanced",):
        sizes = np.bincount(dataset.labels, minlength=len(classes))
        return len(dataset) / np.count_nonzero(sizes) / np.maximum(sizes, 1)
    if len(wanted) != len(classes):
        raise InputError(
            f"{where}class_weights has {counted(len(wanted), 'number')}, "
            f"but there are {len(classes)} classes: {listed(classes)}"
        )
    return np.array(wanted, float)
