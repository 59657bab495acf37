"""A net with weights, on a device."""

import threading
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from will.backends.base import Backend
from will.base.arrays import Array, to_host
from will.base.shape import to_nchw
from will.data.dataset import Dataset
from will.data.feed import Feed
from will.net import Net, Node
from will.ops.base import Batch
from will.plan.parameters import Parameters
from will.plan.program import Plan, Program


class Model:
    """Plans and their buffers are made when first needed, and kept."""

    def __init__(
        self,
        net: Net,
        backend: Backend,
        batch: int,
        seed: int = 0,
        tensors: Mapping[str, Array] | None = None,
    ) -> None:
        """Weights that are not among `tensors` are drawn from the seed."""
        self.net, self.backend, self.batch_size = net, backend, batch
        with backend.running():
            self.parameters = Parameters(net, backend.zeros)
            self.parameters.initialise(seed, tensors)
            self.batch = Batch(backend.zeros(2, np.uint32))
        self._plans: dict[tuple[tuple[Node, ...], bool, int], Plan] = {}
        self._programs: dict[tuple[Plan, int], Program] = {}
        self._predicting = threading.Lock()  # a server's threads would share the buffers

    def program(self, results: Sequence[Node], samples: int, training: bool = False) -> Program:
        # For a single sample, the kernels that are best for a batch are seldom the fastest.
        capacity = 1 if samples == 1 and not training else self.batch_size
        key = (tuple(results), training, capacity)
        if key not in self._plans:
            self._plans[key] = Plan(self.net, results, training, capacity, self.backend)
        plan = self._plans[key]
        if (plan, samples) not in self._programs:
            self._programs[plan, samples] = Program(plan, samples, self.parameters, self.batch)
        return self._programs[plan, samples]

    def infer(
        self, dataset: Dataset, results: Sequence[Node]
    ) -> Iterator[tuple[slice, list[Array]]]:
        """Batch by batch, in order: which samples, and each result as (N, C, H, W) on the host."""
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
        outputs = np.empty((len(dataset), *node.shape.chw), node.dtype or self.backend.dtype)
        with self._predicting:
            for samples, (values,) in self.infer(dataset, [node]):
                outputs[samples] = values
        return outputs
