"""What training learnt about its data. A checkpoint stores it, so later data means the same."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from will.base.arrays import Array
from will.base.shape import Shape
from will.data.transform import Transform, find
from will.data.transforms import KINDS
from will.data.transforms.columns import Columns
from will.data.transforms.dialect import Dialect
from will.data.transforms.image_fit import ImageFit
from will.data.transforms.scaling import InputScaling, TargetScaling
from will.data.transforms.spectrogram import Spectrogram
from will.data.transforms.stored import read_record
from will.data.transforms.tags import Tags
from will.data.transforms.targets import Classes, TargetNames
from will.data.transforms.thresholds import Thresholds
from will.errors import InputError


@dataclass(frozen=True)
class Preprocessing:
    """An immutable list of fitted transforms, used alike by training, prediction and export."""

    transforms: tuple[Transform, ...] = ()
    """At most one of each kind, in the order of `KINDS`. `adding` keeps them so."""

    def adding(self, *transforms: Transform | None) -> Preprocessing:
        """A copy with these transforms, in place of any of the same kinds."""
        by_kind = {type(each): each for each in (*self.transforms, *transforms) if each}
        return Preprocessing(tuple(by_kind[kind] for kind in sorted(by_kind, key=KINDS.index)))

    def without(self, kind: type[Transform]) -> Preprocessing:
        return Preprocessing(tuple(each for each in self.transforms if not isinstance(each, kind)))

    @cached_property
    def of_inputs(self) -> tuple[Transform, ...]:
        return tuple(each for each in self.transforms if not each.of_targets)

    @cached_property
    def of_targets(self) -> tuple[Transform, ...]:
        return tuple(each for each in self.transforms if each.of_targets)

    @property
    def classes(self) -> list[str] | None:
        """One for each output, or two for a single output; None for regression."""
        classes = find(Classes, self.transforms)
        return list(classes.names) if classes else None

    @property
    def target_names(self) -> list[str] | None:
        """A table's label column, or the column or tag of each output."""
        return list(self.tags.names) if self.tags else self.label_columns

    @property
    def label_columns(self) -> list[str] | None:
        targets = find(TargetNames, self.transforms)
        return list(targets.names) if targets else None

    @property
    def tags(self) -> Tags | None:
        return find(Tags, self.transforms)

    @property
    def dialect(self) -> Dialect | None:
        return find(Dialect, self.transforms)

    @cached_property
    def columns(self) -> Columns | None:
        return find(Columns, self.transforms)

    @property
    def image_fit(self) -> ImageFit:
        return find(ImageFit, self.transforms) or ImageFit()

    @property
    def spectrogram(self) -> Spectrogram | None:
        return find(Spectrogram, self.transforms)

    @cached_property
    def input_scaling(self) -> InputScaling | None:
        return find(InputScaling, self.transforms)

    @property
    def target_scaling(self) -> TargetScaling | None:
        return find(TargetScaling, self.transforms)

    @property
    def thresholds(self) -> dict[str, float] | None:
        thresholds = find(Thresholds, self.transforms)
        return dict(thresholds.by_class) if thresholds else None

    def in_target_units(self, outputs: Array) -> Array:
        """Undo the targets' transforms in a net's outputs, (N, C) or (N, C, H, W)."""
        for transform in reversed(self.of_targets):
            outputs = transform.invert(outputs)
        return outputs

    def for_new_targets(self) -> Preprocessing:
        """For fine-tuning: inputs are treated as before, and the targets are fitted afresh."""
        return Preprocessing(self.of_inputs)

    def require_fit(self, inputs: Shape, outputs: Shape) -> None:
        """Refuse a net whose input or output has another size than in training."""
        for transform in self.transforms:
            transform.require_fit(inputs, outputs, self.transforms)

    def to_json(self) -> dict[str, Any]:
        return {each.key: each.to_json() for each in self.transforms}

    @classmethod
    def from_json(cls, stored: Any, name: str = "the checkpoint") -> Preprocessing:
        """`stored` may come from a stranger. A key that is absent or null means no transform."""
        try:
            record = read_record(stored, {kind.key: kind.from_json for kind in KINDS})
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(
                f"{name}: its classes and preprocessing cannot be read ({error}); "
                "it is damaged, or made by a newer will"
            ) from error
        return cls().adding(*record.values())
