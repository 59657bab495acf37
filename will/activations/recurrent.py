"""Recurrent nets over the rows of an image, with PyTorch's equations and tensor names."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from will.activations.base import Activation
from will.base.arrays import Array
from will.config.option import option
from will.ops.base import Parameter, Tensors
from will.ops.onnx import OnnxContext, onnx_converter
from will.ops.registry import register

Back = Callable[[Array, Array], tuple[Array, Array, Any, Any]]
Cell = Callable[[Array, Array, Array, Array], tuple[Array, Array, Back]]
"""One time step, from (W_ih x + b_ih, W_hh h + b_hh, h, c) to the next h and c.

Its `Back` turns the gradients of those two into the gradients of its four arguments.
"""


def _gate(x: Array) -> Array:
    """The sigmoid, in a form that is cheaper but loses the digits of tiny results."""
    return 0.5 + 0.5 * np.tanh(0.5 * x)


def _relu(fed: Array, looped: Array, h: Array, c: Array) -> tuple[Array, Array, Back]:
    new = np.maximum(fed + looped, 0)
    return new, c, lambda dh, dc: (total := dh * (new > 0), total, 0, dc)


def _tanh(fed: Array, looped: Array, h: Array, c: Array) -> tuple[Array, Array, Back]:
    new = np.tanh(fed + looped)
    return new, c, lambda dh, dc: (total := dh * (1 - new * new), total, 0, dc)


def _lstm(fed: Array, looped: Array, h: Array, c: Array) -> tuple[Array, Array, Back]:
    i, f, g, o = np.split(fed + looped, 4)
    i, f, g, o = _gate(i), _gate(f), np.tanh(g), _gate(o)
    new_c = f * c + i * g
    shown = np.tanh(new_c)

    def back(dh: Array, dc: Array) -> tuple[Array, Array, Any, Any]:
        dc = dc + dh * o * (1 - shown * shown)
        of_c = [dc * g * i * (1 - i), dc * c * f * (1 - f), dc * i * (1 - g * g)]
        total = np.concatenate([*of_c, dh * shown * o * (1 - o)])
        return total, total, 0, dc * f

    return o * shown, new_c, back


def _gru(fed: Array, looped: Array, h: Array, c: Array) -> tuple[Array, Array, Back]:
    (fed_r, fed_z, fed_n), (looped_r, looped_z, looped_n) = np.split(fed, 3), np.split(looped, 3)
    r, z = _gate(fed_r + looped_r), _gate(fed_z + looped_z)
    n = np.tanh(fed_n + r * looped_n)

    def back(dh: Array, dc: Array) -> tuple[Array, Array, Any, Any]:
        dn = dh * (1 - z) * (1 - n * n)
        dr, dz = dn * looped_n * r * (1 - r), dh * (h - n) * z * (1 - z)
        return np.concatenate([dr, dz, dn]), np.concatenate([dr, dz, dn * r]), dh * z, dc

    return n + z * (h - n), c, back


_CELLS: dict[str, tuple[Cell, int]] = {
    "relu": (_relu, 1),
    "tanh": (_tanh, 1),
    "lstm": (_lstm, 4),
    "gru": (_gru, 3),
}
# The operator, where each of its gates stands in PyTorch's order, and its attributes.
_ONNX_CELLS: dict[str, tuple[str, list[int], dict[str, Any]]] = {
    "relu": ("RNN", [0], {"activations": ["Relu"]}),
    "tanh": ("RNN", [0], {"activations": ["Tanh"]}),
    "lstm": ("LSTM", [0, 3, 1, 2], {}),
    "gru": ("GRU", [1, 0, 2], {"linear_before_reset": 1}),
}
_TENSORS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")


@register("recurrent")
class Recurrent(Activation):
    """Each row of the image is a time step, and is replaced by the hidden state after that step.

    A row is flattened channel by channel. The state starts at 0 for each sample.
    """

    rnn_type: str = option("relu", "The cell.", choices=list(_CELLS))
    rnn_num_layers: int = option(2, "The number of stacked RNN layers.", minimum=1, maximum=100)
    reads_output = False  # the backward pass runs the steps again

    @property
    def hidden(self) -> int:
        return self.input.width * self.input.channels

    @property
    def gates(self) -> int:
        return _CELLS[self.rnn_type][1]

    def parameters(self) -> dict[str, Parameter]:
        weight = Parameter((self.gates * self.hidden, self.hidden))
        bias = Parameter((self.gates * self.hidden,), "bias", 0.0)
        return {
            name: weight if name.startswith("weight") else bias
            for level in range(self.rnn_num_layers)
            for name in _names(level)
        }

    def flops(self) -> int:
        return 4 * self.gates * self.hidden * self.input.size * self.rnn_num_layers

    def forward(self, t: Tensors) -> Array:
        sequence = self._to_sequence(t.x.tensor)
        for level in range(self.rnn_num_layers):
            sequence = self._run(t, level, sequence)[0][1:]
        return self._to_images(sequence)

    def gradients(
        self, t: Tensors, of_inputs: bool, of_parameters: bool
    ) -> tuple[Array, Mapping[str, Array]]:
        sequence, runs = self._to_sequence(t.x.tensor), []
        for level in range(self.rnn_num_layers):
            states, backs = self._run(t, level, sequence)
            runs.append((sequence, states[:-1], backs))
            sequence = states[1:]
        dy = self._to_sequence(t.dy.tensor)
        of_weights: dict[str, Array] = {}
        for level, (x, h, backs) in reversed(list(enumerate(runs))):
            weight_ih, weight_hh = (t.named[name].array for name in _names(level)[:2])
            d_fed, d_looped = self._run_back(dy, backs, weight_hh)
            products = [_summed_products(x, d_fed), _summed_products(h, d_looped)]
            sums = [d_fed.sum(axis=(0, 2)), d_looped.sum(axis=(0, 2))]
            of_weights |= dict(zip(_names(level), products + sums, strict=True))
            dy = weight_ih.T @ d_fed
        return self._to_images(dy), of_weights

    def _run(self, t: Tensors, level: int, sequence: Array) -> tuple[Array, list[Back]]:
        """The hidden state before the first step and after each one."""
        weight_ih, weight_hh, bias_ih, bias_hh = (t.named[name].array for name in _names(level))
        cell, c = _CELLS[self.rnn_type][0], np.zeros_like(sequence[0])
        states, backs = [c], []
        for fed in weight_ih @ sequence + bias_ih:
            h, c, back = cell(fed, weight_hh @ states[-1] + bias_hh, states[-1], c)
            states.append(h)
            backs.append(back)
        return np.stack(states), backs

    def _run_back(self, dy: Array, backs: list[Back], weight_hh: Array) -> tuple[Array, Array]:
        dh = dc = np.zeros_like(dy[0])
        d_fed, d_looped = [], []
        for step in reversed(range(len(backs))):
            of_fed, of_looped, dh, dc = backs[step](dh + dy[step], dc)
            dh = dh + weight_hh.T @ of_looped
            d_fed.append(of_fed)
            d_looped.append(of_looped)
        return np.stack(d_fed[::-1]), np.stack(d_looped[::-1])

    def _to_sequence(self, images: Array) -> Array:
        """(N, H, W, C) as (time, feature, sample)."""
        return images.transpose(1, 3, 2, 0).copy().reshape(self.input.height, self.hidden, -1)

    def _to_images(self, sequence: Array) -> Array:
        width, height, channels = self.input
        return sequence.reshape(height, channels, width, -1).transpose(3, 0, 2, 1)

    @onnx_converter
    def to_onnx(self, g: OnnxContext) -> str:
        add, (width, _, channels) = g.add, self.input
        operator, gates, attributes = _ONNX_CELLS[self.rnn_type]

        def regrouped(name: str) -> Array:
            stored = g.tensors[name]
            return stored.reshape(len(gates), -1)[gates].reshape(1, *stored.shape)

        by_time = add("Transpose", g.x_as_image(), perm=[2, 0, 1, 3])
        sequence = add.reshape(by_time, 0, self.hidden)
        for level in range(self.rnn_num_layers):
            weight_ih, weight_hh, *biases = map(regrouped, _names(level))
            operands = (sequence, weight_ih, weight_hh, np.hstack(biases))
            states = add(operator, *operands, hidden_size=self.hidden, **attributes)
            sequence = add("Squeeze", states, [1])
        y = add("Transpose", add.reshape(sequence, 0, channels, width), perm=[1, 2, 0, 3])
        return g.from_image(y)


def _names(level: int) -> list[str]:
    return [f"{tensor}_l{level}" for tensor in _TENSORS]


def _summed_products(inputs: Array, gradients: Array) -> Array:
    """A weight's gradient over all times and samples, as (in, out)."""
    return np.tensordot(inputs, gradients, axes=((0, 2), (0, 2)))
