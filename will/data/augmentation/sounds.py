"""Augmentation of recordings, in time and in frequency. It works on their decibels."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from will.base.arrays import Array
from will.data.media.audio.recordings import Recordings
from will.data.media.audio.spectrogram import SILENCE_DB
from will.data.preparer import DataPreparer

Draw = Callable[[str, int], Array]
"""For a purpose and a count, that many numbers from 0 to below 1 for each sample."""

_WAVES = 4
"""The cosines over frequency that a random gain is made of."""
_DRAWS = {"time": 2, "stretch": 1, "gain": _WAVES, "noise": 3, "frames": 2, "bands": 2}
_NOISE_SPAN_DB, _NOISE_TILT_DB = 50, 15
_NOISE_STARTS = 1 << 14


def augmented(recordings: Recordings, indices: Array, options: DataPreparer, draw: Draw) -> Array:
    """The net's input for these samples, each of which is one window."""
    numbers, draws = draw("sound", sum(_DRAWS.values())).astype(np.float32), {}
    for purpose, count in _DRAWS.items():
        draws[purpose], numbers = numbers[:, :count], numbers[:, count:]
    decibels = _in_time(recordings, indices, options, draws["time"])
    _, frames, bands = decibels.shape
    if options.frequency_stretch:
        decibels = _along_bands(decibels, _factors(options.frequency_stretch, draws["stretch"]))
    if options.frequency_gain:
        gain = options.frequency_gain * (2 * draws["gain"] - 1) @ _waves(bands)
        decibels += gain[:, None] * (decibels > SILENCE_DB)
    if options.background_noise:
        noise = _noise(decibels, options.background_noise, draws["noise"])
        np.maximum(decibels, noise, out=decibels)
    values = recordings.levels(decibels)
    if options.time_mask:
        values[_masked(frames, options.time_mask, draws["frames"])] = 0
    if options.frequency_mask:
        values.swapaxes(1, 2)[_masked(bands, options.frequency_mask, draws["bands"])] = 0
    return recordings.as_input(values)


def _in_time(recordings: Recordings, indices: Array, options: DataPreparer, draws: Array) -> Array:
    """Shifts and stretches windows, which take in their recordings' neighbouring sound."""
    width = recordings.shape[2]
    middle = (width - 1) / 2
    centres = middle + options.time_shift * width * (2 * draws[:, :1] - 1)
    places = centres + (np.arange(width) - middle) * _factors(options.time_stretch, draws[:, 1:])
    before = np.floor(places).astype(np.intp)
    first, second = (recordings.frames(indices, before + step) for step in (0, 1))
    second -= first
    second *= (places - before).astype(np.float32)[..., None]
    second += first
    return second


def _along_bands(decibels: Array, factors: Array) -> Array:
    """Each band takes its value from `factors` times its place. Silence stays exactly that."""
    bands = np.arange(decibels.shape[2], dtype=np.float32)
    distances = np.abs(np.minimum(bands * factors, bands[-1])[:, None] - bands[:, None])
    decibels -= SILENCE_DB
    decibels = decibels @ np.maximum(1 - distances, 0)
    decibels += SILENCE_DB
    return decibels


def _factors(most: float, draws: Array) -> Array:
    """Random factors from 1 / (1 + most) to 1 + most."""
    return (1 + most) ** (2 * draws - 1)


def _noise(decibels: Array, below: float, draws: Array) -> Array:
    _, frames, bands = decibels.shape
    level, tilt, place = draws.T
    noise = _steady_noises(frames * bands)[(place * _NOISE_STARTS).astype(np.intp)]
    floor = decibels.max(axis=(1, 2)) - below - _NOISE_SPAN_DB * level
    floors = floor[:, None] - _NOISE_TILT_DB * tilt[:, None] * np.arange(bands, dtype="f4") / bands
    return noise.reshape(decibels.shape) + floors[:, None]


def _masked(length: int, most: float, draws: Array) -> Array:
    """(N, length), true along one stretch of up to the fraction `most`."""
    size = np.rint(most * length * draws[:, :1])
    start, places = np.floor((length - size + 1) * draws[:, 1:]), np.arange(length)
    return (places >= start) & (places < start + size)


@lru_cache(maxsize=4)
def _waves(bands: int) -> Array:
    return np.cos(np.pi * np.outer(range(1, _WAVES + 1), np.linspace(0, 1, bands)), dtype="f4")


@lru_cache(maxsize=4)
def _steady_noises(cells: int) -> Array:
    """Rows of decibels about 0. A band's power is the mean of a few exponential bins."""
    power = np.random.default_rng(0).gamma(3, 1 / 3, _NOISE_STARTS + cells)
    return sliding_window_view(10 * np.log10(power, dtype="f4"), cells)
