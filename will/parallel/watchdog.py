"""Ends a rank that got SIGTERM but is stuck waiting for a dead rank.

When a task dies, Slurm sends the others SIGTERM. Training answers that by finishing its step,
which it never can.
"""

import os
import signal
import socket
import threading
import time

from will.base.log import to_stderr
from will.errors import WillError

_PATIENCE = 5.0
"""Seconds that one sum may take after SIGTERM."""
_LOOKS = 6


class Watchdog:
    def __init__(self, rank: int) -> None:
        self.sum: object = None
        """A token that is a new object during each sum, and None between sums."""
        if threading.current_thread() is not threading.main_thread():
            return
        # Python runs no signal handler while MPI waits, but it does write to this socket.
        self._heard, self._told = socket.socketpair()
        self._told.setblocking(False)
        if (taken := signal.set_wakeup_fd(self._told.fileno())) != -1:
            signal.set_wakeup_fd(taken)  # an event loop already uses it
            return
        threading.Thread(target=self._watch, args=[rank], name="will watchdog", daemon=True).start()

    def _watch(self, rank: int) -> None:
        while signals := self._heard.recv(64):
            if signal.SIGTERM in signals and self._is_stuck():
                to_stderr(
                    f"error: rank {rank} was told to end, and the other ranks do not answer; "
                    "the last checkpoint is intact, and --resume continues from it"
                )
                os._exit(WillError.exit_status)

    def _is_stuck(self) -> bool:
        for _ in range(_LOOKS):
            before = self.sum
            time.sleep(_PATIENCE)
            if before is not None and self.sum is before:
                return True
        return False
