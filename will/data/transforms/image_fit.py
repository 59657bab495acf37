"""Brings a decoded image to the size of the net's input."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, Self

from will.base.shape import Shape
from will.data.transform import Transform

if TYPE_CHECKING:
    from PIL.Image import Image

IMAGE_FITS = ("stretch", "crop", "pad")
IMAGE_FILTERS = ("bilinear", "bicubic")


@dataclass(frozen=True)
class ImageFit(Transform):
    key = "image_fit"

    method: str = "stretch"
    filter: str = "bilinear"
    crop: float = 1.0
    """The central fraction of each side that `crop` keeps, once the image has the right shape."""

    @classmethod
    def fit(cls, method: str, filter_: str = "bilinear", crop: float = 1.0) -> Self | None:
        """The config chooses it. Images are stretched by default, so that needs no transform."""
        fit = cls(method, filter_, crop if method == "crop" else 1.0)
        return None if fit == cls() else fit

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

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, stored: Any) -> Self | None:
        """Formats 1 and 2 may hold just the method."""
        fit = cls(**stored) if isinstance(stored, dict) else cls(stored)
        if fit.method not in IMAGE_FITS or fit.filter not in IMAGE_FILTERS or not 0 < fit.crop <= 1:
            raise ValueError("unknown image_fit")
        return cls.fit(fit.method, fit.filter, fit.crop)
