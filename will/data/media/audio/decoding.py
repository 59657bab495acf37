"""Decodes one sound file to its spectrogram, a block at a time."""

from collections.abc import Iterator

import numpy as np
import soxr

from will.base.arrays import Array
from will.data.media.audio.header import MISSING_SECONDS, Header, cut_short
from will.data.media.audio.reader import Reader
from will.data.media.audio.spectrogram import SILENCE_DB, Spectrogram
from will.data.media.kinds import BadFile

_SILENT = 2.5 / 2**15
"""The span of a silent recording's samples. The dither of 16-bit silence spans two steps."""
_LOUDEST = 2.0**32
"""Some programs write floats on the scale of integers."""
_CANCELLED = 0.02
_SECONDS_JUDGED = 10
_RESAMPLED_AT_ONCE = 1 << 19


class _Cancels(Exception):
    def __init__(self, loudest_channel: int) -> None:
        self.loudest_channel = loudest_channel


def frames_of(header: Header, spectrogram: Spectrogram) -> int:
    return spectrogram.frames_in(round(header.length * spectrogram.sample_rate / header.rate))


def decode_recording(
    path: str, header: Header, spectrogram: Spectrogram, into: Array, reader: Reader
) -> bool:
    """Fills (frames, bands) with decibels. True if one channel had to stand for the mix."""
    try:
        _fill(into, _mono(reader.blocks(path, header), header, None), header, spectrogram)
    except _Cancels as cancels:
        loudest = _mono(reader.blocks(path, header), header, cancels.loudest_channel)
        _fill(into, loudest, header, spectrogram)
        return True
    return False


def _fill(into: Array, sound: Iterator[Array], header: Header, spectrogram: Spectrogram) -> None:
    done = 0
    for piece in spectrogram.apply(resampled(sound, header.rate, spectrogram.sample_rate)):
        piece = piece[: len(into) - done]
        into[done : done + len(piece)] = piece
        done += len(piece)
    into[done:] = SILENCE_DB


def _mono(blocks: Iterator[Array], header: Header, channel: int | None) -> Iterator[Array]:
    """The mean of the channels, or one of them, less the offset that the first block shows."""
    length, offset, mixed_span, spans = 0, None, 0.0, np.zeros(1)
    for block in blocks:
        channels = np.ascontiguousarray(block.T)
        highest, lowest = channels.max(axis=1), channels.min(axis=1)
        if not (highest.max() <= _LOUDEST and lowest.min() >= -_LOUDEST):
            raise BadFile("it is damaged: it holds NaN, infinite or huge values")
        mono = channels.mean(axis=0) if channel is None else channels[channel]
        offset = mono.mean() if offset is None else offset
        mixed_span, spans = max(mixed_span, np.ptp(mono)), np.maximum(spans, highest - lowest)
        length += len(mono)
        yield mono - offset
    if not length or length < header.length - MISSING_SECONDS * header.rate:
        raise cut_short(header.length / header.rate, length / header.rate)
    if spans.max() < _SILENT:
        raise BadFile("it is silent")
    if mixed_span < _CANCELLED * spans.max() and channel is None:
        raise _Cancels(int(spans.argmax()))


def share_above(path: str, header: Header, hertz: float, reader: Reader) -> float:
    """The share of the energy above `hertz`, in the recording's first seconds."""
    above = total = 0.0
    first = header._replace(length=min(header.length, _SECONDS_JUDGED * header.rate))
    for block in reader.blocks(path, first):
        with np.errstate(all="ignore"):  # decoding reports values that are no sound
            power = np.abs(np.fft.rfft(block - block.mean(axis=0), axis=0)) ** 2
            above += float(power[round(hertz / header.rate * len(block)) :].sum())
            total += float(power.sum())
    return above / total if total else 0.0


def resampled(blocks: Iterator[Array], rate: int, wanted: int) -> Iterator[Array]:
    if rate == wanted:
        yield from blocks
        return
    stream = soxr.ResampleStream(rate, wanted, 1, "float32", "HQ")
    step = max(1, _RESAMPLED_AT_ONCE * rate // wanted)
    for block in blocks:
        for start in range(0, len(block), step):
            yield stream.resample_chunk(block[start : start + step])
    yield stream.resample_chunk(np.zeros(0, np.float32), last=True)
