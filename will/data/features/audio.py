"""Recordings of any length, as windows of a log-mel spectrogram."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from itertools import compress
from typing import Any, Self

import numpy as np

from will.base.arrays import Array
from will.data.features.base import Encoded, SampleFeature, Source
from will.data.media.audio.header import Header
from will.data.media.audio.recordings import Recordings
from will.data.media.audio.spectrogram import SILENCE_DB, Spectrogram, bands_of
from will.data.media.files import Files
from will.data.media.kinds import seconds_of, whole_file
from will.data.storage import allocate
from will.data.store import Store
from will.data.wording import counted, listed
from will.errors import InputError
from will.ops.registry import register

_HEADER = np.dtype(list(zip(Header._fields, ("<i8", "<i8", "?", "?", "<i8"), strict=True)))
_STORED = np.dtype("<f2")  # decibels, to within 0.03
_LEAST_FOR_THREADS = 40_000  # samples; on shorter files, threads mostly wait for the GIL
_HIGHEST_RATE = 32_000
_FILES_JUDGED, _ENOUGH_SHRILL = 40, 0.1
_SHORTEST_CLIP, _LONGEST_CLIP = 0.1, 5.0
_FINE_HOP, _COARSE_HOP = 0.0225, 0.04
_FEWEST_FRAMES, _MOST_FINE_FRAMES, _FRAME_STEP = 32, 96, 16


@register("audio")
@dataclass(frozen=True)
class Audio(SampleFeature):
    spectrogram: Spectrogram | None = None

    def fitted(self, source: Source, is_training: bool) -> Self:
        """Keeps a stored spectrogram; else sets one by the keys or by these recordings."""
        options, port, files = source.options, source.port, source.files
        assert files is not None
        if options.aem:
            where = options.where("aem")
            raise InputError(f"{where}aem = 1 does not take recordings, as in {files.name}")
        if self.spectrogram:
            _warn_of_other_keys(self.spectrogram, source)
            return self
        if options.spectrogram:
            spectrogram = Spectrogram.of_whisper(bands_of(port.shape), port.shape.width)
            _require_audible(files, spectrogram.sample_rate)
            return replace(self, spectrogram=spectrogram)
        if not (is_training or (options.sample_rate and options.clip_seconds)):
            raise InputError(
                f"{files.name}: it holds recordings, but the weights were not trained on "
                "recordings by will; train with -c audio.ini"
            )
        if port.is_open or port.shape.is_flat or port.takes_ids:
            raise InputError(
                f"{files.name}: it holds recordings, which become spectrograms. Use -c audio.ini, "
                f"or give {port.name} an image_width for their frames and an image_height for "
                "their bands"
            )
        rate = options.sample_rate or _usual_rate(files)
        clip, bands = options.clip_seconds or usual_seconds(files), bands_of(port.shape)
        try:
            return replace(self, spectrogram=Spectrogram.fit(rate, clip, bands, port.shape.width))
        except ValueError:
            raise InputError(
                f"{options.where('clip_seconds')}{clip:g} s is too long for {port.shape.width:,} "
                f"frames of {bands:,} bands; lower clip_seconds, or raise {port.name}'s image_width"
            ) from None

    def encode(self, source: Source) -> Encoded:
        files, spectrogram = source.files, self.spectrogram
        assert files is not None and spectrogram is not None
        x = Recordings(*_decibels(files, spectrogram), source.port.shape, spectrogram)
        _remark(files, spectrogram, bool(source.options.spectrogram))
        return Encoded(x, x.counts, x.weights)

    def metadata(self) -> dict[str, Any]:
        return {"spectrogram": self.spectrogram and self.spectrogram.onnx_metadata()}


def _usual_rate(files: Files) -> int:
    """A rate that nearly all files reach, or the net could tell classes by empty bands."""
    rate = int(np.quantile(_good_headers(files)["rate"], 0.05, method="lower"))
    if rate <= _HIGHEST_RATE:
        return rate
    if _shrill_share(files, _HIGHEST_RATE) < _ENOUGH_SHRILL:  # they may all be of one class
        return _HIGHEST_RATE
    files.notices.notice(
        f"{files.name}: keeping sample_rate = {rate}, since some recordings have most of their "
        f"sound above {_HIGHEST_RATE // 2:,} Hz"
    )
    return rate


def _require_audible(files: Files, rate: int) -> None:
    """A pretrained net keeps its own rate. A few shrill classes still differ below it."""
    if _headers(files)["rate"].max(initial=0) <= rate:
        return
    share = _shrill_share(files, rate)
    message = (
        f"{files.name}: about {share:.0%} of the recordings have most of their sound above "
        f"{rate // 2:,} Hz, which this net cannot hear at its sample rate; use -c audio-small.ini"
    )
    if share > 0.5:
        raise InputError(message)
    if share >= _ENOUGH_SHRILL:
        files.notices.warn(message)


def _shrill_share(files: Files, rate: int) -> float:
    """The share of the recordings that would lose most of their sound at this rate."""
    from will.data.media.audio.decoding import share_above
    from will.data.media.audio.reader import Reader

    headers, reader = _headers_by_path(files), Reader()

    def share_lost(path: str) -> float:
        return share_above(path, headers[path], rate / 2, reader)

    good = _in_order(files, np.flatnonzero(_headers(files)["length"]))
    some = files.only([files.paths[at] for at in good[:: -(-len(good) // _FILES_JUDGED)]])
    return float((some.facts(f"sound above {rate}", np.dtype("<f4"), share_lost) > 0.5).mean())


def usual_seconds(files: Files) -> float:
    """A window length that holds nearly every recording, if they are short."""
    good = _good_headers(files)
    usual = float(np.quantile(good["length"] / good["rate"], 0.95, method="lower"))
    return min(max(math.ceil(usual * 20) / 20, _SHORTEST_CLIP), _LONGEST_CLIP)


def frames_for(clip: float) -> int:
    """A window's number of frames. Words need fine steps; longer sounds get coarser ones."""
    frames = max(min(clip / _FINE_HOP, _MOST_FINE_FRAMES), clip / _COARSE_HOP)
    return max(_FRAME_STEP * round(frames / _FRAME_STEP), _FEWEST_FRAMES)


