"""The rule for attention: products on cuBLAS, each batched over all heads of all samples."""

import numpy as np

from will.backends.cuda import lowering
from will.backends.cuda.elementwise import IDENTITY
from will.backends.cuda.toolbox import WARP, Toolbox, source, summing_threads
from will.backends.rules import kernel_rule
from will.base.arrays import Array
from will.layers.attention import Attention
from will.matrix import Matrix
from will.ops.base import Saved
from will.plan.kernel import Action, Binding, Kernel, Site


@kernel_rule
def attention(tools: Toolbox, site: Site) -> Kernel | str | None:
    op = site.chain[0].op
    if type(op) is not Attention:
        return None
    if not op.is_plain or op.mixed != op.input:
        return "the kernel has no key mask, position bias or head_dim"
    return _Attention(tools, site, op)


class _Attention(Kernel):
    """Attention. All layers share the space for scores, so the backward pass recomputes them."""

    reads_output = False

    def __init__(self, tools: Toolbox, site: Site, op: Attention) -> None:
        self.nodes, self._tools, self._op = (site.chain[0],), tools, op
        self.description = "cuBLAS, batched over heads" + ", TF32" * tools.tf32
        self._tokens, self._width = op.input.pixels, op.input.channels
        self._code = lowering.constants(
            TOKENS=self._tokens, CHANNELS=self._width, HEADS=op.heads, SCALE=op.score_scale
        ) + source("warp", "attention")
        scores, projected = op.heads * self._tokens**2, op.projected.size
        self._sizes = {"rows": projected, "heads": op.input.size, "weights": scores}
        if self.nodes[0] in site.with_gradient:
            self._sizes |= {"split gradient": projected, "score gradient": scores}
        for name, size in self._sizes.items():
            tools.reserve(name, site.batch * size)
        self.scratch_bytes = site.batch * sum(self._sizes.values()) * site.dtype.itemsize
        if self.nodes[0].quantised:
            self.scratch_bytes += tools.reserve_for_int8(site.batch * op.input.size)

    def saved(self) -> dict[str, Saved]:
        return self._op.saved()

    def forward(self, binding: Binding) -> list[Action]:
        tools, own, samples = self._tools, self._own(binding), binding.y.columns
        launch, groups = tools.compile(self._code), samples * self._op.heads
        x, mixed, y = map(self._rows, (binding.inputs[0], binding.saved["mixed"], binding.y))
        rows = self._scratch("rows", samples).reshape(len(x), -1)
        heads, split = (
            self._scratch("heads", samples),
            self._parts(binding.saved["projected"].tensor),
        )
        actions = [
            *tools.linear(x, own["in_proj_weight"], rows, self.nodes[0].quantised),
            launch("split_heads", rows.size, rows, own.get("in_proj_bias"), split, 3, samples),
            *self._weigh(split, binding),
            tools.product(self._scratch("weights", samples), split[2], heads, groups),
            launch("join_heads", heads.size, heads, mixed, 1, samples),
            *tools.linear(mixed, own["out_proj_weight"], y, self.nodes[0].quantised),
        ]
        if self._op.need_bias:
            add_bias = tools.compile(IDENTITY.code(self._width))
            actions.append(add_bias("activate", y.size, y, own["out_proj_bias"], y, y.size))
        return actions

    def backward(self, binding: Binding) -> list[Action]:
        tools, own, samples = self._tools, self._own(binding), binding.y.columns
        launch, groups = tools.compile(self._code), samples * self._op.heads
        x, mixed, dy = map(self._rows, (binding.inputs[0], binding.saved["mixed"], binding.dy))
        rows, heads, weights, d_split, d_scores = (self._scratch(n, samples) for n in self._sizes)
        split, d_split = self._parts(binding.saved["projected"].tensor), self._parts(d_split)
        d_mixed, rows = rows.reshape(-1)[: dy.size].reshape(dy.shape), rows.reshape(len(x), -1)
        queries = groups * self._tokens
        actions = [
            *self._projection_gradients(binding, "out_proj", mixed, dy),
            tools.product(dy, own["out_proj_weight"], d_mixed, 1, "b"),
            launch("split_heads", dy.size, d_mixed, None, heads, 1, samples),
            *self._weigh(split, binding),
            tools.product(weights, heads, d_split[2], groups, "a"),
            tools.product(heads, split[2], d_scores, groups, "b"),
            launch("score_gradient", queries * WARP, weights, d_scores, queries),
            tools.product(d_scores, split[1], d_split[0], groups),
            tools.product(d_scores, split[0], d_split[1], groups, "a"),
            launch("join_heads", rows.size, d_split, rows, 3, samples),
            *self._projection_gradients(binding, "in_proj", x, rows),
        ]
        if dx := binding.dx[0]:
            into = self._rows(dx.matrix)
            actions.append(tools.product(rows, own["in_proj_weight"], into, 1, "b", dx.add))
        return actions

    def _weigh(self, split: Array, binding: Binding) -> list[Action]:
        samples = binding.y.columns
        lengths = binding.inputs[1].tensor if binding.inputs[1:] else None
        launch, groups = self._tools.compile(self._code), samples * self._op.heads
        weights, queries = self._scratch("weights", samples), groups * self._tokens
        return [
            self._tools.product(split[0], split[1], weights, groups, "b"),
            launch("attention_weights", queries * WARP, weights, lengths, queries, samples),
        ]

    def _projection_gradients(
        self, binding: Binding, name: str, x: Array, dy: Array
    ) -> list[Action]:
        tools, gradients = self._tools, binding.parameters.gradients_of(self.nodes[0])
        if not gradients:
            return []
        actions = [tools.product(x, dy, gradients[f"{name}_weight"].tensor, 1, "a")]
        if self._op.need_bias:
            width, threads = dy.shape[1], summing_threads(dy.size, dy.shape[1])
            launch, parts = (
                tools.compile(IDENTITY.code(width)),
                tools.scratch("parts", threads, np.float64),
            )
            values = (dy, None, dy, dy, None, False, parts, threads, dy.size)
            actions.append(launch("activate_backward", threads, *values))
            actions.append(tools.sum_parts(parts, width, None, gradients[f"{name}_bias"]))
        return actions

    def _own(self, binding: Binding) -> dict[str, Array]:
        return {key: each.tensor for key, each in binding.parameters.of(self.nodes[0]).items()}

    def _scratch(self, name: str, samples: int) -> Array:
        return self._tools.scratch(name, samples * self._sizes[name]).reshape(self._tokens, -1)

    def _rows(self, matrix: Matrix) -> Array:
        return matrix.tensor.reshape(-1, self._width)

    def _parts(self, values: Array) -> Array:
        """A view as (query, key or value; token; sample and channel)."""
        return values.reshape(3, self._tokens, -1)
