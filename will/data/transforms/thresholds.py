"""Where a classifier draws the line between yes and no."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

from will.base.shape import Shape
from will.data.transform import Transform, find, require_count
from will.data.transforms.stored import read_number
from will.data.transforms.targets import Classes
from will.errors import InputError


@dataclass(frozen=True)
class Thresholds(Transform):
    """The probability from which a class is predicted: for one of two classes, or for each label.

    They are chosen for one epoch's weights, so training replaces or removes them.
    """

    key = "thresholds"
    of_targets = True

    by_class: tuple[tuple[str, float], ...]

    def to_json(self) -> dict[str, float]:
        return dict(self.by_class)

    @classmethod
    def from_json(cls, stored: Any) -> Self:
        if not isinstance(stored, dict) or not stored:
            raise TypeError("expected a threshold by class")
        return cls(tuple((name, read_number(value)) for name, value in stored.items()))

    def require_fit(self, inputs: Shape, outputs: Shape, others: Iterable[Transform]) -> None:
        classes = find(Classes, others)
        if classes is None:
            require_count("labels", len(self.by_class), "layer_out", outputs.size)
        elif len(classes.names) != 2 or not self.to_json().keys() < set(classes.names):
            raise InputError("the checkpoint's threshold is not for one of two classes")

    def onnx_metadata(self) -> dict[str, Any]:
        return {self.key: self.to_json()}
