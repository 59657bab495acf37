"""Stacked recurrent cells that run in one direction or both, with PyTorch's tensors."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from will.base.arrays import Array
from will.ops.base import Parameter
from will.ops.cells import CELLS, ON_ARRAYS, Cell, Values
from will.ops.onnx import Graph

TENSORS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
# The operator, where each of its gates stands in PyTorch's order, and its attributes.
_ONNX_CELLS: dict[str, tuple[str, list[int], dict[str, Any]]] = {
    "relu": ("RNN", [0], {}),
    "tanh": ("RNN", [0], {}),
    "lstm": ("LSTM", [0, 3, 1, 2], {}),
    "gru": ("GRU", [1, 0, 2], {"linear_before_reset": 1}),
}


class Sweep(NamedTuple):
    """One level of the stack, in one direction."""

    level: int
    reverse: bool

    def name(self, tensor: str) -> str:
        return f"{tensor}_l{self.level}{'_reverse' * self.reverse}"

    def ordered(self, sequences: Array) -> Array:
        """A (sample, step, feature) array as (step, sample, feature), in the sweep's order."""
        return sequences.swapaxes(0, 1)[:: -1 if self.reverse else 1]


class _Step(NamedTuple):
    before: Values
    kept: Values
    real: Array | None
    """Which samples have this step, as a column."""


