"""What an exported graph takes, and the nodes from there to the net's input."""

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from onnx import ValueInfoProto, helper

from will.base.arrays import Array
from will.base.shape import Shape
from will.data.cells import number_in
from will.data.images.decoding import image_shape
from will.data.preprocessing import Preprocessing
from will.data.transform import find
from will.data.transforms.columns import Columns
from will.data.transforms.peak import InputPeak
from will.data.transforms.pixels import Background, ImageRange
from will.data.wording import listed, quoted
from will.errors import InputError
from will.export.builder import GraphBuilder, extents
from will.export.image import add_background, add_image_fit
from will.net import Net, Node

INPUT, IMAGE = "input", "image"
_LEAST_LEVELS = 500
"""Of float32 within one standard deviation, for it to hold an input."""


def add_inputs(
    add: GraphBuilder, net: Net, preprocessing: Preprocessing, raw: bool, missing: Sequence[str]
) -> tuple[list[ValueInfoProto], str]:
    """The graph's inputs, and the value that the net takes."""
    if raw and preprocessing.columns:
        return _add_table(add, net, preprocessing, preprocessing.columns, missing)
    if raw:
        shape = _raw_image_shape(net, preprocessing)
        background = find(Background, preprocessing.transforms)
        channels: int | str = "channels" if background else shape.channels
        inputs = [_described(IMAGE, np.uint8, ["height", "width", channels])]
        x = add_background(add, IMAGE, shape.channels, background) if background else IMAGE
        x = add_image_fit(add, x, shape, preprocessing.image_fit)
        x = add.reshape(x, *extents(net.input.shape))
    else:
        dtype = tensor_dtype(net, preprocessing)
        inputs, x = [_described(INPUT, dtype, ["batch", *extents(net.input.shape)])], INPUT
        if net.padding is not None and not net.input.dtype and not math.isnan(net.padding):
            x = _padded_with_nan(add, x, np.array(net.padding, dtype))
        if dtype is np.float64:
            return inputs, _scaled_in_float64(add, x, net, preprocessing)
    for transform in preprocessing.of_inputs:
        x = transform.to_onnx(add, x, net.input.shape)
    return inputs, x


def tensor_dtype(net: Net, preprocessing: Preprocessing) -> Any:
    return net.input.dtype or (np.float64 if beyond_float32(preprocessing) else np.float32)


def _padded_with_nan(add: GraphBuilder, x: str, padding: Array) -> str:
    """NaN in place of the steps at the end that hold only `padding`."""
    add.scope = "padding"
    is_nan = add("Not", add("Equal", x, x))  # not every runtime has IsNaN in float64
    is_real = add("Where", add("Or", add("Equal", x, add.exact(padding)), is_nan), 0.0, 1.0)
    to_come = add("CumSum", add("ReduceMax", is_real, axes=[1, 2]), np.array(3), reverse=1)
    return add("Where", add("Greater", to_come, 0.0), x, add.exact(np.full_like(padding, np.nan)))


def described(name: str, node: Node, samples: int | str = "batch") -> ValueInfoProto:
    return _described(name, node.dtype or np.float32, [samples, *extents(node.shape)])


def shape_of_images(net: Net, preprocessing: Preprocessing) -> Shape | None:
    """None unless the model takes images. A flat net does if it was trained on bytes."""
    peak = find(InputPeak, preprocessing.transforms)
    of_numbers = net.input.shape.is_flat and peak and peak.value != 1
    of_numbers = of_numbers and not find(ImageRange, preprocessing.transforms)
    of_other_files = preprocessing.columns or preprocessing.spectrogram
    if not (of_numbers or of_other_files or net.id_counts is not None):
        with suppress(InputError):
            return image_shape(net.input.shape)
    return None


def beyond_float32(preprocessing: Preprocessing) -> list[str]:
    """The inputs that vary too little, beside their size. will scales them before it rounds."""
    if not (scaling := preprocessing.input_scaling):
        return []
    mean, std = np.abs(scaling.mean), np.array(scaling.std)
    steps = np.spacing(mean.astype(np.float32))
    is_held_constant = (std == 1) & (mean.astype(np.float32) == mean)
    coarse = np.flatnonzero((steps * _LEAST_LEVELS > std) & ~is_held_constant)
    names = preprocessing.columns.input_names() if preprocessing.columns else []
    return [quoted(names[at]) if len(names) == len(steps) else f"input {at + 1}" for at in coarse]


def _add_table(
    add: GraphBuilder,
    net: Net,
    preprocessing: Preprocessing,
    columns: Columns,
    missing: Sequence[str],
) -> tuple[list[ValueInfoProto], str]:
    if unfit := [name for name, count in Counter(columns.names).items() if count > 1 or not name]:
        raise InputError(
            f"onnx_input = raw names each input after its column, and {listed(map(quoted, unfit))} "
            "is empty or repeated; rename the columns and train again, or export without it"
        )
    inputs = [_described(name, dtype, ["batch"]) for name, dtype in columns.raw_inputs().items()]
    x = columns.raw_to_onnx(add, _with_gaps(add, columns, missing))
    x = add.reshape(x, *extents(net.input.shape))
    return inputs, _scaled_in_float64(add, x, net, preprocessing)


def _scaled_in_float64(add: GraphBuilder, x: str, net: Net, preprocessing: Preprocessing) -> str:
    """A Unix time needs that. The result has the net's own type."""
    if scaling := preprocessing.input_scaling:
        add.scope = "normalize"
        mean, std = map(add.exact, scaling.per_channel(net.input.shape.is_flat))
        x = add("Div", add("Sub", x, mean), std)
    return add("Cast", x, to=_kind(net.input.dtype or np.float32))


def _with_gaps(add: GraphBuilder, columns: Columns, missing: Sequence[str]) -> dict[str, str]:
    """Each column's value, with NaN in place of a number that marks a gap, such as -999."""
    add.scope, values = "missing_words", {name: name for name in columns.names}
    codes = [code for word in missing if (code := number_in(word, "point")) is not None]
    for name in (column.name for column in columns.columns if column.type == "number"):
        for code in codes:
            is_gap = add("Equal", name, add.exact(np.array(code)))
            values[name] = add("Where", is_gap, add.exact(np.array(np.nan)), values[name])
    return values


def _raw_image_shape(net: Net, preprocessing: Preprocessing) -> Shape:
    remedy = "export without it"
    if preprocessing.spectrogram:
        raise InputError(
            f"onnx_input = raw cannot put the resampling and windows of recordings in a graph; "
            f"{remedy}, and make the spectrograms as the metadata says"
        )
    if (deep := find(ImageRange, preprocessing.transforms)) and not deep.spans_depth:
        raise InputError(
            "onnx_input = raw takes uint8, which cannot hold the deep images of this model's "
            f"image_range; {remedy}, and scale them as the metadata says"
        )
    if not (shape := shape_of_images(net, preprocessing)):
        raise InputError(
            "onnx_input = raw is for images and tables, and this model takes arrays of "
            f"{'numbers' if net.id_counts is None else 'ids'}, as they are; {remedy}"
        )
    if shape.channels in (2, 4):
        raise InputError(
            f"onnx_input = raw cannot resize an alpha channel, and layer_in is {shape}; {remedy}"
        )
    return shape


def _described(name: str, dtype: Any, shape: list[int | str]) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, _kind(dtype), shape)


def _kind(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(object if dtype is np.str_ else dtype))
