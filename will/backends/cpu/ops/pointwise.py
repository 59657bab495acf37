"""A run of ops that work element by element, traced into one loop each way."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from will.activations.base import Elementwise
from will.activations.batch_norm import BatchNorm
from will.activations.dropout import Dropout
from will.activations.per_channel import Normalize
from will.backends.cpu.microkernels.mask import Mask
from will.backends.cpu.ops.base import Block, FusedOp
from will.backends.cpu.tasks import KernelContext, Stage
from will.base.arrays import Array
from will.layers.combine import Combine
from will.net import Node
from will.plan.kernel import Action, Binding, Site
from will.tracing.trace import NotElementwiseError, Trace, trace

_MOST_SUMMANDS = 8


class Link:
    """One op of the run. Beside the running value it may read operands of its own."""

    others = 0
    """Operands that are inputs of the op, and so have gradients."""
    extras = 0
    """Operands that the link supplies."""

    def value(self, x: Any, *operands: Any) -> Any:
        raise NotImplementedError

    def backward(self, gradient: Any, x: Any, a: Any, *operands: Any) -> list[Any]:
        """The gradients of the running value and of the others."""
        raise NotImplementedError

    def prepare(self, fused: FusedOp, binding: Binding) -> list[Action]:
        return []

    def before_forward(self, fused: FusedOp, binding: Binding) -> list[Action]:
        return []

    def supply(self, fused: FusedOp, block: Block) -> list[Array]:
        return []


class _Activation(Link):
    def __init__(self, op: Elementwise) -> None:
        self._op = op

    def value(self, x: Any, *operands: Any) -> Any:
        return self._op.value(x)

    def backward(self, gradient: Any, x: Any, a: Any, *operands: Any) -> list[Any]:
        return [gradient * self._op.slope(x, a)]


class _Sum(Link):
    def __init__(self, weights: Sequence[float], running: int) -> None:
        self._weights = [weights[running], *weights[:running], *weights[running + 1 :]]
        self.others = len(weights) - 1

    def value(self, x: Any, *operands: Any) -> Any:
        first, *rest = (v * w for v, w in zip((x, *operands), self._weights, strict=True))
        return sum(rest, start=first)

    def backward(self, gradient: Any, x: Any, a: Any, *operands: Any) -> list[Any]:
        return [gradient * weight for weight in self._weights]


class _Drop(Link):
    extras = 1

    def __init__(self, node: Node, op: Dropout) -> None:
        self._node, self._op = node, op
        self._first = np.zeros(1, np.int64)

    def value(self, x: Any, *operands: Any) -> Any:
        return x * operands[0] * (1 / (1 - self._op.dropout_rate))

    def backward(self, gradient: Any, x: Any, a: Any, *operands: Any) -> list[Any]:
        return [self.value(gradient, *operands)]

    def before_forward(self, fused: FusedOp, binding: Binding) -> list[Action]:
        batch = binding.batch
        return (
            [lambda: self._first.fill(batch.first * self._node.shape.size)] if batch.shared else []
        )

    def supply(self, fused: FusedOp, block: Block) -> list[Array]:
        size, rng_key = fused.output.size, block.binding.batch.rng_key
        mask = block.task.scratch(len(block) * size)
        place = (self._first, block.samples.start * size)
        block.task.calls.append(
            Mask()(mask, mask.size, *place, rng_key, self._node.salt, self._op.cut)
        )
        return [mask.reshape(-1, *fused.output.hwc)]


class _Normalize(Link):
    extras = 2

    def __init__(self, op: Normalize) -> None:
        self._numbers = np.array([op.mean, op.factor], np.float32)

    def value(self, x: Any, *operands: Any) -> Any:
        return (x - operands[0]) * operands[1]

    def backward(self, gradient: Any, x: Any, a: Any, *operands: Any) -> list[Any]:
        return [gradient * operands[1]]

    def supply(self, fused: FusedOp, block: Block) -> list[Array]:
        return list(self._numbers[:, block.channels])


class Affine(Link):
    """bn as (x - mean) * scale + shift. In training, `FusedBatchNorm` finishes its `backward`."""

    extras = 3

    def __init__(self, node: Node, op: BatchNorm, uses_batch: bool) -> None:
        self.node, self.op, self.uses_batch = node, op, uses_batch

    def value(self, x: Any, *operands: Any) -> Any:
        mean, scale, shift = operands  # folding the mean into the shift would cancel if it is large
        return (x - mean) * scale + shift

    def backward(self, gradient: Any, x: Any, a: Any, *operands: Any) -> list[Any]:
        return [gradient if self.uses_batch else gradient * operands[1]]

    def prepare(self, fused: FusedOp, binding: Binding) -> list[Action]:
        (task,), named = fused.context.tasks(1), self.named(binding)
        inputs = [named[key] for key in ("weight", "bias", "running_mean", "running_var")]
        task.each(lambda *values: self.folded(*values)[1:], inputs, self.factors(fused))
        return [Stage(fused.context, [task])]

    def named(self, binding: Binding) -> dict[str, Array]:
        return {key: matrix.tensor for key, matrix in binding.parameters.of(self.node).items()}

    def folded(self, weight: Any, bias: Any, mean: Any, variance: Any) -> tuple[Any, ...]:
        """1 / standard deviation, and the factors for these statistics."""
        inverse = 1 / np.sqrt(variance + self.op.bn_epsilon)
        return inverse, mean, weight * inverse, bias

    def factors(self, fused: FusedOp) -> list[Array]:
        size = self.op.features.size
        return [fused.owned((self.node, name), 1, size) for name in ("mean", "scale", "shift")]

    def supply(self, fused: FusedOp, block: Block) -> list[Array]:
        return [factor[:, block.channels] for factor in self.factors(fused)]


def link_for(site: Site, node: Node, previous: Node | None) -> Link | str | None:
    """The node as a link, or why it cannot be one. `previous` gives the running value."""
    op = node.op
    if type(op) is Dropout:
        return _Drop(node, op)
    if type(op) is Combine and op.combine_type == "add" and len(op.inputs) <= _MOST_SUMMANDS:
        return _Sum(op.weights, site.sources(node).index(previous) if previous else 0)
    if type(op) is Normalize:
        return _Normalize(op)
    if type(op) is BatchNorm:
        flat = op.features.is_flat
        return Affine(node, op, site.trains(node)) if flat else "per_active bn of an image"
    if not isinstance(op, Elementwise):
        return None
    try:
        trace(op.value, 1)
        if site.training:
            trace(op.slope, 2)
    except NotElementwiseError as error:
        return f"it cannot be compiled: {error}"
    return _Activation(op)


class Pointwise(FusedOp):
    description = "one vector loop"
    is_pointwise = True

    def __init__(
        self, context: KernelContext, site: Site, nodes: Sequence[Node], links: Sequence[Link]
    ) -> None:
        super().__init__(context, site, nodes)
        self.links = links
        self.other_count = sum(link.others for link in links)
        self.arity = 1 + self.other_count + sum(link.extras for link in links)
        self._value = trace(lambda *inputs: self._values(inputs)[-1], self.arity)
        if not site.training:
            return
        # The last slope can read the output or work it out again; take whichever reads less.
        self._reuses_output = True
        reusing = self._large_reads()
        self._reuses_output = False
        self._reuses_output = len(reusing) <= len(self._large_reads())
        self.reads_output = 0 in self._large_reads()
        self.reads_input = bool(self._large_reads() - {0})

    def gradients(self, dy: Any, y: Any, *inputs: Any) -> list[Any]:
        """The gradients of x and the others. `inputs` are x, the others and the links' extras."""
        values = self._values(inputs)
        if self._reuses_output:
            values[-1] = y
        of_others: list[Any] = []
        for at, operands in reversed(list(enumerate(self._operands(inputs)))):
            dy, *theirs = self.links[at].backward(dy, values[at], values[at + 1], *operands)
            of_others[:0] = theirs
        return [dy, *of_others]

    def backward_trace(self) -> Trace:
        return trace(self.gradients, 2 + self.arity)

    def _large_reads(self) -> set[int]:
        """Which of y (0), x (1) and the other inputs the backward pass reads."""
        function = self.backward_trace()
        return {at for at in range(2 + self.other_count) if function.reads(1 + at)}

    def _operands(self, inputs: Sequence[Any]) -> list[list[Any]]:
        others, extras = iter(inputs[1:]), iter(inputs[1 + self.other_count :])
        return [
            [next(others) for _ in range(link.others)] + [next(extras) for _ in range(link.extras)]
            for link in self.links
        ]

    def _values(self, inputs: Sequence[Any]) -> list[Any]:
        values = [inputs[0]]
        for link, operands in zip(self.links, self._operands(inputs), strict=True):
            values.append(link.value(values[-1], *operands))
        return values

    def prepare(self, binding: Binding) -> list[Action]:
        return [action for link in self.links for action in link.prepare(self, binding)]

    def before_forward(self, binding: Binding) -> list[Action]:
        return [action for link in self.links for action in link.before_forward(self, binding)]

    def inputs(self, block: Block, x: Array) -> list[Array]:
        others = [block.of(matrix) for matrix in block.binding.inputs[self.others]]
        return [x, *others, *(array for link in self.links for array in link.supply(self, block))]

    def forward(self, block: Block, x: Array, into: Array | None) -> Array:
        y = block.output(into, *x.shape[1:])
        block.task.each(self._value, self.inputs(block, x), [y])
        return y

    def backward(
        self, block: Block, x: Array, y: Array, dy: Array, into: Array | None, add: bool
    ) -> Array:
        dx = block.output(into, *dy.shape[1:]) if self.wants_dx else None
        self.write_gradients(block, self.gradients, [dy, y, *self.inputs(block, x)], dx, add)
        return dx

    def write_gradients(
        self,
        block: Block,
        function: Any,
        inputs: list[Array],
        dx: Array | None,
        add: bool,
        sums: Sequence[Array] = (),
    ) -> None:
        """Run `function`, and keep those of its results that someone needs. `sums` get the last."""
        targets = [(dx, add)] + [
            (g.matrix.tensor[block.samples], g.add) if g else (None, False)
            for g in block.binding.dx[self.others]
        ]
        kept = [at for at, (array, _) in enumerate(targets) if array is not None]
        if wanted := [*kept, *range(-len(sums), 0)]:
            outputs, adds = [targets[at][0] for at in kept], [targets[at][1] for at in kept]

            def results(*values: Any) -> list[Any]:
                return list(map(function(*values).__getitem__, wanted))

            block.task.each(results, inputs, outputs, adds, sums)
