"""The shape of one sample, and the only conversion between the two element orders.

Users, files and reshapes see NCHW, as in PyTorch and the original will.
Within a net values are NHWC, which is what vector instructions want.
"""

from typing import NamedTuple

from will.base.arrays import Array


class Shape(NamedTuple):
    """One sample's size. A flat vector is 1 x 1 x channels."""

    width: int
    height: int
    channels: int

    @classmethod
    def flat(cls, size: int) -> "Shape":
        return cls(1, 1, size)

    @property
    def pixels(self) -> int:
        return self.width * self.height

    @property
    def size(self) -> int:
        return self.pixels * self.channels

    @property
    def is_flat(self) -> bool:
        return self.pixels == 1

    @property
    def is_sequence(self) -> bool:
        return self.height == 1 < self.width

    @property
    def hwc(self) -> tuple[int, int, int]:
        return self.height, self.width, self.channels

    @property
    def chw(self) -> tuple[int, int, int]:
        return self.channels, self.height, self.width

    def __str__(self) -> str:
        return str(self.size) if self.is_flat else f"{self.width}x{self.height}x{self.channels}"


def to_nhwc(samples: Array, shape: Shape) -> Array:
    """View samples, flat or (N, C, H, W), as (N, H, W, C)."""
    return samples.reshape(len(samples), *shape.chw).transpose(0, 2, 3, 1)


def to_nchw(samples: Array) -> Array:
    """View (N, H, W, C) samples as (N, C, H, W)."""
    return samples.transpose(0, 3, 1, 2)
