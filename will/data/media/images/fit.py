"""Brings a decoded image to the size of the net's input."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from will.base.arrays import Array
from will.base.shape import Shape
from will.data.media.images.tiles import Box
from will.data.stored import require

if TYPE_CHECKING:
    from PIL.Image import Image

IMAGE_FITS = ("stretch", "crop", "pad")
IMAGE_FILTERS = ("bilinear", "bicubic")


@dataclass(frozen=True)
class ImageFit:
    method: str = "stretch"
    filter: str = "bilinear"
    crop: float = 1.0
    """The central fraction of each side that `crop` keeps, once the image has the right shape."""

    def __post_init__(self) -> None:
        is_known = self.method in IMAGE_FITS and self.filter in IMAGE_FILTERS
        require(is_known and 0 < self.crop <= 1, "a known image_fit")

    def part(self, planes: Sequence[Image], box: Box, shape: Shape) -> Array:
        """(H, W, C) of a box in an image, whose channels may be images of their own."""
        from PIL.Image import Resampling

        size, filter_ = (shape.width, shape.height), Resampling[self.filter.upper()]
        return np.dstack([np.asarray(each.resize(size, filter_, box)) for each in planes])

    def apply(self, image: Image, shape: Shape) -> Image:
        from PIL import Image, ImageOps

        size, filter_ = (shape.width, shape.height), Image.Resampling[self.filter.upper()]
        if image.size == size and self.crop == 1:
            return image
        if self.method == "crop":
            return ImageOps.fit(image, size, filter_, bleed=(1 - self.crop) / 2)
        if self.method == "stretch":
            return image.resize(size, filter_)
        scale = min(shape.width / image.width, shape.height / image.height)
        width, height = (max(1, round(side * scale)) for side in image.size)
        padded = Image.new(image.mode, size)
        corner = ((shape.width - width) // 2, (shape.height - height) // 2)
        padded.paste(image.resize((width, height), filter_), corner)
        return padded
