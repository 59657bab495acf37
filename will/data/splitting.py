"""Sets validation samples aside."""

from dataclasses import replace

import numpy as np

from will.base.arrays import Array
from will.data.dataset import Dataset
from will.data.storage import select
from will.data.wording import counted
from will.errors import InputError

_SPLIT_STREAM = 0x5B117


def split(dataset: Dataset, fraction: float, seed: int) -> tuple[Dataset, Dataset]:
    """Training and validation samples, each in the file's order, with the classes in proportion."""
    groups = np.zeros(len(dataset), int) if dataset.labels is None else dataset.labels
    sizes = np.bincount(groups)
    exact = sizes * fraction
    quotas, room = exact.astype(int), np.maximum(sizes - 1, 0)  # each class keeps a sample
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
