"""What lies between attention's projections. Scores exist for a few queries at a time."""

import math

import numpy as np

from will.backends.cpu.jit.microkernel import nest, steps
from will.backends.cpu.jit.sizes import even_parts
from will.backends.cpu.microkernels.attend import MOST_KEYS, QUERY_VECTORS, Attend
from will.backends.cpu.microkernels.attention import AttentionWeights, ScoreGradient
from will.backends.cpu.ops.base import Block, FusedOp
from will.backends.cpu.packing import Packed
from will.backends.cpu.tasks import KernelContext, Task
from will.base.arrays import Array
from will.layers.attention import Attention
from will.net import Node
from will.plan.kernel import Action, Binding, Site

_SCORE_FLOATS = 24 << 10
_QUERY_UNIT = 24  # whole tiles of every height
_ALL = slice(None)


class Heads(FusedOp):
    """Scaled dot-product attention for all heads, from the projected tokens."""

    description = "attention with its scores in the cache"
    reads_input = True

    def __init__(self, context: KernelContext, site: Site, node: Node, op: Attention) -> None:
        super().__init__(context, site, [node])
        self.op, self.input, self._tokens = op, op.projected, op.input.pixels
        self.output = self.delivered = op.mixed
        self.other_count = len(node.inputs) - 1
        parts = -(-(self._tokens**2) // _SCORE_FLOATS)
        self._query_blocks = even_parts(self._tokens, parts, _QUERY_UNIT)

    @property
    def work(self) -> float:
        return 2 * self.output.size * self.context.vectors(self._tokens)

    def prepare(self, binding: Binding) -> list[Action]:
        if not self.op.relative_buckets:
            return []
        table = self._biases(binding)
        learnt = binding.parameters.of(self.nodes[0])["position_bias"].tensor
        buckets = self.op.buckets(self._tokens - 1 - np.arange(table.shape[1]))
        return [lambda: np.copyto(table, learnt[:, buckets] * math.log2(math.e))]

    def _biases(self, binding: Binding) -> Array:
        """Position biases as (head, query - key + tokens - 1), with room for spare lanes."""
        size = self.op.heads * (2 * self._tokens + QUERY_VECTORS * self.context.target.lanes)
        key = (self.nodes[0].name, "position biases", self._tokens)
        return self.context.shared(binding.parameters.block, key, size).reshape(self.op.heads, -1)

    def forward(self, block: Block, x: Array, into: Array | None) -> Array:
        y = block.output(into, *self.output.hwc)
        self.attend(block.task, x, y, block.binding, block.samples)
        return y

    def _limits(self, binding: Binding, samples: slice) -> list[Array]:
        """The samples' lengths or masks, or nothing if every token is a key."""
        return [each.tensor[samples] for each in binding.inputs[self.others]]

    def attend(
        self,
        task: Task,
        x: Array,
        y: Array,
        binding: Binding,
        samples: slice,
        heads: slice = _ALL,
        some: slice = _ALL,
    ) -> None:
        """Records the forward pass for these heads and queries of each sample."""
        size, width = self.op.head_size, QUERY_VECTORS * task.target.lanes
        (queries, keys, values), (mixed,) = (self._split(each)[:, :, heads] for each in (x, y))
        queries, mixed = queries[:, :, some], mixed[:, :, some]
        extras = [each.reshape(len(x), 1, -1) for each in self._limits(binding, samples)]
        if self.op.relative_buckets:
            extras.append(self._biases(binding)[heads, (some.start or 0) + self._tokens - 1 :])
        extras = [np.broadcast_to(each, (*mixed.shape[:2], each.shape[-1])) for each in extras]
        counts, views = nest([queries, keys, values, mixed, *extras], 2)
        if len(counts) == 1:  # always two loops, so that one compiled function serves
            counts, views = [1, *counts], [(view, [0, *strides]) for view, strides in views]
        sizes, row_steps = (mixed.shape[2], self._tokens), (steps(keys)[2], steps(mixed)[2])
        with task.scope():
            shapes = (size, width), (self._tokens + MOST_KEYS, width), (self._tokens, size), [width]
            room = [task.scratch(*shape) for shape in shapes]
            microkernel = Attend(
                size, self.op.score_scale, self.op.key_mask, self.op.relative_buckets > 0
            )
            task.calls.append(microkernel(counts, views, sizes, row_steps, room))

    def backward(
        self, block: Block, x: Array, y: Array, dy: Array, into: Array | None, add: bool
    ) -> Array:
        task, dx = block.task, block.output(None, *self.input.hwc)
        lengths = self._limits(block.binding, block.samples)

        def one_head(sample: int, head: int) -> None:
            queries, keys, values = self._by_head(x[sample], head)
            d_queries, d_keys, d_values = self._by_head(dx[sample], head)
            (d_mixed,) = self._by_head(dy[sample], head)
            to_scores, to_weights, to_queries = (
                Packed.of(task, matrix) for matrix in (keys.T, values.T, keys)
            )
            for some in self._query_blocks:
                with task.scope():
                    weights = self._weights(task, queries[some], to_scores, lengths, sample)
                    gradient, adds = task.scratch(*weights.shape), some.start > 0
                    Packed.of(task, d_mixed[some]).multiply(task, weights.T, d_values, add=adds)
                    to_weights.multiply(task, d_mixed[some], gradient)
                    through_softmax = ScoreGradient(self._tokens, self.op.score_scale)
                    task.calls.append(through_softmax(*nest([weights, gradient], 1)))
                    to_queries.multiply(task, gradient, d_queries[some])
                    Packed.of(task, queries[some]).multiply(task, gradient.T, d_keys, add=adds)

        heads = self.op.heads
        task.repeat(len(x), lambda sample: task.repeat(heads, lambda at: one_head(sample, at)))
        return dx

    def _weights(
        self, task: Task, queries: Array, keys: Packed, lengths: list[Array], sample: int
    ) -> Array:
        scores = task.scratch(len(queries), self._tokens)
        keys.multiply(task, queries, scores)
        softmax = AttentionWeights(self._tokens, self.op.score_scale)
        task.calls.append(softmax(*nest([scores], 1), *(each[sample] for each in lengths)))
        return scores

    def _split(self, samples: Array) -> Array:
        """A view as (projection, sample, head, token, channel)."""
        split = samples.reshape(len(samples), self._tokens, -1, self.op.heads, self.op.head_size)
        assert np.may_share_memory(split, samples)
        return split.transpose(2, 0, 3, 1, 4)

    def _by_head(self, sample: Array, head: int) -> Array:
        """A head's (token, channel) part of each projection in the sample."""
        return self._split(sample[None])[:, 0, head]
