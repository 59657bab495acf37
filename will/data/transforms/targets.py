"""What a net's outputs stand for: classes, or named values."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from will.base.arrays import Array
from will.base.log import Notices
from will.base.shape import Shape
from will.data.ends import Ends
from will.data.labels import Labels
from will.data.samples import Samples
from will.data.transform import Transform, find, require_count
from will.data.transforms.stored import read_names
from will.data.transforms.tags import Tags


@dataclass(frozen=True)
class _Names(Transform):
    of_targets = True

    names: tuple[str, ...]

    def to_json(self) -> list[str]:
        return list(self.names)

    @classmethod
    def from_json(cls, stored: Any) -> Self:
        return cls(read_names(stored))

    def onnx_metadata(self) -> dict[str, Any]:
        return {self.key: self.names}


class Classes(_Names):
    """One name for each output, or two for a single output."""

    key = "classes"

    @classmethod
    def fit(cls, samples: Samples, ends: Ends, notices: Notices) -> Self | None:
        """None for regression."""
        y, outputs = samples.targets(), ends.outputs.size
        numeric = y.dtype.kind in "biuf"
        if y.size == len(y):
            if outputs > 1 or not numeric or _is_binary(y, ends):
                labels = Labels(samples, y.reshape(-1))
                return cls(tuple(labels.classes(outputs, ends.probabilities, notices)))
        elif y.shape[1:] == (outputs,) and numeric and _are_class_probabilities(y, ends):
            return cls(tuple(samples.target_names or map(str, range(outputs))))
        return None

    def apply(self, samples: Samples, y: Array) -> Array:
        """The class number of each label."""
        return Labels(samples, y.reshape(-1)).numbers(self.names)

    def require_fit(self, inputs: Shape, outputs: Shape, others: Iterable[Transform]) -> None:
        require_count("classes", len(self.names), "layer_out", max(outputs.size, 2))


class TargetNames(_Names):
    """A table's label column, or the column of each output. The table reader looks them up."""

    key = "target_names"

    @classmethod
    def fit(cls, samples: Samples) -> Self | None:
        return cls(tuple(samples.target_names)) if samples.target_names else None

    def require_fit(self, inputs: Shape, outputs: Shape, others: Iterable[Transform]) -> None:
        if not find(Classes, others) and not find(Tags, others):
            require_count("target columns", len(self.names), "layer_out", outputs.size)


def _is_binary(y: Array, ends: Ends) -> bool:
    """A single output classifies if it is a probability, and the targets are two whole numbers."""
    values = np.unique(y).astype(float)
    return ends.probabilities and len(values) <= 2 and bool((values == values.round()).all())


def _are_class_probabilities(y: Array, ends: Ends) -> bool:
    """Whether the rows are one-hot, or else soft labels for classes that exclude each other."""
    with np.errstate(all="ignore"):
        sum_to_one = np.allclose(y.sum(axis=1, dtype=float), 1, atol=1e-3) and y.min() >= 0
    return bool(sum_to_one and (ends.exclusive or (y.max(axis=1) == 1).all()))
