from typing import Any

from will.ops.registry import register
from will.solvers.base import Solver, setting


@register("sgd")
class Sgd(Solver):
    """v = momentum * v + g; the step is v."""

    defaults = {"lr_bias_scale": 2.0}
    state = ("velocity",)
    momentum: float = setting(0.9, "The momentum factor.", minimum=0, below=1)
    normalized_dweight: bool = setting(
        False,
        "Scale each tensor's momentum buffer v to an L2 norm of 1.",
        spellings=["normalized_ddeight"],
    )

    def direction(self, gradient: Any, *state: Any) -> tuple[Any, Any]:
        velocity = self.momentum * state[0] + gradient
        if self.normalized_dweight:
            length = (velocity * velocity).reshape(-1, 1).sum(axis=0) ** 0.5
            velocity = velocity / (length + (length == 0))
        return self.step_along(velocity, gradient), velocity

    def step_along(self, velocity: Any, gradient: Any) -> Any:
        return velocity


@register("nag")
class Nesterov(Sgd):
    """v = momentum * v + g; the step is g + momentum * v."""

    def step_along(self, velocity: Any, gradient: Any) -> Any:
        return gradient + self.momentum * velocity
