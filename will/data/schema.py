"""Each port's fitted features. A checkpoint stores them, for training, prediction and export."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from will.base.arrays import Array
from will.base.shape import Shape
from will.data.calibration import Calibration
from will.data.dialect import Dialect
from will.data.features.array import Values
from will.data.features.audio import Audio
from will.data.features.base import BaseFeature, Feature, Unknown
from will.data.features.category import Category
from will.data.features.date import Date
from will.data.features.image import Image
from will.data.features.mask import Mask
from will.data.features.number import Number
from will.data.features.scaling import Scaling, shareable_peak
from will.data.features.series import History, Series
from will.data.features.tags import Tags
from will.data.features.text import Text
from will.data.features.tokens import Tokens
from will.data.media.audio.spectrogram import Spectrogram, bands_of
from will.data.ports import InputPort, OutputPort, Ports
from will.data.row import Row
from will.data.seen import Seen
from will.data.stored import from_json, require, to_json
from will.data.wording import listed
from will.errors import InputError

FEATURES = {
    each.name: each
    for each in (Number, Category, Date, Text, Tokens, Image, Audio, Values, Series, History)
}


@dataclass(frozen=True)
class Input:
    features: tuple[BaseFeature, ...] = ()
    """Several features that make a row, or one that makes a whole sample."""
    scaling: Scaling | None = None
    peak: float | None = None
    """About the largest value in training, before `scaling`; 1 for pixels."""
    of_bytes: bool = False
    """Whether training had bytes, which are divided by 255."""

    def __post_init__(self) -> None:
        require(self.row or len(self.features) < 2, "a row of columns, or one of samples")

    @cached_property
    def row(self) -> Row | None:
        own = tuple(each for each in self.features if isinstance(each, Feature))
        return Row(own) if own and len(own) == len(self.features) else None

    @property
    def image(self) -> Image | None:
        """The feature that reads image files for this input, if any can."""
        feature = self.features[0] if self.features else Values("")
        found = feature.as_image if isinstance(feature, Values) else feature
        return found if isinstance(found, Image) else None

    @property
    def spectrogram(self) -> Spectrogram | None:
        return next((f.spectrogram for f in self.features if isinstance(f, Audio)), None)

    def std_of(self, feature: BaseFeature) -> float:
        """The training std of a feature's first input, or 0 if that is not known."""
        row, scaling = self.row, self.scaling
        is_known = row and scaling and len(scaling.std) == row.width
        return scaling.std[row.places[feature.column][0]] if row and scaling and is_known else 0.0

    def shareable(self) -> Self:
        features = tuple(each.shareable(self.std_of(each)) for each in self.features)
        return replace(self, features=features, peak=self.peak and shareable_peak(self.peak))

    def require_fit(self, port: InputPort) -> None:
        if self.row:
            _require_count("table inputs", self.row.width, port.name, port.shape.size)
        if self.scaling:
            _require_count(
                "normalised channels", len(self.scaling.std), port.name, port.shape.channels
            )
        sound = self.spectrogram
        if sound and (bands_of(port.shape), port.shape.width) != (sound.n_mels, sound.frames):
            raise InputError(
                f"the checkpoint was trained on spectrograms of {sound.frames} frames and "
                f"{sound.n_mels} bands, but {port.name} is {port.shape}"
            )


