"""Samples that a program hands to a Brain: arrays, tables, images or their paths."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from will.data.context import ReadRequest
from will.data.formats import read_samples
from will.data.given import frames
from will.data.given.images import images_in
from will.data.given.values import as_array, is_path
from will.data.preprocessing import Preprocessing
from will.data.samples import Samples
from will.data.sequences import stacked
from will.data.tables.frames import is_frame
from will.data.transforms.columns import Columns
from will.data.transforms.dialect import Dialect
from will.errors import InputError
from will.matrix import Matrix

__all__ = ["ARRAYS", "NOTHING", "Given", "Handed", "is_path", "label_file"]

ARRAYS = "the arrays"
_Y_IS_MISSING = "y is missing; only an autoencoder (aem = 1) needs no targets"


@dataclass(eq=False)
class Given:
    x: Any
    y: Any = None
    columns: Columns | Dialect | None = None
    """Of a frame of numbers that was read as an array, so that later ones can go by name."""
    _surveyed: tuple[Preprocessing, Samples] | None = None

    def read(self, request: ReadRequest) -> Samples:
        """What decided the `auto` sizes is handed on once, rather than read again."""
        surveyed, self._surveyed = self._surveyed, None
        if surveyed and surveyed[0] == request.preprocessing:
            return surveyed[1]
        return self._samples(request)

    def survey(self, request: ReadRequest) -> Samples:
        self._surveyed = request.preprocessing, self._samples(request)
        return self._surveyed[1]

    def _samples(self, request: ReadRequest) -> Samples:
        x = frames.in_training_order(_plainer(self.x, request), request)
        y = frames.aligned_targets(self.y, x, request)
        if is_path(x):
            return read_samples(Path(x), label_file(y), request)
        if is_frame(x) and not isinstance(x, Matrix):
            if (y is None and request.needs_labels) or not frames.is_array(x, request):
                return frames.read_table(x, y, request)
            self.columns = frames.columns_to_remember(x, request)
        if y is None and request.needs_labels:
            raise InputError(_Y_IS_MISSING)
        y = None if y is None else as_array(y)
        if (sequences := stacked(ARRAYS, x, request.ends)) is not None:
            return Samples(ARRAYS, sequences, y, is_nhwc=True)
        if (images := images_in(x, request)) is None:
            return Samples(ARRAYS, as_array(x), y)
        from will.data.given.in_memory import read_in_memory

        if y is not None and y.shape[:1] != (len(images),):
            raise InputError(f"there are {len(images):,} images, but y has the shape {y.shape}")
        return read_in_memory(images, y, request)


@dataclass(frozen=True)
class Handed:
    """What takes the place of the config's data, for one training run."""

    train: Given | None = None
    validation: Given | None = None


NOTHING = Handed()


def label_file(y: Any) -> Path | None:
    if y is not None and not is_path(y):
        raise InputError("x is a path, so y must be that of a label file, or be left out")
    return None if y is None else Path(y)


def _plainer(x: Any, request: ReadRequest) -> Any:
    """A Series is a table's row or else a list, and a structured array is a table."""
    if isinstance(x, np.ndarray) and x.dtype.names:
        return {name: x[name] for name in x.dtype.names}
    columns = request.preprocessing.columns
    if columns and hasattr(x, "iloc") and x.ndim == 1 and set(columns.names) & set(x.index):
        return dict(x)
    if getattr(x, "ndim", 0) == 1 and len(x) and is_path(next(iter(x))):
        return list(x)
    return x
