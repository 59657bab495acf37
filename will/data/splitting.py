"""Sets validation samples aside."""

from dataclasses import replace

import numpy as np

from will.base.arrays import Array
from will.data.cells import distinct
from will.data.context import ReadRequest
from will.data.dataset import Dataset
from will.data.storage import select
from will.data.wording import counted
from will.errors import InputError

_SPLIT_STREAM = 0x5B117


def split(dataset: Dataset, fraction: float, seed: int) -> tuple[Dataset, Dataset]:
    """Training and validation samples, each in the file's order, with the classes in proportion."""
    groups = np.zeros(len(dataset), int) if dataset.labels is None else dataset.labels
    return split_by_mask(dataset, _drawn(dataset.name, groups, fraction, seed))


def split_by_mask(dataset: Dataset, aside: Array) -> tuple[Dataset, Dataset]:
    return _subset(dataset, np.flatnonzero(~aside)), _subset(dataset, np.flatnonzero(aside))


def held_out(name: str, request: ReadRequest, y: Array | None, usable: Array) -> Array | None:
    """Which of a training table's `usable` rows are for validation, if its columns are typed.

    The types decide the net's sizes, so this is settled before the classes are known.
    """
    options = request.options
    splits = options.validation_split and not options.validation_data_file
    if request.part != "train" or not request.ends.typed_columns or not splits:
        return None
    groups = np.zeros(usable.sum(), int)
    if y is not None and y.size == len(y):
        values, codes = distinct(y.reshape(-1)[usable])
        groups = codes if len(values) <= max(20, len(codes) // 10) else groups
    aside = np.zeros(len(usable), bool)
    aside[usable] = _drawn(name, groups, options.validation_split, request.seed)
    return aside


def _drawn(name: str, groups: Array, fraction: float, seed: int) -> Array:
    sizes = np.bincount(groups)
    exact = sizes * fraction
    quotas, room = exact.astype(int), np.maximum(sizes - 1, 0)  # each class keeps a sample
    neediest = np.argsort(quotas - exact, kind="stable")
    quotas[neediest[(quotas < room)[neediest]][: round(exact.sum()) - quotas.sum()]] += 1
    if not quotas.sum():
        raise InputError(
            f"{name}: validation_split = {fraction:g} of {counted(len(groups), 'sample')} "
            "sets none aside; raise it, or remove it"
        )
    order = np.random.default_rng([seed, _SPLIT_STREAM]).permutation(len(groups))
    order = order[np.argsort(groups[order], kind="stable")]
    ranks = np.arange(len(groups)) - np.repeat(sizes.cumsum() - sizes, sizes)
    aside = np.zeros(len(groups), bool)
    aside[order] = ranks < np.repeat(quotas, sizes)
    return aside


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
