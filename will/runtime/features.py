"""Runs a net's frozen backbones once for each distinct sample, and stores their output."""

import copy
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from will.backends.base import Backend
from will.base.arrays import Array, to_host
from will.base.log import Notices
from will.base.shape import Shape
from will.data.dataset import Dataset
from will.data.features.scaling import Scaling
from will.data.features.sequence import lengths_of
from will.data.feed import Feed
from will.data.ports import InputPort
from will.data.schema import Input, Schema
from will.data.storage import Joined, allocate, select
from will.data.store import Store, digest, of_each
from will.data.windows import Windows
from will.errors import OptionError
from will.layers.null import padding_of
from will.lengths.resizing import resized
from will.net import Net, Node
from will.ops.base import Batch
from will.plan.frozen import Backbone, frozen_backbones
from will.plan.parameters import Parameters
from will.plan.program import Plan, Program
from will.plan.user_rules import UserRule
from will.runtime.memory_estimate import amount
from will.version import __version__

_ALWAYS_STORED = 1 << 30  # bytes; above that, features must be no larger than their samples
_LEAST_FLOPS = 16  # for each feature, or computing it is as fast as fetching it
_VALUES_AT_ONCE = {"cpu": 1 << 23, "cuda": 1 << 26}  # in the largest layer's output
_LARGEST_BATCH = 256
_KEPT_BYTES, _KEPT_PROGRAMS = 16 << 20, 32
_LENGTHS = np.unique(np.round(8 * 2 ** (np.arange(40) / 3) / 4) * 4).astype(int)
"""Padded ids run at the first of these that holds them: 8, 12, 16, 20, 24, 32 and so on."""


class _Runner(NamedTuple):
    """What runs a backbone on samples of one length. Its plan has no buffers."""

    plan: Plan
    backbone: Backbone
    parameters: Parameters


