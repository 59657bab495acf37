"""Samples fitted to a net: an array for each port, in memory or on disk."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from will.base.arrays import Array
from will.data.ports import InputPort
from will.data.schema import Schema
from will.data.series.cuts import Cuts
from will.data.storage import select, take
from will.data.table import Reading, Table
from will.data.windows import Windows
from will.net import FIRST, LAST

PARTS = ("train", "validation", "test", "extra_test")
_FINGERPRINTED_BYTES = 64 << 20


@dataclass(frozen=True)
class Truth:
    """What one output should give."""

    labels: Array | None = None
    """(N,) class numbers; 0 or 1 for a single output."""
    values: Array | None = None
    """(N, H, W, C); used in place of the labels' one-hot form if there are both."""
    missing: Array | None = None
    """(N,) the samples that have none, and so count for nothing."""
    class_weights: Array | None = None
    """What a sample of each class counts for in training."""
    masks: Array | None = None
    """(N,) functions that give each sample's class numbers at its own size, if it has a mask."""
    tiles: Windows | None = None
    """`values` for each tile, if the targets are masks."""

    def subset(self, indices: Array) -> Truth:
        of_each = self.labels, self.missing, self.masks
        labels, missing, masks = (None if a is None else a[indices] for a in of_each)
        values = None if self.values is None else select(self.values, indices)
        tiles = self.tiles and self.tiles.subset(indices)
        return Truth(labels, values, missing, self.class_weights, masks, tiles)

    @property
    def sample_weights(self) -> Array | None:
        """Each sample's weight in the loss; None if all are 1."""
        weights = None if self.class_weights is None else self.class_weights[self.labels]
        if self.missing is None:
            return weights
        return np.where(self.missing, 0.0, 1.0 if weights is None else weights)


