"""Fits arrays, samples first, to the shape of a net's input or output."""

import math

import numpy as np

from will.base.arrays import Array
from will.base.shape import Shape, to_nchw, to_nhwc
from will.data.limits import LARGEST_VALUE
from will.data.storage import Lazy, allocate, pieces, take
from will.errors import InputError


def shape_of(samples: Array) -> Shape:
    _, height, width, channels = samples.shape
    return Shape(width, height, channels)


def fit_shape(name: str, samples: Array, shape: Shape, layer: str, is_nhwc: bool = False) -> Array:
    """Samples as (N, H, W, C), as a view if possible. Unless `is_nhwc`, it infers the layout."""
    if samples.dtype.kind not in "biuf":
        raise InputError(f"{name}: {layer} needs numbers, but these are {samples.dtype}")
    if isinstance(samples, Lazy):  # its reader has checked its values
        if samples.shape[1:] == shape.hwc:
            return samples
        samples = samples[:] if is_nhwc else samples[:].reshape(len(samples), -1)
    found = samples.shape[1:]
    if found == shape.hwc and (is_nhwc or found != shape.chw):
        return _checked(name, samples)
    if found == shape.chw:
        return _checked(name, samples.transpose(0, 2, 3, 1))
    sides = [side for side in found if side > 1]
    fits = len(sides) < 2 or shape.is_flat or sides == [side for side in shape.chw if side > 1]
    if len(samples) > 1 and samples.shape in (shape.hwc, shape.chw, (shape.size,)):
        raise InputError(
            f"{name}: this {samples.shape} array is one sample for {layer}, but samples come "
            "first; give it one more axis, as in x[None]"
        )
    if math.prod(found) != shape.size or not fits:
        raise InputError(
            f"{name}: each sample has the shape {found}, but {layer} is {shape}; "
            f"{_advice(found)} there"
        )
    if shape.is_flat and len(found) == 3 and (is_nhwc or found[2] <= 4 < found[0]):
        samples = _copied(to_nchw(samples))  # an image is flattened channel by channel
    return _checked(name, to_nhwc(samples, shape))


def _advice(found: tuple[int, ...]) -> str:
    if len(found) not in (2, 3):
        return f"set node = {math.prod(found)}"
    channels, height, width = (1, *found)[-3:]
    if len(found) == 3 and found[2] <= found[0]:
        height, width, channels = found
    return f"set image_width = {width}, image_height = {height} and channel = {channels}"


def _copied(samples: Array) -> Array:
    if samples.flags.c_contiguous:
        return samples
    copy = allocate(samples.shape, samples.dtype)
    for piece in pieces(samples):
        copy[piece] = take(samples, piece)
    return copy


def _checked(name: str, samples: Array) -> Array:
    for piece in pieces(samples) if samples.dtype.kind == "f" else ():
        sizes = np.abs(take(samples, piece))
        if not float(np.maximum.reduce(sizes, None)) <= LARGEST_VALUE:
            valid = sizes.max(axis=(1, 2, 3)).astype(float) <= LARGEST_VALUE
            raise InputError(
                f"{name}: sample {piece.start + valid.argmin() + 1} holds a NaN, infinite or "
                "too large value; remove or replace it"
            )
    return samples
