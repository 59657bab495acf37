"""What is known of a recording before it is decoded, and how its faults are worded."""

import math
from collections.abc import Iterator
from typing import NamedTuple, Protocol

from will.base.arrays import Array
from will.data.media.kinds import BadFile

AGAIN = "copy it again, or save it again from a sound editor"
MISSING_SECONDS = 0.1
"""Codecs disagree on the padding at a file's ends."""
VALUES_AT_ONCE = 1 << 19

Blocks = Iterator[tuple[int, Array]]
"""Blocks of (samples, channels), with a full scale of 1, each with its first sample's place."""


class Header(NamedTuple):
    rate: int
    length: int
    """The length in samples of one channel, which is also the unit of `start`."""
    is_open_ended: bool
    """Whether it is a WAV file that states no length, so nothing shows that it is whole."""
    can_seek: bool
    start: int = 0

    def stretch(self, start: float, end: float) -> "Header":
        """The header of these seconds of the recording."""
        whole = self.length / self.rate
        if end <= start:
            raise BadFile(f"its end, {end:g} s, is not after its start, {start:g} s")
        if not 0 <= start < whole or whole + MISSING_SECONDS < end < math.inf:
            raise BadFile(f"it reaches outside the recording, which runs from 0 to {whole:g} s")
        first = min(round(start * self.rate), self.length - 1)
        return self._replace(start=first, length=max(1, round(min(end, whole) * self.rate) - first))


class Sound(Protocol):
    """An open file."""

    samplerate: int

    def measured(self, most: int) -> Header:
        """Refuses a file that is cut short. It need not count beyond `most` samples."""

    def blocks_from(self, start: int, size: int) -> Blocks:
        """Blocks from `start` on, or from before it. About `size` samples are wanted."""


def cut_short(claimed: float | None, held: float) -> BadFile:
    claim = f"its header claims {duration(claimed)}, but " if claimed else ""
    return BadFile(f"it is cut short: {claim}it ends after {duration(held)}; {AGAIN}")


def damaged(said: str) -> BadFile:
    return BadFile(f"it is damaged or cut short{f' ({said})' * bool(said)}; {AGAIN}")


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.3g} s"
    return f"{seconds / 60:.3g} minutes" if seconds < 7200 else f"{seconds / 3600:,.1f} hours"
