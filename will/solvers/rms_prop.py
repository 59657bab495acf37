from typing import Any

import numpy as np

from will.ops.registry import register
from will.solvers.base import Solver, setting


@register("rms_prop")
class RmsProp(Solver):
    """The step is g / (sqrt(mean of g^2) + epsilon)."""

    state = ("square_gradient",)
    ada_rou: float = setting(0.99, "Decay rate of the running means (rho).", minimum=0, below=1)
    ada_epsilon: float = setting(1e-8, "The epsilon in the step's formula.", above=0)

    def direction(self, gradient: Any, *state: Any) -> tuple[Any, Any]:
        square = self.ada_rou * state[0] + (1 - self.ada_rou) * gradient * gradient
        return gradient / (np.sqrt(square) + self.ada_epsilon), square
