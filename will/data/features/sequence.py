"""Fits sequences to a net: their layout, their lengths and their padding.

In a dataset, numbers are padded with NaN, which no scaling changes, and ids with the padding id.
"""

import math
from typing import Any

import numpy as np

from will.base.arrays import Array
from will.base.log import Notices
from will.base.shape import Shape
from will.data.features.shaping import fit_shape, shape_of
from will.data.limits import LARGEST_VALUE
from will.data.ports import InputPort
from will.data.storage import Lazy, allocate, padded_together, pieces, take
from will.errors import InputError, OptionError
from will.lengths.ops import lengths_in
from will.lengths.resizing import resized

_LENGTH_UNIT = 32  # a longer net is a multiple of this, so that a server needs only a few
_SAMPLES_JUDGED = 200
_PADDED_IN_FRONT = "begins with padding; put the padding at the end"


def stacked(name: str, x: Any, port: InputPort) -> Array | None:
    """A list of sequences of different lengths as (N, H, W, C), padded with NaN; else None."""
    is_list = isinstance(x, list | tuple) or (getattr(x, "ndim", 0) == 1 and x.dtype == object)
    if not is_list or not _step_of(port) or not all(hasattr(each, "__len__") for each in x):
        return None
    try:
        samples = [np.asarray(each) for each in x]
    except ValueError:
        return None
    shapes = {each.shape for each in samples}
    if len(shapes) < 2 or any(each.dtype.kind not in "biuf" for each in samples):
        return None
    if port.padding is None:
        if port.shape.height > 1:  # images
            return None
        raise _needs_padding_value(name, port)
    layouts = ([_arranged(each[None], port, first) for each in samples] for first in (False, True))
    views = min(layouts, key=lambda views: sum(view is None for view in views))
    for at, view in enumerate(views):
        if view is None:
            raise _wrong_shape(f"{name}: sample {at + 1}", samples[at].shape, port)
    together = padded_together(views)
    if not port.takes_ids and all(each.dtype == np.uint8 for each in samples):
        together /= 255
    return together


def fit_inputs(
    name: str, x: Array, port: InputPort, is_nhwc: bool, notices: Notices | None
) -> Array:
    """Shapes samples for an input. Their length may differ from its, if the net is resizable."""
    shape, is_numeric = port.shape, x.dtype.kind in "biuf" and x.size > 0
    is_array = is_numeric and not isinstance(x, Lazy) and _step_of(port)
    steps = _steps_of(name, x, port, is_nhwc, notices) if is_array else None
    if port.padding is not None and is_numeric:
        if isinstance(x, Lazy):
            raise InputError(f"{name}: only arrays can be padded; remove padding_value")
        if steps is None and x.shape[0] == shape.channels and x.ndim == 2:
            raise InputError(f"{name}: this is one sequence, but samples come first; pass [x]")
        if steps is None:
            raise _wrong_shape(f"{name}: each sample", x.shape[1:], port)
        return _with_padding(name, steps, port, port.padding)
    if steps is None:
        return fit_shape(name, x, shape, port.name, is_nhwc)
    if x.dtype.kind == "f" and np.isnan(take(steps, slice(_SAMPLES_JUDGED))[:, :, -1]).any():
        raise _needs_padding_value(name, port)
    if (other := _of_length(port, steps.shape[2])) != shape:
        if _why_not(port, other) or (x.ndim == 2 and x.size == shape.size):
            return fit_shape(name, x, shape, port.name, is_nhwc)
        if notices:
            notices.notice(f"{name}: its samples are {other}, so the net is resized from {shape}")
    return fit_shape(name, steps.reshape(len(x), *other.hwc), other, port.name, True)


def id_counts_for(port: InputPort, x: Array) -> Array:
    """The port's `id_counts`, for samples that may have another length."""
    shape = shape_of(x)
    if port.resizable is None or shape == port.shape:
        return port.id_counts
    return resized(port.resizable, {port.name: shape}).id_counts[port.name]


def lengths_of(x: Array, padding: float) -> Array:
    padding = padding if x.dtype.kind == "i" else math.nan
    return np.concatenate([lengths_in(take(x, piece), padding) for piece in pieces(x)])


def _step_of(port: InputPort) -> tuple[int, int] | None:
    """The channels and the height of one step, if the net takes sequences."""
    width, height, channels = port.shape
    if port.is_open or port.embedding:  # of padded data, only ids can be flat
        return None if port.padding is None else (1, 1)
    if port.shape.is_flat:
        return (1, 1) if port.takes_ids and channels > 1 else None
    return (channels, height) if width > 1 and (height == 1 or port.padding is not None) else None


def _of_length(port: InputPort, steps: int) -> Shape:
    return Shape.flat(steps) if port.shape.is_flat else port.shape._replace(width=steps)


