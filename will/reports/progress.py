"""Progress on the console: a bar within each epoch, and a line after it."""

import sys
from typing import Any

from will.reports.scores import brief
from will.training.events import EpochDone, EpochStarted, Event, StepsDone


class Progress:
    """A listener. Bars are drawn only on a terminal."""

    def __init__(self, out_interval: int) -> None:
        self._interval, self._logged = out_interval, 0
        self._bar: Any = None

    def __call__(self, event: Event) -> None:
        if isinstance(event, EpochStarted) and sys.stderr.isatty():
            from tqdm import tqdm

            title = f"epoch {event.epoch}/{event.epochs}"
            self._bar = tqdm(desc=title, total=event.samples, unit=" samples", leave=False)
        elif isinstance(event, StepsDone):
            self._advance(event)
        elif isinstance(event, EpochDone):
            self.close()
            self._write(_epoch_line(event))

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    def _advance(self, event: StepsDone) -> None:
        if self._bar is not None:
            self._bar.set_postfix_str(f"loss {event.loss:.4f}", refresh=False)
            self._bar.update(event.samples - self._bar.n)
        if self._interval and event.step // self._interval > self._logged:
            self._logged = event.step // self._interval
            self._write(f"epoch {event.epoch}  step {event.step}  loss {event.loss:.4f}")

    def _write(self, line: str) -> None:
        (print if self._bar is None else self._bar.write)(line, file=sys.stderr)


def _epoch_line(event: EpochDone) -> str:
    parts = [f"epoch {event.epoch:>{len(str(event.epochs))}}/{event.epochs}"]
    if event.learn_rate is not None:
        parts.append(f"rate {event.learn_rate:.3g}")
    parts.append(f"loss {event.train_loss:.4f}")
    parts += [brief(name, score) for name, score in event.scores.items()]
    speed = event.train_samples / event.train_seconds
    return "  ".join([*parts, f"{event.train_seconds:.1f} s", f"{speed:,.0f} samples/s"])
