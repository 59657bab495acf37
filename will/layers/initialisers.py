"""First values of weights. Biases start at 0."""

import math

import numpy as np

from will.base.arrays import Array
from will.config.option import option
from will.ops.registry import Choice, chosen_by, register


class Initialiser(Choice):
    chooser = chosen_by(
        "init_weight",
        option(
            "xavier", "The weight initialiser.", spellings=["weight_fill", "filler"], inherited=True
        ),
    )

    def draw(self, shape: tuple[int, ...], random: np.random.Generator) -> Array:
        """Values for a weight of PyTorch's shape: (out, in, ...)."""
        raise NotImplementedError


def fans(shape: tuple[int, ...]) -> tuple[int, int]:
    """The inputs that one output reads, and the outputs that one input feeds."""
    return math.prod(shape[1:]), shape[0] * math.prod(shape[2:])


@register("xavier")
class Xavier(Initialiser):
    """Uniform between plus and minus sqrt(6 / (fan_in + fan_out))."""

    def draw(self, shape: tuple[int, ...], random: np.random.Generator) -> Array:
        return random.uniform(-1, 1, shape) * math.sqrt(6 / sum(fans(shape)))


@register("msra", "kaiming")
class Msra(Initialiser):
    """Normal, with standard deviation sqrt(2 / fan_in)."""

    def draw(self, shape: tuple[int, ...], random: np.random.Generator) -> Array:
        return random.normal(0, math.sqrt(2 / fans(shape)[0]), shape)


@register("lecun")
class Lecun(Initialiser):
    """Normal, with standard deviation sqrt(1 / fan_in)."""

    def draw(self, shape: tuple[int, ...], random: np.random.Generator) -> Array:
        return random.normal(0, math.sqrt(1 / fans(shape)[0]), shape)


@register("gaussian")
class Gaussian(Initialiser):
    """Normal, with standard deviation init_deviation."""

    init_deviation: float = option(1.0, "The standard deviation.", above=0, inherited=True)

    def draw(self, shape: tuple[int, ...], random: np.random.Generator) -> Array:
        return random.normal(0, self.init_deviation, shape)


@register("uniform")
class Uniform(Initialiser):
    """Uniform between plus and minus init_limit."""

    init_limit: float | None = option(
        None,
        "The largest weight; by default sqrt(1 / fan_in), as in PyTorch's layers.",
        kind=float,
        above=0,
        inherited=True,
    )

    def draw(self, shape: tuple[int, ...], random: np.random.Generator) -> Array:
        return random.uniform(-1, 1, shape) * (self.init_limit or math.sqrt(1 / fans(shape)[0]))


@register("constant")
class Constant(Initialiser):
    """Every weight is init_value."""

    init_value: float = option(0.0, "The weights' value.", inherited=True)

    def draw(self, shape: tuple[int, ...], random: np.random.Generator) -> Array:
        return np.full(shape, self.init_value)
