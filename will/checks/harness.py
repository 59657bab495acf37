"""Runs one node's kernel by itself, on values that the caller chooses."""

from collections.abc import Collection, Mapping

import numpy as np
from numpy.typing import DTypeLike

from will.backends.base import Backend
from will.base.arrays import Array, to_device, to_host
from will.base.shape import Shape
from will.costs.base import Cost
from will.matrix import Matrix
from will.net import Net, Node
from will.ops.base import Batch
from will.ops.rng import key_for_step
from will.plan.kernel import Binding, Gradient, Kernel, Site
from will.plan.parameters import Parameters

SAMPLES = 3
OUTPUT = "the output"

Values = Mapping[str, Array]
"""A node's inputs and parameters by name, on the host, in the layout of the inside."""


def input_names(node: Node) -> list[str]:
    if isinstance(node.op, Cost):
        return ["the input", "the target"]
    if len(node.inputs) == 1:
        return ["the input"]
    return [f"input {place}" for place in range(1, len(node.inputs) + 1)]


class Harness:
    """Whatever a kernel is not meant to read holds NaN."""

    def __init__(self, net: Net, backend: Backend) -> None:
        self.net, self.backend = net, backend
        self.parameters = Parameters(net, backend.zeros)
        self._batch = Batch(backend.zeros(2, np.uint32), total=SAMPLES)
        backend.upload(self._batch.rng_key, key_for_step(0, 0))
        self.overwrote_input = False
        """Whether the last run changed an input that was not its to change."""

    def site(self, node: Node, training: bool = True) -> Site:
        return Site(
            chain=[node],
            sources=lambda each: each.inputs,
            batch=SAMPLES,
            training=training,
            dtype=self.backend.dtype,
            with_gradient=self.net.nodes,
            device=self.backend.device,
        )

    def run(
        self, kernel: Kernel, values: Values, dy: Array = None, trusted: Collection[str] = ()
    ) -> dict[str, Array]:
        """The output and, given `dy`, each gradient under the name of what it belongs to.

        Memory is reused as a plan would, on the strength of the `trusted` declarations alone.
        """
        (node,) = kernel.nodes
        names = input_names(node)
        binding = self._bind(kernel, values, "in_place" in trusted)
        for action in [*kernel.prepare(binding), *kernel.forward(binding)]:
            action()
        results = {OUTPUT: _fetch(binding.y)}
        if dy is not None:
            for matrix in binding.inputs if "reads_input" in trusted else ():
                _spoil(matrix)
            if "reads_output" in trusted:
                _spoil(binding.y)
            self._put(binding.dy, dy)
            for action in kernel.backward(binding):
                action()
            gradients = {name: dx.matrix for name, dx in zip(names, binding.dx, strict=True) if dx}
            gradients |= self.parameters.gradients_of(node)
            results |= {name: _fetch(matrix) for name, matrix in gradients.items()}
        self.overwrote_input = not trusted and not all(
            np.array_equal(to_host(matrix.tensor), values[name].astype(matrix.dtype))
            for name, matrix in zip(names, binding.inputs, strict=True)
        )
        return results

    def _bind(self, kernel: Kernel, values: Values, in_place: bool) -> Binding:
        (node,) = kernel.nodes
        inputs = [self._new(source.shape, dtype=source.dtype) for source in node.inputs]
        matrices = dict(zip(input_names(node), inputs, strict=True)) | self.parameters.of(node)
        for name, matrix in matrices.items():
            self._put(matrix, values[name])
        dy = self._new(node.shape)
        dx = [
            Gradient(dy if in_place else self._new(source.shape), add=False)
            if source is not self.net.target and not source.dtype
            else None
            for source in node.inputs
        ]
        saved = {
            name: self._new(each.shape, SAMPLES if each.per_sample else 1, each.dtype)
            for name, each in kernel.saved().items()
        }
        y = (
            inputs[0]
            if in_place and not kernel.reads_input
            else self._new(node.shape, dtype=node.dtype)
        )
        return Binding(inputs, y, dx, dy, saved, self.parameters, self._batch)

    def _new(self, shape: Shape, samples: int = SAMPLES, dtype: DTypeLike | None = None) -> Matrix:
        values = self.backend.zeros(samples * shape.size, dtype)
        return _spoil(Matrix.sharing(values.reshape(samples, *shape.hwc)))

    def _put(self, matrix: Matrix, values: Array) -> None:
        matrix.tensor[...] = to_device(np.asarray(values, matrix.dtype), matrix.device)


def _spoil(matrix: Matrix) -> Matrix:
    matrix.tensor[...] = np.nan if matrix.dtype.kind == "f" else 1
    return matrix


def _fetch(matrix: Matrix) -> Array:
    return to_host(matrix.tensor).astype(np.float64 if matrix.dtype.kind == "f" else matrix.dtype)
