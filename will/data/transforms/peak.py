"""Notices inputs that are on another scale than those of training."""

from dataclasses import dataclass, replace
from decimal import ROUND_DOWN, ROUND_UP, Context
from typing import Any, Self

import numpy as np

from will.base.arrays import Array
from will.base.log import Notices
from will.data.lazy import LazySamples
from will.data.mapped import take
from will.data.transform import Statistic, TrainingSet, find
from will.data.transforms.columns import Columns
from will.data.transforms.stored import read_number

_SAMPLES_JUDGED, _DECODED_TO_JUDGE = 200, 8
_OTHER_SCALE = 50
_ABOUT_WHITE = 2
_FAR_SMALLER = 100
"""More than `_OTHER_SCALE`, since a few samples seldom reach the peak of many."""
_DIMMEST_PIXELS = 16
"""Bytes that stay below this are rather counts or flags."""


@dataclass(frozen=True)
class InputPeak(Statistic):
    """Only bytes are divided by 255, so the same image as int or float is a different input."""

    key = "input_peak"

    value: float
    """About the largest input in training, before `normalize`; 1 for pixels."""

    @classmethod
    def fit(cls, training: TrainingSet) -> Self | None:
        if training.ends.takes_ids or find(Columns, training.transforms):
            return None
        return cls(_peak(training.x))

    def shareable(self) -> Self:
        """With one digit, since it is one sample's value. Only pixels may give 1."""
        digit = Context(prec=1, rounding=ROUND_UP if self.value > 1 else ROUND_DOWN)
        return replace(self, value=float(digit.create_decimal(repr(self.value))))

    def check(self, name: str, x: Array, notices: Notices) -> None:
        peak = _peak(x)
        reach = f"reaching {peak:.3g} against {self.value:.3g}"
        if x.dtype == np.uint8 and self.value > _ABOUT_WHITE:
            notices.warn(
                f"{name}: its bytes are divided by 255, but the net was trained on values "
                f"up to {self.value:.3g}; give them as floats, on that scale"
            )
        elif self.value and peak > (
            _DIMMEST_PIXELS if self.value == 1 else _OTHER_SCALE * self.value
        ):
            notices.warn(
                f"{name}: its values are far larger than those in training, {reach}. Only bytes "
                "are divided by 255: give the data the type and scale that it had in training"
            )
        elif 0 < _FAR_SMALLER * peak < self.value:
            notices.warn(
                f"{name}: its values are far smaller than those in training, {reach}. Bytes "
                "are divided by 255: give the data the type and scale that it had in training"
            )

    def to_json(self) -> float:
        return self.value

    @classmethod
    def from_json(cls, stored: Any) -> Self:
        return cls(read_number(stored))


def _peak(samples: Array) -> float:
    is_lazy = isinstance(samples, LazySamples)
    if is_lazy and samples.dtype == np.uint8:  # photos, which are not decoded for this
        return 1.0
    step = 1 + len(samples) // (_DECODED_TO_JUDGE if is_lazy else _SAMPLES_JUDGED)
    judged = take(samples, slice(None, None, step))
    peak = max(float(np.nanmax(judged)), -float(np.nanmin(judged)))  # NaN is padding
    if samples.dtype == np.uint8:
        return 1.0 if peak > _DIMMEST_PIXELS or not peak else peak / 255
    return peak
