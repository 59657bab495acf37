"""What the checks share: weights worth testing with, and how far two results lie apart."""

import math

import numpy as np

from will.base.arrays import Array
from will.plan.parameters import Parameters

TOLERANCE = 1e-4
"""How far a kernel may lie from the reference, relative to the largest value."""


def relative_error(actual: Array, expected: Array, least_scale: float = 1e-30) -> float:
    """The largest difference over the largest expected value. NaN gives inf, so it never passes."""
    with np.errstate(all="ignore"):
        error = np.abs(actual - expected).max() / max(np.abs(expected).max(), least_scale)
    return float(error) if np.isfinite(error) else math.inf


def uneven_weights(parameters: Parameters, seed: int) -> dict[str, Array]:
    """First values, moved off 0 and 1, which hide mistakes and lie on kinks."""
    parameters.initialise(seed)
    random = np.random.default_rng(seed)
    weights = parameters.stored()
    for values in weights.values():
        reach = 0.2 / math.sqrt(values[0].size)
        values += random.uniform(-reach, reach, values.shape)
    return weights
