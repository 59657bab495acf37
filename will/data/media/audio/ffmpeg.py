"""The sound of AAC, WebM and other files that libsndfile cannot read, through PyAV."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from will.data.media.audio.header import (
    MISSING_SECONDS,
    VALUES_AT_ONCE,
    Blocks,
    Header,
    cut_short,
    damaged,
)
from will.data.media.kinds import NEEDS_CODECS, BadFile

# Only these are allowed, since some of FFmpeg's other formats name further files to open.
_FORMATS = {"format_whitelist": "mov,matroska,aac,asf,amr,avi,flac,ogg,caf,wav"}
_GUESS_THEIR_LENGTH = ("aac", "amr")
_MICROSECOND = 1e-6


@contextmanager
def opened_track(path: str) -> Iterator["_Track"]:
    try:
        import av
    except ImportError as error:
        raise BadFile(f"it is AAC, a video or another format {NEEDS_CODECS}") from error
    name = f"file:{path}"  # or one with a colon would be taken for an address
    # PyAV 19, which needs Python 3.12, takes tags in any encoding without being told to.
    tags: dict[str, Any] = {"metadata_errors": "ignore"} if av.__version__ < "19" else {}
    try:
        with av.open(name, "r", container_options=_FORMATS, **tags) as container:
            if not container.streams.audio:
                raise BadFile("it has no sound track")
            if not container.streams.audio[0].codec_context:
                raise BadFile("its sound has an unknown codec; convert it to WAV or FLAC")
            yield _Track(container)
    except av.FFmpegError as error:
        raise damaged(error.strerror or "") from error


class _Track:
    """A file's first sound track."""

    def __init__(self, container: Any) -> None:
        self._container, self._stream = container, container.streams.audio[0]
        self._origin = (container.start_time or 0) * _MICROSECOND
        self.samplerate: int = self._stream.codec_context.sample_rate

    def measured(self, most: int) -> Header:
        """Measures it by the packets' times. A video's sound may end before its pictures."""
        container, ends = self._container, {self._stream.index: self._origin}
        for packet in container.demux():
            if packet.pts is not None and not packet.is_discard:
                end, track = packet.pts + (packet.duration or 0), packet.stream.index
                ends[track] = max(ends.get(track, 0), end * float(packet.time_base))
        name, stated = container.format.name, (container.duration or 0) * _MICROSECOND
        # Matroska states no length for a track, so there that is a guess too.
        is_guess = name in _GUESS_THEIR_LENGTH or ("matroska" in name and self._stream.duration)
        if not is_guess and max(ends.values()) < stated - MISSING_SECONDS:
            raise cut_short(stated, max(ends.values()))
        seconds = ends[self._stream.index] - self._origin
        can_seek = name != "ogg"  # its times are wrong after a seek
        return Header(self.samplerate, round(seconds * self.samplerate), False, can_seek)

    def blocks_from(self, start: int, size: int) -> Blocks:
        """Decodes from about `start` on, with silence where the recorder paused."""
        from av import AudioResampler

        rate, stream, place = self.samplerate, self._stream, None if start else 0
        channels = len((layout := stream.codec_context.layout).channels)
        # A file may change its rate or its channels, and a resampler takes only one kind of frame.
        resampler = cache(lambda *_: AudioResampler("flt", layout, rate))
        if start:
            time = self._origin + start / rate
            self._container.seek(int(time / stream.time_base), stream=stream)
        for frame in self._container.decode(stream):
            due = round(((frame.time or 0) - self._origin) * rate)
            place = min(due, start) if place is None else place
            slack = 0 if place == start else MISSING_SECONDS * rate / 2  # times are rounded
            while due - place > slack:
                pause = np.zeros((min(due - place, VALUES_AT_ONCE), channels), np.float32)
                yield place, pause
                place += len(pause)
            for part in resampler(frame.format.name, frame.layout.name, frame.rate).resample(frame):
                yield place, part.to_ndarray().reshape(-1, channels)
                place += part.samples