@dataclass(frozen=True)
class Target:
    """What an output stands for: classes, tags, masks, or else amounts."""

    columns: tuple[str, ...] = ()
    """The column of the labels, or a column for each value."""
    classes: tuple[str, ...] = ()
    """A class name for each of the output's values, or two for a single value."""
    tags: Tags | None = None
    scaling: Scaling | None = None
    thresholds: dict[str, float] = field(default_factory=dict)
    """The probability from which a class is predicted: for one of two classes, or for each label.
    They suit one epoch's weights, so training replaces or removes them."""
    unit: str = ""
    """The unit of a regression's targets, as in `# kg`."""
    quantiles: tuple[float, ...] = ()
    calibration: Calibration = field(default_factory=Calibration)
    """The correction of the quantiles. Like the thresholds, it suits one epoch's weights."""
    mask: Mask | None = None

    def __post_init__(self) -> None:
        require(len(set(self.classes)) == len(self.classes), "classes that differ")
        require(
            len(self.calibration.margins) in (0, len(self.quantiles)), "a margin for each level"
        )

    @property
    def names(self) -> tuple[str, ...]:
        """The tag or the column of each value; or the column of the classes."""
        return self.tags.names if self.tags else self.columns

    @property
    def title(self) -> str:
        """The target's column, if it has just one."""
        return self.columns[0] if len(self.columns) == 1 else ""

    def in_own_units(self, outputs: Array) -> Array:
        """A net's outputs, (N, C) or (N, C, H, W), in the targets' units."""
        if self.quantiles:
            return np.hstack(self.amounts(self.parts_of(outputs))).reshape(outputs.shape)
        return self.scaling.invert(outputs) if self.scaling else outputs

    def parts_of(self, outputs: Array) -> list[Array]:
        """The predictions, and then each quantile's values."""
        return np.split(outputs.reshape(len(outputs), -1), 1 + len(self.quantiles), axis=1)

    def amounts(self, parts: Sequence[Any]) -> list[Any]:
        """The `parts_of` outputs, calibrated and in the targets' units. They may be `Symbol`s."""
        mean, std = self.scaling.per_channel(flat=True) if self.scaling else (0, 1)
        return [each * std + mean for each in self.calibration.applied(self.quantiles, parts)]

    def require_fit(self, port: OutputPort) -> None:
        name, size = port.name, port.shape.size
        if self.mask or port.pixel_classes:
            count = len(self.mask.values) if self.mask else 0
            _require_count("classes of pixels", count, name, port.pixel_classes)
        elif self.classes:
            _require_count("classes", len(self.classes), name, max(size, 2))
        elif self.names:
            _require_count("tags" if self.tags else "target columns", len(self.names), name, size)
        if self.quantiles != port.quantiles:
            raise InputError(
                f"the checkpoint was trained with quantiles = {listed(self.quantiles) or 'none'}; "
                "for others, train new weights, or set fine_tune = 1"
            )
        if self.scaling:
            _require_count("scaled targets", len(self.scaling.std), name, port.shape.channels)
        if self.thresholds and not self.classes:
            _require_count("labels", len(self.thresholds), name, size)
        elif self.thresholds and (self.classes[2:] or not self.thresholds.keys() < {*self.classes}):
            raise InputError("the checkpoint's threshold is not for one of two classes")


