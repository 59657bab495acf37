"""Notices inputs that are on another scale than those of training."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from will.base.arrays import Array
from will.base.log import Notices
from will.data.transform import Statistic, TrainingSet, find
from will.data.transforms.columns import Columns
from will.data.transforms.stored import read_number

_SAMPLES_JUDGED = 200
_OTHER_SCALE = 50


@dataclass(frozen=True)
class InputPeak(Statistic):
    """Only bytes are divided by 255, so the same image as int or float is a different input."""

    key = "input_peak"

    value: float
    """About the largest input in training, before any scaling; 1 for bytes."""

    @classmethod
    def fit(cls, training: TrainingSet) -> Self | None:
        if training.ends.takes_ids or find(Columns, training.transforms):
            return None
        return cls(_peak(training.x))

    def check(self, name: str, x: Array, notices: Notices) -> None:
        if x.dtype == np.uint8 and self.value > _OTHER_SCALE:
            notices.warn(
                f"{name}: its bytes are divided by 255, but the net was trained on values "
                f"up to {self.value:.3g}; give them as floats, on that scale"
            )
        elif self.value and _peak(x) > _OTHER_SCALE * max(self.value, 1):
            notices.warn(
                f"{name}: its values are far larger than those in training, which reached "
                f"{self.value:.3g}. Only bytes are divided by 255: save pixels as uint8"
            )

    def to_json(self) -> float:
        return self.value

    @classmethod
    def from_json(cls, stored: Any) -> Self:
        return cls(read_number(stored))


def _peak(samples: Array) -> float:
    if samples.dtype == np.uint8:
        return 1.0
    return float(np.abs(samples[:: 1 + len(samples) // _SAMPLES_JUDGED]).max())
