"""A net with weights, on a device."""

import copy
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from will.backends.base import Backend
from will.base.arrays import Array, to_host
from will.base.log import Notices
from will.base.shape import Shape, to_nchw
from will.data.dataset import Dataset, shape_of
from will.data.feed import Feed
from will.data.lazy import LazySamples
from will.data.windows import has_long_recordings, in_windows
from will.lengths.resizing import resized
from will.net import Net, Node
from will.ops.base import Batch
from will.plan.frozen import frozen_front
from will.plan.parameters import Parameters
from will.plan.program import Plan, Program
from will.runtime.averaging import OverWindows, losses_of, mean_output, mean_scored
from will.runtime.features import Features, why_not_stored

_VALUES_OF_WINDOWS = 1 << 22  # that are held at once
_MOST_LENGTHS = 4  # of sequences, beside the net's own, for which plans are kept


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
    ) -> None:
        """Weights that are not among `tensors` are drawn from the seed."""
        self.net, self.backend, self.batch_size = net, backend, batch
        self._notices = notices or Notices(quiet=True)
        with backend.running():
            self.parameters = Parameters(net, backend.zeros)
            self.parameters.initialise(seed, tensors)
            self.batch = Batch(backend.zeros(2, np.uint32))
        self._plans: dict[tuple[tuple[Node, ...], bool, int], Plan] = {}
        self._programs: dict[tuple[Plan, int], Program] = {}
        self._of_other_lengths: dict[Shape, Model] = {}
        self._predicting = threading.Lock()  # a server's threads would share the buffers

    @cached_property
    def features(self) -> Features | None:
        """The cached output of the frozen front, if the net has one."""
        front = frozen_front(self.net)
        return Features(front, self.backend, self.parameters, self._notices) if front else None

    @cached_property
    def head(self) -> "Model":
        """The rest of the net, which takes those features. It shares this model's weights."""
        assert self.features is not None
        head = copy.copy(self)
        head.net, head.features = self.features.front.head, None
        head.parameters = self.parameters.of_head(head.net)
        head._plans, head._programs, head._of_other_lengths = {}, {}, {}
        return head

    def copy_as(self, net: Net) -> "Model":
        """With a copy of these weights, for a net that differs in what is frozen."""
        return Model(net, self.backend, self.batch_size, 0, self.parameters.stored(), self._notices)

    def on(self, backend: Backend) -> "Model":
        """The same weights, not a copy, run by another backend of the same device."""
        other = copy.copy(self)
        other.backend, other.batch = backend, Batch(backend.zeros(2, np.uint32))
        other._plans, other._programs, other._of_other_lengths = {}, {}, {}
        return other

    def program(self, results: Sequence[Node], samples: int, training: bool = False) -> Program:
        # For a single sample, the kernels that are best for a batch are seldom the fastest.
        capacity = 1 if samples == 1 and not training else self.batch_size
        key = (tuple(results), training, capacity)
        if key not in self._plans:
            lends = not training and capacity > 1
            beside = self._plans.get(((self.net.loss,), True, capacity)) if lends else None
            self._plans[key] = Plan(self.net, results, training, capacity, self.backend, beside)
        plan = self._plans[key]
        if (plan, samples) not in self._programs:
            self._programs[plan, samples] = Program(plan, samples, self.parameters, self.batch)
        return self._programs[plan, samples]

    def forget_plans(self) -> None:
        """Frees their buffers."""
        self._plans.clear()
        self._programs.clear()
        self._of_other_lengths.clear()

    def infer(
        self, dataset: Dataset, results: Sequence[Node]
    ) -> Iterator[tuple[slice, list[Array]]]:
        """Batch by batch, in order: which samples, and each result as (N, C, H, W) on the host."""
        if has_long_recordings(dataset):
            yield from self._over_windows(dataset, results)
            return
        if shortcut := self._past_the_front(dataset, results):
            yield from self.head.infer(*shortcut)
            return
        if dataset.x.shape[1:] != self.net.input.shape.hwc:
            other = self._resized(shape_of(dataset.x))
            named = {node.name: node for node in (*other.net.nodes, other.net.loss)}
            yield from other.infer(dataset, [named[node.name] for node in results])
            return
        with self.backend.running():
            feeder = self.backend.feeder(Feed(dataset))
            for start in range(0, len(dataset), self.batch_size):
                stop = min(start + self.batch_size, len(dataset))
                program = self.program(results, stop - start)
                feeder.fill(np.arange(start, stop), program.x, program.target)
                program.run()
                values = [to_host(program.value(node).tensor) for node in results]
                yield slice(start, stop), [to_nchw(value).copy() for value in values]

    def predict(self, dataset: Dataset, node: Node | None = None) -> Array:
        """The net's output, or any node's value, for every sample: (N, C, H, W)."""
        node = node or self.net.output
        outputs = np.empty((0, *node.shape.chw), node.dtype or self.backend.dtype)
        with self._predicting:
            for samples, (values,) in self.infer(dataset, [node]):
                if not samples.start:  # longer sequences give a hidden layer another shape
                    outputs = np.empty((len(dataset), *values.shape[1:]), outputs.dtype)
                outputs[samples] = values
        return outputs

    def _resized(self, shape: Shape) -> "Model":
        """The same weights, not a copy, for sequences of another length."""
        if shape not in self._of_other_lengths:
            other = copy.copy(self)
            other.net, other.features = resized(self.net, shape), None
            other.parameters = copy.copy(self.parameters)  # what kernels derive from them differs
            other.batch_size = max(
                1, self.batch_size // max(1, shape.size // self.net.input.shape.size)
            )
            other._plans, other._programs, other._of_other_lengths = {}, {}, {}
            latest = list(self._of_other_lengths.items())[1 - _MOST_LENGTHS :]
            self._of_other_lengths = dict(latest) | {shape: other}
        return self._of_other_lengths[shape]

    def _over_windows(
        self, dataset: Dataset, results: Sequence[Node]
    ) -> Iterator[tuple[slice, list[Array]]]:
        """The output and the loss are those of the mean. Other values are the loudest window's."""
        net, feed, scored = self.net, Feed(dataset), self.net.loss.inputs[0]
        once = list(dict.fromkeys(scored if node is net.loss else node for node in results))
        size = sum(node.shape.size for node in once) * int(dataset.x.counts.max())
        step, dataset = max(1, _VALUES_OF_WINDOWS // size), replace(dataset, names=None)
        for start in range(0, len(dataset), step):
            indices = np.arange(start, min(start + step, len(dataset)))
            some = dataset.subset(indices)
            batches = [values for _, values in self.infer(in_windows(some), once)]
            found = dict(zip(once, map(np.concatenate, zip(*batches, strict=True)), strict=True))
            over = OverWindows(some.x.firsts, some.x.windows["weight"])
            means = {node: values[some.x.firsts] for node, values in found.items()}
            if scored in found:
                means[scored] = mean_scored(net, found[scored], over)
            if net.loss in results:
                means[net.loss] = losses_of(net, means[scored], feed, indices, self.batch)
            if net.output in found:
                means[net.output] = mean_output(net, found[net.output], over)
            yield slice(start, start + len(indices)), [means[node] for node in results]

    def _past_the_front(
        self, dataset: Dataset, results: Sequence[Node]
    ) -> tuple[Dataset, list[Node]] | None:
        """For samples from files, the head's dataset and results. Arrays are never cached here."""
        features = self.features if isinstance(dataset.x, LazySamples) else None
        if features is None or why_not_stored(features.front, self.backend, [dataset]):
            return None
        if not set(results).isdisjoint([self.net.target, *features.front.nodes]):
            return None
        head = features.front.head
        named = {node.name: node for node in (*head.nodes, head.loss)}
        return features.dataset(dataset, features.of(dataset)), [named[n.name] for n in results]