@dataclass
class Dataset:
    """Values are in their own units, and may be read-only; `Feed` scales them for the net."""

    name: str
    inputs: dict[str, Array]
    """(N, H, W, C) each: bytes, to be divided by 255, or other numbers, taken as they are."""
    truths: dict[str, Truth] = field(default_factory=dict)
    schema: Schema = field(default_factory=Schema)
    ports: Mapping[str, InputPort] = field(default_factory=dict)
    """The ports that the inputs were shaped for."""
    names: Array | None = None
    """Each sample's path or row number. Without them, samples count from 1."""
    windows: Windows | None = None
    """All windows, if some sample has several. `inputs` then has each sample's first."""
    autoencodes: bool = False
    """Whether the targets are the inputs."""
    generated: bool = False
    """Whether a DataPreparer made these samples without any training data."""
    of_files: frozenset[str] = frozenset()
    """The inputs whose samples were read from files of their own."""
    of_features: frozenset[str] = frozenset()
    """The inputs that hold a frozen backbone's output, and so are not scaled again."""
    reading: Reading | None = None
    """The counts of the whole file, which a validation split shares with training."""
    cells: Table | None = None
    """The columns that may be shown beside a result."""
    rows: Array | None = None
    """(N,) each sample's row in `cells`."""
    fingerprints: Array | None = None
    """(N,) a hash of each row's input cells, if any input is a table's row."""
    parts: Array | None = None
    """(N,) each validation sample's part. A part is scored on what the others choose."""
    folds: Array | None = None
    """(N,) each sample's fold, if these are the training samples, to be predicted out of fold."""
    cuts: Cuts | None = None
    """Where each sample is cut from its time series, in a forecast."""
    tilings: Array | None = None
    """(N,) where each image's tiles lie, if the net gives masks."""

    @classmethod
    def of(
        cls,
        name: str,
        x: Array,
        labels: Array | None = None,
        targets: Array | None = None,
        **more: Any,
    ) -> Dataset:
        """A dataset for a net with one input and one output."""
        has_truth = labels is not None or targets is not None
        return cls(name, {FIRST: x}, {LAST: Truth(labels, targets)} if has_truth else {}, **more)

    @classmethod
    def of_cuts(cls, cuts: Cuts, schema: Schema, ports: Mapping[str, InputPort]) -> Dataset:
        """The windows of time series, without their targets."""
        inputs = {name: cuts.samples(each.features[0]) for name, each in schema.inputs.items()}
        own = {name: replace(ports[name], resizable=None) for name in inputs}
        return cls(cuts.panel.name, inputs, {}, schema, own, reading=cuts.panel.reading, cuts=cuts)

    def __len__(self) -> int:
        return len(self.x)

    @property
    def x(self) -> Array:
        """The first input's samples. `truth`, `labels` and `targets` are the first output's."""
        return next(iter(self.inputs.values()))

    @property
    def truth(self) -> Truth:
        return next(iter(self.truths.values()), _NO_TRUTH)

    @property
    def labels(self) -> Array | None:
        return self.truth.labels

    @property
    def targets(self) -> Array | None:
        return self.truth.values

    def sample_name(self, index: int) -> str:
        return str(index + 1 if self.names is None else self.names[index])

    def subset(self, indices: Array) -> Dataset:
        keys = ("rows", "fingerprints", "folds", "parts", "tilings")
        of_each = {key: getattr(self, key) for key in keys}
        return replace(
            self,
            inputs={name: select(x, indices) for name, x in self.inputs.items()},
            truths={name: each.subset(indices) for name, each in self.truths.items()},
            names=indices + 1 if self.names is None else self.names[indices],
            windows=self.windows and self.windows.subset(indices),
            cuts=self.cuts and self.cuts.subset(indices),
            **{key: values[indices] for key, values in of_each.items() if values is not None},
        )

    def pieces(self, size: int) -> Iterator[tuple[slice, Dataset]]:
        for start in range(0, len(self), size):
            stop = min(start + size, len(self))
            is_whole = stop - start == len(self)
            yield slice(start, stop), self if is_whole else self.subset(np.arange(start, stop))

    def of_output(self, name: str) -> Dataset:
        """The dataset with only this output."""
        truths = {k: v for k, v in self.truths.items() if k == name}
        outputs = {k: v for k, v in self.schema.outputs.items() if k == name}
        return replace(self, truths=truths, schema=replace(self.schema, outputs=outputs))

    def with_truth(self) -> tuple[Dataset, Array]:
        """The samples that have the first output's target, and their places."""
        if (missing := self.truth.missing) is None:
            return self, np.arange(len(self))
        return self.subset(places := np.flatnonzero(~missing)), places

    def in_windows(self) -> Dataset:
        """The dataset with each window as a sample."""
        if self.windows is None:
            return self
        (owners, places), whole = self.windows.places(), self.windows.inputs
        each = replace(self, windows=None).subset(owners)
        for name, tiles in ((k, v.tiles) for k, v in self.truths.items() if v.tiles):
            values = select(tiles.inputs[name], tiles.places()[1])
            each.truths = each.truths | {
                name: replace(each.truths[name], values=values, tiles=None)
            }
        return replace(each, inputs=each.inputs | {k: select(x, places) for k, x in whole.items()})

    def true_values(self, samples: slice | Array = slice(None)) -> Array:
        """The targets in their own units, as float64 (N, C, H, W)."""
        assert self.targets is not None
        values = take(self.targets, samples).transpose(0, 3, 1, 2)
        return np.divide(values, 255 if values.dtype == np.uint8 else 1, dtype=float)

    def fingerprint(self) -> str:
        """A checksum of the data. Of a large set, it reads evenly spaced samples."""
        if self.cuts:  # its windows would take long to make
            return f"{len(self)}-{self.cuts.checksum():08x}"
        checksum = 0
        truths = (
            a for each in self.truths.values() for a in (each.labels, each.values, each.missing)
        )
        for values in (each for each in (*self.inputs.values(), *truths) if each is not None):
            spaced = np.arange(0, len(values), 1 + values.nbytes // _FINGERPRINTED_BYTES)
            for some in np.array_split(
                spaced, min(len(spaced), 1 + values.nbytes // (4 << 20), 16)
            ):
                checksum = zlib.crc32(take(values, some).tobytes(), checksum)
        return f"{len(self)}-{checksum:08x}"


_NO_TRUTH = Truth()


@dataclass
class Data:
    schema: Schema
    train: Dataset | None = None
    validation: Dataset | None = None
    test: Dataset | None = None
    extra_test: Dataset | None = None
    folds: Array | None = None
    """The fold of each training sample; negative for one that every net learns."""
    copies: int = 0
    """How many samples of the training data repeat an earlier one."""
    is_split: bool = False
    """Whether the validation samples are held out of the training data."""
    is_time_series: bool = False
    """Whether the validation samples are the latest rows."""
    repeated_id: str = ""
    """A column that names people or things, each of which has several rows."""

    @property
    def sets(self) -> dict[str, Dataset]:
        return {name: each for name in PARTS if (each := getattr(self, name))}

    def with_schema(self, schema: Schema) -> Data:
        sets: dict[str, Any] = {
            name: replace(each, schema=schema) for name, each in self.sets.items()
        }
        return replace(self, schema=schema, **sets)

    def to_learn(self) -> tuple[Dataset, Array | None]:
        """The training windows, and the fold of each. A sample's windows share its fold."""
        assert self.train is not None
        windows, folds = self.train.windows, self.folds
        folds = folds.repeat(windows.counts) if windows and folds is not None else folds
        return self.train.in_windows(), folds
