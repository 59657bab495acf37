import math
from collections.abc import Mapping

import numpy as np

from will.base.arrays import Array
from will.base.shape import Shape
from will.config.option import option
from will.errors import OptionError
from will.layers.base import Quantisable
from will.ops import int8
from will.ops.base import Parameter, Saved, Tensors
from will.ops.onnx import OnnxContext, onnx_converter
from will.ops.registry import register
from will.ops.steps import real_steps, real_steps_in_onnx


@register("attention")
class Attention(Quantisable):
    """Multi-head self-attention with its input and output projections. Each pixel is a token."""

    heads: int = option(1, "How many heads share the channels.", minimum=1)
    example = "heads = 2"

    def output_shape(self) -> Shape:
        if self.input.channels % self.heads:
            raise OptionError(
                f"heads = {self.heads} must divide the input's {self.input.channels} channels",
                "heads",
            )
        return self.input

    @property
    def head_size(self) -> int:
        return self.input.channels // self.heads

    @property
    def score_scale(self) -> float:
        return 1 / math.sqrt(self.head_size)

    @property
    def projected(self) -> Shape:
        """Each token's query, key and value, one after another."""
        return self.input._replace(channels=3 * self.input.channels)

    def parameters(self) -> dict[str, Parameter]:
        width, tensors = self.input.channels, {}
        for name, outputs in (("in_proj", 3 * width), ("out_proj", width)):
            tensors[f"{name}_weight"] = Parameter((outputs, width))
            if self.need_bias:
                tensors[f"{name}_bias"] = Parameter((outputs,), "bias", 0.0)
        return tensors

    def saved(self) -> dict[str, Saved]:
        """The scores are worked out again: they grow with the square of the tokens."""
        return {"projected": Saved(self.projected), "mixed": Saved(self.input)}

    def flops(self) -> int:
        return self.input.size * (8 * self.input.channels + 4 * self.input.pixels)

    def forward(self, t: Tensors) -> Array:
        projected, mixed = t.projected.tensor, t.mixed.tensor
        projected[...] = self._project(t, "in_proj", t.x.tensor).reshape(projected.shape)
        queries, keys, values = self._by_head(projected)
        self._by_head(mixed)[0] = self._weights(t, queries, keys) @ values
        return self._project(t, "out_proj", mixed)

    def gradients(
        self, t: Tensors, of_inputs: bool, of_parameters: bool
    ) -> tuple[Array, Mapping[str, Array]]:
        dy = _rows(t.dy.tensor)
        queries, keys, values = self._by_head(t.projected.tensor)
        weights = self._weights(t, queries, keys)
        (d_mixed,) = self._by_head(dy @ t.out_proj_weight.tensor.T)
        d_weights = d_mixed @ values.swapaxes(2, 3)
        d_weights -= (d_weights * weights).sum(axis=3, keepdims=True)
        d_scores = d_weights * weights * self.score_scale
        d_projected = np.empty_like(_rows(t.projected.tensor))
        parts = self._by_head(d_projected)
        parts[0] = d_scores @ keys
        parts[1] = d_scores.swapaxes(2, 3) @ queries
        parts[2] = weights.swapaxes(2, 3) @ d_mixed
        gradients = {}
        for name, x, gradient in (("in_proj", t.x, d_projected), ("out_proj", t.mixed, dy)):
            gradients[f"{name}_weight"] = _rows(x.tensor).T @ gradient
            gradients[f"{name}_bias"] = gradient.sum(axis=0, dtype=np.float64)
        return d_projected @ t.in_proj_weight.tensor.T, gradients

    def _project(self, t: Tensors, name: str, x: Array) -> Array:
        y = int8.linear(_rows(x), t.named[f"{name}_weight"].tensor, t.quantised)
        return y + t.named[f"{name}_bias"].tensor if self.need_bias else y

    def _by_head(self, tokens: Array) -> Array:
        """A view as (query, key and value or just one, sample, head, token, channel)."""
        parts = tokens.shape[-1] // self.input.channels
        split = tokens.reshape(-1, self.input.pixels, parts, self.heads, self.head_size)
        return split.transpose(2, 0, 3, 1, 4)

    def _weights(self, t: Tensors, queries: Array, keys: Array) -> Array:
        """How much each query takes of each token's value. A second input holds the lengths."""
        scores = queries @ keys.swapaxes(2, 3) * self.score_scale
        for lengths in t.inputs[1:]:
            real = real_steps(lengths.tensor, self.input.width).swapaxes(2, 3)
            scores = np.where(real, scores, -np.inf)
        weights = np.exp(scores - scores.max(axis=3, keepdims=True))
        return weights / weights.sum(axis=3, keepdims=True)

    @onnx_converter
    def to_onnx(self, g: OnnxContext) -> str:
        def project(x: str, name: str) -> str:
            return g.linear(x, f"{name}_weight", f"{name}_bias")

        def part(index: int, *order: int) -> str:
            width = self.input.channels
            some = g.add("Slice", projected, [index * width], [(index + 1) * width], [2])
            split = g.add.reshape(some, 0, self.heads, self.head_size)
            return g.add("Transpose", split, perm=[0, *order])

        projected = project(g.x_as_tokens(), "in_proj")
        scores = g.add("Mul", g.add("MatMul", part(0, 2, 1, 3), part(1, 2, 3, 1)), self.score_scale)
        if g.inputs[1:]:
            scores = g.add("Where", real_steps_in_onnx(g), scores, -math.inf)
        mixed = g.add("MatMul", g.add("Softmax", scores, axis=3), part(2, 2, 1, 3))
        joined = g.add.reshape(g.add("Transpose", mixed, perm=[0, 2, 1, 3]), 0, self.input.channels)
        return g.from_tokens(project(joined, "out_proj"))


def _rows(tokens: Array) -> Array:
    return tokens.reshape(-1, tokens.shape[-1])
