from collections.abc import Mapping

import numpy as np

from will.base.arrays import Array
from will.base.shape import Shape
from will.errors import OptionError
from will.layers.attention import MultiHead, projection_gradients, rows
from will.ops.base import Tensors
from will.ops.onnx import OnnxContext, onnx_converter
from will.ops.registry import register


@register("cross_attention")
class CrossAttention(MultiHead):
    """Multi-head attention from the tokens of its first input to those of its second."""

    several_inputs = True

    def output_shape(self) -> Shape:
        self.require_inputs("the queries", "the tokens that they attend to")
        if self.inputs[1].channels != self.input.channels:
            raise OptionError(
                f"its first two inputs have {self.input.channels} and {self.inputs[1].channels} "
                "channels; make them equal with a conv, or set the order with inputs"
            )
        return self.input

    def flops(self) -> int:
        queries, keys = self.input.pixels, self.inputs[1].pixels
        return 4 * self.inner * (self.input.channels * (queries + keys) + queries * keys)

    def forward(self, t: Tensors) -> Array:
        queries = self._queries(t)
        if self.input.pixels < min(self.head_size, self.inputs[1].pixels):
            mixed = self._for_few(t, queries)
        else:
            keys, values = self._keys_and_values(t)
            mixed = self.softmax(t, queries @ keys.swapaxes(2, 3)) @ values
        return self.project(t, "out_proj", _joined(mixed))

    def _for_few(self, t: Tensors, queries: Array) -> Array:
        """Attention for few queries. It is cheaper to project those than the keys and values."""
        samples, heads, count, size = queries.shape
        tokens = t.inputs[1].tensor.reshape(samples, -1, self.input.channels)
        _, to_keys, to_values = t.in_proj_weight.tensor.reshape(-1, 3, heads, size).swapaxes(0, 1)

        def through(x: Array, weight: Array) -> Array:
            y = x.swapaxes(0, 1).reshape(heads, samples * count, -1) @ weight
            return y.reshape(heads, samples, count, -1).swapaxes(0, 1)

        def times(x: Array, matrices: Array) -> Array:
            y = x.reshape(samples, heads * count, -1) @ matrices
            return y.reshape(samples, heads, count, -1)

        # The keys' bias adds the same to all of a query's scores, so it changes nothing.
        scores = times(through(queries, to_keys.transpose(1, 2, 0)), tokens.swapaxes(1, 2))
        mixed = through(times(self.softmax(t, scores), tokens), to_values.swapaxes(0, 1))
        if self.need_bias:
            mixed = mixed + t.in_proj_bias.tensor.reshape(3, heads, 1, size)[2]
        return mixed

    def gradients(
        self, t: Tensors, of_inputs: bool, of_parameters: bool
    ) -> tuple[list[Array], Mapping[str, Array]]:
        dy, queries, (keys, values) = rows(t.dy.tensor), self._queries(t), self._keys_and_values(t)
        weights = self.softmax(t, queries @ keys.swapaxes(2, 3))
        d_scores, d_values = self.through_heads(t, weights, values)
        d_queries = _joined(d_scores @ keys * self.score_scale)
        pair = d_scores.swapaxes(2, 3) @ queries, d_values
        d_pair = np.concatenate([_joined(each) for each in pair], axis=1)
        first = projection_gradients("in_proj", t.x.tensor, d_queries)
        second = projection_gradients("in_proj", t.inputs[1].tensor, d_pair)
        gradients = {key: np.concatenate([first[key], second[key]], axis=-1) for key in first}
        gradients |= projection_gradients("out_proj", _joined(weights @ values), dy)
        weight = t.in_proj_weight.tensor.T
        dx = [d_queries @ weight[: self.inner], d_pair @ weight[self.inner :]]
        return [*dx, *self.mask_gradients(t)], gradients

    def _queries(self, t: Tensors) -> Array:
        """The projected queries, scaled and split by head."""
        projected = self.project(t, "in_proj", t.x.tensor, slice(self.inner))
        return self.by_head(projected * self.score_scale, self.input.pixels)[0]

    def _keys_and_values(self, t: Tensors) -> Array:
        projected = self.project(t, "in_proj", t.inputs[1].tensor, slice(self.inner, None))
        return self.by_head(projected, self.inputs[1].pixels)

    @onnx_converter
    def to_onnx(self, g: OnnxContext) -> str:
        own, other = (
            g.linear(g.x_as_tokens(at), "in_proj_weight", "in_proj_bias") for at in (0, 1)
        )
        return self.output_in_onnx(g, self.scores_in_onnx(g, own, other), other)


def _joined(heads: Array) -> Array:
    """Joins (sample, head, token, channel) into a row for each token."""
    return heads.swapaxes(1, 2).reshape(-1, heads.shape[1] * heads.shape[3])
