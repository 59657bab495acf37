"""What training learnt about its data. A checkpoint stores it, so later data means the same."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from will.base.arrays import Array
from will.base.shape import Shape
from will.errors import InputError

IMAGE_FITS = ("stretch", "crop", "pad")

T = TypeVar("T")


@dataclass(frozen=True)
class Scaling:
    """The net's value is (value - mean) / deviation, with bytes already divided by 255.

    There is one entry for each channel. Every element of a flat sample is a channel.
    """

    mean: tuple[float, ...]
    deviation: tuple[float, ...]


@dataclass(frozen=True)
class Column:
    """An input column of a table."""

    name: str
    categories: tuple[str, ...] | None = None
    """A text column gives one input for each of these; a column of numbers has None."""
    fill: float | None = None
    """What stands in for a missing number, where the user asks for that."""

    @property
    def width(self) -> int:
        return 1 if self.categories is None else len(self.categories)


@dataclass
class Preprocessing:
    classes: list[str] | None = None
    """One for each output, or two for a single output; None for regression."""
    input_scaling: Scaling | None = None
    columns: list[Column] | None = None
    """A table's input columns, in the order in which the net takes them."""
    image_fit: str = "stretch"
    target_names: list[str] | None = None
    """A table's label column, or the column of each regression output."""
    target_scaling: Scaling | None = None
    input_peak: float | None = None
    """About the largest input in training, before any scaling; 1 for bytes. Not for tables."""

    @property
    def input_names(self) -> list[str] | None:
        """For a table, a name for each input: `age`, `colour=red`."""
        if self.columns is None:
            return None
        return [
            column.name if category is None else f"{column.name}={category}"
            for column in self.columns
            for category in column.categories or (None,)
        ]

    def in_target_units(self, outputs: Array) -> Array:
        """Undo the targets' scaling in a net's outputs, (N, C) or (N, C, H, W)."""
        if self.target_scaling is None:
            return outputs
        per_channel = (-1,) + (1,) * (outputs.ndim - 2)
        deviation = np.reshape(self.target_scaling.deviation, per_channel)
        return outputs * deviation + np.reshape(self.target_scaling.mean, per_channel)

    def for_new_targets(self) -> Preprocessing:
        """For fine-tuning: inputs are treated as before, and the targets are fitted afresh."""
        return replace(self, classes=None, target_names=None, target_scaling=None)

    def require_fit(self, inputs: Shape, outputs: Shape) -> None:
        """Refuse a net whose ends are not those that this preprocessing was fitted to."""
        x, y = self.input_scaling, self.target_scaling
        regressed = self.target_names if self.classes is None else None
        for what, stored, layer, needed in (
            ("classes", self.classes, "layer_out", max(outputs.size, 2)),
            ("target columns", regressed, "layer_out", outputs.size),
            ("scaled targets", y and y.mean, "layer_out", outputs.channels),
            ("table inputs", self.input_names, "layer_in", inputs.size),
            ("normalised channels", x and x.mean, "layer_in", inputs.channels),
        ):
            if stored and len(stored) != needed:
                raise InputError(
                    f"the checkpoint was trained with {len(stored)} {what}, "
                    f"but {layer} is made for {needed}"
                )

    def to_json(self) -> dict[str, Any]:
        return {
            "classes": self.classes,
            "input_scaling": _plain(self.input_scaling),
            "columns": self.columns and [_plain(column) for column in self.columns],
            "image_fit": self.image_fit,
            "target_names": self.target_names,
            "target_scaling": _plain(self.target_scaling),
            "input_peak": self.input_peak,
        }

    @classmethod
    def from_json(cls, stored: Any, name: str = "the checkpoint") -> Preprocessing:
        """`stored` may come from a stranger. An absent key has its default."""
        try:
            return cls(
                **_record(
                    stored,
                    classes=_names,
                    input_scaling=_scaling,
                    columns=lambda items: _list(items, _column),
                    image_fit=_image_fit,
                    target_names=_names,
                    target_scaling=_scaling,
                    input_peak=_number,
                )
            )
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(
                f"{name}: its classes and preprocessing cannot be read ({error}); "
                "it is damaged, or made by a newer will"
            ) from error


def _plain(record: Scaling | Column | None) -> dict[str, Any] | None:
    if record is None:
        return None
    return {k: list(v) if isinstance(v, tuple) else v for k, v in vars(record).items()}


def _record(stored: Any, **readers: Callable[[Any], Any]) -> dict[str, Any]:
    """An unknown key is refused: ignoring a later release's preprocessing would be wrong."""
    if not isinstance(stored, dict):
        raise TypeError("expected an object")
    if unknown := stored.keys() - readers.keys():
        raise ValueError(f"unknown key {min(unknown)[:40]!r}")
    return {key: readers[key](value) for key, value in stored.items() if value is not None}


def _list(stored: Any, read: Callable[[Any], T]) -> list[T]:
    if not isinstance(stored, list) or not stored:
        raise TypeError("expected a list with items")
    return [read(item) for item in stored]


def _text(stored: Any) -> str:
    if not isinstance(stored, str):
        raise TypeError("expected text")
    return stored


def _number(stored: Any) -> float:
    if type(stored) not in (int, float) or not math.isfinite(stored):
        raise TypeError("expected a finite number")
    return float(stored)


def _names(stored: Any) -> list[str]:
    names = _list(stored, _text)
    if len(set(names)) < len(names):
        raise ValueError("a name is repeated")
    return names


def _numbers(stored: Any) -> tuple[float, ...]:
    return tuple(_list(stored, _number))


def _scaling(stored: Any) -> Scaling:
    scaling = Scaling(**_record(stored, mean=_numbers, deviation=_numbers))
    if len(scaling.mean) != len(scaling.deviation) or min(scaling.deviation) <= 0:
        raise ValueError("each mean needs a deviation above 0")
    return scaling


def _column(stored: Any) -> Column:
    return Column(
        **_record(stored, name=_text, categories=lambda items: tuple(_names(items)), fill=_number)
    )


def _image_fit(stored: Any) -> str:
    if stored not in IMAGE_FITS:
        raise ValueError("unknown image_fit")
    return stored
