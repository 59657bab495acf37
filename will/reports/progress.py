"""Progress on the console: a bar within each epoch, and a line after it."""

import re
import sys
from collections.abc import Sequence
from time import monotonic
from typing import Any

from will.base.log import to_stderr
from will.reports.metrics import figure, main_metric
from will.reports.scores import stated
from will.runtime.score import Score
from will.training.events import EpochDone, EpochStarted, Event, StepsDone, TrainingDone

_COLUMNS = 80
_BAR = "{desc} {percentage:3.0f}%|{bar}| {rate_noinv_fmt}{postfix}"
_SHORT = re.compile("validation|accuracy")
_LEAST_TIMED = 0.5  # seconds, before the time left is guessed
_LEAST_NEEDED_FIRST = (
    *("rate", "speed", "train usual", "test usual", "validation usual"),
    *("train loss", "test loss", "validation loss", "train metric", "test metric"),
)
"""The parts of an epoch's line that give way, one by one, until it fits."""


class Progress:
    """A listener. Bars are drawn only on a terminal."""

    def __init__(
        self, out_interval: int, may_stop_early: bool = False, new_stages: Sequence[int] = ()
    ) -> None:
        """`new_stages` are the epochs in which more layers begin to learn, and the pace changes."""
        self._new_stages = new_stages
        self._interval, self._may_stop_early = out_interval, may_stop_early
        self._last_step: int | None = None
        self._bar: Any = None
        self._epoch: EpochStarted | None = None
        self._timed_from: tuple[float, int] | None = None
        self._left_out = 0  # it never falls, so that the lines keep their columns

    def __call__(self, event: Event) -> None:
        if isinstance(event, EpochStarted) and sys.stderr and sys.stderr.isatty():
            from tqdm import tqdm

            self._epoch = event
            if event.epoch in self._new_stages:
                self._timed_from = None
            self._bar = tqdm(
                desc=f"epoch {event.epoch}/{event.epochs}",
                total=event.samples,
                initial=event.done,
                unit=" samples",
                unit_scale=True,
                bar_format=_BAR,
                postfix=self._time_left(event.done),
                leave=False,
                dynamic_ncols=True,
            )
        elif isinstance(event, StepsDone):
            self._advance(event)
        elif isinstance(event, EpochDone):
            self.close()
            to_stderr(self._epoch_line(event))
        elif isinstance(event, TrainingDone):
            self.close()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    def _advance(self, event: StepsDone) -> None:
        if self._bar is not None:
            # The first step is not timed, since it compiles the kernels.
            self._timed_from = self._timed_from or (monotonic(), self._samples_left(event.samples))
            words = filter(None, [f"loss {event.loss:.4f}", self._time_left(event.samples)])
            self._bar.set_postfix_str(", ".join(words), refresh=False)
            self._bar.update(event.samples - self._bar.n)
        before, self._last_step = self._last_step or event.step - 1, event.step
        if self._interval and event.step // self._interval > before // self._interval:
            if self._bar is not None:
                self._bar.clear()
            to_stderr(f"epoch {event.epoch}  step {event.step}  loss {event.loss:.4f}")

    def _samples_left(self, done: int) -> int:
        assert self._epoch is not None
        return (self._epoch.epochs - self._epoch.epoch + 1) * self._epoch.samples - done

    def _time_left(self, done: int) -> str:
        """The time left in the whole run, at the pace so far, with evaluating and saving."""
        if self._timed_from is None:
            return ""
        (began, then), now = self._timed_from, self._samples_left(done)
        if (elapsed := monotonic() - began) < _LEAST_TIMED or now >= then:
            return ""
        from tqdm import tqdm

        left = tqdm.format_interval(elapsed * now / (then - now))
        if self._epoch and self._epoch.epoch < max(self._new_stages, default=0):
            return f"over {left} left"
        return f"{'up to ' * self._may_stop_early}{left} left"

    def _epoch_line(self, event: EpochDone) -> str:
        line = _epoch_line(event, _LEAST_NEEDED_FIRST[: self._left_out])
        while len(line) > _COLUMNS and self._left_out < len(_LEAST_NEEDED_FIRST):
            self._left_out += 1
            line = _epoch_line(event, _LEAST_NEEDED_FIRST[: self._left_out])
        return line


def _epoch_line(event: EpochDone, left_out: tuple[str, ...]) -> str:
    parts = [f"epoch {event.epoch:>{len(str(event.epochs))}}/{event.epochs}"]
    if event.learn_rate is not None and "rate" not in left_out:
        parts.append(f"rate {event.learn_rate:.3g}")
    parts.append(f"loss {figure('loss', event.train_loss)}")
    for name, score in event.scores.items():
        roles = _roles(score, event.metric)
        if shown := [key for key, role in roles.items() if f"{name} {role}" not in left_out]:
            parts.append(_SHORT.sub(lambda word: word[0][:3], f"{name} {stated(score, *shown)}"))
    parts.append(f"{event.train_seconds:.1f} s")
    if "speed" not in left_out:
        parts.append(f"{event.train_samples / max(event.train_seconds, 1e-9):,.0f} samples/s")
    return "  ".join(parts)


def _roles(score: Score, metric: str) -> dict[str, str]:
    """The metrics to show, each with its name in `_LEAST_NEEDED_FIRST`."""
    return {"loss": "loss", main_metric(score): "usual"} | {main_metric(score, metric): "metric"}
