"""Samples in memory, fitted to a net."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any

from will.devices import Array


@dataclass
class Encoding:
    """What training learnt about its data. A checkpoint stores it, so later data means the same."""

    classes: list[str] | None = None
    """None for regression."""

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Encoding:
        return cls(stored.get("classes"))


@dataclass
class Dataset:
    name: str
    x: Array
    """(N, H, W, C): bytes, to be divided by 255, or floats."""
    labels: Array | None = None
    """(N,) class numbers, checked against the net's outputs."""
    targets: Array | None = None
    """(N, H, W, C), like `x`; used in place of the labels' one-hot form if there are both."""
    encoding: Encoding = field(default_factory=Encoding)

    def __len__(self) -> int:
        return len(self.x)


@dataclass
class Data:
    encoding: Encoding
    train: Dataset | None = None
    validation: Dataset | None = None
    test: Dataset | None = None
    extra_test: Dataset | None = None
