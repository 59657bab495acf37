"""Samples fitted to a net, in memory or mapped from disk."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from will.base.arrays import Array
from will.base.shape import Shape
from will.data.lazy import LazySamples
from will.data.mapped import take
from will.data.preprocessing import Preprocessing
from will.data.samples import Reading
from will.data.storage import select
from will.data.written_rows import WrittenRows

__all__ = ["Data", "Dataset", "Preprocessing", "shape_of"]

_FINGERPRINTED_BYTES = 64 << 20


def shape_of(samples: Array) -> Shape:
    _, height, width, channels = samples.shape
    return Shape(width, height, channels)


@dataclass
class Dataset:
    """Values are in their own units, and may be read-only; `Feed` scales them for the net."""

    name: str
    x: Array
    """(N, H, W, C): bytes, to be divided by 255, or other numbers, taken as they are.

    Images for a frozen front are `LazySamples`.
    """
    labels: Array | None = None
    """(N,) class numbers, checked against the net's outputs; 0 or 1 for a single output."""
    targets: Array | None = None
    """(N, H, W, C), like `x`; used in place of the labels' one-hot form if there are both."""
    preprocessing: Preprocessing = field(default_factory=Preprocessing)
    names: Sequence[str] | Array | None = None
    """Each sample's path or row number. Without them, samples count from 1."""
    class_weights: Array | None = None
    """What a sample of each class counts for in training."""
    autoencodes: bool = False
    """The targets are the inputs."""
    generated: bool = False
    """A DataPreparer made these samples without any training data."""
    id_counts: Array | None = None
    """As `Net.id_counts`: None unless `x` holds ids."""
    holds_features: bool = False
    """`x` is a frozen front's output, so the inputs' transforms are behind it."""

    written: WrittenRows | None = None
    reading: Reading | None = None
    """Of the whole file, which a validation split shares with the training samples."""
    fingerprints: Array | None = None
    """(N,) those of a table's rows. Other samples get theirs from `x`."""
    from_files: bool = False
    parts: Array | None = None
    """(N,) of validation data: each sample's part, which is scored on what the others choose."""
    folds: Array | None = None
    """(N,) each sample's fold, if these are the training samples, to be predicted out of fold."""
    padding: float | None = None
    """As `Net.padding`."""

    def __len__(self) -> int:
        return len(self.x)

    @property
    def has_truth(self) -> bool:
        return self.labels is not None or self.targets is not None

    def sample_name(self, index: int) -> str:
        return str(index + 1 if self.names is None else self.names[index])

    def subset(self, indices: Array) -> Dataset:
        x, targets, names = select(self.x, indices), self.targets, self.names
        if names is None or isinstance(names, np.ndarray):
            names = indices + 1 if names is None else names[indices]
        else:
            names = [names[at] for at in indices]
        if targets is not None:
            targets = x if targets is self.x else select(targets, indices)
        of_each = {key: getattr(self, key) for key in ("labels", "fingerprints", "folds", "parts")}
        return replace(
            self,
            x=x,
            targets=targets,
            names=names,
            written=self.written and self.written.subset(indices),
            **{key: values[indices] for key, values in of_each.items() if values is not None},
        )

    def true_values(self, samples: slice | Array = slice(None)) -> Array:
        """The targets in their own units, as float64 (N, C, H, W)."""
        assert self.targets is not None
        values = take(self.targets, samples).transpose(0, 3, 1, 2)
        return np.divide(values, 255 if values.dtype == np.uint8 else 1, dtype=float)

    def fingerprint(self) -> str:
        """Changes when the data does. Of a large set, it reads evenly spaced samples."""
        checksum = 0
        for values in (self.x, self.labels, self.targets):
            if values is not None:
                spaced = slice(None, None, 1 + values.nbytes // _FINGERPRINTED_BYTES)
                if isinstance(values, LazySamples):
                    checksum = values.subset(spaced).crc32(checksum)
                else:
                    checksum = zlib.crc32(take(values, spaced).tobytes(), checksum)
        return f"{len(self)}-{checksum:08x}"


@dataclass
class Data:
    preprocessing: Preprocessing
    train: Dataset | None = None
    validation: Dataset | None = None
    test: Dataset | None = None
    extra_test: Dataset | None = None
    folds: Array | None = None
    """The fold of each training sample; negative for one that every net learns."""
    copies: int = 0
    """How many samples of the training data repeat an earlier one."""
    is_split: bool = False
    """The validation samples are held out of the training data."""
    is_time_series: bool = False
    """They are its latest rows."""
    repeated_id: str = ""
    """As `Roles.repeated_id`."""

    def with_preprocessing(self, preprocessing: Preprocessing) -> Data:
        sets = {key: each for key, each in vars(self).items() if isinstance(each, Dataset)}
        changed: dict[str, Any] = {
            key: replace(each, preprocessing=preprocessing) for key, each in sets.items()
        }
        return replace(self, preprocessing=preprocessing, **changed)
