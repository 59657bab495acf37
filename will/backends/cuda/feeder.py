"""Fills a net's buffers on a GPU: from data that stays there, or through pinned memory."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from will.backends.base import Backend
from will.backends.cuda.staging import Staging
from will.base.arrays import Array
from will.base.log import Notices
from will.base.shape import Shape, to_nhwc
from will.data.feed import Conversion, Feed
from will.matrix import Matrix

_PIECE = 4 << 20  # bytes of a data set that are pinned at a time


class CudaFeeder:
    def __init__(self, feed: Feed, backend: Backend, staging: Staging, notices: Notices) -> None:
        self._feed, self._backend = feed, backend
        self._staging, self._notices = staging, notices

    def fill(
        self,
        indices: Array,
        x: Matrix,
        target: Matrix | None,
        sample_weight: Matrix | None = None,
        step: int = 0,
        total: int = 1,
    ) -> None:
        if self._resident:
            self._resident.fill(indices, x, target, sample_weight, total)
            return
        # The host makes this batch while the GPU is still busy with earlier ones.
        staging = self._staging
        pinned_x = Matrix.sharing(staging.like(x.tensor))
        pinned_target, pinned_weight = (
            None if each is None else Matrix.sharing(staging.like(each.tensor))
            for each in (target, sample_weight)
        )
        self._feed.fill(indices, pinned_x, pinned_target, pinned_weight, step, total)
        for matrix, pinned in (
            (x, pinned_x),
            (target, pinned_target),
            (sample_weight, pinned_weight),
        ):
            if matrix is not None and pinned is not None:
                staging.send(matrix.tensor, pinned.tensor)

    @cached_property
    def _resident(self) -> _Resident | None:
        """Decided at the first batch, when the net has taken its own memory."""
        dataset, backend = self._feed.dataset, self._backend
        if not self._feed.fixed:
            return None
        arrays = {id(each): each for each in (dataset.x, dataset.targets, dataset.labels)}
        size = sum(each.nbytes for each in arrays.values() if each is not None)
        if size <= backend.free_memory() // 2:
            return _Resident(self._feed, backend)
        self._notices.notice(
            f"{dataset.name} ({size / 1e6:,.1f} MB) would take over half of the free memory of "
            f"{backend.describe()}, so it is sent batch by batch"
        )
        return None


class _Resident:
    """A data set on the GPU, in its stored type. A step sends only its samples' numbers."""

    def __init__(self, feed: Feed, backend: Backend) -> None:
        self._backend, dataset = backend, feed.dataset
        self._x = self._keep(dataset.x)
        self._x_conversion = self._keep_conversion(feed.x_conversion, dataset.x)
        self._targets = self._x if dataset.targets is dataset.x else self._keep(dataset.targets)
        self._target_conversion = feed.target_conversion and self._keep_conversion(
            feed.target_conversion, dataset.targets
        )
        self._labels = self._keep(dataset.labels)
        self._classes: Array | None = None
        self._weights = self._keep(feed.sample_weights)

    def fill(
        self,
        indices: Array,
        x: Matrix,
        target: Matrix | None,
        sample_weight: Matrix | None,
        total: int,
    ) -> None:
        import cupy

        chosen = cupy.empty(len(indices), np.int64)
        self._backend.upload(chosen, indices)
        _convert(self._x[chosen], self._x_conversion, x)
        if target is not None and self._target_conversion:
            _convert(self._targets[chosen], self._target_conversion, target)
        elif target is not None:
            self._fill_labels(self._labels[chosen], target)
        if sample_weight is not None:
            sample_weight[:] = (1 if self._weights is None else self._weights[chosen]) / total

    def _fill_labels(self, labels: Array, target: Matrix) -> None:
        labels = labels.reshape(-1, 1, 1, 1)
        if target.rows > 1 and self._classes is None:  # they count in the users' order
            _, height, width, channels = target.tensor.shape
            in_order = np.arange(target.rows)[None]
            self._classes = self._keep(to_nhwc(in_order, Shape(width, height, channels)))
        target.tensor[...] = labels if self._classes is None else labels == self._classes

    def _keep(self, values: Array | None) -> Array:
        import cupy

        if values is None:
            return None
        kept = cupy.empty(values.shape, values.dtype.newbyteorder("="))
        rows = max(1, _PIECE // max(1, values[:1].nbytes))
        for start in range(0, len(values), rows):
            self._backend.upload(kept[start : start + rows], values[start : start + rows])
        return kept

    def _keep_conversion(self, conversion: Conversion, samples: Array) -> Conversion:
        # In the wider of the two types: a table's offset may need more digits than the net has.
        dtype = np.promote_types(samples.dtype, self._backend.dtype)
        return Conversion(*(self._keep(each.astype(dtype)) for each in conversion))


def _convert(samples: Array, conversion: Conversion, into: Matrix) -> None:
    values = into.tensor.reshape(samples.shape)
    if values.dtype.kind == "i":  # ids are never scaled, and a division would round them
        values[...] = samples
    else:
        np.divide(samples - conversion.offset, conversion.divisor, out=values)
