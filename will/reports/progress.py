"""Progress on the console: a bar within each epoch, and a line after it."""

import sys
from typing import Any

from will.base.log import to_stderr
from will.reports.scores import brief
from will.training.events import EpochDone, EpochStarted, Event, StepsDone, TrainingDone


class Progress:
    """A listener. Bars are drawn only on a terminal."""

    def __init__(self, out_interval: int) -> None:
        self._interval = out_interval
        self._last_step: int | None = None
        self._bar: Any = None

    def __call__(self, event: Event) -> None:
        if isinstance(event, EpochStarted) and sys.stderr and sys.stderr.isatty():
            from tqdm import tqdm

            self._bar = tqdm(
                desc=f"epoch {event.epoch}/{event.epochs}",
                total=event.samples,
                initial=event.done,
                unit=" samples",
                leave=False,
                dynamic_ncols=True,
            )
        elif isinstance(event, StepsDone):
            self._advance(event)
        elif isinstance(event, EpochDone):
            self.close()
            to_stderr(_epoch_line(event))
        elif isinstance(event, TrainingDone):
            self.close()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    def _advance(self, event: StepsDone) -> None:
        if self._bar is not None:
            self._bar.set_postfix_str(f"loss {event.loss:.4f}", refresh=False)
            self._bar.update(event.samples - self._bar.n)
        before, self._last_step = self._last_step or event.step - 1, event.step
        if self._interval and event.step // self._interval > before // self._interval:
            if self._bar is not None:
                self._bar.clear()
            to_stderr(f"epoch {event.epoch}  step {event.step}  loss {event.loss:.4f}")


def _epoch_line(event: EpochDone) -> str:
    parts = [f"epoch {event.epoch:>{len(str(event.epochs))}}/{event.epochs}"]
    if event.learn_rate is not None:
        parts.append(f"rate {event.learn_rate:.3g}")
    parts.append(f"loss {event.train_loss:.4f}")
    parts += [brief(name, score) for name, score in event.scores.items()]
    speed = event.train_samples / max(event.train_seconds, 1e-9)
    return "  ".join([*parts, f"{event.train_seconds:.1f} s", f"{speed:,.0f} samples/s"])
