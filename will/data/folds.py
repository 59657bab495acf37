"""Deals the training samples into folds, and feeds each net the samples outside its own."""

import heapq

import numpy as np

from will.base.arrays import Array
from will.data.dataset import Dataset
from will.data.feed import Feed
from will.data.preparer import DataPreparer
from will.data.wording import counted
from will.errors import InputError

_FOLD_STREAM = 0xF01D


def deal(dataset: Dataset, folds: int, seed: int, where: str) -> Array:
    """Each sample's fold. Folds take whole groups, or else like shares of each class or range."""
    random = np.random.default_rng([seed, _FOLD_STREAM])
    groups = dataset.groups
    units = len(dataset) if groups is None else len(np.unique(groups))
    if units < folds:
        found = counted(units, "sample" if groups is None else "group")
        raise InputError(f"{where}folds = {folds}, but {dataset.name} has only {found}; set fewer")
    if groups is not None:
        return _by_group(groups, folds, random)
    order = random.permutation(len(dataset))
    targets = dataset.targets
    if dataset.labels is not None:
        order = order[np.argsort(dataset.labels[order], kind="stable")]
    elif targets is not None and targets.size == len(targets):
        order = order[np.argsort(targets.reshape(-1)[order], kind="stable")]
    dealt = np.empty(len(dataset), np.int16)
    turns = np.tile(np.arange(folds), (-(-len(dataset) // folds), 1))
    if dataset.labels is None:  # or one fold would get the lowest target of every round
        turns = random.permuted(turns, axis=1)
    dealt[order] = turns.reshape(-1)[: len(dataset)]
    return dealt


def _by_group(groups: Array, folds: int, random: np.random.Generator) -> Array:
    """The largest group first, each to the fold that is smallest so far."""
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    order = random.permutation(len(sizes))
    filled, fold_of = [(0, fold) for fold in range(folds)], np.empty(len(sizes), np.int16)
    for group in order[np.argsort(-sizes[order], kind="stable")].tolist():
        size, fold_of[group] = filled[0]
        heapq.heapreplace(filled, (size + int(sizes[group]), filled[0][1]))
    return fold_of[codes]


def epoch_samples(dealt: Array) -> int:
    """The most that any net trains on. The others repeat a few, so that all keep in step."""
    return len(dealt) - int(np.bincount(dealt).min())


def seed_of(seed: int, fold: int) -> int:
    return int(np.random.SeedSequence([seed, _FOLD_STREAM, fold]).generate_state(1)[0])


class FoldFeed(Feed):
    """An epoch's order is of places. `samples` tells what each net has in them."""

    def __init__(self, dataset: Dataset, preparer: DataPreparer, seed: int, dealt: Array) -> None:
        super().__init__(dataset, preparer, seed)
        self._dealt, self._shuffles = dealt, preparer.shuffle

    def begin_epoch(self, epoch: int) -> Array:
        count, self._orders = epoch_samples(self._dealt), []
        for fold in range(self._dealt.max() + 1):
            own = np.flatnonzero(self._dealt != fold)
            if self._shuffles:
                np.random.default_rng([seed_of(self._seed, fold), epoch]).shuffle(own)
            self._orders.append(np.resize(own, count))
        return np.arange(count)

    def samples(self, fold: int, places: Array) -> Array:
        return self._orders[fold][places]
