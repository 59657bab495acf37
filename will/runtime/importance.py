"""Permutation importance: how much worse the model does when one column is shuffled."""

from dataclasses import dataclass, replace

import numpy as np

from will.base.arrays import Array
from will.data.dataset import Dataset
from will.runtime.ensemble import members_of
from will.runtime.model import Model

_FLOPS, _VALUES = 5e9, 2e7  # of all columns together: about a tenth of a second each
_VALUES_AT_ONCE = 1 << 20
_FEWEST_ROWS, _MOST_ROWS = 100, 2000


@dataclass(frozen=True)
class Importance:
    rows: int
    loss: float
    rises: dict[str, tuple[float, float]]
    """By column, largest first: the rise of the loss, and its standard error."""


def importance(model: Model, dataset: Dataset, seed: int) -> Importance | None:
    """None for data that is no table, or has too many columns to try each."""
    columns = dataset.preprocessing.columns
    if columns is None or len(columns.places) < 2 or len(dataset) < 2:
        return None
    nets = 1 if dataset.folds is not None else len(members_of(model))
    affordable = min(_FLOPS / (1 + nets * model.net.flops), _VALUES / columns.width)
    count = min(len(dataset), _MOST_ROWS, max(_FEWEST_ROWS, int(affordable / len(columns.places))))
    if count * len(columns.places) > 50 * affordable:
        return None
    random = np.random.default_rng(seed)
    rows = np.sort(random.choice(len(dataset), count, replace=False))
    dataset, x = replace(dataset, names=None), np.array(dataset.x[rows])
    donors, names = _donors(count, random), list(columns.places)
    [before], rises = _losses(model, dataset, rows, x[None]), {}
    together = max(1, _VALUES_AT_ONCE // x.size)  # so that even a fold's few rows fill batches
    for start in range(0, len(names), together):
        some = names[start : start + together]
        copies = np.stack([x] * len(some))
        for copy, name in zip(copies, some, strict=True):
            copy[..., columns.places[name]] = x[..., columns.places[name]][donors]
        for name, rise in zip(some, _losses(model, dataset, rows, copies) - before, strict=True):
            rises[name] = float(rise.mean()), float(rise.std(ddof=1) / np.sqrt(count))
    ranked = sorted(rises.items(), key=lambda item: -np.nan_to_num(item[1][0]))
    return Importance(count, float(before.mean()), dict(ranked))


def _donors(count: int, random: np.random.Generator) -> Array:
    """For each row, another one."""
    order, donors = random.permutation(count), np.empty(count, int)
    donors[order] = np.roll(order, 1)
    return donors


def _losses(model: Model, dataset: Dataset, rows: Array, copies: Array) -> Array:
    """(copies, rows), for copies of those rows' inputs."""
    rows = np.tile(rows, len(copies))
    all_copies = replace(dataset.subset(rows), x=np.concatenate(copies))
    batches = [values for _, (values,) in model.infer(all_copies, [model.net.loss])]
    return np.concatenate(batches, dtype=float).reshape(len(copies), -1)
