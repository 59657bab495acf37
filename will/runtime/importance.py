"""Permutation importance: how much worse the model does when one column is shuffled."""

from dataclasses import dataclass, replace

import numpy as np

from will.base.arrays import Array
from will.data.dataset import Dataset
from will.runtime.ensemble import members_of
from will.runtime.evaluation import answers_to, total_losses
from will.runtime.model import Model

_FLOPS, _VALUES = 5e9, 2e7  # of all columns together: about a tenth of a second each
_VALUES_AT_ONCE = 1 << 20
_FEWEST_ROWS, _MOST_ROWS = 100, 2000

Place = dict[str, Array | slice]
"""A column's channels in each input. A text may go to two inputs."""


@dataclass(frozen=True)
class Importance:
    rows: int
    loss: float
    rises: dict[str, tuple[float, float]]
    """Each column's rise of the loss and its standard error, largest first."""


def importance(model: Model, dataset: Dataset, seed: int) -> Importance | None:
    """Each column's importance. None if the data is no table, or has too many columns."""
    columns = _columns(dataset)
    if len(columns) < 2 or len(dataset) < 2:
        return None
    nets = 1 if dataset.folds is not None else len(members_of(model))
    width = sum(node.shape.size for node in model.net.inputs.values())
    affordable = min(_FLOPS / (1 + nets * model.net.flops), _VALUES / width)
    count = min(len(dataset), _MOST_ROWS, max(_FEWEST_ROWS, int(affordable / len(columns))))
    if count * len(columns) > 10 * affordable:
        return None
    random = np.random.default_rng(seed)
    rows = np.sort(random.choice(len(dataset), count, replace=False))
    some, donors = replace(dataset, names=None, windows=None).subset(rows), _donors(count, random)
    some.inputs = {name: np.array(x) for name, x in some.inputs.items()}
    [before], rises, names = _losses(model, some, [{}], donors), {}, list(columns)
    together = max(1, _VALUES_AT_ONCE // (count * width))  # so that a fold's few rows fill batches
    for chosen in (names[at : at + together] for at in range(0, len(names), together)):
        losses = _losses(model, some, [columns[name] for name in chosen], donors)
        for name, rise in zip(chosen, losses - before, strict=True):
            rises[name] = float(rise.mean()), float(rise.std(ddof=1) / np.sqrt(count))
    ranked = sorted(rises.items(), key=lambda item: -np.nan_to_num(item[1][0]))
    return Importance(count, float(before.mean()), dict(ranked))


def _columns(dataset: Dataset) -> dict[str, Place]:
    columns: dict[str, Place] = {}
    for name, own in dataset.schema.inputs.items():
        if own.row and name not in dataset.of_features:
            for column, places in own.row.places.items():
                columns.setdefault(column, {})[name] = places
        elif not own.row:
            for each in own.features:
                columns.setdefault(each.column or name, {})[name] = slice(None)
    return columns


def _donors(count: int, random: np.random.Generator) -> Array:
    """The row whose value each row takes in a shuffle. It is never its own."""
    order, donors = random.permutation(count), np.empty(count, int)
    donors[order] = np.roll(order, 1)
    return donors


def _losses(model: Model, dataset: Dataset, shuffled: list[Place], donors: Array) -> Array:
    """The losses, (columns, rows), with each of these columns shuffled in turn."""
    copies = dataset.subset(np.tile(np.arange(len(dataset)), len(shuffled)))
    stacks = {name: np.stack([x] * len(shuffled)) for name, x in dataset.inputs.items()}
    for at, column in enumerate(shuffled):
        for name, places in column.items():
            stacks[name][at][..., places] = dataset.inputs[name][..., places][donors]
    copies.inputs = {name: np.concatenate(x) for name, x in stacks.items()}
    losses = total_losses(model.net, copies, answers_to(model, copies).losses)
    return losses.reshape(len(shuffled), -1)
