"""What an exported graph takes, and the nodes from there to one of the net's inputs."""

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import ValueInfoProto, helper

from will.base.arrays import Array
from will.base.shape import Shape
from will.data.cells import numbers_among
from will.data.features.array import Values
from will.data.features.image import Image
from will.data.features.number import Number
from will.data.media.images.decoding import image_shape
from will.data.ports import InputPort, Ports
from will.data.row import Row
from will.data.schema import Input, Schema
from will.data.wording import listed, quoted
from will.errors import InputError
from will.export.builder import GraphBuilder, extents
from will.export.image import add_background, add_image_fit
from will.export.tiles import Tiles
from will.net import IDS, Net

INPUT, IMAGE = "input", "image"
_LEAST_LEVELS = 500
"""An input is float32 only if that has so many values within one standard deviation."""


@dataclass(frozen=True)
class GraphInput:
    port: InputPort
    own: Input
    name: str
    """The input's name in the graph. Raw columns have their own names instead."""
    is_raw: bool

    @property
    def image(self) -> tuple[Image, Shape] | None:
        """Its image feature and shape, if it takes images. A flat input of bytes does."""
        image, peak = self.own.image, self.own.peak
        of_numbers = self.port.shape.is_flat and peak not in (None, 1)
        if image and not (self.port.takes_ids or (of_numbers and not image.range)):
            with suppress(InputError):
                return image, image_shape(self.port.shape, self.port.name)
        return None

    @property
    def dtype(self) -> Any:
        """The dtype of its tensor."""
        return IDS if self.port.takes_ids else np.float64 if self.beyond_float32 else np.float32

    @property
    def beyond_float32(self) -> list[str]:
        """The values that vary too little, beside their size. will scales them before it rounds."""
        if not (scaling := self.own.scaling):
            return []
        mean, std = np.abs(scaling.mean), np.array(scaling.std)
        steps = np.spacing(mean.astype(np.float32))
        is_held_constant = (std == 1) & (mean.astype(np.float32) == mean)
        coarse = np.flatnonzero((steps * _LEAST_LEVELS > std) & ~is_held_constant)
        names = self.own.row.input_names() if self.own.row else []
        return [
            quoted(names[at]) if len(names) == len(steps) else f"input {at + 1}" for at in coarse
        ]

    def tiles(self, add: GraphBuilder) -> Tiles:
        image, shape = self._raw_image()
        return Tiles(add, self.name, shape, image)

    def add_to(
        self, add: GraphBuilder, batch: int | str, missing: Sequence[str], tiles: Tiles | None
    ) -> tuple[list[ValueInfoProto], str]:
        """The graph's inputs, and the value that the net takes."""
        shape, padding, row = self.port.shape, self.port.padding, self.own.row
        if self.is_raw and row:
            inputs = [described(each.column, each.raw_dtype, [batch]) for each in row.features]
            x = add.reshape(row.to_onnx(add, _with_gaps(add, row, missing)), *extents(shape))
            return inputs, self._scaled(add, x, in_float64=True)
        if self.is_raw:
            return self._add_image(add, tiles)
        x = self.name
        if padding is not None and not self.port.takes_ids and not math.isnan(padding):
            x = _padded_with_nan(add, x, np.array(padding, self.dtype))
        inputs = [described(self.name, self.dtype, [batch, *extents(shape)])]
        return inputs, self._scaled(add, x, in_float64=self.dtype is np.float64)

    def _add_image(
        self, add: GraphBuilder, tiles: Tiles | None
    ) -> tuple[list[ValueInfoProto], str]:
        image, shape = self._raw_image()
        channels: int | str = "channels" if image.background else shape.channels
        suffix = "" if self.name == IMAGE else f" of {self.name}"
        sides = [
            each + suffix if isinstance(each, str) else each
            for each in ("height", "width", channels)
        ]
        x = self.name
        if image.background:
            x = add_background(add, x, shape.channels, image.background)
        x = tiles.cut(x) if tiles else add_image_fit(add, x, shape, image.fit)
        x = add.reshape(x, *extents(self.port.shape))
        return [described(self.name, np.uint8, sides)], self._scaled(add, x, in_float64=False)

    def _scaled(self, add: GraphBuilder, x: str, in_float64: bool) -> str:
        """Standardises `x`, in float64 if asked, as a Unix time needs. It gives the net's type."""
        if scaling := self.own.scaling:
            add.scope, constant = "normalize", add.exact if in_float64 else add.constant
            mean, std = map(constant, scaling.per_channel(self.port.shape.is_flat))
            x = add("Div", add("Sub", x, mean), std)
        dtype = IDS if self.port.takes_ids else np.float32
        return add("Cast", x, to=_kind(dtype)) if in_float64 else x

    def _raw_image(self) -> tuple[Image, Shape]:
        remedy = "export without it"
        if self.own.spectrogram:
            raise InputError(
                f"onnx_input = raw cannot put the resampling and windows of recordings in a graph; "
                f"{remedy}, and make the spectrograms as the metadata says"
            )
        if self.own.image and (deep := self.own.image.range) and not deep.spans_depth:
            raise InputError(
                "onnx_input = raw takes uint8, which cannot hold the deep images of this model's "
                f"image_range; {remedy}, and scale them as the metadata says"
            )
        if not self.image:
            raise InputError(
                "onnx_input = raw is for images and tables, and this model takes arrays of "
                f"{'ids' if self.port.takes_ids else 'numbers'}, as they are; {remedy}"
            )
        if (shape := self.image[1]).channels in (2, 4):
            raise InputError(
                f"onnx_input = raw cannot resize an alpha channel, and {self.port.name} is "
                f"{shape}; {remedy}"
            )
        return self.image


