"""Runs kernels outside a plan, on values that the caller chooses.

`--check`, `--test` and the verification of CUDA kernels all run theirs here.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import DTypeLike

from will.backends.base import Backend
from will.base.arrays import Array, to_device, to_host
from will.base.shape import Shape
from will.costs.base import Cost
from will.matrix import Matrix
from will.net import Node
from will.ops.base import Batch, Parameter
from will.ops.rng import key_for_step
from will.plan.kernel import Action, Binding, Gradient, Kernel, Site
from will.plan.parameters import Parameters, WeightBlock
from will.plan.reference import ReferenceKernel

Key = Node | str
"""A node stands for its value, and a name such as `layer_a.weight` for that parameter."""
Values = Mapping[Key, Array]
"""Host arrays: a node's value as (N, H, W, C), and a parameter as the kernels see it."""

DECLARATIONS = ("reads_input", "reads_output", "in_place")


@dataclass(frozen=True)
class Results:
    output: Array
    values: Values
    """The inputs, the parameters and each kernel's output, after the forward pass."""
    gradients: Values


class Harness:
    """Runs kernels that follow each other. Whatever they are not meant to read holds NaN.

    Use it inside `backend.running()`.
    """

    def __init__(self, backend: Backend, site: Site, kernels: Sequence[Kernel]) -> None:
        self.backend, self.site, self.kernels = backend, site, kernels
        self.nodes = [node for kernel in kernels for node in kernel.nodes]
        self.inputs = list(dict.fromkeys(self._sources(self.nodes)))
        self.parameters: dict[str, Parameter] = {
            node.tensors[key]: parameter
            for node in self.nodes
            for key, parameter in node.parameters.items()
        }

    @classmethod
    def reference(cls, site: Site, nodes: Sequence[Node]) -> "Harness":
        """The nodes' plain maths, in float64 on the host."""
        backend = Backend(np.float64)
        site = replace(site, dtype=backend.dtype, device=backend.device)
        kernels = [ReferenceKernel(replace(site, chain=[node]), "") for node in nodes]
        return cls(backend, site, kernels)

    @property
    def can_work_in_place(self) -> bool:
        last = self.nodes[-1]
        return [(s.shape, s.dtype) for s in self._sources(self.nodes)] == [(last.shape, last.dtype)]

    def name(self, key: Key) -> str:
        """An input or a parameter, as a message calls it."""
        if isinstance(key, str):
            return key.rpartition(".")[2] if len(self.nodes) == 1 else key
        place = self.inputs.index(key)
        if isinstance(self.nodes[0].op, Cost):
            return ("the input", "the target", "the lengths")[place]
        return "the input" if len(self.inputs) == 1 else f"input {place + 1}"

    def run(
        self,
        values: Values,
        dy: Array | None = None,
        *,
        trusted: Collection[str] = (),
        added_to: Values | None = None,
        offsets: Values | None = None,
        as_replica: bool = False,
    ) -> Results:
        """The forward pass and, given `dy`, the backward pass.

        Memory is reused as a plan would, on the strength of the `trusted` declarations alone; that
        is for one kernel. Inputs' gradients are `added_to` what is given, or else written.
        `offsets` are added to the nodes' values. A replica's samples are not the batch's first.
        """
        kernel, last = self.kernels[0], self.nodes[-1]
        samples = len(values[self.inputs[0]])
        given: list[Key] = [*self.inputs, *self.parameters]
        ends = [*self.inputs, *(each.nodes[-1] for each in self.kernels)]
        matrices: dict[Key, Matrix] = {n: self._new(n.shape, samples, n.dtype) for n in ends}
        gradients: dict[Key, Matrix] = {
            node: self._new(node.shape, samples)
            for node in ends
            if dy is not None and (node is last or node in self.site.with_gradient)
            if node is last or not node.dtype
        }
        if "in_place" in trusted and kernel.in_place and self.can_work_in_place:
            if not kernel.reads_input:
                matrices[last] = matrices[self.inputs[0]]
            if self.inputs[0] in gradients:
                gradients[self.inputs[0]] = gradients[last]
        for node in self.nodes:
            for key, parameter in node.parameters.items():
                name = node.tensors[key]
                matrices[name] = self._new_parameter(parameter)
                if dy is not None and parameter.trainable and not node.frozen:
                    gradients[name] = self._new_parameter(parameter)
        for entry in given:
            _put(matrices[entry], values[entry] + (offsets or {}).get(entry, 0))
        bindings = self._bind(matrices, gradients, set(added_to or ()), as_replica)
        for each, binding in zip(self.kernels, bindings, strict=True):
            self._do([*each.prepare(binding), *each.forward(binding)])
            if offsets and each.nodes[-1] in offsets:
                binding.y.tensor += offsets[each.nodes[-1]]
        after = {key: _fetch(matrix) for key, matrix in matrices.items()}
        if dy is None:
            return Results(after[last], after, {})
        if "reads_input" in trusted and not kernel.reads_input:
            for node in self.inputs:
                if matrices[node] is not matrices[last]:
                    _spoil(matrices[node])
        if "reads_output" in trusted and not kernel.reads_output:
            _spoil(matrices[last])
        for entry, start in {**(added_to or {}), last: dy}.items():
            _put(gradients[entry], start)
        for each, binding in reversed(list(zip(self.kernels, bindings, strict=True))):
            if each.nodes[-1] in gradients:
                self._do(each.backward(binding))
        after |= {key: _fetch(matrices[key]) for key in given}
        wanted = [key for key in given if key in gradients]
        return Results(after[last], after, {key: _fetch(gradients[key]) for key in wanted})

    def _bind(
        self,
        matrices: Mapping[Key, Matrix],
        gradients: Mapping[Key, Matrix],
        written: set[Key],
        as_replica: bool,
    ) -> list[Binding]:
        samples = matrices[self.inputs[0]].columns
        batch = Batch(self.backend.zeros(2, np.uint32), total=samples, first=int(as_replica))
        self.backend.upload(batch.rng_key, key_for_step(0, samples))
        if as_replica:
            batch.sum_over_replicas = lambda sums: sums.copy()
        parameters, bindings = _OwnParameters(matrices, gradients), []
        for kernel in reversed(self.kernels):
            sources, y = self._sources(kernel.nodes), matrices[kernel.nodes[-1]]
            dx: list[Gradient | None] = []
            for node in sources:
                dx.append(Gradient(gradients[node], node in written) if node in gradients else None)
                written.add(node)
            saved = {
                name: self._new(each.shape, samples if each.per_sample else 1, each.dtype)
                for name, each in kernel.saved().items()
            }
            inputs, dy = [matrices[node] for node in sources], gradients.get(kernel.nodes[-1], y)
            bindings.append(Binding(inputs, y, dx, dy, saved, parameters, batch))
        return bindings[::-1]

    def _sources(self, nodes: Sequence[Node]) -> list[Node]:
        return [each for node in nodes for each in self.site.sources(node) if each not in nodes]

    def _do(self, actions: Sequence[Action]) -> None:
        self.backend.link(actions)()

    def _new(self, shape: Shape, samples: int, dtype: DTypeLike | None = None) -> Matrix:
        values = self.backend.zeros(samples * shape.size, dtype)
        return _spoil(Matrix.sharing(values.reshape(samples, *shape.hwc)))

    def _new_parameter(self, parameter: Parameter) -> Matrix:
        values = self.backend.zeros(parameter.size)
        return _spoil(Matrix.sharing(values.reshape(-1, parameter.shape[0])))


class _OwnParameters(Parameters):
    """The parameters of a few nodes, without a block for the whole net."""

    def __init__(self, values: Mapping[Key, Matrix], gradients: Mapping[Key, Matrix]) -> None:
        self._values, self._gradients = values, gradients
        self.block = WeightBlock()

    def of(self, node: Node) -> dict[str, Matrix]:
        return {key: self._values[node.tensors[key]] for key in node.parameters}

    def gradients_of(self, node: Node) -> dict[str, Matrix]:
        names = {key: node.tensors[key] for key in node.parameters}
        return {key: self._gradients[n] for key, n in names.items() if n in self._gradients}


def _put(matrix: Matrix, values: Array) -> None:
    values = np.asarray(values, matrix.dtype).reshape(matrix.tensor.shape)
    matrix.tensor[...] = to_device(values, matrix.device)


def _spoil(matrix: Matrix) -> Matrix:
    matrix.tensor[...] = np.nan if matrix.dtype.kind == "f" else 1
    return matrix


def _fetch(matrix: Matrix) -> Array:
    return to_host(matrix.tensor).astype(np.float64 if matrix.dtype.kind == "f" else matrix.dtype)