class Features:
    """A net's cached backbone features, keyed by sample content, ops, weights and scaling."""

    def __init__(
        self,
        net: Net,
        backbones: Mapping[str, Backbone],
        backend: Backend,
        parameters: Parameters,
        notices: Notices,
    ) -> None:
        self.backbones = backbones
        self._net, self._backend = net, backend
        self._parameters, self._notices = parameters, notices
        self._nodes = {node for each in backbones.values() for node in each.nodes}
        self._hashed: dict[str, tuple[int, int, str]] = {}
        """For each backbone, a version of the parameters, its weights' digest, and its ops."""
        self._runners: dict[tuple[str, int], _Runner] = {}
        """The runners by input and length, where 0 stands for the input's own length."""
        self._programs: dict[tuple[_Runner, int], Program] = {}
        self._stores: dict[tuple[str, int], Store] = {}
        """The stores that predictions keep open, since a server asks for few samples at a time."""

    def why_not_stored(self, datasets: Sequence[Dataset]) -> str:
        """Why these samples' features are not worth storing; empty if they are."""
        values = sum(each.shape.size for each in self.backbones.values())
        datasets = [each.in_windows() for each in datasets]
        size = sum(map(len, datasets)) * values * self._backend.dtype.itemsize
        samples = sum(each.inputs[name].nbytes for each in datasets for name in self.backbones)
        if size > max(_ALWAYS_STORED, samples):
            return f"their output would take {amount(size)}, which is more than is worth storing"
        if self._flops < _LEAST_FLOPS * values:
            return "their output is as fast to compute as to fetch"
        if any(isinstance(rule, UserRule) for rule in self._backend.rules):
            return "a plugin's kernels may run them, and those may change"
        return ""

    @cached_property
    def _flops(self) -> int:
        return sum(each.flops for each in self.backbones.values())

    def serve(self, dataset: Dataset, results: Sequence[Node]) -> bool:
        """Whether inference should go through here: for files, texts and series, but not arrays."""
        texts = {k for k, v in dataset.ports.items() if v.takes_texts or dataset.cuts}
        if (dataset.of_files | texts).isdisjoint(self.backbones) or not self._nodes.isdisjoint(
            results
        ):
            return False
        return not self.why_not_stored([dataset])

    def dataset(self, dataset: Dataset, features: Mapping[str, Array]) -> Dataset:
        """The same samples, as the head takes them."""
        backbones = {self.backbones[k].port: self.backbones[k] for k in features}
        features = dict(zip(backbones, features.values(), strict=True))
        inputs, windows = dataset.inputs | features, dataset.windows
        if windows:
            whole = dataset.in_windows().inputs | features
            own = [
                *windows.inputs,
                *(v.port for k, v in self.backbones.items() if k in windows.inputs),
            ]
            windows = Windows.of({k: whole[k] for k in own}, windows.own_weights, windows.counts)
            inputs |= {name: windows.first_of(name) for name in windows.inputs}
        of_features = frozenset(features)
        ports = {k: v for k, v in dataset.ports.items() if k not in features}
        ports |= {k: InputPort(k, v.shape) for k, v in backbones.items()}
        return replace(
            dataset,
            inputs=inputs,
            windows=windows,
            ports=ports,
            autoencodes=False,
            of_features=of_features,
        )

    def of(self, dataset: Dataset) -> dict[str, Array]:
        """The features, (N, H, W, C) by input. An input with windows has a row for each."""
        windowed = dataset.windows.inputs if dataset.windows else {}
        found: dict[str, Array] = {}
        twins: dict[tuple[str, str, Scaling | None], list[str]] = {}
        for name in self.backbones:
            original = self._net.layers[name].tied_to or name
            scaling = dataset.schema.inputs.get(name, Input()).scaling
            twins.setdefault((original, dataset.inputs[name].dtype.str, scaling), []).append(name)
        for (original, dtype, scaling), names in twins.items():
            samples = {
                k: (dataset.in_windows() if k in windowed else dataset).inputs[k] for k in names
            }
            store = None
            if dataset.truths or not dataset.of_files.isdisjoint(names):
                store = self._store(self._recipe(original, dtype, scaling), not dataset.truths)
            found |= self._of_twins(original, replace(dataset, inputs=samples), store)
        return found

    def _store(self, recipe: str, keeps: bool) -> Store:
        key = recipe, os.getpid()  # after a fork, two processes would share their places in files
        store = (keeps and self._stores.get(key)) or Store("features", recipe, self._notices)
        if keeps:
            self._stores[key] = store
        return store

    def _of_twins(self, original: str, dataset: Dataset, store: Store | None) -> dict[str, Array]:
        """The features of inputs that share a backbone. Only uncached samples are read."""
        keys = [of_each(x, "digests", _digests) for x in dataset.inputs.values()]
        distinct, firsts, places = np.unique(
            np.hstack(keys), return_index=True, return_inverse=True
        )
        features = allocate(
            (len(distinct), *self.backbones[original].shape.hwc), self._backend.dtype
        )
        lacking = store.fill(distinct, features) if store else np.arange(len(distinct))
        if len(lacking) and store:
            self._notices.notice(
                f"{dataset.name}: running the frozen layers once, on the {len(lacking):,} of "
                f"{len(places):,} samples whose features are not cached yet"
            )
        if len(lacking):
            lacking = lacking[np.argsort(firsts[lacking])]
            samples = Joined(list(dataset.inputs.values()))
            scaling = dataset.schema.inputs.get(next(iter(dataset.inputs)), Input()).scaling
            for some, read, rows in self._computed(
                original, select(samples, firsts[lacking]), scaling, not dataset.truths
            ):
                features[lacking[some]] = rows.reshape(-1, *features.shape[1:])
                if store:  # by what was read, since a file may have changed
                    store.add(_digests(read), rows)
        shares = np.split(places, np.cumsum(list(map(len, keys)))[:-1])
        return {
            name: _picked(features, own) for name, own in zip(dataset.inputs, shares, strict=True)
        }

    def _computed(
        self, name: str, x: Array, scaling: Scaling | None, keeps: bool
    ) -> Iterator[tuple[Array, Array, Array]]:
        """Batch by batch: which samples, those samples, and their features."""
        from tqdm import tqdm

        backend, schema = self._backend, Schema({name: Input(scaling=scaling)})
        bar = tqdm(
            desc="frozen layers",
            total=len(x),
            unit=" samples",
            leave=False,
            disable=self._notices.quiet or None,  # None: hidden unless stderr is a terminal
            delay=0.01,  # until the first batch is done, since compiling for it prints a notice
        )
        with backend.running(), bar:
            for group, runner in self._by_length(name, x):
                net, backbone = runner.plan.net, runner.backbone
                parts = np.array_split(group, -(-len(group) // runner.plan.batch))
                # One program serves all, since making one takes longer than running a spare sample.
                program = self._program(runner, count := len(parts[0]), keeps)
                for some in parts:
                    own = (samples := x[some])[..., : net.inputs[name].shape.channels]
                    feed = Feed(Dataset("", {name: own}, schema=schema))
                    backend.feeder(feed).fill(np.arange(count) % len(some), program)
                    program.run()
                    values = [to_host(program.value(node).tensor) for node in backbone.outputs]
                    rows = np.hstack([each.reshape(count, -1) for each in values])
                    yield some, samples, rows[: len(some)]
                    bar.update(len(some))

    def _program(self, runner: _Runner, count: int, keeps: bool) -> Program:
        """A program for `count` samples. With `keeps`, the latest small ones are reused."""
        kept = self._programs
        if not (program := kept.pop((runner, count), None)):
            batch = Batch(self._backend.zeros(2, np.uint32))
            program = Program(runner.plan.for_fewer(count), count, runner.parameters, batch)
        if keeps and program.plan.bytes <= _KEPT_BYTES:
            kept[runner, count] = program
        while len(kept) > _KEPT_PROGRAMS or sum(p.plan.bytes for p in kept.values()) > _KEPT_BYTES:
            del kept[next(iter(kept))]
        return program

    def _by_length(self, name: str, x: Array) -> Iterator[tuple[Array, _Runner]]:
        """Groups of samples, each with a net that is just long enough for them."""
        first = self._net.inputs[name]
        if (padding := padding_of(first.op)) is None or not first.shape.is_flat:
            yield np.arange(len(x)), self._runner(name, 0)
            return
        lengths = lengths_of(x, padding)
        lengths = np.minimum(_LENGTHS[_LENGTHS[:-1].searchsorted(lengths)], first.shape.size)
        for length in np.unique(lengths).tolist():
            yield np.flatnonzero(lengths == length), self._runner(name, length)

    def _runner(self, name: str, length: int) -> _Runner:
        if (name, length) not in self._runners:
            net, backbone, parameters = self._net, self.backbones[name], self._parameters
            with suppress(OptionError):  # some nets take only their own length
                short = resized(net, {name: Shape.flat(length)}) if length else None
                if short and (own := frozen_backbones(short)[name]).shape == backbone.shape:
                    net, backbone, parameters = short, own, copy.copy(parameters)
            plan = Plan(net, backbone.outputs, False, self._batch_size(backbone), self._backend)
            self._runners[name, length] = _Runner(plan, backbone, parameters)
        return self._runners[name, length]

    def _batch_size(self, backbone: Backbone) -> int:
        """A fixed batch size keeps cached features identical when `batch` changes."""
        largest = max(node.shape.size for node in backbone.nodes)
        fitting = min(_VALUES_AT_ONCE[self._backend.device] // largest, _LARGEST_BATCH)
        return max(1 << max(fitting.bit_length() - 1, 0), self._backend.threads)

    def _recipe(self, original: str, dtype: str, scaling: Scaling | None) -> str:
        backend, parameters, backbone = self._backend, self._parameters, self.backbones[original]
        if self._hashed.get(original, (-1,))[0] != parameters.version:
            slots = (parameters.slots[each] for each in backbone.tensor_names)
            tensors = (to_host(parameters.block_of(s)[s.start : s.stop]) for s in slots)
            self._hashed[original] = parameters.version, digest(*tensors), backbone.describe()
        _, weights, ops = self._hashed[original]
        kernels = [type(backend).__name__, backend.dtype.name]
        return json.dumps([__version__, kernels, ops, weights, [dtype, str(scaling)]])


def _digests(samples: Array) -> Array:
    return np.fromiter(map(digest, samples), np.uint64, len(samples))


def _picked(features: Array, rows: Array) -> Array:
    """A copy of these rows, since batches are gathered from it in every step."""
    picked = allocate((len(rows), *features.shape[1:]), features.dtype)
    return np.take(features, rows, axis=0, out=picked, mode="clip")
