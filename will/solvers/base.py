"""The stages that all solvers share. A solver itself is only its `direction`."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from will.config.option import option
from will.ops.registry import Choice, chosen_by


def setting(default: Any, meaning: str, **more: Any) -> Any:
    """A solver's option: read from `[will]`, and overridden by a layer's own section."""
    return option(default, meaning, inherited=True, **more)


class Solver(Choice):
    """W = (1 - rate * decay) * W - rate * direction. Gradients are means over the batch."""

    chooser = chosen_by("solver", setting("sgd", "The optimiser."))
    state: ClassVar[tuple[str, ...]] = ()
    """Names of what the solver remembers for each weight. All of it starts at 0."""
    has_rate: ClassVar[bool] = True

    learn_rate_base: float = setting(0.01, "The learning rate, before its schedule.", minimum=0)
    lr_weight_scale: float = setting(1.0, "Multiplies the rate of weights.", minimum=0)
    lr_bias_scale: float = setting(1.0, "Multiplies the rate of biases.", minimum=0)
    weight_decay: float = setting(0.0, "L2 weight decay. It skips biases and bn.", minimum=0)
    weight_decay_l1: float = setting(0.0, "L1 weight decay. It skips biases and bn.", minimum=0)
    weight_decay_mode: str = setting(
        "decoupled",
        "Decay acts on the weights (decoupled), or is added to the gradient (l2).",
        choices=["decoupled", "l2"],
    )

    def constants(self, step: int) -> Sequence[float]:
        """Numbers for `direction` that change from step to step, counted from 1."""
        return ()

    def direction(self, gradient: Any, *state_and_constants: Any) -> Sequence[Any]:
        """The step for a rate of 1, followed by the new state."""
        raise NotImplementedError

    def idle_options(self) -> list[str]:
        if self.has_rate:
            return []
        rates = ["learn_rate_base", "lr_weight_scale", "lr_bias_scale"]
        return (
            rates if self.weight_decay_mode == "l2" else [*rates, "weight_decay", "weight_decay_l1"]
        )

    def update(self, role: str, weight: Any, gradient: Any, rate: Any, *rest: Any) -> list[Any]:
        """The new weight and the new state. `rest` is the state and then the constants."""
        decay, l1 = (self.weight_decay, self.weight_decay_l1) if role == "weight" else (0, 0)
        coupled = self.weight_decay_mode == "l2"
        if coupled and decay:
            gradient = gradient + decay * weight
        if coupled and l1:
            gradient = gradient + l1 * np.sign(weight)
        step, *state = self.direction(gradient, *rest)
        if not self.has_rate:
            return [weight - step, *state]
        if decay and not coupled:
            weight = weight - rate * decay * weight
        scale = {"weight": self.lr_weight_scale, "bias": self.lr_bias_scale}.get(role, 1)
        weight = weight - rate * scale * step
        if l1 and not coupled:
            weight = weight - rate * l1 * np.sign(weight)
        return [weight, *state]
