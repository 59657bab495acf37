"""One time step of each recurrent cell, with PyTorch's equations and order of gates.

The operands are arrays in the reference, and vector registers in the compiled kernels.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

Values = Sequence[Any]


class Functions(NamedTuple):
    """What a cell needs beside arithmetic."""

    sigmoid: Callable[[Any], Any]
    tanh: Callable[[Any], Any]
    where: Callable[[Any, Any, Any], Any]


# This form of the sigmoid never overflows, but loses the digits of tiny results.
ON_ARRAYS = Functions(lambda x: 0.5 + 0.5 * np.tanh(0.5 * x), np.tanh, np.where)


@dataclass(frozen=True)
class Cell:
    """A cell. `fed` is W_ih x + b_ih, `looped` is W_hh h + b_hh, and a state begins with h."""

    gates: ClassVar[int] = 1
    states: ClassVar[int] = 1
    kept: ClassVar[int] = 1
    """How many values `forward` leaves for `backward`."""
    adds_products: ClassVar[bool] = True
    """Whether h acts only through fed + looped, so that those two have the same gradient."""

    def forward(
        self, f: Functions, fed: Values, looped: Values, state: Values
    ) -> tuple[Values, Values]:
        """The next state, and what is kept."""
        raise NotImplementedError

    def backward(
        self, f: Functions, kept: Values, state: Values, d_next: Values
    ) -> tuple[Values, Values, Values]:
        """The gradients of fed, looped and the state. That of h lacks its path through looped."""
        raise NotImplementedError


class Tanh(Cell):
    def forward(
        self, f: Functions, fed: Values, looped: Values, state: Values
    ) -> tuple[Values, Values]:
        h = [f.tanh(fed[0] + looped[0])]
        return h, h

    def backward(
        self, f: Functions, kept: Values, state: Values, d_next: Values
    ) -> tuple[Values, Values, Values]:
        total = [d_next[0] * (1 - kept[0] * kept[0])]
        return total, total, [0]


class Relu(Cell):
    def forward(
        self, f: Functions, fed: Values, looped: Values, state: Values
    ) -> tuple[Values, Values]:
        total = fed[0] + looped[0]
        h = [f.where(total < 0, 0, total)]
        return h, h

    def backward(
        self, f: Functions, kept: Values, state: Values, d_next: Values
    ) -> tuple[Values, Values, Values]:
        total = [f.where(kept[0] > 0, d_next[0], 0)]
        return total, total, [0]


class Lstm(Cell):
    gates, states, kept = 4, 2, 4

    def forward(
        self, f: Functions, fed: Values, looped: Values, state: Values
    ) -> tuple[Values, Values]:
        squashes = (f.sigmoid, f.sigmoid, f.tanh, f.sigmoid)
        gates = [squash(a + b) for squash, a, b in zip(squashes, fed, looped, strict=True)]
        i, forget, g, o = gates
        c = forget * state[1] + i * g
        return [o * f.tanh(c), c], gates

    def backward(
        self, f: Functions, kept: Values, state: Values, d_next: Values
    ) -> tuple[Values, Values, Values]:
        (i, forget, g, o), c, (dh, dc) = kept, state[1], d_next
        shown = f.tanh(forget * c + i * g)
        dc = dc + dh * o * (1 - shown * shown)
        of_c = [dc * g * i * (1 - i), dc * c * forget * (1 - forget), dc * i * (1 - g * g)]
        total = [*of_c, dh * shown * o * (1 - o)]
        return total, total, [0, dc * forget]


class Gru(Cell):
    gates, kept, adds_products = 3, 4, False

    def forward(
        self, f: Functions, fed: Values, looped: Values, state: Values
    ) -> tuple[Values, Values]:
        r, z = f.sigmoid(fed[0] + looped[0]), f.sigmoid(fed[1] + looped[1])
        n = f.tanh(fed[2] + r * looped[2])
        return [n + z * (state[0] - n)], [r, z, n, looped[2]]

    def backward(
        self, f: Functions, kept: Values, state: Values, d_next: Values
    ) -> tuple[Values, Values, Values]:
        (r, z, n, looped_n), (h,), (dh,) = kept, state, d_next
        dn = dh * (1 - z) * (1 - n * n)
        dr, dz = dn * looped_n * r * (1 - r), dh * (h - n) * z * (1 - z)
        return [dr, dz, dn], [dr, dz, dn * r], [dh * z]


CELLS = {"relu": Relu(), "tanh": Tanh(), "lstm": Lstm(), "gru": Gru()}
