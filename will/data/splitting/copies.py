"""Finds the samples that are copies of each other, and tells them from those equal by chance."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from will.base.arrays import Array
from will.data import fingerprints
from will.data.storage import take
from will.data.store import of_each

_ROWS_JUDGED = 1000
_RARE_TWINS = 0.01
"""If chance gives a row fewer twins than this, any twin is taken as a copy."""
_COMMON_SHARE = 0.05
_MANY_EQUAL, _AGREEING = 6, 0.8
"""So many equal samples are just a common input, if fewer than this share have one target."""


@dataclass(frozen=True)
class Copies:
    keys: Array
    """Each sample's fingerprint. Samples that are equal by chance have different ones."""
    chance: float
    """The chance that a new sample equals one whose key is just its inputs' fingerprint."""


def find_copies(inputs: Array, targets: Array, chance: float) -> Copies:
    """Finds copies by fingerprints, given the `chance` that unrelated inputs are equal."""
    count = len(inputs)
    _, codes, sizes = np.unique(inputs, return_inverse=True, return_counts=True)
    twins, expected = float(sizes @ (sizes - 1)) / count, count * chance
    explained = twins <= 2 * expected + 5 * math.sqrt(expected / count)
    if expected >= 1 or (expected > _RARE_TWINS and explained):
        return Copies(numbered(inputs, targets), 0.0)
    if sizes.max() >= _MANY_EQUAL:
        pairs = fingerprints.mixed(inputs, targets)
        _, firsts, counts = np.unique(pairs, return_index=True, return_counts=True)
        np.maximum.at(agreeing := np.zeros_like(sizes), codes[firsts], counts)
        is_common = (sizes >= _MANY_EQUAL) & (agreeing < _AGREEING * sizes)
        inputs = np.where(is_common[codes], numbered(inputs, targets), inputs)
    return Copies(inputs, expected)


def numbered(inputs: Array, targets: Array) -> Array:
    """Keys that count equal samples in file order, so that adding rows changes none."""
    pairs = fingerprints.mixed(inputs, targets)
    order = np.argsort(pairs, kind="stable")
    ranks = np.empty(len(pairs), np.intp)
    ranks[order] = np.arange(len(pairs)) - pairs[order].searchsorted(pairs[order])
    return fingerprints.mixed(pairs, ranks)


def judged_rows(count: int) -> Array:
    if count <= _ROWS_JUDGED:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, _ROWS_JUDGED, replace=False))


def chance_of_equality(columns: Iterable[Array]) -> float:
    """The chance that two rows are equal, if their columns of numbers are independent."""
    chance = 1.0
    for column in columns:
        values, counts = np.unique(column, return_counts=True)
        pairs = counts * (counts - 1.0) / max(len(column) * (len(column) - 1), 1)
        is_rare = counts < _COMMON_SHARE * len(column)
        of_rare = pairs[is_rare].sum()
        # Copies make a column look coarser than it is, but its last digit tells.
        if column.dtype.kind == "f" and len(rare := values[is_rare & ~np.isnan(values)]) > 2:
            of_rare = min(of_rare, 2 * np.diff(rare).min() / np.ptp(rare))
        if (chance := chance * float(pairs[~is_rare].sum() + of_rare)) < 1e-20:
            return 0.0
    return chance


def fingerprints_of(samples: Array) -> Array:
    return of_each(samples, "fingerprints", fingerprints.of_rows)


def chance_among(samples: Array) -> float:
    """The chance that two samples are equal, with each of their values as a column."""
    rows = judged_rows(len(samples))[: max(100, (1 << 20) // math.prod(samples.shape[1:]))]
    values = take(samples, rows).reshape(len(rows), -1)
    varying = np.flatnonzero((values != values[0]).any(axis=0))
    return chance_of_equality(values[:, at].astype(np.float32) for at in varying)


def joined(*labelings: Array) -> Array:
    """For each sample, the first that it shares a label with, directly or through others."""
    firsts = np.arange(len(labelings[0]))
    codes = [np.unique(each, return_inverse=True)[1] for each in labelings]
    while True:
        before = firsts
        for each in codes:
            np.minimum.at(lowest := np.full(len(firsts), len(firsts)), each, firsts)
            firsts = lowest[each]
        if np.array_equal(firsts := firsts[firsts], before):
            return firsts
