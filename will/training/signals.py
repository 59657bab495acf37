"""Turns Ctrl-C and the system's requests to end into a stop at the next step."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from will.base.log import Notices

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")


class Stop:
    """Whether training should end before its time."""

    def __init__(self) -> None:
        self.wanted = False
        self.by_signal = False

    @contextmanager
    def on_signals(self, notices: Notices) -> Iterator[None]:
        """Only a second Ctrl-C leaves at once: launchers often send their SIGTERM twice."""

        def handle(number: int, frame: object) -> None:
            if self.by_signal and number == signal.SIGINT:
                raise KeyboardInterrupt
            self.wanted = self.by_signal = True
            with suppress(RuntimeError):  # the signal came in the middle of other output
                notices.notice("finishing the step and saving; Ctrl-C again leaves at once")

        before = {}
        try:
            for number in _catchable():
                before[number] = signal.signal(number, handle)
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)


def _catchable() -> Iterator[int]:
    if threading.current_thread() is not threading.main_thread():
        return
    for name in _NAMES:
        if hasattr(signal, name):
            handler = signal.getsignal(number := getattr(signal, name))
            under_nohup = name == "SIGHUP" and handler == signal.SIG_IGN
            if handler is not None and not under_nohup:  # None: set from C, so not restorable
                yield number
