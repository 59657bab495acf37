"""Fused ops that treat each token alone, and may learn: linear layers, layer norm and scale."""

from collections.abc import Callable, Sequence
from functools import partial
from weakref import WeakKeyDictionary, ref

import numpy as np

from will.activations.layer_norm import LayerNorm
from will.activations.per_channel import LayerScale
from will.backends.cpu.jit.microkernel import nest
from will.backends.cpu.microkernels.each import COPY
from will.backends.cpu.microkernels.layer_norm import LayerNormGradient, LayerNormRows
from will.backends.cpu.microkernels.product import Finish
from will.backends.cpu.ops.base import Block, FusedOp
from will.backends.cpu.packing import Packed
from will.backends.cpu.quantised import Quantised
from will.backends.cpu.tasks import KernelContext, Stage
from will.base.arrays import Array
from will.layers.combine import Combine
from will.net import Node
from will.plan.kernel import Action, Binding, Site


def rows(tokens: Array) -> Array:
    """A block's values as (token, channel). A block's tokens are evenly spaced, so it is a view."""
    view = tokens.reshape(-1, tokens.shape[-1])
    assert np.may_share_memory(view, tokens)
    return view


class Tokenwise(FusedOp):
    """An op on single tokens. Each task sums its own gradients, and those are then added."""

    reads_input = True
    prefix = ""
    """The prefix of its tensors' names."""
    vectors: tuple[str, ...] = ("weight", "bias")
    """The tensors that have one value for each output channel."""

    def __init__(self, context: KernelContext, site: Site, node: Node) -> None:
        super().__init__(context, site, [node])
        self.node = node

    def tensor(self, binding: Binding, name: str) -> Array:
        return binding.parameters.of(self.node)[self.prefix + name].tensor

    def totals(self, block: Block) -> list[Array]:
        """Where the task adds up the gradients of `vectors`, if they are needed."""
        if not (self.node.learns and self.vectors):
            return []
        totals = self._sums()[block.task.index]
        if block.first:
            block.task.clear(totals)
        return list(totals)

    def after_backward(self, binding: Binding, tasks: int) -> list[Action]:
        gradients = binding.parameters.gradients_of(self.node)
        return [
            self.context.sum_rows(self._sums()[:tasks, at], gradients[self.prefix + name].tensor)
            for at, name in enumerate(self.vectors if gradients else ())
        ]

    def _sums(self) -> Array:
        return self.sums("vectors", len(self.vectors), self.output.channels)


class FusedLayerNorm(Tokenwise):
    description = "layer norm"

    def __init__(self, context: KernelContext, site: Site, node: Node, op: LayerNorm) -> None:
        super().__init__(context, site, node)
        self._fields = (op.input.channels, op.layer_norm_epsilon, op.centres)
        self.vectors = tuple(op.parameters())

    def forward(self, block: Block, x: Array, into: Array | None) -> Array:
        y, tensors = block.output(into, *x.shape[1:]), block.binding.parameters.of(self.node)
        scaling = (tensors[name].tensor for name in self.vectors)
        block.task.calls.append(LayerNormRows(*self._fields)(*nest([x, y], 3), *scaling))
        return y

    def backward(
        self, block: Block, x: Array, y: Array, dy: Array, into: Array | None, add: bool
    ) -> Array:
        dx, weight = block.output(into, *dy.shape[1:]), self.tensor(block.binding, "weight")
        totals, microkernel = self.totals(block), LayerNormGradient(*self._fields, add)
        block.task.calls.append(microkernel(*nest([x, dy, dx], 3), weight, totals))
        return dx


class FusedLayerScale(Tokenwise):
    description = "layer scale"
    vectors = ("weight",)

    def forward(self, block: Block, x: Array, into: Array | None) -> Array:
        y = block.output(into, *x.shape[1:])
        block.task.each(np.multiply, [rows(x), self.tensor(block.binding, "weight")], [rows(y)])
        return y

    def backward(
        self, block: Block, x: Array, y: Array, dy: Array, into: Array | None, add: bool
    ) -> Array:
        dx, weight = block.output(into, *dy.shape[1:]), self.tensor(block.binding, "weight")
        if totals := self.totals(block):
            block.task.each(np.multiply, [rows(dy), rows(x)], sums=totals)
        block.task.each(np.multiply, [rows(dy), weight], [rows(dx)], [add])
        return dx


