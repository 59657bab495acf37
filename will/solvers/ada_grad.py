from typing import Any

import numpy as np

from will.ops.registry import register
from will.solvers.base import Solver, setting


@register("ada_grad")
class AdaGrad(Solver):
    """The step is g / (sqrt(sum of all g^2 so far) + epsilon)."""

    state = ("square_sum",)
    ada_epsilon: float = setting(1e-10, "The epsilon in the step's formula.", above=0)

    def direction(self, gradient: Any, *state: Any) -> tuple[Any, Any]:
        square_sum = state[0] + gradient * gradient
        return gradient / (np.sqrt(square_sum) + self.ada_epsilon), square_sum
