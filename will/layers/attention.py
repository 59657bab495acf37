import math
from collections.abc import Mapping

import numpy as np

from will.base.arrays import Array
from will.base.shape import Shape
from will.config.option import option
from will.errors import OptionError
from will.layers.base import Quantisable, Weighted
from will.ops import int8
from will.ops.base import Parameter, Saved, Tensors
from will.ops.onnx import OnnxContext, onnx_converter
from will.ops.registry import register
from will.ops.steps import real_steps, real_steps_in_onnx

MASKED = -1e30
"""A masked key's score. It is finite, so that a query with no key at all takes their mean."""


class MultiHead(Weighted):
    """What self-attention and cross-attention share."""

    heads: int = option(1, "How many heads there are.", minimum=1)
    head_dim: int | None = option(
        None, "Channels of each head; by default the heads share the input's.", kind=int, minimum=1
    )
    scale_scores: bool = option(True, "Whether scores are divided by sqrt(channels of a head).")
    key_mask: bool = option(
        False, "Whether a last input, of one channel, is above 0 for each token that may be a key."
    )

    def require_inputs(self, *roles: str) -> None:
        """Checks the inputs against their roles, of which the last gives the keys."""
        wanted = [*roles, *["the mask"] * self.key_mask]
        if self.several_inputs and len(self.inputs) != len(wanted):
            raise OptionError(
                f"takes {len(wanted)} inputs, and has {len(self.inputs)}; name it in the next of "
                f"each, and list them in inputs in this order: {', '.join(wanted)}"
            )
        mask = self.inputs[len(roles) - 1]._replace(channels=1)
        if self.key_mask and self.inputs[-1] != mask:
            raise OptionError(
                f"its last input is the mask, so it must be {mask}, and is {self.inputs[-1]}; "
                "set the order with inputs",
                "key_mask",
            )
        if not self.head_dim and self.input.channels % self.heads:
            raise OptionError(
                f"heads = {self.heads} must divide the input's {self.input.channels} channels",
                "heads",
            )

    @property
    def head_size(self) -> int:
        return self.head_dim or self.input.channels // self.heads

    @property
    def inner(self) -> int:
        """The channels of all heads."""
        return self.heads * self.head_size

    @property
    def score_scale(self) -> float:
        return 1 / math.sqrt(self.head_size) if self.scale_scores else 1.0

    def parameters(self) -> dict[str, Parameter]:
        width, tensors = self.input.channels, {}
        for name, shape in (("in", (3 * self.inner, width)), ("out", (width, self.inner))):
            tensors[f"{name}_proj_weight"] = Parameter(shape)
            if self.need_bias:
                tensors[f"{name}_proj_bias"] = Parameter(shape[:1], "bias", 0.0)
        return tensors

    def project(self, t: Tensors, name: str, x: Array, some: slice = slice(None)) -> Array:
        y = int8.linear(rows(x), t.named[f"{name}_weight"].tensor[:, some], t.quantised)
        return y + t.named[f"{name}_bias"].tensor[:, some] if self.need_bias else y

    def by_head(self, tokens: Array, count: int) -> Array:
        """A view as (projection, sample, head, token, channel), for `count` tokens a sample."""
        split = tokens.reshape(
            -1, count, tokens.shape[-1] // self.inner, self.heads, self.head_size
        )
        return split.transpose(2, 0, 3, 1, 4)

    def softmax(self, t: Tensors, scores: Array) -> Array:
        scores = self._masked(t, scores, MASKED)
        weights = np.exp(scores - scores.max(axis=3, keepdims=True))
        return weights / weights.sum(axis=3, keepdims=True)

    def through_heads(self, t: Tensors, weights: Array, values: Array) -> tuple[Array, Array]:
        """The gradients of the scores and of the values."""
        d_joined = rows(t.dy.tensor) @ t.out_proj_weight.tensor.T
        (d_mixed,) = self.by_head(d_joined, self.input.pixels)
        d_weights = d_mixed @ values.swapaxes(2, 3)
        centred = d_weights - (d_weights * weights).sum(axis=3, keepdims=True)
        return self._masked(t, centred * weights, 0), weights.swapaxes(2, 3) @ d_mixed

    def mask_gradients(self, t: Tensors) -> list[Array]:
        return [np.zeros_like(t.inputs[-1].tensor)] if self.key_mask else []

    def _masked(self, t: Tensors, scores: Array, fill: float) -> Array:
        if not self.key_mask:
            return scores
        return np.where(t.inputs[-1].tensor.reshape(len(scores), 1, 1, -1) > 0, scores, fill)

    def heads_in_onnx(self, g: OnnxContext, projected: str, index: int, *order: int) -> str:
        some = g.add("Slice", projected, [index * self.inner], [(index + 1) * self.inner], [2])
        split = g.add.reshape(some, 0, self.heads, self.head_size)
        return g.add("Transpose", split, perm=[0, *order])

    def scores_in_onnx(self, g: OnnxContext, of_queries: str, of_keys: str) -> str:
        queries = self.heads_in_onnx(g, of_queries, 0, 2, 1, 3)
        keys = self.heads_in_onnx(g, of_keys, 1, 2, 3, 1)
        return g.add("Mul", g.add("MatMul", queries, keys), self.score_scale)

    def output_in_onnx(self, g: OnnxContext, scores: str, of_values: str) -> str:
        if self.key_mask:
            mask = g.add.reshape(g.inputs[-1], 1, 1, self.inputs[-1].size)
            scores = g.add("Where", g.add("Greater", mask, 0.0), scores, MASKED)
        values = self.heads_in_onnx(g, of_values, 2, 2, 1, 3)
        mixed = g.add("MatMul", g.add("Softmax", scores, axis=3), values)
        joined = g.add.reshape(g.add("Transpose", mixed, perm=[0, 2, 1, 3]), 0, self.inner)
        return g.from_tokens(g.linear(joined, "out_proj_weight", "out_proj_bias"))


