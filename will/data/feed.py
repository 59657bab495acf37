"""Copies batches from a dataset into a net's buffers."""

from typing import Protocol

import numpy as np

from will.data.dataset import Dataset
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


class Feed:
    """A feeder for the host. With a preparer it serves training, and may alter the samples."""

    def __init__(
        self, dataset: Dataset, preparer: DataPreparer | None = None, seed: int = 0
    ) -> None:
        self.dataset, self._preparer, self._seed = dataset, preparer, seed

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
