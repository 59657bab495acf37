"""Notices columns that would mislead: one that gives the target away, or has another unit."""

import statistics
from collections.abc import Sequence

import numpy as np

from will.base.arrays import Array
from will.base.log import Notices
from will.data.features.base import BaseFeature, Feature, Kind
from will.data.features.date import Date
from will.data.features.number import Number
from will.data.schema import Input
from will.data.table import Column
from will.data.wording import listed, quoted
from will.errors import InputError

_ROWS_FOR_LEAKS = range(30, 5001)
_LEAK = 0.98
"""The share of the target's variation that one column must explain, to be suspect."""
_MOST_CLASSES = 20
_OTHER_SCALE = 30
_ENOUGH_VALUES = 10
_ENOUGH_COLUMNS = 3
"""A few values may be small by chance, but not in all of so many columns."""


def is_sorted(y: Array | None) -> bool:
    if y is None or y.size > len(y):
        return False
    steps = np.diff(np.unique(y.reshape(-1), return_inverse=True)[1])
    in_blocks = np.count_nonzero(steps) < len(np.unique(y)) <= _MOST_CLASSES
    return bool(steps.any() and (in_blocks or (steps >= 0).all() or (steps <= 0).all()))


def warn_of_leak(feature: Feature, column: Column, y: Array, notices: Notices) -> None:
    judged = np.arange(0, len(y), 1 + len(y) // _ROWS_FOR_LEAKS.stop)
    if not isinstance(feature, Date) and _gives_away(feature, column.subset(judged), y[judged]):
        notices.warn(
            f"{column.where} alone all but gives the target away. If it is not known at the time "
            "of predicting, list it in ignore_columns"
        )


def warn_of_other_scales(
    file: str, stored: Input, columns: Sequence[Column], notices: Notices
) -> None:
    larger, smaller, judged, fewest = [], [], 0, _ENOUGH_VALUES
    for feature, column in zip(stored.features, columns, strict=True):
        typical, highest = _sizes(feature, stored)
        sizes = np.abs(column.numbers()) if highest else np.zeros(0)
        if not len(sizes := sizes[sizes > 0]):
            continue
        judged += 1
        limit, largest = _OTHER_SCALE * highest, sizes.max()
        if largest > limit and np.median(sizes) > limit:
            larger.append(quoted(feature.column))
        elif _OTHER_SCALE * largest < typical:
            smaller.append(quoted(feature.column))
            fewest = min(fewest, len(sizes))
    is_plain = fewest == _ENOUGH_VALUES or len(smaller) == judged >= _ENOUGH_COLUMNS
    for how, names in (("larger", larger), ("smaller", smaller * is_plain)):
        if names:
            notices.warn(
                f"{file}: the values of {listed(names)} are far {how} than those in training; "
                "check their unit and decimal_mark"
            )


def _gives_away(feature: Feature, column: Column, y: Array) -> bool:
    """Whether rows that are neighbours by one of its inputs have nearly the same target."""
    kinds = feature.kinds()
    if len(y) not in _ROWS_FOR_LEAKS or Kind.WORD in kinds or y.size > len(y):
        return False
    try:
        inputs, _ = feature.read(column, Notices(lambda _: None))
    except InputError:  # these few rows hold no value of its type
        return False
    _, ranks, counts = np.unique(y.reshape(-1), return_inverse=True, return_counts=True)
    classes = y.dtype == object or len(counts) <= _MOST_CLASSES
    by_chance = 1 - ((counts / len(y)) ** 2).sum() if classes else 2 * ranks.var()
    mixed = np.random.default_rng(0).permutation(len(y))  # the file may be sorted by its target
    for values, kind in zip(inputs, kinds, strict=True):
        if kind == Kind.RANK:  # its scaled value sorts alike
            continue
        steps = np.diff(ranks[mixed[np.argsort(values[mixed])]])
        # Even a perfect column has a step from each class to the next.
        seen = np.count_nonzero(steps) - (len(counts) - 1) if classes else (steps**2).sum()
        if seen / len(steps) < (1 - _LEAK) * by_chance and counts.max() < len(y) - 5:
            return 2 * len(counts) < len(y) or not classes
    return False


def _sizes(feature: BaseFeature, stored: Input) -> tuple[float, float]:
    """A typical and the highest absolute value in training; 0 where that is not known."""
    if type(feature) is not Number:
        return 0, 0
    if feature.edges:
        sizes = sorted(map(abs, feature.edges))
        return statistics.median(sizes), sizes[-1]
    if not ((std := stored.std_of(feature)) and stored.scaling and stored.row):
        return 0, 0
    mean = abs(stored.scaling.mean[stored.row.places[feature.column][0]])
    is_centred = 4 * mean < std and feature.fill != 0
    return std / 2 if is_centred else abs(feature.fill), mean + 4 * std
