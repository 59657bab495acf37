"""Copies batches from a dataset into a net's buffers."""

import functools
import zlib
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from will.base.arrays import Array
from will.base.shape import to_nchw, to_nhwc
from will.data.augmentation.images import Augmenter
from will.data.augmentation.sounds import augmented
from will.data.augmentation.suitability import augmentations_of
from will.data.dataset import Dataset, Truth
from will.data.features.scaling import Scaling
from will.data.features.sequence import lengths_of
from will.data.features.shaping import shape_of
from will.data.prepared import prepared_dataset
from will.data.preparer import COLOUR_JITTER, MOVES, OF_SOUND, DataPreparer
from will.data.storage import source_of, take
from will.matrix import Matrix

_FEW_CHANNELS = 4
_SORTED = 16  # batches


class Buffers(Protocol):
    """The buffers that a batch goes into, by port. Those that nothing reads are absent."""

    @property
    def inputs(self) -> Mapping[str, Matrix]: ...

    @property
    def targets(self) -> Mapping[str, Matrix]: ...

    @property
    def weights(self) -> Mapping[str, Matrix]:
        """For each output, each sample's weight in the gradient."""


class Room(NamedTuple):
    """Buffers that belong to no program."""

    inputs: Mapping[str, Matrix] = {}
    targets: Mapping[str, Matrix] = {}
    weights: Mapping[str, Matrix] = {}


class Feeder(Protocol):
    def fill(self, indices: Array, into: Buffers, step: int = 0, total: int = 1) -> None:
        """Write the samples, their targets, and their weights divided by the batch's `total`."""


class Conversion(NamedTuple):
    """The net's value is (stored value - offset) / divisor, with one of each for each channel."""

    offset: Array
    divisor: Array

    @classmethod
    def of(cls, is_bytes: bool, channels: int, scaling: Scaling | None) -> "Conversion":
        unit = 255.0 if is_bytes else 1.0
        if scaling is None:
            return cls(np.zeros(channels), np.full(channels, unit))
        return cls(np.multiply(scaling.mean, unit), np.multiply(scaling.std, unit))


