"""The matrices of Winograd's convolution along one axis, generated from their points."""

import functools
from dataclasses import dataclass

import numpy as np

from will.backends.cpu.microkernels.transform import Constants
from will.base.arrays import Array

# Pairs p and -p halve the transforms' work; beyond eight points, float32 loses too many digits.
_POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)
TILE_LENGTHS = (4, 6, 8)


@dataclass(frozen=True)
class ToomCook:
    """For a tile d and a window g, the correlation is output @ ((weight @ g) * (input @ d))."""

    input: Constants
    weight: Constants
    output: Constants

    @property
    def length(self) -> int:
        return len(self.input)

    @property
    def outputs(self) -> int:
        return len(self.output)


@functools.cache
def toom_cook(length: int, window: int) -> ToomCook:
    """Evaluates at `length` - 1 points and at infinity."""
    points = np.array(_POINTS[: length - 1], float)

    def powers(count: int) -> Array:
        return np.vstack([points[:, None] ** np.arange(count), np.eye(count)[-1]])

    # Lagrange's polynomials; their divisors go to the weights, which are transformed only once.
    others = [np.delete(points, at) for at in range(len(points))]
    polynomials = [np.append(np.poly(roots)[::-1], 0) for roots in others]
    polynomials.append(np.atleast_1d(np.poly(points))[::-1])
    divisors = [np.prod(point - roots) for point, roots in zip(points, others, strict=True)]
    weight = powers(window) / np.append(divisors, 1)[:, None]
    return ToomCook(*map(_constants, (polynomials, weight, powers(length - window + 1).T)))


def transposed(matrix: Constants) -> Constants:
    return tuple(zip(*matrix, strict=True))


def _constants(matrix: Array) -> Constants:
    return tuple(tuple(map(float, row)) for row in matrix)