@dataclass(frozen=True)
class Schema:
    """What was fitted for each port. A port that it lacks is not fitted yet."""

    inputs: dict[str, Input] = field(default_factory=dict)
    outputs: dict[str, Target] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    """The reason for each column that is left out."""
    dialect: Dialect | None = None
    seen: Seen | None = None

    @cached_property
    def input(self) -> Input:
        """The first input."""
        return next(iter(self.inputs.values()), Input())

    @cached_property
    def output(self) -> Target:
        return next(iter(self.outputs.values()), Target())

    @property
    def features(self) -> list[BaseFeature]:
        return [feature for each in self.inputs.values() for feature in each.features]

    @property
    def series(self) -> Series | None:
        return next((each for each in self.input.features if isinstance(each, Series)), None)

    @property
    def target_columns(self) -> list[str]:
        return [name for each in self.outputs.values() for name in each.columns]

    @property
    def is_of_table(self) -> bool:
        """Whether later data must have the columns of training. A list may name its one freely."""
        return bool(self.input.row or self.text_column or self.series) or len(self.inputs) > 1

    @property
    def text_column(self) -> str:
        """The one column that it reads, if that holds texts."""
        are_texts = all(isinstance(each, Text | Tokens) for each in self.features)
        names = {each.column for each in self.features}
        return names.pop() if are_texts and len(names) == 1 else ""

    def title_of(self, output: str) -> str:
        """An output's name among several: its column, or else its layer."""
        return self.outputs.get(output, Target()).title or output

    def with_thresholds(self, thresholds: Mapping[str, float] | None) -> Schema:
        """A copy with these thresholds, which only the first output has."""
        first = {
            k: replace(v, thresholds=dict(thresholds or {}))
            for k, v in list(self.outputs.items())[:1]
        }
        return replace(self, outputs=self.outputs | first)

    def with_calibrations(self, chosen: Mapping[str, Calibration]) -> Schema:
        """A copy with these calibrations, by output."""
        outputs = {k: replace(self.outputs[k], calibration=v) for k, v in chosen.items()}
        return replace(self, outputs=self.outputs | outputs)

    def shareable(self) -> Schema:
        """A copy without the words of texts, any one row's value, or the name of a sheet."""
        return replace(
            self,
            inputs={name: each.shareable() for name, each in self.inputs.items()},
            dialect=self.dialect and replace(self.dialect, sheet=None),
            seen=self.seen and self.seen.coarse(),
        )

    def require_fit(self, ports: Ports) -> None:
        """Refuses a net whose inputs or outputs have other sizes than in training."""
        for name, port in ports.inputs.items():
            if name in self.inputs and not port.is_open:
                self.inputs[name].require_fit(port)
        for name, output in ports.outputs.items():
            if name in self.outputs and not output.is_open:
                if series := self.series:
                    _require_count("steps ahead", series.horizon, name, output.shape.size)
                    output = replace(output, shape=Shape.flat(1))
                self.outputs[name].require_fit(output)

    def with_plugins(self, kinds: Mapping[str, type]) -> Schema:
        """A copy in which the plugins' features replace the `Unknown` ones."""

        def known(feature: BaseFeature) -> BaseFeature:
            if not isinstance(feature, Unknown):
                return feature
            try:
                return from_json(kinds[feature.type], {"column": feature.column} | feature.fields)
            except (KeyError, TypeError, ValueError) as error:
                raise InputError(
                    f"the weights read the column {feature.column!r} as {feature.type[:40]!r}; "
                    "name the plugin that they were trained with, with --plugin"
                ) from error

        if not any(isinstance(each, Unknown) for each in self.features):
            return self
        inputs = {
            k: replace(v, features=tuple(map(known, v.features))) for k, v in self.inputs.items()
        }
        return replace(self, inputs=inputs)

    def to_json(self) -> dict[str, Any]:
        bare = {name: replace(each, features=()) for name, each in self.inputs.items()}
        columns = [
            _stored(feature) | {"input": name}
            for name, each in self.inputs.items()
            for feature in each.features
        ]
        return {"columns": columns} | to_json(replace(self, inputs=bare))

    @classmethod
    def from_json(cls, stored: Any) -> Schema:
        """Reads a stored schema. Raises TypeError, ValueError or KeyError if it is damaged."""
        stored = dict(from_json(dict[str, Any], stored))
        features: dict[str, list[BaseFeature]] = {}
        for each in from_json(list[dict[str, Any]], stored.pop("columns")):
            port, kind, name = (from_json(str, each.pop(key)) for key in ("input", "type", "name"))
            own = (
                from_json(FEATURES[kind], each | {"column": name})
                if kind in FEATURES
                else Unknown(name, kind, each)
            )
            features.setdefault(port, []).append(own)
        schema = from_json(cls, stored)
        inputs = {
            k: replace(v, features=tuple(features.pop(k, ()))) for k, v in schema.inputs.items()
        }
        require(not features, "an input for each column")
        return replace(schema, inputs=inputs)


def _stored(feature: BaseFeature) -> dict[str, Any]:
    if isinstance(feature, Unknown):
        return {"name": feature.column, "type": feature.type} | feature.fields
    fields = to_json(feature)
    return {"name": fields.pop("column"), "type": feature.name} | fields


def _require_count(what: str, stored: int, layer: str, needed: int) -> None:
    if stored != needed:
        raise InputError(
            f"the checkpoint was trained with {stored} {what}, but {layer} is made for {needed}"
        )
