"""Brings a decoded image to the size of the net's input."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from will.base.shape import Shape
from will.data.transform import Transform

if TYPE_CHECKING:
    from PIL.Image import Image

IMAGE_FITS = ("stretch", "crop", "pad")


@dataclass(frozen=True)
class ImageFit(Transform):
    key = "image_fit"

    method: str = "stretch"

    @classmethod
    def fit(cls, method: str) -> Self | None:
        """The config chooses it. Images are stretched by default, so that needs no transform."""
        return None if method == cls.method else cls(method)

    def apply(self, image: Image, shape: Shape) -> Image:
        from PIL import Image, ImageOps

        size, filter_ = (shape.width, shape.height), Image.Resampling.BILINEAR
        if image.size == size:
            return image
        if self.method == "crop":
            return ImageOps.fit(image, size, filter_)
        if self.method == "stretch":
            return image.resize(size, filter_)
        scale = min(shape.width / image.width, shape.height / image.height)
        width, height = (max(1, round(side * scale)) for side in image.size)
        padded = Image.new(image.mode, size)
        corner = ((shape.width - width) // 2, (shape.height - height) // 2)
        padded.paste(image.resize((width, height), filter_), corner)
        return padded

    def to_json(self) -> str:
        return self.method

    @classmethod
    def from_json(cls, stored: Any) -> Self | None:
        if stored not in IMAGE_FITS:
            raise ValueError("unknown image_fit")
        return cls.fit(stored)