def graph_inputs(net: Net, schema: Schema, raw: bool) -> list[GraphInput]:
    """The graph's inputs. Each of several is named after its only column, or else its layer."""
    inputs, ports = [], Ports.of(net).inputs
    for port in ports.values():
        own, name = schema.inputs.get(port.name) or Input((Values(""),)), IMAGE if raw else INPUT
        if len(ports) > 1:
            name = port.name if own.row else own.features[0].column or port.name
        inputs.append(GraphInput(port, own, name, raw))
    names = Counter(
        n for each in inputs for n in (each.own.row.names if raw and each.own.row else [each.name])
    )
    if unfit := [name for name, count in names.items() if count > 1 or not name]:
        raise InputError(
            f"onnx_input = raw names each input after its column, and {listed(map(quoted, unfit))} "
            "is empty or repeated; rename the columns and train again, or export without it"
        )
    return inputs


def described(name: str, dtype: Any, shape: Sequence[int | str]) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, _kind(dtype), shape)


def _padded_with_nan(add: GraphBuilder, x: str, padding: Array) -> str:
    """NaN in place of the steps at the end that hold only `padding`."""
    add.scope = "padding"
    is_nan = add("Not", add("Equal", x, x))  # not every runtime has IsNaN in float64
    is_real = add("Where", add("Or", add("Equal", x, add.exact(padding)), is_nan), 0.0, 1.0)
    to_come = add("CumSum", add("ReduceMax", is_real, axes=[1, 2]), np.array(3), reverse=1)
    return add("Where", add("Greater", to_come, 0.0), x, add.exact(np.full_like(padding, np.nan)))


def _with_gaps(add: GraphBuilder, row: Row, missing: Sequence[str]) -> dict[str, str]:
    """Each column's value, with NaN in place of a number that marks a gap, such as -999."""
    add.scope, values = "missing_words", {name: name for name in row.names}
    for name in (each.column for each in row.features if type(each) is Number):
        for code in numbers_among(missing):
            is_gap = add("Equal", name, add.exact(np.array(code)))
            values[name] = add("Where", is_gap, add.exact(np.array(np.nan)), values[name])
    return values


def _kind(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(object if dtype is np.str_ else dtype))