@register("attention")
class Attention(MultiHead, Quantisable):
    """Multi-head self-attention with its input and output projections. Each pixel is a token."""

    relative_buckets: int = option(
        0, "Buckets of T5's learnt bias for a key's distance from its query; 0 is none.", minimum=0
    )
    relative_distance: int = option(128, "Keys from this far on share a bucket.", minimum=2)
    example = "heads = 2"

    def validate(self) -> None:
        self.several_inputs = self.key_mask
        if self.relative_buckets and not 0 < self.relative_buckets // 4 < self.relative_distance:
            raise OptionError(
                "relative_buckets must be at least 4, and less than 4 times relative_distance",
                "relative_buckets",
            )

    def idle_options(self) -> list[str]:
        return [] if self.relative_buckets else ["relative_distance"]

    def output_shape(self) -> Shape:
        self.require_inputs("the tokens")
        return self.input

    @property
    def is_plain(self) -> bool:
        """Whether the scores are the products of queries and keys alone."""
        return not (self.key_mask or self.relative_buckets)

    @property
    def projected(self) -> Shape:
        """Each token's query, key and value, one after another."""
        return self.input._replace(channels=3 * self.inner)

    @property
    def mixed(self) -> Shape:
        return self.input._replace(channels=self.inner)

    def parameters(self) -> dict[str, Parameter]:
        if not self.relative_buckets:
            return super().parameters()
        bias = Parameter((self.relative_buckets, self.heads), "scale", 0.0)
        return super().parameters() | {"position_bias": bias}

    def saved(self) -> dict[str, Saved]:
        """Scores are recomputed and not saved, since they grow with the square of the tokens."""
        return {"projected": Saved(self.projected), "mixed": Saved(self.mixed)}

    def flops(self) -> int:
        return self.mixed.size * (8 * self.input.channels + 4 * self.input.pixels)

    def buckets(self, ahead: Array) -> Array:
        """The bucket of each distance to a key. Near ones have one each; then they widen."""
        half, exact = self.relative_buckets // 2, self.relative_buckets // 4
        far = np.abs(ahead)
        share = np.log2(np.maximum(far, exact) / exact) / math.log2(self.relative_distance / exact)
        wide = np.minimum(exact + (share * (half - exact) + 1e-9).astype(np.int64), half - 1)
        return np.where(far < exact, far, wide) + half * (ahead > 0)

    def _bucket_grid(self, like: Array) -> Array:
        """The bucket of each (query, key)."""
        places = np.arange(self.input.pixels, like=like)
        return self.buckets(places - places[:, None])

    def forward(self, t: Tensors) -> Array:
        projected, mixed, count = t.projected.tensor, t.mixed.tensor, self.input.pixels
        projected[...] = self.project(t, "in_proj", t.x.tensor).reshape(projected.shape)
        queries, keys, values = self.by_head(projected, count)
        self.by_head(mixed, count)[0] = self._weights(t, queries, keys) @ values
        return self.project(t, "out_proj", mixed)

    def gradients(
        self, t: Tensors, of_inputs: bool, of_parameters: bool
    ) -> tuple[list[Array], Mapping[str, Array]]:
        dy, count = rows(t.dy.tensor), self.input.pixels
        queries, keys, values = self.by_head(t.projected.tensor, count)
        d_scores, d_values = self.through_heads(t, self._weights(t, queries, keys), values)
        d_projected = np.empty_like(rows(t.projected.tensor))
        parts = self.by_head(d_projected, count)
        parts[0] = d_scores @ keys * self.score_scale
        parts[1] = d_scores.swapaxes(2, 3) @ queries * self.score_scale
        parts[2] = d_values
        gradients = projection_gradients("in_proj", t.x.tensor, d_projected)
        gradients |= projection_gradients("out_proj", t.mixed.tensor, dy)
        if self.relative_buckets:
            chosen = self._bucket_grid(dy).reshape(-1, 1) == np.arange(
                self.relative_buckets, like=dy
            )
            gradients["position_bias"] = d_scores.sum(axis=0).reshape(self.heads, -1) @ chosen
        return [d_projected @ t.in_proj_weight.tensor.T, *self.mask_gradients(t)], gradients

    def _weights(self, t: Tensors, queries: Array, keys: Array) -> Array:
        """The attention weights. A second input is the mask, or the lengths."""
        scores = queries @ keys.swapaxes(2, 3) * self.score_scale
        if self.relative_buckets:
            scores += t.position_bias.tensor[:, self._bucket_grid(scores)]
        for lengths in t.inputs[1 + self.key_mask :]:
            real = real_steps(lengths.tensor, self.input.width).swapaxes(2, 3)
            scores = np.where(real, scores, -np.inf)
        return self.softmax(t, scores)

    @onnx_converter
    def to_onnx(self, g: OnnxContext) -> str:
        projected = g.linear(g.x_as_tokens(), "in_proj_weight", "in_proj_bias")
        scores = self.scores_in_onnx(g, projected, projected)
        if self.relative_buckets:
            table = g.tensors["position_bias"].T
            scores = g.add("Add", scores, g.add("Gather", table, self._bucket_grid(table), axis=1))
        if g.inputs[1 + self.key_mask :]:
            scores = g.add("Where", real_steps_in_onnx(g), scores, -math.inf)
        return self.output_in_onnx(g, scores, projected)


def projection_gradients(name: str, x: Array, dy: Array) -> dict[str, Array]:
    return {f"{name}_weight": rows(x).T @ dy, f"{name}_bias": dy.sum(axis=0, dtype=np.float64)}


def rows(tokens: Array) -> Array:
    return tokens.reshape(-1, tokens.shape[-1])
