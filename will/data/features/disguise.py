"""Keeps a single row's number out of a model, which its user may hand on."""

import math

import numpy as np

from will.base.arrays import Array

FEWEST_ROWS = 20
"""A smaller table cannot spare what only one of its rows has."""
SLIGHT = 0.01
"""The share of its scale by which a trained model's number may move."""


def disguised(value: float, present: Array) -> float:
    """The value, unless just one row has it; then a number between it and the nearest other.

    `present` is sorted. Disguised values keep their order.
    """
    start, end = (int(np.searchsorted(present, value, side)) for side in ("left", "right"))
    if end - start != 1:
        return value
    others = [*present[max(start - 1, 0) : start].tolist(), *present[end : end + 1].tolist()]
    nearest = min(others, key=lambda other: abs(other - value), default=float(not value))
    return towards(value, nearest, 0.3)


def towards(value: float, other: float, share: float) -> float:
    """A round number that lies about this share of the way to `other`."""
    step = share * (other - value)
    return rounded(value + step, abs(step))


def rounded(value: float, within: float) -> float:
    """The value with few digits, and off by half of `within` at most."""
    return round(value, -math.floor(math.log10(within))) if within > 0 else value
