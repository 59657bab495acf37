"""What a pixel means in a data set's images: the scale of deep ones, and their background."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from will.data.stored import require

LUMA = np.array([[0.299], [0.587], [0.114]], np.float32)
"""Makes grey of red, green and blue, as Pillow does."""


@dataclass(frozen=True)
class ImageRange:
    """The values that become 0 and 1, in images with more than 8 bits. Others are not clipped."""

    black: float
    white: float
    by_depth: bool = False
    """Whether files of 9 to 16 bits span their own depth, leaving the range to the others."""

    def ends(self, full_scale: float) -> tuple[float, float]:
        """A file's black and white. `full_scale` is the white that it declares, or 0."""
        return (0, full_scale) if self.by_depth and full_scale else (self.black, self.white)

    @property
    def spans_depth(self) -> bool:
        """Whether the training files used their whole depth, so that bytes show them well."""
        return self.by_depth and self.black == 0 and self.white > 255

    def account(self) -> str:
        ends = f"image_range = {self.black:g}, {self.white:g}"
        return f"{ends}, or the depth that a file declares" if self.by_depth else ends

    def __post_init__(self) -> None:
        require(self.black < self.white, "an image's black below its white")


@dataclass(frozen=True)
class Background:
    """What shows through an image's transparent parts."""

    colour: str
    """A CSS name, or six hexadecimal digits."""

    @property
    def rgb(self) -> tuple[int, ...]:
        """Raises ValueError if it is no colour."""
        from PIL.ImageColor import getrgb

        try:
            return getrgb(self.colour)[:3]
        except ValueError:
            return getrgb(f"#{self.colour:?<6}")[:3]

    def account(self) -> str:
        return f"image_background = {self.colour}"

    def __post_init__(self) -> None:
        require(all(0 <= value <= 255 for value in self.rgb), "a colour")
