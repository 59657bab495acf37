"""A net with weights, on a device."""

import copy
import threading
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np

from will.backends.base import Backend
from will.base.arrays import Array, to_host
from will.base.log import Notices
from will.base.shape import Shape, to_nchw
from will.data.dataset import Dataset
from will.data.features.shaping import shape_of
from will.data.feed import Feed
from will.lengths.resizing import resized
from will.net import Net, Node
from will.ops.base import Batch
from will.plan.frozen import frozen_backbones, head_of
from will.plan.parameters import Parameters
from will.plan.program import Plan, Program
from will.runtime.averaging import OverWindows, means, needed_for_means
from will.runtime.features import Features

_VALUES_OF_WINDOWS = 1 << 22  # that are held at once
_MOST_LENGTHS = 4  # of sequences, beside the net's own, for which plans are kept

Batches = Iterator[tuple[slice, list[Array]]]


class Model:
    """Plans and their buffers are made when first needed, and kept."""

    def __init__(
        self,
        net: Net,
        backend: Backend,
        batch: int,
        seed: int = 0,
        tensors: Mapping[str, Array] | None = None,
        notices: Notices | None = None,
        lender: Parameters | None = None,
    ) -> None:
        """Weights that are not among `tensors` are drawn from the seed.

        The frozen backbones are the `lender`'s, if there is one, and not a copy.
        """
        self.net, self.backend, self.batch_size = net, backend, batch
        self._notices = notices or Notices(quiet=True)
        with backend.running():
            self.parameters = Parameters(net, backend.zeros, lender)
            self.parameters.initialise(seed, tensors)
            self.batch = Batch(backend.zeros(2, np.uint32))
        self._plans: dict[tuple[tuple[Node, ...], bool, int], Plan] = {}
        self._programs: dict[tuple[Plan, int], Program] = {}
        self._of_other_lengths: dict[tuple[Shape, ...], Model] = {}
        self.predicting = threading.Lock()  # a server's threads would share the buffers

    @cached_property
    def features(self) -> Features | None:
        """The cached output of the frozen backbones, if the net has any."""
        if not (backbones := frozen_backbones(self.net)):
            return None
        return Features(self.net, backbones, self.backend, self.parameters, self._notices)

    @cached_property
    def head(self) -> "Model":
        """The rest of the net, which takes those features. It shares this model's weights."""
        assert self.features is not None
        head = self._without_plans()
        head.net, head.features = head_of(self.net, self.features.backbones), None
        head.parameters = self.parameters.of_head(head.net)
        return head

    def copy_as(self, net: Net) -> "Model":
        """A model with a copy of these weights, for a net that differs in what is frozen."""
        return Model(net, self.backend, self.batch_size, 0, self.parameters.stored(), self._notices)

    def on(self, backend: Backend) -> "Model":
        """The same weights, not a copy, run by another backend of the same device."""
        other = self._without_plans()
        other.backend, other.batch = backend, Batch(backend.zeros(2, np.uint32))
        return other

    def _without_plans(self) -> "Model":
        other = copy.copy(self)
        other._plans, other._programs, other._of_other_lengths = {}, {}, {}
        return other

    def program(self, results: Sequence[Node], samples: int, training: bool = False) -> Program:
        # For a single sample, the kernels that are best for a batch are seldom the fastest.
        capacity = 1 if samples == 1 and not training else self.batch_size
        plan = self._plan(results, training, capacity)
        if (plan, samples) not in self._programs:
            self._programs[plan, samples] = Program(plan, samples, self.parameters, self.batch)
        return self._programs[plan, samples]

    def train_beside(self, other: "Model") -> None:
        """Train in the memory of a larger model, which takes turns with this one."""
        lender = other._plan(other.net.losses, True, other.batch_size)
        self._plan(self.net.losses, True, self.batch_size, lender)

    def _plan(
        self, results: Sequence[Node], training: bool, capacity: int, beside: Plan | None = None
    ) -> Plan:
        if (key := (tuple(results), training, capacity)) not in self._plans:
            if not training and capacity > 1:
                beside = self._plans.get((tuple(self.net.losses), True, capacity))
            self._plans[key] = Plan(self.net, results, training, capacity, self.backend, beside)
        return self._plans[key]

    def forget_plans(self) -> None:
        """Frees the plans' buffers."""
        self._plans.clear()
        self._programs.clear()
        self._of_other_lengths.clear()

    def infer(self, dataset: Dataset, results: Sequence[Node]) -> Batches:
        """Yields each batch's slice of the samples, and its results as (N, C, H, W) on the host."""
        if (features := self.features) and features.serve(dataset, results):
            on_features = features.dataset(dataset, features.of(dataset))
            return self.head.infer(on_features, self.head.net.counterparts(results))
        return self._infer(dataset, results)

    def values(self, dataset: Dataset, results: Sequence[Node]) -> list[Array]:
        """The results of `infer`, for all samples at once."""
        found, count = [], len(dataset)
        for samples, batch in self.infer(dataset, results):
            for at, part in enumerate(batch):
                if not samples.start:  # longer sequences give a hidden layer another shape
                    dtype = results[at].dtype or self.backend.dtype
                    found.append(np.empty((count, *part.shape[1:]), dtype))
                found[at][samples] = part
        return found or [
            np.empty((0, *n.shape.chw), n.dtype or self.backend.dtype) for n in results
        ]

    def predict(self, dataset: Dataset, node: Node | None = None) -> Array:
        """The first output, or any node's value, for every sample: (N, C, H, W)."""
        with self.predicting:
            return self.values(dataset, [node or self.net.output])[0]

    def outputs(self, dataset: Dataset) -> dict[str, Array]:
        with self.predicting:
            return dict(zip(self.net.outputs, self.values(dataset, self.net.results), strict=True))

    def _infer(self, dataset: Dataset, results: Sequence[Node]) -> Batches:
        if dataset.windows:
            yield from self._over_windows(dataset, dataset.windows.counts, results)
            return
        for name, x in dataset.inputs.items():
            if x.shape[1:] != self.net.inputs[name].shape.hwc:
                other = self.resized({k: shape_of(v) for k, v in dataset.inputs.items()})
                yield from other.infer(dataset, other.net.counterparts(results))
                return
        with self.backend.running():
            feeder = self.backend.feeder(Feed(dataset))
            count = len(dataset)
            for start in range(0, count, self.batch_size):
                stop = min(start + self.batch_size, count)
                program = self.program(results, stop - start)
                feeder.fill(np.arange(start, stop), program)
                program.run()
                values = [to_nchw(to_host(program.value(node).tensor)).copy() for node in results]
                yield slice(start, stop), values

    def resized(self, shapes: dict[str, Shape]) -> "Model":
        """The same weights, not a copy, for sequences of other lengths."""
        if (key := tuple(shapes.values())) not in self._of_other_lengths:
            other = self._without_plans()
            other.net, other.features = resized(self.net, shapes), None
            other.parameters = copy.copy(self.parameters)  # what kernels derive from them differs
            growth = max(shape.size // self.net.inputs[k].shape.size for k, shape in shapes.items())
            other.batch_size = max(1, self.batch_size // max(1, growth))
            latest = list(self._of_other_lengths.items())[1 - _MOST_LENGTHS :]
            self._of_other_lengths = dict(latest) | {key: other}
        return self._of_other_lengths[key]

    def _over_windows(self, dataset: Dataset, counts: Array, results: Sequence[Node]) -> Batches:
        needed = needed_for_means(self.net, results)
        size = sum(node.shape.size for node in needed) * int(counts.max())
        for samples, some in dataset.pieces(max(1, _VALUES_OF_WINDOWS // size)):
            found = dict(zip(needed, self.values(some.in_windows(), needed), strict=True))
            assert some.windows is not None
            over = OverWindows(counts[samples], some.windows.own_weights)
            yield samples, means(self.net, results, found, over, some, self.batch)
