"""Standardises inputs and amounts, and notices inputs that are on another scale."""

from __future__ import annotations

from dataclasses import dataclass
from decimal import ROUND_DOWN, ROUND_UP, Context
from typing import Self

import numpy as np

from will.base.arrays import Array
from will.data.storage import MOST_IN_MEMORY, allocate, pieces, take
from will.data.stored import require

_SAMPLES_JUDGED = 200
_OTHER_SCALE = 50
_FAR_SMALLER = 100
"""More than `_OTHER_SCALE`, since a few samples seldom reach the peak of many."""
_DIMMEST_PIXELS = 16
"""Bytes that stay below this are rather counts or flags."""


@dataclass(frozen=True)
class Scaling:
    """The net's value is (value - mean) / std, with bytes already divided by 255.

    There is one entry for each channel. Every element of a flat sample is a channel.
    """

    mean: tuple[float, ...]
    std: tuple[float, ...]

    def __post_init__(self) -> None:
        require(len(self.mean) == len(self.std) and min(self.std) > 0, "a std for each mean")

    @classmethod
    def standardising(cls, samples: Array) -> Self:
        """Measures each channel in one pass. A constant channel is only shifted."""
        channels, unit = samples.shape[-1], 255 if samples.dtype == np.uint8 else 1
        # Sums are taken about the first pixel, so that a large mean does not cancel the variance.
        origin = samples[0].astype(float).reshape(-1, channels)[0]
        origins = np.tile(origin, samples[0].size // channels)
        sums = np.zeros((2, len(origins)))
        for piece in pieces(samples):
            values = take(samples, piece).reshape(-1, len(origins)) - origins
            sums += values.sum(axis=0), np.einsum("ij,ij->j", values, values)
        mean, square = sums.reshape(2, -1, channels).mean(axis=1) / len(samples)
        std = np.sqrt(np.maximum(square - mean**2, 0)) / unit
        mean = (mean + origin) / unit
        std[std <= np.maximum(1e-14 * np.abs(mean), 1e-30)] = 1
        return cls(tuple(mean.tolist()), tuple(std.tolist()))

    @classmethod
    def of_real_steps(cls, x: Array) -> Self:
        """Measures the steps that are not NaN; in a large set, those of some samples."""
        x = take(x, slice(None, None, 1 + x.nbytes // MOST_IN_MEMORY))
        return cls.standardising(x[~np.isnan(x[..., 0])][:, None, None])

    def per_channel(self, flat: bool) -> Array:
        """The mean and std, shaped to broadcast over (N, C) or (N, C, H, W)."""
        return np.reshape([self.mean, self.std], (2, -1) if flat else (2, -1, 1, 1))

    def invert(self, outputs: Array) -> Array:
        mean, std = self.per_channel(flat=outputs.ndim == 2)
        return outputs * std + mean


def peak_of(samples: Array) -> float:
    """About the largest value, before `normalize`; 1 for pixels."""
    judged = take(samples, slice(None, None, 1 + len(samples) // _SAMPLES_JUDGED))
    most, least = np.fmax.reduce(judged, None), np.fmin.reduce(judged, None)  # NaN is padding
    peak = max(float(most), -float(least))
    if samples.dtype == np.uint8:
        return 1.0 if peak > _DIMMEST_PIXELS or not peak else peak / 255
    return peak


def shareable_peak(peak: float) -> float:
    """The peak rounded to one digit, since it is one sample's value. Only pixels may give 1."""
    digit = Context(prec=1, rounding=ROUND_UP if peak > 1 else ROUND_DOWN)
    return float(digit.create_decimal(repr(peak)))


def as_trained(x: Array, peak: float | None, of_bytes: bool) -> Array:
    """Pixels in the dtype that training had, since only bytes are divided by 255."""
    if x.dtype == np.uint8:
        return _cast(x, np.int16) if peak and peak > _DIMMEST_PIXELS else x
    if not of_bytes or x.dtype.kind not in "iuf":
        return x
    largest = 0
    for part in (take(x, each) for each in pieces(x)):
        if not ((part >= 0) & (part <= 255) & (part % 1 == 0)).all():
            return x
        largest = max(largest, part.max())
    return x if x.dtype.kind == "f" and largest <= 1 else _cast(x, np.uint8)


def _cast(x: Array, dtype: type) -> Array:
    result = allocate(x.shape, dtype)
    for each in pieces(x):
        result[each] = take(x, each)
    return result


def other_scale(x: Array, trained: float) -> str:
    """A warning if the values are on another scale than in training; else empty."""
    peak = peak_of(x)
    is_larger = trained and peak > (_DIMMEST_PIXELS if trained == 1 else _OTHER_SCALE * trained)
    if not (is_larger or 0 < _FAR_SMALLER * peak < trained):
        return ""
    return (
        f"its values are far {'larger' if is_larger else 'smaller'} than those in training, "
        f"reaching {peak:.3g} against {trained:.3g}. {'Only bytes' if is_larger else 'Bytes'} are "
        "divided by 255: give the data the type and scale that it had in training"
    )
