"""How the learning rate changes as training goes."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from will.config.option import option
from will.errors import OptionError
from will.ops.registry import Choice, chosen_by, register


@dataclass(frozen=True)
class SchedulePosition:
    """A point in a training run: `step` steps are done."""

    step: int
    steps_per_epoch: int
    epochs: int

    @property
    def epoch(self) -> int:
        """The epoch of the next step, counted from 1."""
        return self.step // self.steps_per_epoch + 1

    @property
    def total_steps(self) -> int:
        return self.steps_per_epoch * self.epochs


class Schedule(Choice):
    chooser = chosen_by(
        "adjust_lr",
        option(
            "fixed",
            "The learning-rate schedule.",
            spellings=["lr_adjust_method"],
            inherited=True,
        ),
    )
    warmup_epoches: float = option(
        0.0,
        "Epochs of linear warm-up, with any schedule. It may be a fraction.",
        minimum=0,
        spellings=["warmup_epochs"],
        inherited=True,
    )

    def factor(self, position: SchedulePosition) -> float:
        """What `learn_rate_base` is multiplied by for the next step."""
        raise NotImplementedError

    def warmed(self, position: SchedulePosition) -> float:
        """The factor, with the warm-up."""
        return self.factor(position) * _progress(position.step + 1, self.warmup_steps(position))

    def warmup_steps(self, position: SchedulePosition) -> float:
        return self.warmup_epoches * position.steps_per_epoch


def _progress(done: float, whole: float) -> float:
    return min(max(done / whole, 0.0), 1.0) if whole > 0 else 1.0


def _half_wave(start: float, end: float, progress: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * progress)) / 2


@register("fixed")
class Fixed(Schedule):
    """The base rate throughout."""

    def factor(self, position: SchedulePosition) -> float:
        return 1.0


@register("inv")
class Inverse(Schedule):
    """The base rate times (1 + gamma * step) ** -power, with steps counted from 0."""

    gamma: float = option(
        1e-4, "Multiplies the step number.", minimum=0, spellings=["lr_gamma"], inherited=True
    )
    power: float = option(0.75, "The exponent.", minimum=0, spellings=["lr_power"], inherited=True)

    def factor(self, position: SchedulePosition) -> float:
        return (1 + self.gamma * position.step) ** -self.power


@register("exp")
class Exponential(Schedule):
    """The rate is multiplied by gamma after each epoch."""

    gamma: float = option(
        0.9, "Each epoch's factor.", above=0, maximum=1, spellings=["lr_gamma"], inherited=True
    )

    def warnings(self) -> Iterator[tuple[str, str]]:
        if self.gamma < 0.01:  # most likely left over from inv
            yield "gamma", f"with exp, gamma = {self.gamma:g} all but ends learning after one epoch"

    def factor(self, position: SchedulePosition) -> float:
        return self.gamma ** (position.epoch - 1)


@register("step")
class Stepped(Schedule):
    """Uses the factors in lr_step_rate in turn, changing at epochs lr_step, 2 * lr_step, etc."""

    lr_step: int = option(1, "Epochs from one change to the next.", minimum=1, inherited=True)
    lr_step_rate: tuple[float, ...] = option(
        (1.0,),
        "Factors of the base rate; the last one holds to the end.",
        kind=float,
        many=True,
        minimum=0,
        inherited=True,
    )

    def warnings(self) -> Iterator[tuple[str, str]]:
        if len(self.lr_step_rate) == 1:
            yield "lr_step_rate", "step changes nothing without a list like lr_step_rate = 1, 0.1"

    def factor(self, position: SchedulePosition) -> float:
        return self.lr_step_rate[min(position.epoch // self.lr_step, len(self.lr_step_rate) - 1)]


@register("steps")
class EqualSteps(Schedule):
    """Splits the epochs into lr_steps equal parts; each multiplies the rate by lr_step_decay."""

    lr_steps: int = option(3, "How many parts the run has.", minimum=1, inherited=True)
    lr_step_decay: float = option(
        0.1, "The factor from one part to the next.", minimum=0, maximum=1, inherited=True
    )

    def factor(self, position: SchedulePosition) -> float:
        part = max(math.ceil(position.epochs / self.lr_steps), 1)
        return self.lr_step_decay ** ((position.epoch - 1) // part)


@register("linear_inter")
class LinearInterpolation(Schedule):
    """Interpolates linearly between the points of lr_inter_set; constant beyond them."""

    lr_inter_set: tuple[float, ...] = option(
        (),
        "Pairs of an epoch (from 1) and a factor of the base rate, such as 1 1, 10 0.1.",
        kind=float,
        many=True,
        minimum=0,
        inherited=True,
    )

    def validate(self) -> None:
        points = self.lr_inter_set
        rising = all(first < second for first, second in itertools.pairwise(points[::2]))
        if not points or len(points) % 2 or not rising:
            raise OptionError(
                f"{self.name} needs pairs of a rising epoch and its factor, like "
                "lr_inter_set = 1 1, 10 0.1",
                "lr_inter_set",
            )

    def factor(self, position: SchedulePosition) -> float:
        return float(np.interp(position.epoch, self.lr_inter_set[::2], self.lr_inter_set[1::2]))


@register("scale_inter")
class GeometricInterpolation(LinearInterpolation):
    """Like linear_inter, but interpolates geometrically."""

    def validate(self) -> None:
        super().validate()
        if 0 in self.lr_inter_set[1::2]:
            raise OptionError("scale_inter cannot reach a factor of 0", "lr_inter_set")

    def factor(self, position: SchedulePosition) -> float:
        logarithms = np.log(self.lr_inter_set[1::2])
        return math.exp(np.interp(position.epoch, self.lr_inter_set[::2], logarithms))


@register("cosine")
class Cosine(Schedule):
    """Half a cosine wave, from the base rate at the end of the warm-up to 0 after the last step."""

    def factor(self, position: SchedulePosition) -> float:
        warmup = self.warmup_steps(position)
        if position.step < warmup:
            return 1.0
        return _half_wave(1, 0, _progress(position.step - warmup, position.total_steps - warmup))


@register("one_cycle")
class OneCycle(Schedule):
    """Rises from 1/25 of the base rate to all of it at 30% of the run, then falls to almost 0."""

    def factor(self, position: SchedulePosition) -> float:
        first, last = 1 / 25, 1 / 25e4  # as in PyTorch
        peak = max(0.3 * position.total_steps - 1, 0)
        if position.step <= peak:
            return _half_wave(first, 1, _progress(position.step, peak))
        return _half_wave(1, last, _progress(position.step - peak, position.total_steps - 1 - peak))
