"""The interface of one step of preprocessing. The steps themselves are in `transforms/`.

A transform is a frozen dataclass. Its classmethod `fit` makes it from the training data, and its
`apply` treats all data alike from then on. What those two take depends on the stage:

- A reader's transform turns a file's content into numbers. That reader calls it.
- The labels' transforms are fitted on all the training file's labels, before the validation split.
- A `Statistic` is fitted after the split. Fitting, the feed and export find these by their type.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, Self, TypeVar

from will.base.arrays import Array
from will.base.log import Notices
from will.base.shape import Shape
from will.data.ends import Ends
from will.errors import InputError


class Graph(Protocol):
    """An ONNX graph under construction. Only the exporter imports onnx."""

    scope: str

    def __call__(self, operator: str, *operands: Any, **attributes: Any) -> str:
        """Add a node, and return the name of its result."""

    def exact(self, array: Array) -> str:
        """Add a constant that keeps its dtype."""


class Transform(ABC):
    key: ClassVar[str]
    """Its key in a checkpoint's JSON. It can never change."""
    of_targets: ClassVar[bool] = False
    """Fine-tuning fits the targets' transforms again, and keeps the inputs'."""

    @abstractmethod
    def to_json(self) -> Any: ...

    @classmethod
    @abstractmethod
    def from_json(cls, stored: Any) -> Self | None:
        """`stored` is untrusted: raise TypeError or ValueError unless it is valid."""

    def require_fit(self, inputs: Shape, outputs: Shape, others: Iterable[Transform]) -> None:
        """Refuse a net whose input or output has another size than in training."""
        return

    def invert(self, outputs: Array) -> Array:
        """For a transform of the targets: undo it in a net's outputs, (N, C) or (N, C, H, W)."""
        return outputs

    def to_onnx(self, add: Graph, value: str, shape: Shape) -> str:
        """Add the nodes of `apply`, or for the targets those of `invert`.

        The exported graph starts after the readers and ends before the labels, so their
        transforms add no nodes.
        """
        return value

    def onnx_metadata(self) -> dict[str, Any]:
        """What the exported graph's user needs, to do this step outside the graph."""
        return {}


@dataclass(frozen=True)
class TrainingSet:
    """What a `Statistic` is fitted on. The arrays are (N, H, W, C), as in a `Dataset`."""

    x: Array
    targets: Array | None
    autoencodes: bool
    ends: Ends
    normalize: str | None
    """The config's key of that name."""
    transforms: tuple[Transform, ...]
    """Those fitted so far."""


class Statistic(Transform):
    """A transform that is fitted on the training samples, without the validation samples."""

    @classmethod
    @abstractmethod
    def fit(cls, training: TrainingSet) -> Self | None:
        """None if this data or config does not call for it."""

    def check(self, name: str, x: Array, notices: Notices) -> None:
        """Warn if later inputs are unlike those of training."""


class BatchTransform(Statistic):
    """The feed applies it to each batch, so a dataset stays in its compact stored form."""

    @abstractmethod
    def apply(self, batch: Array) -> None:
        """In place, on floats (N, H, W, C). Bytes have been divided by 255."""

    @abstractmethod
    def to_onnx(self, add: Graph, value: str, shape: Shape) -> str: ...


T = TypeVar("T", bound=Transform)


def find(kind: type[T], transforms: Iterable[Transform]) -> T | None:
    for transform in transforms:
        if isinstance(transform, kind):
            return transform
    return None


def require_count(what: str, stored: int, layer: str, needed: int) -> None:
    if stored != needed:
        raise InputError(
            f"the checkpoint was trained with {stored} {what}, but {layer} is made for {needed}"
        )