def _arranged(x: Array, port: InputPort, steps_first: bool) -> Array | None:
    """(N, H, W, C) of (C, H, W) samples, or of (H, W, C) if `steps_first`. 1s may be absent."""
    channels, height = _step_of(port) or (0, 0)
    found = x.shape[1:]
    if steps_first:
        fits = found[-1:] == (channels,) and found[:-2] in [(height,), *[()] * (height == 1)]
        return x.reshape(len(x), height, *found[-2:]) if fits and found[1:] else None
    sides, wanted = ([n for n in each if n != 1] for each in (found[:-1], (channels, height)))
    if not found or sides != wanted:
        return None
    return x.reshape(len(x), channels, height, found[-1]).transpose(0, 2, 3, 1)


def _steps_of(
    name: str, x: Array, port: InputPort, is_nhwc: bool, notices: Notices | None
) -> Array:
    """Sequences as (N, H, W, C); None if they are in neither layout."""
    usual, other = (None if is_nhwc else _arranged(x, port, False)), _arranged(x, port, True)
    if usual is not None and other is not None and x.shape[-1] > 1 and notices:
        is_plain = port.padding is None and usual.shape[2] == port.shape.width
        if x.ndim == 3 and not is_plain:
            notices.warn(
                f"{name}: its samples have as many steps as features, and are read as (features, "
                "steps); if that is wrong, give the array as (N, 1, steps, features)"
            )
        if x.ndim == 4 and x.shape[1:] != port.shape.chw[:2] + x.shape[3:]:
            return other
    return other if usual is None else usual


def _with_padding(name: str, x: Array, port: InputPort, padding: float) -> Array:
    lengths = np.concatenate([_lengths(name, x, piece, port, padding) for piece in pieces(x)])
    width = port.shape.size if port.shape.is_flat else port.shape.width
    longest = int(lengths.max())
    if longest > width:
        width = -(-longest // _LENGTH_UNIT) * _LENGTH_UNIT
        width = longest if _why_not(port, _of_length(port, width)) else width
        if why := _why_not(port, _of_length(port, width)):
            raise InputError(
                f"{name}: sample {lengths.argmax() + 1} has {longest:,} steps, which is more "
                f"than {port.name} has, and {why}"
            )
    dtype = x.dtype
    if not port.takes_ids:
        dtype, padding = np.result_type(np.float32, x.dtype), math.nan
    elif x.dtype.kind != "f":
        dtype = np.dtype(np.int64)
    result = allocate((len(x), x.shape[1], width, x.shape[3]), dtype)
    for piece in pieces(result):
        result[piece] = padding
        real = np.arange(longest)[:, None] < lengths[piece, None, None, None]
        np.copyto(result[piece, :, :longest], take(x, piece)[:, :, :longest], "unsafe", real)
    if x.dtype == np.uint8 and not port.takes_ids:
        result /= 255
    return result.reshape(len(x), *_of_length(port, width).hwc)


def _lengths(name: str, x: Array, piece: slice, port: InputPort, padding: float) -> Array:
    def refuse(wrong: Array, why: str) -> None:
        if wrong.any():
            raise InputError(f"{name}: sample {piece.start + wrong.argmax() + 1} {why}")

    values = take(x, piece)
    is_real = ((values == values) & (values != padding)).any(axis=(1, 3))
    lengths = (is_real * np.arange(1, x.shape[2] + 1)).max(axis=1)
    refuse(lengths == 0, "is empty, or all padding; remove it")
    if x.dtype.kind == "f":
        is_valid = (np.abs(values.astype(float)) <= LARGEST_VALUE).all(axis=(1, 3))
        refuse(~is_valid[:, 0] & ~is_real[:, 0], _PADDED_IN_FRONT)
        refuse(
            (~is_valid & (np.arange(x.shape[2]) < lengths[:, None])).any(axis=1),
            "holds a NaN, infinite or too large value before its end; fill the gap, as only "
            "whole steps at the end are padding",
        )
    if port.takes_ids:  # a number that pads may also be a real value, but the padding id is not
        refuse(~is_real[:, 0], _PADDED_IN_FRONT)
    return lengths


def _why_not(port: InputPort, shape: Shape) -> str:
    """Why the net cannot take inputs of another shape, or nothing if it can."""
    if port.resizable is None:
        key = f"node = {shape.size}" if shape.is_flat else f"image_width = {shape.width}"
        return f"training cannot lengthen it; set {key} there"
    try:
        resized(port.resizable, {port.name: shape})
    except OptionError as error:
        return str(error)
    return ""


def _needs_padding_value(name: str, port: InputPort) -> InputError:
    value = "the id that is to pad them" if port.takes_ids else "nan"
    return InputError(
        f"{name}: the samples end in NaN, or differ in length; "
        f"in {port.name}, set padding_value to {value}"
    )


def _wrong_shape(what: str, found: tuple[int, ...], port: InputPort) -> InputError:
    channels, height = _step_of(port) or (0, 0)
    wanted = ", ".join([*(str(n) for n in (channels, height) if n > 1), "steps"])
    return InputError(
        f"{what} has the shape {found}, but {port.name} takes sequences of the shape ({wanted}); "
        "correct the data, or channel there"
    )
