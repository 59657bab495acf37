"""Copies batches from a dataset into a net's buffers."""

from typing import NamedTuple, Protocol

import numpy as np

from will.data.dataset import Dataset
from will.data.encoding import Scaling
from will.data.preparer import DataPreparer
from will.devices import Array
from will.matrix import Matrix


class Feeder(Protocol):
    def fill(
        self,
        indices: Array,
        x: Matrix,
        target: Matrix | None,
        share: Matrix | None = None,
        step: int = 0,
        total: int = 1,
    ) -> None:
        """Write the samples, their targets, and their shares in a batch of `total` samples."""


class Conversion(NamedTuple):
    """The net's value is (stored value - offset) / divisor, with one of each for each channel."""

    offset: Array
    divisor: Array

    @classmethod
    def of(cls, samples: Array, scaling: Scaling | None) -> "Conversion":
        unit, channels = 255.0 if samples.dtype == np.uint8 else 1.0, samples.shape[-1]
        if scaling is None:
            return cls(np.zeros(channels), np.full(channels, unit))
        return cls(np.multiply(scaling.mean, unit), np.multiply(scaling.deviation, unit))


class Feed:
    """A feeder for the host. With a preparer it serves training, and may alter the samples."""

    def __init__(
        self, dataset: Dataset, preparer: DataPreparer | None = None, seed: int = 0
    ) -> None:
        self.dataset, self._preparer, self._seed = dataset, preparer, seed
        self.fixed = True
        """Whether a batch is just the dataset's samples, converted, in every epoch."""
        encoding, targets = dataset.encoding, dataset.targets
        self.x_conversion = Conversion.of(dataset.x, encoding.input_scaling)
        self.target_conversion = (
            None if targets is None else Conversion.of(targets, encoding.target_scaling)
        )
        weights = dataset.class_weights
        self.sample_weights = None if weights is None else weights[dataset.labels]
        """A sample's share is its weight over the batch's size. None: every weight is 1."""

    def begin_epoch(self, epoch: int) -> Array:
        """The order of this epoch's samples. It depends only on the seed and the epoch."""
        if self._preparer and self._preparer.shuffle:
            return np.random.default_rng([self._seed, epoch]).permutation(len(self.dataset))
        return np.arange(len(self.dataset))

    def fill(
        self,
        indices: Array,
        x: Matrix,
        target: Matrix | None,
        share: Matrix | None = None,
        step: int = 0,
        total: int = 1,
    ) -> None:
        _gather(self.dataset.x, indices, x)
        if target is not None:
            self._fill_target(indices, target)
        if share is not None:
            share.tensor[...] = 1 / total

    def _fill_target(self, indices: Array, target: Matrix) -> None:
        if self.dataset.targets is not None:
            _gather(self.dataset.targets, indices, target)
            return
        assert self.dataset.labels is not None
        labels = self.dataset.labels[indices]
        target[:] = labels if target.rows == 1 else np.arange(target.rows)[:, None] == labels


def _gather(samples: Array, indices: Array, into: Matrix) -> None:
    if samples.dtype == np.uint8:
        np.divide(samples[indices], 255, out=into.tensor, dtype=into.dtype)
    else:
        into.tensor[...] = samples[indices]
