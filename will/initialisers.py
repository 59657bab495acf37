"""First values of weights. Biases start at 0."""

import math

import numpy as np

from will.config.option import option
from will.devices import Array
from will.registry import Choice, chosen_by, register


class Initialiser(Choice):
    chooser = chosen_by(
        "init_weight",
        option("xavier", "How weights start.", spellings=["weight_fill", "filler"], inherited=True),
    )

    def draw(self, shape: tuple[int, ...], random: np.random.Generator) -> Array:
        """Values for a weight of PyTorch's shape: (out, in, ...)."""
        raise NotImplementedError


def fans(shape: tuple[int, ...]) -> tuple[int, int]:
    """The inputs that one output reads, and the outputs that one input feeds."""
    return math.prod(shape[1:]), shape[0] * math.prod(shape[2:])


@register("xavier")
class Xavier(Initialiser):
    """Uniform within sqrt(6 / (in + out))."""

    def draw(self, shape: tuple[int, ...], random: np.random.Generator) -> Array:
        return random.uniform(-1, 1, shape) * math.sqrt(6 / sum(fans(shape)))


@register("msra", "kaiming")
class Msra(Initialiser):
    """Normal, with deviation sqrt(2 / in)."""

    def draw(self, shape: tuple[int, ...], random: np.random.Generator) -> Array:
        return random.normal(0, math.sqrt(2 / fans(shape)[0]), shape)
