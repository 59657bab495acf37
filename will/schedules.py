"""How the learning rate changes as training goes."""

from dataclasses import dataclass

from will.config.option import option
from will.registry import Choice, chosen_by, register


@dataclass(frozen=True)
class Moment:
    """A point in a training run: `step` steps are done."""

    step: int
    steps_per_epoch: int
    epochs: int


class Schedule(Choice):
    chooser = chosen_by(
        "adjust_lr",
        option(
            "fixed",
            "How the learning rate changes.",
            spellings=["lr_adjust_method"],
            inherited=True,
        ),
    )

    def factor(self, moment: Moment) -> float:
        """What `learn_rate_base` is multiplied by for the next step."""
        raise NotImplementedError


@register("fixed")
class Fixed(Schedule):
    """The base rate throughout."""

    def factor(self, moment: Moment) -> float:
        return 1.0


@register("inv")
class Inverse(Schedule):
    """(1 + gamma * step) ** -power."""

    gamma: float = option(
        1e-4, "How soon it falls.", minimum=0, spellings=["lr_gamma"], inherited=True
    )
    power: float = option(0.75, "How steeply.", minimum=0, spellings=["lr_power"], inherited=True)

    def factor(self, moment: Moment) -> float:
        return (1 + self.gamma * moment.step) ** -self.power