@dataclass(frozen=True)
class Recurrence:
    """Stacked cells on (sample, step, feature) arrays. Past a sample's length, its state is 0."""

    kind: str
    steps: int
    inputs: tuple[int, ...]
    units: tuple[int, ...]
    """The axes of the input's features and of the state, as files order them; inside, reversed."""
    levels: int
    directions: int
    has_bias: bool = True
    skips_input: bool = False
    """Whether the first level adds its input to each gate, with no weight_ih."""
    adds_directions: bool = False
    """Whether the last level's directions are added, and not set side by side."""

    @property
    def cell(self) -> Cell:
        return CELLS[self.kind]

    @property
    def hidden(self) -> int:
        return math.prod(self.units)

    def features(self, level: int) -> int:
        return self.directions * self.hidden if level else math.prod(self.inputs)

    def sweeps(self, level: int | None = None) -> list[Sweep]:
        levels = range(self.levels) if level is None else [level]
        return [
            Sweep(each, reverse) for each in levels for reverse in (False, True)[: self.directions]
        ]

    def part(self, sweep: Sweep, both: Array) -> Array:
        """The sweep's features of its level's output, or of that output's gradient."""
        return both[..., -self.hidden :] if sweep.reverse else both[..., : self.hidden]

    def parameters(self) -> dict[str, Parameter]:
        def tensor(*operands: tuple[int, ...], role: str = "weight") -> Parameter:
            """Declares a tensor. Each operand has a count of parts, then a part's axes."""
            split, order = list[int](), list[int]()
            for axes in operands:
                order[:0] = [len(split), *range(len(split) + len(axes) - 1, len(split), -1)]
                split += axes
            shape, start = tuple(map(math.prod, operands)), 0.0 if role == "bias" else None
            return Parameter(shape, role, start, tuple(split), tuple(order))

        gates, tensors = (self.cell.gates, *self.units), {}
        for sweep in self.sweeps():
            if sweep.level or not self.skips_input:
                reads = (self.directions, *self.units) if sweep.level else (1, *self.inputs)
                tensors[sweep.name("weight_ih")] = tensor(gates, reads)
            tensors[sweep.name("weight_hh")] = tensor(gates, (1, *self.units))
            for name in TENSORS[2:] if self.has_bias else ():
                tensors[sweep.name(name)] = tensor(gates, role="bias")
        return tensors

    def flops(self) -> int:
        return 2 * self.steps * sum(each.size for each in self.parameters().values())

    def forward(self, tensors: Mapping[str, Array], x: Array, lengths: Array | None) -> Array:
        for level in range(self.levels):
            x, _ = self._level(level, tensors, x, lengths)
        if self.adds_directions:
            return x.reshape(len(x), self.steps, -1, self.hidden).sum(axis=2)
        return x

    def gradients(
        self, tensors: Mapping[str, Array], x: Array, lengths: Array | None, dy: Array
    ) -> tuple[Array, dict[str, Array]]:
        """The gradients of the input and of the tensors. It runs the steps again."""
        runs, found = [], dict[str, Array]()
        for level in range(self.levels):
            y, histories = self._level(level, tensors, x, lengths)
            runs.append((level, x, histories))
            x = y
        for level, x, histories in reversed(runs):
            dx = np.zeros_like(x)
            for sweep, history in zip(self.sweeps(level), histories, strict=True):
                d_states = sweep.ordered(self.part(sweep, dy))
                d_fed, d_looped = self._back(history, d_states, tensors[sweep.name("weight_hh")])
                h = np.stack([step.before[0] for step in history])
                for side, read, gradient in (("ih", sweep.ordered(x), d_fed), ("hh", h, d_looped)):
                    product = np.tensordot(read, gradient, axes=((0, 1), (0, 1)))
                    found[sweep.name(f"weight_{side}")] = product
                    found[sweep.name(f"bias_{side}")] = gradient.sum(axis=(0, 1))
                sweep.ordered(dx)[...] += d_fed @ self._weight_ih(sweep, tensors).T
            dy = dx
        return dy, found

    def _weight_ih(self, sweep: Sweep, tensors: Mapping[str, Array]) -> Array:
        if (weight := tensors.get(sweep.name("weight_ih"))) is not None:
            return weight
        like = tensors[sweep.name("weight_hh")]
        units = np.arange(like.shape[1], like=like) % self.hidden
        return (units[: self.hidden, None] == units).astype(like.dtype)

    def _level(
        self, level: int, tensors: Mapping[str, Array], x: Array, lengths: Array | None
    ) -> tuple[Array, list[list[_Step]]]:
        y = np.empty_like(x, shape=(len(x), self.steps, self.directions * self.hidden))
        histories = list[list[_Step]]()
        for sweep in self.sweeps(level):
            bias_ih, bias_hh = (tensors.get(sweep.name(name), 0) for name in TENSORS[2:])
            fed = sweep.ordered(x @ self._weight_ih(sweep, tensors) + bias_ih)
            states = sweep.ordered(self.part(sweep, y))
            state: Values = [np.zeros_like(states[0])] * self.cell.states
            histories.append([])
            for at, time in enumerate(range(self.steps)[:: -1 if sweep.reverse else 1]):
                looped = state[0] @ tensors[sweep.name("weight_hh")] + bias_hh
                gates = (np.split(each, self.cell.gates, axis=1) for each in (fed[at], looped))
                new, kept = self.cell.forward(ON_ARRAYS, next(gates), next(gates), state)
                real = None if lengths is None else time < lengths.reshape(-1, 1)
                histories[-1].append(_Step(state, kept, real))
                state = _masked(new, real)
                states[at] = state[0]
        return y, histories

    def _back(self, history: list[_Step], dy: Array, weight_hh: Array) -> tuple[Array, Array]:
        d_state: Values = [np.zeros_like(dy[0])] * self.cell.states
        d_fed, d_looped = [], []
        for at, (before, kept, real) in reversed(list(enumerate(history))):
            d_next = _masked([d_state[0] + dy[at], *d_state[1:]], real)
            of_fed, of_looped, d_state = self.cell.backward(ON_ARRAYS, kept, before, d_next)
            d_fed.append(np.concatenate(of_fed, axis=1))
            d_looped.append(np.concatenate(of_looped, axis=1))
            d_state = [d_state[0] + d_looped[-1] @ weight_hh.T, *d_state[1:]]
        return np.stack(d_fed[::-1]), np.stack(d_looped[::-1])

    def to_onnx(self, add: Graph, stored: Mapping[str, Array], x: str, lengths: str = "") -> str:
        """Adds the nodes. x and the result are (step, sample, feature), as files order features."""
        operator, gates, attributes = _ONNX_CELLS[self.kind]
        if operator == "RNN":
            attributes = {"activations": [self.kind.capitalize()] * self.directions}
        attributes = attributes | {"direction": ("forward", "bidirectional")[self.directions - 1]}
        identities = np.tile(np.eye(self.hidden), (len(gates), 1)) if self.skips_input else None

        def regrouped(level: int, name: str) -> Array:
            both = np.stack(
                [stored.get(each.name(name), identities) for each in self.sweeps(level)]
            )
            return both.reshape(len(both), len(gates), -1)[:, gates].reshape(both.shape)

        for level in range(self.levels):
            weights = [regrouped(level, name) for name in TENSORS[: 4 if self.has_bias else 2]]
            biases = np.hstack(weights[2:]) if self.has_bias else ""
            operands = (x, *weights[:2], biases, lengths)
            states = add(operator, *operands, hidden_size=self.hidden, **attributes)
            x = add.reshape(add("Transpose", states, perm=[0, 2, 1, 3]), 0, self.features(1))
        return add("ReduceSum", states, [1], keepdims=0) if self.adds_directions else x


def _masked(values: Values, real: Array | None) -> Sequence[Array]:
    return values if real is None else [np.where(real, each, 0) for each in values]
