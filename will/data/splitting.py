"""Sets validation samples aside."""

from dataclasses import replace

import numpy as np

from will.base.arrays import Array
from will.data.cells import distinct
from will.data.context import ReadRequest
from will.data.dataset import Dataset
from will.data.roles import Roles
from will.data.storage import select
from will.data.wording import counted
from will.errors import InputError

_SPLIT_STREAM = 0x5B117


def split(dataset: Dataset, fraction: float, seed: int) -> tuple[Dataset, Dataset]:
    """Training and validation samples, each in the file's order, with the classes in proportion."""
    groups = np.zeros(len(dataset), int) if dataset.labels is None else dataset.labels
    return split_by_mask(dataset, _drawn(dataset.name, groups, fraction, seed))


def split_by_mask(dataset: Dataset, aside: Array) -> tuple[Dataset, Dataset]:
    return subset(dataset, np.flatnonzero(~aside)), subset(dataset, np.flatnonzero(aside))


def held_out(
    name: str, request: ReadRequest, y: Array | None, usable: Array, roles: Roles
) -> Array | None:
    """Which of a training table's `usable` rows are for validation, if a column has a say in it.

    Typed columns decide the net's sizes, so this is settled before the classes are known.
    """
    options = request.options
    fraction = options.held_out_fraction
    if request.part != "train" or not fraction or options.validation_data_file:
        return None
    aside = np.zeros(len(usable), bool)
    if roles.times is not None:
        aside[usable] = _latest(name, roles.times[usable], fraction)
    elif roles.groups is not None:
        aside[usable] = _whole_groups(name, roles.groups[usable], fraction, request.seed)
    elif request.ends.typed_columns:
        aside[usable] = _drawn(name, _strata(y, usable), fraction, request.seed)
    else:
        return None
    if key := next((key for key in ("split_by_time", "split_by_group") if vars(options)[key]), ""):
        what = "latest rows" if key == "split_by_time" else "rows of whole groups"
        request.notices.notice(
            f"{name}: validating on {aside.sum():,} {what}, by {vars(options)[key]}"
        )
    return aside


def subset(dataset: Dataset, indices: Array) -> Dataset:
    x, labels, targets, names = dataset.x, dataset.labels, dataset.targets, dataset.names
    chosen = select(x, indices)
    if names is None or isinstance(names, np.ndarray):
        names = indices + 1 if names is None else names[indices]
    else:
        names = [names[at] for at in indices]
    return replace(
        dataset,
        x=chosen,
        labels=None if labels is None else labels[indices],
        targets=chosen if targets is x else None if targets is None else select(targets, indices),
        names=names,
        written=dataset.written and dataset.written.subset(indices),
        groups=None if dataset.groups is None else dataset.groups[indices],
    )


def _strata(y: Array | None, usable: Array) -> Array:
    if y is not None and y.size == len(y):
        values, codes = distinct(y.reshape(-1)[usable])
        if len(values) <= max(20, len(codes) // 10):
            return codes
    return np.zeros(usable.sum(), int)


def _latest(name: str, times: Array, fraction: float) -> Array:
    """Rows of one time stay together, on the side that comes nearer to the fraction."""
    distinct_times, sizes = np.unique(times[~np.isnan(times)], return_counts=True)
    if len(sizes) < 2:
        raise InputError(f"{name}: split_by_time needs a column with at least two different times")
    from_here_on = sizes[::-1].cumsum()[::-1]
    return times >= distinct_times[1 + np.abs(from_here_on[1:] - fraction * len(times)).argmin()]


def _whole_groups(name: str, groups: Array, fraction: float, seed: int) -> Array:
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        raise InputError(f"{name}: split_by_group needs a column with at least two groups")
    chosen, room = np.zeros(len(sizes), bool), fraction * len(groups)
    for group in np.random.default_rng([seed, _SPLIT_STREAM]).permutation(len(sizes)).tolist():
        if sizes[group] < 2 * room:
            chosen[group], room = True, room - sizes[group]
    chosen[sizes.argmin()] |= not chosen.any()
    chosen[sizes.argmax()] &= not chosen.all()
    return chosen[codes]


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
