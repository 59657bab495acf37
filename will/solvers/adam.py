import math
from typing import Any

import numpy as np

from will.ops.registry import register
from will.solvers.base import Solver, setting


@register("adam")
class Adam(Solver):
    """The step is mean of g / (sqrt(mean of g^2) + epsilon). With weight_decay it is AdamW."""

    defaults = {"learn_rate_base": 0.001}
    state = ("mean_gradient", "square_gradient")
    ada_beta1: float = setting(0.9, "Decay rate of the mean of g.", minimum=0, below=1)
    ada_beta2: float = setting(0.999, "Decay rate of the mean of g^2.", minimum=0, below=1)
    ada_epsilon: float = setting(1e-8, "The epsilon in the step's formula.", above=0)

    def constants(self, step: int) -> tuple[float, float]:
        """The bias corrections, for means that started at 0."""
        return 1 / (1 - self.ada_beta1**step), 1 / math.sqrt(1 - self.ada_beta2**step)

    def direction(self, gradient: Any, *state_and_constants: Any) -> tuple[Any, Any, Any]:
        mean, square, mean_gain, root_gain = state_and_constants
        mean = self.ada_beta1 * mean + (1 - self.ada_beta1) * gradient
        square = self.ada_beta2 * square + (1 - self.ada_beta2) * gradient * gradient
        return mean * mean_gain / (np.sqrt(square) * root_gain + self.ada_epsilon), mean, square
