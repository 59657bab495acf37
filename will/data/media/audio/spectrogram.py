"""Turns sound into a log-mel spectrogram, as librosa's `melspectrogram` and `power_to_db` do."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import asdict, astuple, dataclass
from functools import cached_property
from itertools import chain
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from will.base.arrays import Array
from will.base.shape import Shape
from will.data.stored import require

LOWEST_RATE, HIGHEST_RATE = 1000, 768_000
SILENCE_DB = -100.0
_SHORTEST_FFT_SECONDS = 0.032
_FFT_STEP = 64
_MOST_FILTER_VALUES = 1 << 26
_VALUES_AT_ONCE = 1 << 18
# Slaney's mel scale is linear up to 1 kHz, and logarithmic above.
_KNEE_HZ, _KNEE_MEL, _MELS_PER_LOG = 1000.0, 15.0, 27 / math.log(6.4)


@dataclass(frozen=True)
class Spectrogram:
    """The net sees a window of `frames` frames, each with `n_mels` bands from low to high."""

    sample_rate: int
    n_fft: int
    hop_length: int
    n_mels: int
    frames: int
    top_db: float = 55.0
    """How far below a window's loudest value it reaches. More shows more of each room's noise."""
    levels: tuple[float, ...] = (0.0, 1.0)
    """The net's inputs for the two ends of that range."""

    @classmethod
    def of_whisper(cls, n_mels: int, frames: int) -> Self:
        """Each window is given at one loudness, about that of speech in Whisper's training."""
        return cls(16_000, 400, 160, n_mels, frames, 80.0, (-1.0, 1.0))

    @classmethod
    def fit(cls, sample_rate: int, seconds: float, n_mels: int, frames: int) -> Self:
        """The FFTs overlap, so that no sound falls between them, and every band gets a bin."""
        hop = max(1, round(sample_rate * seconds / frames))
        narrowest = _hertz(np.array(_mel(sample_rate / 2) / (n_mels + 1)))
        least = max(_SHORTEST_FFT_SECONDS * sample_rate, 1.4 * hop, sample_rate / (1.5 * narrowest))
        return cls(sample_rate, _FFT_STEP * math.ceil(least / _FFT_STEP), hop, n_mels, frames)

    @property
    def seconds(self) -> float:
        """The length of a window."""
        return self.frames * self.hop_length / self.sample_rate

    def frames_in(self, samples: int) -> int:
        return 1 + samples // self.hop_length

    def apply(self, blocks: Iterable[Array]) -> Iterator[Array]:
        """Turns blocks of mono sound at `sample_rate` into blocks of (frames, n_mels) dB."""
        waiting = margin = np.zeros(self.n_fft // 2, np.float32)
        at_once = max(1, _VALUES_AT_ONCE // self.n_fft)
        for block in chain(blocks, [margin]):
            waiting = np.concatenate([waiting, block])
            if len(waiting) < (self.n_fft if block is margin else self.n_fft + _VALUES_AT_ONCE):
                continue
            frames = sliding_window_view(waiting, self.n_fft)[:: self.hop_length]
            for start in range(0, len(frames), at_once):
                spectrum = np.fft.rfft(frames[start : start + at_once] * self._hann)
                power = (spectrum.real**2 + spectrum.imag**2) @ self._filters
                yield 10 * np.log10(np.maximum(power, np.float32(10 ** (SILENCE_DB / 10))))
            waiting = waiting[len(frames) * self.hop_length :]

    @cached_property
    def _hann(self) -> Array:
        return np.hanning(self.n_fft + 1)[:-1].astype(np.float32)

    @cached_property
    def _filters(self) -> Array:
        """(bins, n_mels): triangles of equal area."""
        edges = _hertz(np.linspace(0, _mel(self.sample_rate / 2), self.n_mels + 2))
        low, middle, high = edges[:-2], edges[1:-1], edges[2:]
        bins = np.fft.rfftfreq(self.n_fft, 1 / self.sample_rate)[:, None]
        triangles = np.minimum((bins - low) / (middle - low), (high - bins) / (high - middle))
        return (triangles.clip(0) * 2 / (high - low)).astype(np.float32)

    def account(self) -> str:
        hop = 1000 * self.hop_length / self.sample_rate
        return (
            f"log-mel spectrograms of {self.frames} frames, {hop:.3g} ms apart, and {self.n_mels} "
            f"bands\nsample_rate = {self.sample_rate}, clip_seconds = {self.seconds:.4g}"
        )

    def onnx_metadata(self) -> dict[str, Any]:
        """The settings, under librosa's names."""
        fixed = {"window": "hann", "center": True, "pad_mode": "constant", "power": 2.0}
        fixed |= {"fmin": 0.0, "fmax": self.sample_rate / 2, "htk": False, "norm": "slaney"}
        steps = (
            "mix to mono; subtract the mean; resample; take the mel spectrogram in dB; cut a "
            "window of `frames` frames, or pad a shorter recording evenly on both sides with "
            "silence; input = max(0, 1 + (dB - the window's largest dB) / top_db), mapped from "
            "0 and 1 to `levels`, with the lowest band first"
        )
        own = {"amin": 10 ** (SILENCE_DB / 10), "clip_seconds": self.seconds}
        return asdict(self) | fixed | own | {"steps": steps}

    def __post_init__(self) -> None:
        usual = LOWEST_RATE <= self.sample_rate <= HIGHEST_RATE and self.hop_length <= self.n_fft
        fits = self.n_fft % 2 == 0 and self.n_fft * self.n_mels <= _MOST_FILTER_VALUES
        require(
            usual and fits and min(astuple(self)[:-1]) > 0 and len(self.levels) == 2,
            "a spectrogram that can be made",
        )


def bands_of(inputs: Shape) -> int:
    """The number of mel bands: an image's height, or a sequence's channels."""
    return inputs.height if inputs.height > 1 else inputs.channels


def _mel(hertz: float) -> float:
    if hertz < _KNEE_HZ:
        return hertz * _KNEE_MEL / _KNEE_HZ
    return _KNEE_MEL + math.log(hertz / _KNEE_HZ) * _MELS_PER_LOG


def _hertz(mels: Array) -> Array:
    above = _KNEE_HZ * np.exp((mels - _KNEE_MEL) / _MELS_PER_LOG)
    return np.where(mels < _KNEE_MEL, mels * _KNEE_HZ / _KNEE_MEL, above)
