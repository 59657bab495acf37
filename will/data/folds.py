"""Feeds each net of a cross-validation the samples outside its own fold."""

from collections.abc import Mapping

import numpy as np

from will.base.arrays import Array
from will.data.dataset import Dataset
from will.data.feed import Feed
from will.data.preparer import DataPreparer

_FOLD_STREAM = 0xF01D


def epoch_samples(folds: Array, nets: int) -> int:
    """The most samples that any net trains on. The others repeat a few, to keep in step."""
    return len(folds) - int(np.bincount(folds[folds >= 0], minlength=nets).min())


def seed_of(seed: int, fold: int) -> int:
    return int(np.random.SeedSequence([seed, _FOLD_STREAM, fold]).generate_state(1)[0])


class FoldFeed(Feed):
    """A feed whose order is of places. `samples` gives each net's samples at those."""

    def __init__(
        self,
        dataset: Dataset,
        preparer: DataPreparer,
        seed: int,
        folds: Array,
        nets: int,
        cost_weights: Mapping[str, float] | None = None,
    ) -> None:
        super().__init__(dataset, preparer, seed, cost_weights)
        self._folds, self._nets, self._shuffles = folds, nets, preparer.shuffle

    def begin_epoch(self, epoch: int, batch: int = 1) -> Array:
        count, self._orders = epoch_samples(self._folds, self._nets), []
        for fold in range(self._nets):
            own = np.flatnonzero(self._folds != fold)
            if self._shuffles:
                np.random.default_rng([seed_of(self._seed, fold), epoch]).shuffle(own)
            self._orders.append(np.resize(own, count))
        return np.arange(count)

    def samples(self, fold: int, places: Array) -> Array:
        return self._orders[fold][places]
