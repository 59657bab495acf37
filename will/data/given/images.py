"""Tells photos of any size from arrays that are the net's inputs already."""

import math
from typing import Any

import numpy as np

from will.base.shape import Shape
from will.data.given.values import is_path
from will.data.ports import InputPort
from will.data.read.request import Request
from will.errors import InputError


def images_in(x: Any, request: Request, port: InputPort, takes_row: bool) -> list[Any] | None:
    """The images in `x`; None if the samples are the net's inputs already."""
    if is_pil(x):
        return [x]
    items = x if isinstance(x, list | tuple) else []
    if any(is_path(each) or is_pil(each) for each in items[:1]):
        if not all(is_path(each) or is_pil(each) or is_photo(each) for each in items):
            raise InputError("a list of images may hold only paths, PIL images and uint8 arrays")
        return list(items)
    if port.is_open or port.takes_ids or takes_row or port.padding is not None:
        return None
    inputs = port.shape
    if items and all(is_photo(each) or is_path(each) or is_pil(each) for each in items):
        fit = all(isinstance(each, np.ndarray) and _fits(each.shape, inputs) for each in items)
        return None if fit else list(items)
    if not isinstance(x, np.ndarray) or x.ndim < 2 or _fits(x.shape[1:], inputs):
        return None
    many = x.ndim == 4 and len(x) > 0 and is_photo(x[0])
    one = is_photo(x) and request.part == "predict" and not (x.ndim == 2 and inputs.is_flat)
    if one or many:
        shape = x.shape[many:]
        request.notices.notice(f"taking {shape} as an image's shape, and fitting it to {inputs}")
        return list(x) if many else [x]
    if x.ndim == 3 and x.shape[2] == 3 and request.part == "predict" and x.size != inputs.size:
        raise InputError(
            f"x has the shape {x.shape} and holds {x.dtype}, but {port.name} is {inputs}; "
            "give a photo as uint8, from 0 to 255, or as a PIL image"
        )
    return None


def _fits(sample: tuple[int, ...], inputs: Shape) -> bool:
    sides, *layouts = ([n for n in each if n > 1] for each in (sample, inputs.hwc, inputs.chw))
    any_layout = inputs.is_flat or len(sides) < 2
    return math.prod(sample) == inputs.size and (any_layout or sides in layouts)


def is_photo(x: object) -> bool:
    if not isinstance(x, np.ndarray) or x.dtype != np.uint8 or not x.size:
        return False
    return x.ndim == 2 or (x.ndim == 3 and x.shape[2] <= 4)


def is_pil(x: object) -> bool:
    """Whether it is a PIL image. This avoids importing Pillow, which is slow."""
    return hasattr(x, "getbands")
