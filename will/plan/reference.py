"""Runs an op's own plain maths, on any device."""

from collections.abc import Sequence

from will.errors import WillError
from will.matrix import Matrix
from will.ops.base import Result, Saved, Tensors
from will.plan.kernel import Action, Binding, Kernel, Site


class ReferenceKernel(Kernel):
    def __init__(self, site: Site, why: str) -> None:
        self.node = site.chain[0]
        self.op = self.node.op
        self.nodes = (self.node,)
        self.description = f"reference ({why})"
        self.reads_input, self.reads_output = self.op.reads_input, self.op.reads_output
        self.in_place = self.op.in_place
        self._training = site.trains(self.node)

    def saved(self) -> dict[str, Saved]:
        return self.op.saved()

    def forward(self, binding: Binding) -> list[Action]:
        t = self._tensors(binding)
        return [lambda: self._put(self.op.forward(t), binding.y, "its output")]

    def backward(self, binding: Binding) -> list[Action]:
        t = self._tensors(binding)
        of_parameters = binding.parameters.gradients_of(self.node)

        def run() -> None:
            dx, gradients = self.op.gradients(t, any(binding.dx), bool(of_parameters))
            for key, target in of_parameters.items():
                self._put(gradients.get(key), target, f"the gradient of {key}")
            results = dx if isinstance(dx, Sequence) else [dx]
            for place, gradient in enumerate(binding.dx):
                if gradient:
                    result = results[place] if place < len(results) else None
                    self._put(result, gradient.matrix, "its input's gradient", gradient.add)

        return [run]

    def _tensors(self, binding: Binding) -> Tensors:
        named = binding.parameters.of(self.node) | binding.saved
        return Tensors(
            binding.inputs,
            binding.y,
            binding.dy,
            self._training,
            binding.batch,
            self.node.salt,
            named,
            self.node.quantised,
        )

    def _put(self, result: Result, target: Matrix, what: str, add: bool = False) -> None:
        values = result.tensor if isinstance(result, Matrix) else result
        if getattr(values, "size", None) != target.tensor.size:
            found = getattr(values, "shape", values)
            raise WillError(
                f"[{self.node.layer}] {type(self.op).__name__} gave {found} for {what}, "
                f"which must have the {target.tensor.size} values of {target.tensor.shape}"
            )
        if add:
            target.tensor += values.reshape(target.tensor.shape)
        else:
            target.tensor[...] = values.reshape(target.tensor.shape)
