"""Copies from the host to a GPU that the host does not wait for."""

import math
from collections import deque
from typing import Any

import numpy as np

from will.base.arrays import Array

MOST_IN_FLIGHT = 64 << 20
"""The bytes by which the host may run ahead of the GPU before it waits."""


class Staging:
    """Pinned memory for asynchronous copies, which read it some time after they are issued.

    CuPy's pool hands a block out again as soon as it is dropped, so each block is held here until
    an event behind its copy has passed.
    """

    def __init__(self) -> None:
        self._in_flight: deque[tuple[Any, Array]] = deque()
        self._bytes = 0

    def like(self, target: Array) -> Array:
        """A pinned host array to fill and `send`. It must not be written after that."""
        import cupy

        self._release()
        memory = cupy.cuda.alloc_pinned_memory(max(target.nbytes, 1))
        return np.frombuffer(memory, target.dtype, math.prod(target.shape)).reshape(target.shape)

    def send(self, target: Array, pinned: Array) -> None:
        import cupy

        stream = cupy.cuda.get_current_stream()
        target.set(pinned, stream)
        event = stream.record(cupy.cuda.Event(disable_timing=True))
        self._in_flight.append((event, pinned))
        self._bytes += pinned.nbytes

    def _release(self) -> None:
        while self._in_flight:
            event, pinned = self._in_flight[0]
            if not event.done:
                # The latest copies are never waited for, so that the GPU always has work queued.
                if self._bytes <= MOST_IN_FLIGHT or len(self._in_flight) <= 8:
                    return
                event.synchronize()
            self._bytes -= pinned.nbytes
            self._in_flight.popleft()