class Linear(Tokenwise):
    """A 1 x 1 conv, or one of attention's projections."""

    description = "packed product"

    def __init__(self, context: KernelContext, site: Site, node: Node, prefix: str = "") -> None:
        super().__init__(context, site, node)
        self.prefix, self.reads_input = prefix, node.learns
        self._scale: Node | None = None
        self._quantised = WeakKeyDictionary[object, Quantised]()
        self._name = (node.tied_to or node.name, prefix)
        if node.quantised:
            self.description = "packed int8 product"
        self.vectors = ("bias",) if f"{prefix}bias" in node.parameters else ()
        width, depth = node.parameters[f"{prefix}weight"].shape[:2]
        self.input = self.input._replace(channels=depth)
        self.output = self.delivered = self.output._replace(channels=width)

    @property
    def work(self) -> float:
        return self.input.size * self.context.vectors(self.output.channels)

    def overhead(self, backward: bool) -> float:
        return self.input.channels * self.output.channels * (2 if backward else 0.25)

    def prepare(self, binding: Binding) -> list[Action]:
        weight, both = self.tensor(binding, "weight"), self.has_backward and self.wants_dx
        tasks = self.context.tasks(min(1 + both, self.context.threads))
        actions: list[Action] = []
        if self.node.quantised:
            actions.append(partial(self._int8(binding).fill, weight))
        else:
            self._packed(binding, "forward").fill(tasks[0], weight)
        if both:
            self._packed(binding, "backward").fill(tasks[-1], weight.T)
        actions.append(Stage(self.context, tasks))
        if not self.node.frozen:
            return actions
        key = (ref(self.context.thread_pool), self._name, self.node.quantised, both)
        return [partial(binding.parameters.block.once_loaded, key, actions)]

    def forward(self, block: Block, x: Array, into: Array | None) -> Array:
        y = block.output(into, *x.shape[1:3], self.output.channels)
        binding = block.binding
        weight = self._int8(binding) if self.node.quantised else self._packed(binding, "forward")
        weight.multiply(block.task, rows(x), rows(y), finish=self._finish(block))
        return y

    def absorb(self, followers: Sequence[Node], site: Site) -> None:
        """Fuses a layer scale and a residual sum into the product, if they need no gradient."""
        for node in followers[:2]:
            op = node.op
            if node in site.with_gradient or self.other_count:
                return
            if type(op) is LayerScale and not self._scale:
                self._scale = node
            elif type(op) is Combine and op.combine_type == "add" and op.weights == (1, 1):
                self.other_count = 1
            else:
                return
            self.nodes += (node,)

    def _finish(self, block: Block) -> Finish:
        binding = block.binding
        return Finish(
            self.tensor(binding, "bias")[0] if self.vectors else None,
            binding.parameters.of(self._scale)["weight"].tensor[0] if self._scale else None,
            *(rows(block.of(matrix)) for matrix in binding.inputs[self.others]),
        )

    def backward(
        self, block: Block, x: Array, y: Array, dy: Array, into: Array | None, add: bool
    ) -> Array:
        task = block.task
        if totals := self.totals(block):
            task.each(COPY, [rows(dy)], sums=totals)
        if self.node.learns:
            gradient = self._gradient(block.binding, task.index)
            with task.scope():
                Packed.of(task, rows(dy)).multiply(task, rows(x).T, gradient, add=not block.first)
        if not self.wants_dx:
            return None
        dx = block.output(into, *dy.shape[1:3], self.input.channels)
        weight = self._packed(block.binding, "backward")
        weight.multiply(task, rows(dy), rows(dx), add)
        return dx

    def after_backward(self, binding: Binding, tasks: int) -> list[Action]:
        actions = super().after_backward(binding, tasks)
        if not self.node.learns or tasks == 1:
            return actions
        total, *parts = (self._gradient(binding, task) for task in range(tasks))
        shares = self.context.split(len(total), tasks * total.size / 4)
        for task, some in shares:
            for part in parts:
                task.copy(part[some], total[some], add=True)
        return [*actions, self.context.stage(shares)]

    def _gradient(self, binding: Binding, task: int) -> Array:
        """A task's own weight gradient. The first task writes the real one."""
        total = binding.parameters.gradients_of(self.node)[f"{self.prefix}weight"].tensor
        if not task:
            return total
        key = ("weight gradient", self.place, task)
        return self.context.shared(binding.parameters, key, total.size).reshape(total.shape)

    def _packed(self, binding: Binding, direction: str) -> Packed:
        sizes = (self.input, self.output)
        depth, width = (shape.channels for shape in sizes[:: 1 if direction == "forward" else -1])
        allocate = self._allocator(binding, direction)
        return Packed(self.context.target, depth, width, allocate, cold=True)

    def _int8(self, binding: Binding) -> Quantised:
        if (block := binding.parameters.block) not in self._quantised:
            sizes, allocate = (
                (self.input.channels, self.output.channels),
                self._allocator(binding, "int8"),
            )
            self._quantised[block] = Quantised(self.context.target, *sizes, allocate)
        return self._quantised[block]

    def _allocator(self, binding: Binding, what: str) -> Callable[[int], Array]:
        """Allocates packed weights, which all programs share, whatever their length."""
        return partial(self.context.shared, binding.parameters.block, (self._name, what))
