"""Fills a net's buffers on a GPU: from data that stays there, or through pinned memory."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import cache, partial

import numpy as np

from will.backends.base import Backend
from will.backends.cuda.augmentation import ON_THE_GPU, VERIFIED_SAMPLES, CudaAugmenter
from will.backends.cuda.staging import Staging
from will.backends.cuda.toolbox import Toolbox
from will.backends.verification import Errors
from will.base.arrays import Array
from will.base.log import Notices
from will.base.shape import Shape, to_nhwc
from will.data.dataset import Dataset
from will.data.feed import Buffers, Conversion, Feed, InputFeed, Room, TargetFeed
from will.data.preparer import COLOUR_JITTER
from will.data.storage import take
from will.matrix import Matrix

_PIECE = 4 << 20  # bytes of a data set that are pinned at a time

Verifier = Callable[[Hashable, Callable[[], Errors]], str]
"""Gives the reason not to use a kernel, or "". It takes a key, and a measure of errors."""


class CudaFeeder:
    def __init__(
        self,
        feed: Feed,
        backend: Backend,
        tools: Toolbox,
        staging: Staging,
        notices: Notices,
        objection: Verifier,
    ) -> None:
        self._feed, self._backend, self._tools = feed, backend, tools
        self._staging, self._notices, self._objection = staging, notices, objection
        self._dataset: Dataset | None = None
        self._on_gpu: _GpuBatches | None = None

    def fill(self, indices: Array, into: Buffers, step: int = 0, total: int = 1) -> None:
        # Decided at a data set's first batch, when the net has taken its own memory.
        if self._dataset is not self._feed.dataset:
            self._dataset, self._on_gpu = self._feed.dataset, self._choose()
        if self._on_gpu:
            self._on_gpu.fill(indices, into, step, total)
            return
        # The host makes this batch while the GPU is still busy with earlier ones.
        staging, buffers = self._staging, (into.inputs, into.targets, into.weights)
        pinned = Room(
            *(
                {k: Matrix.sharing(staging.like(v.tensor)) for k, v in each.items()}
                for each in buffers
            )
        )
        self._feed.fill(indices, pinned, step, total)
        for on_gpu, on_host in zip(buffers, pinned, strict=True):
            for name, matrix in on_gpu.items():
                staging.send(matrix.tensor, on_host[name].tensor)

    def _choose(self) -> _GpuBatches | None:
        """The maker of batches on the GPU, or None if the host is to make them."""
        feed = self._feed
        augmented = [each for each in feed.inputs.values() if each.augmentations]
        if why := next(filter(None, map(self._why_the_host_augments, augmented)), ""):
            self._notices.notice(f"augmentation runs on the CPU, which may slow the GPU: {why}")
            return None
        resident = not feed.prepares and self._fits()
        if resident or augmented:
            return _GpuBatches(feed, self._backend, self._tools, resident)
        return None

    def _why_the_host_augments(self, feed: InputFeed) -> str:
        if others := sorted(feed.augmentations - ON_THE_GPU):
            return f"there is no CUDA kernel for {', '.join(others)}"
        if any(each.are_masks and feed.moves for each in self._feed.targets.values()):
            return "there is no CUDA kernel that moves masks"
        draws = feed.augmenter(np.arange(VERIFIED_SAMPLES), 0)
        augmenter = CudaAugmenter(draws, self._backend, self._tools)
        targets = (each.moving for each in self._feed.targets.values() if each.first is feed)
        for samples in (each for each in (feed.x, *targets) if each is not None):
            form = (VERIFIED_SAMPLES, *samples.shape[1:]), samples.dtype
            if why := self._objection(
                (*form, feed.augmentations), partial(augmenter.errors, *form)
            ):
                return why
        return ""

    def _fits(self) -> bool:
        dataset, backend = self._feed.dataset, self._backend
        size = sum(each.nbytes for each in _arrays_of(self._feed))
        if size <= backend.free_memory() // 2:
            return True
        self._notices.notice(
            f"{dataset.name} ({size / 1e6:,.1f} MB) would take over half of the free memory of "
            f"{backend.describe()}, so it is sent batch by batch"
        )
        return False


def _arrays_of(feed: Feed) -> list[Array]:
    """The arrays that batches are made from, each once."""
    arrays = [each.x for each in feed.inputs.values()]
    for each in feed.targets.values():
        arrays += each.labels if each.values is None else each.values, each.weights
    return list({id(each): each for each in arrays if each is not None}.values())


class _GpuBatches:
    """Makes batches on the GPU, from samples in their stored type.

    A `resident` data set stays there, so that a step sends only its samples' numbers.
    """

    def __init__(self, feed: Feed, backend: Backend, tools: Toolbox, resident: bool) -> None:
        self._feed, self._backend, self._tools = feed, backend, tools
        self._resident = {id(each): self._send(each) for each in _arrays_of(feed) if resident}
        self._conversions: dict[InputFeed | TargetFeed, Conversion] = {
            each: self._send_conversion(each.conversion, each.x) for each in feed.inputs.values()
        }
        for each in (each for each in feed.targets.values() if each.values is not None):
            self._conversions[each] = self._send_conversion(each.conversion, each.values)
        self._classes: dict[TargetFeed, Array] = {}

    def fill(self, indices: Array, into: Buffers, step: int, total: int) -> None:
        chosen = self._send(np.asarray(indices, np.int64)) if self._resident else None

        def batch_of(values: Array) -> Array:
            if self._resident:
                return self._resident[id(values)][chosen]
            return self._send(take(values, indices))

        @cache
        def augmenter(feed: InputFeed) -> CudaAugmenter:
            return CudaAugmenter(feed.augmenter(indices, step), self._backend, self._tools)

        moved: dict[int, Array] = {}
        for name, x in into.inputs.items():
            feed = self._feed.inputs[name]
            images = batch_of(feed.x)
            if feed.moves:
                images = moved[id(feed.x)] = augmenter(feed).move(images)
            if not feed.augmentations.isdisjoint(COLOUR_JITTER):
                images = augmenter(feed).jitter(images, 255 if feed.x.dtype == np.uint8 else 1)
            _convert(images, self._conversions[feed], x)
            if "cutout" in feed.augmentations:
                augmenter(feed).cut_out(x.tensor)
        for name, target in into.targets.items():
            own = self._feed.targets[name]
            if own.values is None:
                self._fill_labels(own, batch_of(own.labels), target)
            elif own.moving is None:
                _convert(batch_of(own.values), self._conversions[own], target)
            else:
                if id(own.moving) not in moved:
                    moved[id(own.moving)] = augmenter(own.first).move(batch_of(own.moving))
                _convert(own.reshaped(moved[id(own.moving)]), self._conversions[own], target)
        for name, weights in into.weights.items():
            of_each = self._feed.targets[name].weights
            weights[:] = (1 if of_each is None else batch_of(of_each)) / total

    def _fill_labels(self, feed: TargetFeed, labels: Array, target: Matrix) -> None:
        labels = labels.reshape(-1, 1, 1, 1)
        if target.rows > 1 and feed not in self._classes:  # they count in the users' order
            _, height, width, channels = target.tensor.shape
            in_order = np.arange(target.rows)[None]
            self._classes[feed] = self._send(to_nhwc(in_order, Shape(width, height, channels)))
        target.tensor[...] = labels == self._classes[feed] if target.rows > 1 else labels

    def _send(self, values: Array) -> Array:
        import cupy

        sent = cupy.empty(values.shape, values.dtype.newbyteorder("="))
        rows = max(1, _PIECE * len(sent) // max(1, sent.nbytes))
        for start in range(0, len(values), rows):
            piece = slice(start, start + rows)
            self._backend.upload(sent[piece], take(values, piece))
        return sent

    def _send_conversion(self, conversion: Conversion, samples: Array) -> Conversion:
        # In the wider of the two types: a table's offset may need more digits than the net has.
        dtype = np.promote_types(samples.dtype, self._backend.dtype)
        return Conversion(*(self._send(each.astype(dtype)) for each in conversion))


def _convert(samples: Array, conversion: Conversion, into: Matrix) -> None:
    values = into.tensor.reshape(samples.shape)
    if values.dtype.kind == "i":  # ids are never scaled, and a division would round them
        values[...] = samples
    else:
        np.divide(samples - conversion.offset, conversion.divisor, out=values)
