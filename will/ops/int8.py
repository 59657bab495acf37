"""Products in int8, with a scale for each token and for each output. They need no calibration.

Every backend and the ONNX export round in this way. Rounding is done in float32, whatever the net's
type, so that all of them arrive at the same whole numbers.
"""

import numpy as np

from will.base.arrays import Array

TOP = 255
"""A token's values become whole numbers from 0 to this."""
LEAST_RANGE = 1e-30
DEPTH_UNIT = 8
_GROUP_SUM = 126  # rounding adds at most 2, and 128 * TOP fits in 16 bits


def quantise_weight(weight: Array) -> tuple[Array, Array]:
    """A (depth, width) matrix as whole numbers, and each column's scale. Both are float32.

    AVX2 adds products in 16 bits: terms 0, 1, 4 and 5 of every eight, and terms 2, 3, 6 and 7. The
    scale is the finest with which no such sum can overflow, whatever the input.
    """
    depth, width = weight.shape
    weight = padded = weight.astype(np.float32, copy=False)
    if depth % DEPTH_UNIT:
        padded = np.zeros_like(weight, shape=(depth + -depth % DEPTH_UNIT, width))
        padded[:depth] = weight

    def largest_sum(terms: Array) -> Array:
        halves = terms.reshape(-1, 2, 2, 2, width)
        pairs = halves[:, 0] + halves[:, 1]
        return np.abs(pairs[:, :, 0] + pairs[:, :, 1]).reshape(-1, width).max(axis=0)

    largest = np.maximum(largest_sum(np.maximum(padded, 0)), largest_sum(np.minimum(padded, 0)))
    scale = np.maximum(largest, LEAST_RANGE) / _GROUP_SUM
    return np.rint(weight / scale), scale


def quantise_tokens(x: Array) -> tuple[Array, Array, Array]:
    """Rows as (whole numbers, step, lowest value), so that x is about whole * step + lowest."""
    x = x.astype(np.float32, copy=False)
    lowest = x.min(axis=-1, keepdims=True)
    step = np.maximum(x.max(axis=-1, keepdims=True) - lowest, LEAST_RANGE) / TOP
    return np.rint((x - lowest) * (1 / step)), step, lowest


def rounded_weight(weight: Array) -> Array:
    whole, scale = quantise_weight(weight)
    return whole.astype(weight.dtype, copy=False) * scale


def rounded_tokens(x: Array) -> Array:
    whole, step, lowest = quantise_tokens(x)
    return whole.astype(x.dtype, copy=False) * step + lowest


def linear(x: Array, weight: Array, quantised: bool) -> Array:
    """x @ weight. The gradient of a quantised product is taken to be that of the exact one."""
    return rounded_tokens(x) @ rounded_weight(weight) if quantised else x @ weight
