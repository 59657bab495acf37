"""What every op declares, and what it is handed when it runs. Ops own no arrays."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from will.base.arrays import Array
from will.base.shape import Shape
from will.matrix import Matrix
from will.ops.registry import Choice


@dataclass(frozen=True)
class Parameter:
    """A tensor that an op keeps between steps. Files hold it with `shape`, as PyTorch would.

    Inside a net it is a Matrix with `shape[0]` rows. `split` refines the axes of `shape`, and
    `order` lists those finer axes as they lie in memory, slowest first; by default the first axis
    is fastest, so that a (out, in) weight is the column-major out x in matrix.
    """

    shape: tuple[int, ...]
    role: str = "weight"
    """weight (decays), bias (has its own rate), scale (neither), or state (not trained)."""
    start: float | tuple[float, ...] | None = None
    """The initial values; with None they come from the layer's initialiser."""
    split: tuple[int, ...] = ()
    order: tuple[int, ...] = ()

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def trainable(self) -> bool:
        return self.role != "state"

    def from_stored(self, stored: Array) -> Array:
        split, order = self._arrangement()
        return stored.reshape(split).transpose(order).reshape(-1, self.shape[0])

    def to_stored(self, values: Array) -> Array:
        return self.as_stored(values).copy()

    def as_stored(self, values: Array) -> Array:
        """The values as a file holds them: a view, where the order allows one."""
        split, order = self._arrangement()
        arranged = values.reshape([split[axis] for axis in order])
        return arranged.transpose(np.argsort(order).tolist()).reshape(self.shape)

    def _arrangement(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        split = self.split or self.shape
        return split, self.order or (*range(1, len(split)), 0)


@dataclass(frozen=True)
class Saved:
    """Space for something that a training step's forward pass leaves for its backward pass."""

    shape: Shape
    per_sample: bool = True
    dtype: str | None = None
    """The net's float type unless given."""


class Batch:
    """Where the samples being run stand in the whole batch of the whole run."""

    def __init__(self, rng_key: Array, total: int = 0, first: int = 0) -> None:
        self.rng_key = rng_key
        """Two uint32 words on the device that change with the seed and the step."""
        self.total = total
        """Samples in the batch, over all replicas."""
        self.first = first
        """The place of this replica's first sample among them."""
        self.sum_over_replicas: Callable[[Array], Array] = _own_sum

    @property
    def shared(self) -> bool:
        """Whether other replicas take part. It is settled before any program is made."""
        return self.sum_over_replicas is not _own_sum


def _own_sum(values: Array) -> Array:
    return values


@dataclass
class Tensors:
    """One op's matrices. Parameters and saved values are attributes as well: `t.weight`.

    `.tensor` of a value is (N, H, W, C). In the backward pass `x` and `y` are valid only if the op
    declares that it reads them.
    """

    inputs: Sequence[Matrix]
    y: Matrix
    dy: Matrix
    training: bool
    batch: Batch
    salt: int
    """A number that differs from op to op, so that each draws its own random numbers."""
    named: Mapping[str, Matrix] = field(default_factory=dict)
    quantised: bool = False
    """Whether the op multiplies in int8."""

    @property
    def x(self) -> Matrix:
        return self.inputs[0]

    def __getattr__(self, name: str) -> Matrix:
        named = vars(self).get("named", {})
        if name not in named:
            raise AttributeError(f"the op declares no parameter or saved value called {name}")
        return named[name]


Result = Matrix | Array
"""A Matrix, or an array with samples first, like `Matrix.tensor`."""


class Op(Choice):
    """One step of a net's maths. Its plain formulas are the reference for every fast kernel."""

    reads_input: bool = True
    """Whether the backward pass reads `t.x`. If not, that memory may be reused."""
    reads_output: bool = True
    """Whether the backward pass reads `t.y`."""
    in_place: bool = False
    """Whether y may share memory with x, and the gradient of x with that of y."""
    true_gradient: bool = True
    """False if `backward` is on purpose not the derivative, so that no check can confirm it."""

    inputs: tuple[Shape, ...]
    output: Shape

    def link(self, *inputs: Shape) -> None:
        self.inputs = inputs
        self.output = self.output_shape()

    @property
    def input(self) -> Shape:
        return self.inputs[0]

    def output_shape(self) -> Shape:
        """Raises an OptionError if the options do not fit `self.inputs`."""
        return self.input

    def parameters(self) -> dict[str, Parameter]:
        return {}

    def saved(self) -> dict[str, Saved]:
        return {}

    def is_identity(self, training: bool) -> bool:
        """Whether the op changes nothing, and so is left out of the plan."""
        return False

    def flops(self) -> int:
        """Arithmetic of the forward pass, for one sample."""
        return self.output.size

    def forward(self, t: Tensors) -> Result:
        raise NotImplementedError

    def backward(self, t: Tensors) -> Result | Sequence[Result]:
        """The gradient of the input, or a list with one for each input."""
        raise NotImplementedError

    def parameter_gradients(self, t: Tensors) -> Mapping[str, Result]:
        return {}

    def gradients(
        self, t: Tensors, of_inputs: bool, of_parameters: bool
    ) -> tuple[Result | Sequence[Result], Mapping[str, Result]]:
        """Both kinds of gradient, where wanted. Override it if they share most of their work."""
        return (
            self.backward(t) if of_inputs else (),
            self.parameter_gradients(t) if of_parameters else {},
        )