class Feed:
    """A feeder for the host. With a preparer it serves training, and may alter the samples.

    `fill` keeps no state, so replicas may call it at once.
    """

    def __init__(
        self,
        dataset: Dataset,
        preparer: DataPreparer | None = None,
        seed: int = 0,
        cost_weights: Mapping[str, float] | None = None,
    ) -> None:
        self._given, self._preparer, self._seed = dataset, preparer, seed
        self._cost_weights = cost_weights or {}
        self.trains = preparer is not None
        self.prepares = bool(preparer and preparer.prepares)
        self._serve(dataset)

    def _serve(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self.inputs = {
            name: InputFeed(dataset, name, self._preparer, self._seed) for name in dataset.inputs
        }
        first, weights = next(iter(self.inputs.values())), self._cost_weights
        self.targets = {
            name: TargetFeed(dataset, name, first, weights.get(name, 1)) for name in dataset.truths
        }

    def of(self, dataset: Dataset) -> "Feed":
        return Feed(dataset, self._preparer, self._seed, self._cost_weights)

    @functools.cached_property
    def lengths(self) -> dict[str, Array]:
        """For each input of tokens, how many each sample has."""
        ports = (each for each in self.dataset.ports.values() if each.takes_texts)
        return {
            each.name: lengths_of(self.dataset.inputs[each.name], each.padding or 0)
            for each in ports
        }

    def begin_epoch(self, epoch: int, batch: int = 1) -> Array:
        """The order of this epoch's samples. It depends only on the seed and the epoch."""
        if self._preparer and self.prepares:
            self._serve(prepared_dataset(self._preparer, self._given, self._seed, epoch))
        if self._preparer and self._preparer.shuffle:
            random = np.random.default_rng([self._seed, epoch])
            order = random.permutation(len(self.dataset))
            if self.lengths:  # among a few batches, texts of like length go together
                lengths = np.max(list(self.lengths.values()), axis=0)[order]
                order = order[np.lexsort((lengths, np.arange(len(order)) // (_SORTED * batch)))]
                random.shuffle(order[: len(order) // batch * batch].reshape(-1, batch))
            return order
        return np.arange(len(self.dataset))

    def fill(self, indices: Array, into: Buffers, step: int = 0, total: int = 1) -> None:
        for name, x in into.inputs.items():
            self.inputs[name].fill(indices, x, step)
        for name, target in into.targets.items():
            self.targets[name].fill(indices, target, step)
        for name, weight in into.weights.items():
            own = self.targets[name].weights
            if own is None:
                weight.tensor.fill(1 / total)
            else:
                weight.tensor.reshape(-1)[:] = own[indices] / total


class InputFeed:
    def __init__(
        self, dataset: Dataset, name: str, preparer: DataPreparer | None, seed: int
    ) -> None:
        self.x, stored = dataset.inputs[name], dataset.schema.inputs.get(name)
        scaling = stored.scaling if stored and name not in dataset.of_features else None
        self._writer = _writer(self.x.dtype, self.x.shape[2:], scaling)
        self.conversion = self._writer.conversion
        self.augmentations = augmentations_of(preparer, dataset, name) if preparer else frozenset()
        self.moves = not self.augmentations.isdisjoint(MOVES)
        self._preparer = preparer and preparer.of_input(name)
        self._seed = (
            seed
            if name == next(iter(dataset.inputs))
            else seed ^ zlib.crc32(name.encode(errors="replace"))
        )
        self._sound = None if self.augmentations.isdisjoint(OF_SOUND) else source_of(self.x)

    def augmenter(self, indices: Array, step: int) -> Augmenter:
        assert self._preparer is not None
        return Augmenter(self._preparer, self._seed, step, indices)

    def fill(self, indices: Array, into: Matrix, step: int) -> None:
        if not (self.augmentations and len(indices)):
            self._writer.write(take(self.x, indices), into)
            return
        augmenter = self.augmenter(indices, step)
        if self._sound:
            recordings, windows = self._sound
            images = augmented(recordings, windows[indices], augmenter.options, augmenter.uniform)
        else:
            images = take(self.x, indices)
        images = augmenter.move(images) if self.moves else images
        if not self.augmentations.isdisjoint(COLOUR_JITTER):
            images = augmenter.jitter(images, 255 if self.x.dtype == np.uint8 else 1)
        self._writer.write(images, into)
        if "cutout" in self.augmentations:
            augmenter.cut_out(into.tensor)


class TargetFeed:
    def __init__(self, dataset: Dataset, name: str, first: InputFeed, cost_weight: float) -> None:
        truth: Truth = dataset.truths[name]
        self.labels, self.values, self.first = truth.labels, truth.values, first
        self.are_masks = truth.masks is not None
        self.weights = truth.sample_weights
        """Each sample's weight, before the division by the batch size; None if all are 1."""
        if cost_weight != 1:
            self.weights = cost_weight * (
                np.ones(len(dataset)) if self.weights is None else self.weights
            )
        self.moving: Array | None = None
        """The images that move with the first input, and then give the targets."""
        if (values := self.values) is not None:
            stored = dataset.schema.outputs.get(name)
            self._writer = _writer(values.dtype, values.shape[2:], stored and stored.scaling)
            self.conversion = self._writer.conversion
            if first.moves and (dataset.autoencodes or values.shape[1:3] == first.x.shape[1:3]):
                self.moving = first.x if dataset.autoencodes else values

    def reshaped(self, moved: Array) -> Array:
        return (
            moved if self.moving is self.values else to_nhwc(to_nchw(moved), shape_of(self.values))
        )

    def fill(self, indices: Array, into: Matrix, step: int = 0) -> None:
        if self.moving is not None and len(indices):
            augmenter, values = self.first.augmenter(indices, step), take(self.moving, indices)
            if self.are_masks:  # what comes from beyond the border is -1, and counts for nothing
                moved = augmenter.move(values + 1, blends=False) - 1
            else:
                moved = augmenter.move(values)
            self._writer.write(self.reshaped(moved), into)
            return
        if self.values is not None:
            self._writer.write(take(self.values, indices), into)
            return
        assert self.labels is not None
        labels, tensor = self.labels[indices], into.tensor
        if tensor.size == len(labels):
            tensor.reshape(-1)[:] = labels
            return
        size = tensor.size // len(labels)
        if (pixels := size // tensor.shape[-1]) > 1:  # classes are numbered in NCHW order
            labels = labels % pixels * tensor.shape[-1] + labels // pixels
        tensor.fill(0)
        tensor.reshape(-1, size)[np.arange(len(labels)), labels] = 1


class _Writer:
    """Converts samples to floats, with the scaling fused with the division of bytes by 255.

    Its numbers are tiled over a row of pixels, because numpy is slow on a loop of a few channels.
    """

    def __init__(self, dtype: np.dtype[Any], row: tuple[int, int], scaling: Scaling | None) -> None:
        width, channels = row
        offset, divisor = self.conversion = Conversion.of(dtype == np.uint8, channels, scaling)
        self._offset = np.tile(offset, width) if any(offset.tolist()) else None
        alike = len(set(divisor.tolist())) == 1
        self._divisor = float(divisor[0]) if alike else np.tile(divisor, width)

    def write(self, samples: Array, into: Matrix) -> None:
        if self._offset is None:
            _copy(samples, rows := into.tensor.reshape(samples.shape))
        elif samples.dtype.itemsize == 1 or samples.dtype == into.dtype:
            _copy(samples, into.tensor.reshape(samples.shape))
            rows = into.tensor.reshape(-1, len(self._offset))
            rows -= self._offset.astype(rows.dtype)
        else:  # subtract before narrowing the type, or a large mean would cost precision
            rows = into.tensor.reshape(-1, len(self._offset))
            rows[...] = samples.reshape(rows.shape) - self._offset
        if isinstance(self._divisor, np.ndarray):
            rows = rows.reshape(-1, len(self._divisor))
            rows /= self._divisor.astype(rows.dtype)
        elif self._divisor != 1:
            rows /= self._divisor


_writer = functools.lru_cache(maxsize=8)(_Writer)  # each call of `predict` makes a feed


def _copy(samples: Array, into: Array) -> None:
    if samples.flags.c_contiguous or samples.shape[-1] > _FEW_CHANNELS:
        into[...] = samples
    else:  # from separate planes, numpy's inner loop would run over just a pixel's channels
        for channel in range(samples.shape[-1]):
            into[..., channel] = samples[..., channel]
