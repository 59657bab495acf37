"""Reads the samples of recordings, or of stretches of them."""

import threading
from collections import deque
from collections.abc import Iterator

import numpy as np

from will.base.arrays import Array
from will.data.media.audio.header import VALUES_AT_ONCE, Blocks, Header
from will.data.media.audio.opening import opened_sound
from will.data.media.kinds import whole_file

_RUN_UP = 0.25
"""The seconds that a lossy codec needs to settle after a seek."""
_HELD_BLOCKS, _HELD_BLOCK_SIZE = 64, 1 << 16


class Reader(threading.local):
    """Give it stretches in order: in a file that allows no seeking, it keeps its place."""

    def __init__(self) -> None:
        self._file = ""
        self._held: deque[tuple[int, Array]] = deque(maxlen=_HELD_BLOCKS)  # stretches may overlap
        self._rest: Blocks = iter(())

    def blocks(self, path: str, header: Header) -> Iterator[Array]:
        """Large blocks of (samples, channels), with a full scale of 1."""
        file, start, stop = whole_file(path), header.start, header.start + header.length
        first = max(0, start - round(_RUN_UP * header.rate))
        is_direct = header.can_seek or not start
        waiting, count = [], 0
        for at, block in _read(file, first, stop - first) if is_direct else self._on(file, start):
            if len(wanted := block[max(0, start - at) : max(0, stop - at)]):
                waiting.append(wanted)
            if (count := count + len(wanted)) >= VALUES_AT_ONCE // block.shape[1]:
                yield np.concatenate(waiting)
                waiting, count = [], 0
            if at + len(block) >= stop:
                break
        if waiting:
            yield np.concatenate(waiting)

    def _on(self, file: str, start: int) -> Blocks:
        if file != self._file or not self._held or start < self._held[0][0]:
            self._file, self._rest = file, _read(file, 0, _HELD_BLOCK_SIZE)
            self._held.clear()
        yield from list(self._held)
        for each in self._rest:
            self._held.append(each)
            yield each


def _read(file: str, start: int, size: int) -> Blocks:
    with opened_sound(file) as sound:
        yield from sound.blocks_from(start, size)
