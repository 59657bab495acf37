"""The spectrograms of recordings of any lengths, and the windows of them that a net sees."""

from __future__ import annotations

import numpy as np

from will.base.arrays import Array
from will.base.shape import Shape
from will.data.media.audio.spectrogram import SILENCE_DB, Spectrogram
from will.data.storage import Lazy

WINDOW = np.dtype([("first", "i8"), ("stop", "i8"), ("start", "i8"), ("weight", "f8")])
"""A window: the frames of its recording, its own first frame, and its loudness."""
PAUSE_DB = 40
"""Sound that is this far below a recording's loudest stretch needs no window."""


class Recordings(Lazy):
    """A sample is one window. Those of a recording follow each other, the loudest first."""

    dtype = np.dtype(np.float32)

    def __init__(
        self,
        decibels: Array,
        firsts: Array,
        lengths: Array,
        inputs: Shape,
        spectrogram: Spectrogram,
    ) -> None:
        """`decibels` is (frames, bands), and holds each recording from its place in `firsts`."""
        windows, counts = [], []
        for first, length in zip(firsts.tolist(), lengths.tolist(), strict=True):
            placed = place_windows(decibels[first : first + length], inputs.width)
            windows += [(first, first + length, first + start, weight) for start, weight in placed]
            counts.append(len(placed))
        self._decibels, self._inputs, self._spectrogram = decibels, inputs, spectrogram
        self.windows, self.counts = np.array(windows, WINDOW), np.array(counts)
        self.weights, self.shape = self.windows["weight"], (len(windows), *inputs.hwc)

    def read(self, indices: Array) -> Array:
        return self.as_input(self.levels(self.frames(indices, np.arange(self._inputs.width))))

    def frames(self, indices: Array, places: Array) -> Array:
        """(N, frames, bands) decibels, at `places` from each window's start, or else silence."""
        windows = self.windows[indices]
        first, stop, start = (windows[name][:, None] for name in ("first", "stop", "start"))
        places = start + places
        frames = self._decibels.take(places.clip(first, stop - 1), axis=0).astype(np.float32)
        frames[(places < first) | (places >= stop)] = SILENCE_DB
        return frames

    def levels(self, decibels: Array) -> Array:
        """Scales in place, so that each window's loudest value is 1 and silence is 0."""
        loudest = decibels.max(axis=(1, 2), keepdims=True)
        is_sound = decibels > SILENCE_DB
        decibels -= loudest
        decibels /= self._spectrogram.top_db
        decibels += 1
        np.maximum(decibels, 0, out=decibels)
        decibels *= is_sound
        return decibels

    def as_input(self, values: Array) -> Array:
        """Turns levels, (N, frames, bands), into the net's (N, H, W, C)."""
        low, high = self._spectrogram.levels
        values = values if (low, high) == (0, 1) else low + (high - low) * values
        if self._inputs.height == 1:
            return values[:, None]
        image = np.ascontiguousarray(values.transpose(0, 2, 1))[..., None]
        return image.repeat(self._inputs.channels, axis=3) if self._inputs.channels > 1 else image

    def image(self, at: int) -> Array:
        """(bands, frames) of a window, with high pitches at the top."""
        return self.levels(self.frames(np.array([at]), np.arange(self._inputs.width)))[0].T[::-1]


def place_windows(decibels: Array, width: int) -> list[tuple[int, float]]:
    """The windows' starts and weights, the loudest first. They cover all but the pauses.

    Each is centred on the loudest sound that has no window yet, so a word is seldom cut in two.
    """
    if len(decibels) <= width + 2:  # the frames at its ends lie half outside the recording
        return [(-((width - len(decibels)) // 2), 1.0)]
    amplitude = 10 ** (decibels.max(axis=1).astype(float) / 20)
    taper = np.hanning(width + 2)[1:-1]
    around = np.convolve(amplitude, taper / taper.sum(), "same")
    needs_window = amplitude >= around.max() * 10 ** (-PAUSE_DB / 20)
    sounds, placed = np.flatnonzero(needs_window), []
    for centre in sounds[np.argsort(-around[sounds], kind="stable")].tolist():
        if needs_window[centre]:
            start = min(max(centre - width // 2, 0), len(decibels) - width)
            needs_window[start : start + width] = False
            placed.append((start, float(around[centre])))
    return placed
