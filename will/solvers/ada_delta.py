from typing import Any

import numpy as np

from will.ops.registry import register
from will.solvers.base import Solver, setting


@register("ada_delta")
class AdaDelta(Solver):
    """The step is g * sqrt((mean of step^2 + epsilon) / (mean of g^2 + epsilon)), with no rate."""

    state = ("square_gradient", "square_step")
    has_rate = False
    ada_rou: float = setting(0.95, "Decay rate of the running means (rho).", minimum=0, below=1)
    ada_epsilon: float = setting(1e-6, "The epsilon in the step's formula.", above=0)

    def direction(self, gradient: Any, *state: Any) -> tuple[Any, Any, Any]:
        square_gradient, square_step = state
        rou, epsilon = self.ada_rou, self.ada_epsilon
        square_gradient = rou * square_gradient + (1 - rou) * gradient * gradient
        step = gradient * np.sqrt((square_step + epsilon) / (square_gradient + epsilon))
        return step, square_gradient, rou * square_step + (1 - rou) * step * step
