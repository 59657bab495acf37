"""Memory of which each thread has a copy. Calls are recorded with the first thread's addresses."""

from collections.abc import Callable

import numpy as np

from will.backends.cpu.jit.sizes import CACHE_LINE, round_up
from will.base.arrays import Array

_SMALLEST_CHUNK = 1 << 20

Top = tuple[int, ...]
"""How much of the stack is taken."""


class Scratch:
    """A stack. Every task starts at its bottom, so it stays in the cache."""

    bottom: Top = (0, 0)

    def __init__(self, zeros: Callable[[int], Array], threads: int) -> None:
        self._zeros, self._threads = zeros, threads
        self._chunks: list[Array] = []

    def take(self, top: Top, count: int) -> tuple[Array, Top]:
        chunk, start = top
        while chunk < len(self._chunks) and start + count > self._chunks[chunk].shape[1]:
            chunk, start = chunk + 1, 0
        if chunk == len(self._chunks):
            self.add_chunk(max(count, _SMALLEST_CHUNK))
        taken = round_up(count, CACHE_LINE)
        return self._chunks[chunk][0, start : start + count], (chunk, start + taken)

    def add_chunk(self, count: int) -> Array:
        """Allocates a chunk, with a row for each thread."""
        copies = self._zeros(self._threads * round_up(count, CACHE_LINE))
        self._chunks.append(copies.reshape(self._threads, -1))
        return self._chunks[-1]

    def strides(self, words: Array) -> Array:
        """For each word that is an address in here, the bytes to the next thread's; else 0."""
        strides = np.zeros_like(words)
        for chunk in self._chunks:
            start, size = chunk.ctypes.data, chunk[0].nbytes
            strides[(start <= words) & (words < start + size)] = size
        return strides