def _headers(files: Files) -> Array:
    try:
        for name in ("soundfile", "soxr"):
            import_module(name)
    except ImportError as error:
        raise InputError(
            f"{files.name}: recordings need will-nn[audio]; run: pip install soundfile soxr"
        ) from error
    except OSError as error:
        raise InputError(
            f"{files.name}: soundfile cannot load libsndfile ({error}); install that library with "
            "your system's package manager"
        ) from error
    from will.data.media.audio.opening import header_of

    of_file = cache(header_of)  # it may have thousands of stretches

    def look(path: str) -> Header:
        header, seconds = of_file(whole_file(path)), seconds_of(path)
        return header.stretch(*seconds) if seconds else header

    return files.facts("sound headers", _HEADER, look, threads=1)


def _headers_by_path(files: Files) -> dict[str, Header]:
    return dict(zip(files.paths, map(Header._make, _headers(files).tolist()), strict=True))


def _in_order(files: Files, places: Array) -> Array:
    """The places, sorted by file and then by time."""
    starts = _headers(files)["start"]
    return np.array(sorted(places, key=lambda at: (whole_file(files.paths[at]), starts[at])), int)


def _good_headers(files: Files) -> Array:
    """The good files' headers. If all are bad, a made-up one; they are refused later."""
    headers = _headers(files)
    good = headers[headers["length"] > 0]
    return good if len(good) else np.array([Header(_HIGHEST_RATE, 1, False, False)], _HEADER)


def _decibels(files: Files, spectrogram: Spectrogram) -> tuple[Array, Array, Array]:
    """All the frames, and each recording's first and their count. A bad one is a silent frame."""
    headers, by_path = _headers(files), _headers_by_path(files)
    from will.data.media.audio.decoding import decode_recording, frames_of
    from will.data.media.audio.reader import Reader

    lengths = np.array([frames_of(h, spectrogram) if h.length else 1 for h in by_path.values()])
    decibels = allocate((int(lengths.sum()), spectrogram.n_mels), _STORED)
    own, cancelled = np.split(decibels, lengths.cumsum()[:-1]), set()
    into, reader = dict(zip(by_path, own, strict=True)), Reader()

    def decode(path: str) -> Array:
        if decode_recording(path, by_path[path], spectrogram, into[path], reader):
            cancelled.add(path)
        return into[path]

    store = Store("spectrograms", str(spectrogram), files.notices)
    lacking = store.fill(files.keys, own) if files.are_kept else np.arange(len(own))
    threads = files.threads if headers["length"].mean() > _LEAST_FOR_THREADS else 1
    for places, _ in files.read(decode, _in_order(files, lacking), threads):
        # The others are decoded, and so reported, again.
        places = [at for at in places if files.are_kept and files.paths[at] not in cancelled]
        if places:
            store.add(files.keys[places], [own[at] for at in places])
    for at in {*files.faults, *np.flatnonzero(headers["length"] == 0).tolist()}:
        own[at][:] = SILENCE_DB
    if cancelled:
        files.notices.notice(
            f"{files.name}: the channels of {counted(len(cancelled), 'recording')} cancel each "
            f"other, so only the loudest is used: {listed(sorted(cancelled))}"
        )
    return decibels, lengths.cumsum() - lengths, lengths


def _remark(files: Files, spectrogram: Spectrogram, is_pretrained: bool) -> None:
    def named(chosen: Array) -> tuple[str, str]:
        paths = list(compress(files.paths, chosen))
        return counted(len(paths), "recording"), listed(paths, 3)

    headers = _headers(files)
    if (open_ended := headers["is_open_ended"]).any():
        count, paths = named(open_ended)
        files.notices.notice(
            f"{files.name}: reading to the end of {count} whose header states no length: {paths}"
        )
    rates = headers["rate"]
    narrow = (rates > 0) & (rates < math.floor(0.9 * spectrogram.sample_rate))
    if narrow.any() and not is_pretrained:
        count, paths = named(narrow)
        files.notices.warn(
            f"{files.name}: the model's sample_rate is {spectrogram.sample_rate}, so its upper "
            f"bands are empty for {count} with a lower rate ({paths}); to suit those, train with "
            f"sample_rate = {rates[narrow].min()}"
        )


def _warn_of_other_keys(stored: Spectrogram, source: Source) -> None:
    options, rounding = source.options, stored.frames / stored.sample_rate
    for key, trained, slack in (
        ("sample_rate", stored.sample_rate, 0),
        ("clip_seconds", stored.seconds, rounding + stored.seconds / 1000),
    ):
        if (wanted := getattr(options, key)) and abs(wanted - trained) > slack:
            source.context.notices.warn(
                f"{options.where(key)}{key} = {wanted:g} is ignored: these weights were trained "
                f"with {trained:.6g}, and would misread anything else"
            )
