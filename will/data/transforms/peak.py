"""Notices inputs that are on another scale than those of training."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from will.base.arrays import Array
from will.base.log import Notices
from will.data.lazy import LazySamples
from will.data.transform import Statistic, TrainingSet, find
from will.data.transforms.columns import Columns
from will.data.transforms.stored import read_number

_SAMPLES_JUDGED = 200
_OTHER_SCALE = 50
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

    def check(self, name: str, x: Array, notices: Notices) -> None:
        peak = _peak(x)
        reach = f"reaching {peak:.3g} against {self.value:.3g}"
        if x.dtype == np.uint8 and self.value > _OTHER_SCALE:
            notices.warn(
                f"{name}: its bytes are divided by 255, but the net was trained on values "
                f"up to {self.value:.3g}; give them as floats, on that scale"
            )
        elif self.value and peak > _OTHER_SCALE * self.value:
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
    if isinstance(samples, LazySamples):  # photos, which are not decoded for this
        return 1.0
    judged = samples[:: 1 + len(samples) // _SAMPLES_JUDGED]
    peak = max(float(judged.max()), -float(judged.min()))
    if samples.dtype == np.uint8:
        return 1.0 if peak > _DIMMEST_PIXELS or not peak else peak / 255
    return peak
