"""The kinds of file that hold one sample each, and how to know them by name or by content."""

import math
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

NEEDS_CODECS = "which needs an extra; run: pip install 'will-nn[codecs]'"


class BadFile(Exception):
    """Says why a file cannot be read, without naming it."""


class Medium(NamedTuple):
    type: str
    """The name of the feature that reads it."""
    noun: str
    name: re.Pattern[str]
    magic: re.Pattern[bytes]

    def names(self, path: str) -> bool:
        return self.name.search(path) is not None

    def starts(self, head: bytes) -> bool:
        return self.magic.match(head) is not None


IMAGE_SUFFIX = r"\.(?:jpe?g|jpe|jfif|png|bmp|gif|tiff?|webp|p[bgpn]m|avif|hei[cf]|jxl|jp2)"
UNREAD_IMAGE = re.compile(r"\.(?:dcm|svg|tga|psd|exr|hdr|pfm|ico|pcx|fits|cr3|raf|orf|rw2)$", re.I)
_RECORDING_SUFFIX = (
    r"\.(?:wave?|flac|og[ga]|opus|mp[34]|aif[fc]?|caf|m4[abv]|aac|wm[av]|amr|web[am]|3gpp?|3g2"
    r"|mov|mk[av]|avi)"
)
_SECONDS = r"-?(?:\d+\.?\d*|\.\d+|inf)"
_FRAGMENT = rf"#t=(?:npt:)?(?=,?{_SECONDS})(?:{_SECONDS})?(?:,(?:{_SECONDS})?)?"
_STRETCH = re.compile(rf"{_FRAGMENT}\Z")
SUFFIX = f"(?:{IMAGE_SUFFIX}|{_RECORDING_SUFFIX}(?:{_FRAGMENT})?)"
_RECORDING_NAME = f"{_RECORDING_SUFFIX}(?=(?:{_FRAGMENT})*$)"
NAMED_AS_MEDIA = re.compile(f"{IMAGE_SUFFIX}$|{_RECORDING_NAME}", re.I)
FOR_FFMPEG = re.compile(
    rb"....ftyp(?:M4[ABV]|mp4|iso|3g|qt|dash)|\xff[\xf0\xf1\xf8\xf9]|0&\xb2u|#!AMR|\x1aE\xdf\xa3"
    rb"|RIFF....AVI |OggS\0.{23}\x7fFLA",
    re.S,
)
"""The starts of the recordings and videos that libsndfile does not know."""

IMAGES = Medium(
    "image",
    "image",
    re.compile(f"{IMAGE_SUFFIX}$", re.I),
    re.compile(
        rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|BM....\0\0\0\0|II[*+]\0|MM\0[*+]|RIFF....WEBP"
        rb"|....ftyp(?:avi|hei|mif)|\0\0\0\x0cjP  |P[1-6]\s+(?:#|\d+\s+\d)",
        re.S,
    ),
)
RECORDINGS = Medium(
    "audio",
    "recording",
    re.compile(_RECORDING_NAME, re.I),
    re.compile(
        rb"(?:RIF[FX]|RF64)....WAVE|fLaC[\0\x80]|OggS\0|FORM....AIF[FC]|caff\0|\.snd\0"
        rb"|ID3[\x02-\x04]\0|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]|" + FOR_FFMPEG.pattern,
        re.S,
    ),
)
TEXTS = Medium("text", "text", re.compile(r"\.(?:txt|text|md|eml)$", re.I), re.compile(rb"(?!)"))
MEDIA = (IMAGES, RECORDINGS)


def medium_of(path: str) -> Medium | None:
    """A file's medium, by its name or else its content, so that a damaged one is reported."""
    if named := next((each for each in MEDIA if each.names(path)), None):
        return named
    with suppress(OSError, ValueError):
        path = whole_file(path)
        return medium_of_content(path) if Path(path).is_file() else None
    return None


def medium_of_content(path: str) -> Medium | None:
    with Path(path).open("rb") as file:
        head = file.read(32)
    return next((each for each in MEDIA if each.starts(head)), None)


def stretch(path: str, start: float, end: float) -> str:
    """Names these seconds of a recording, as a W3C media fragment. NaN stands for its own ends."""
    times = [0 if math.isnan(start) else start, *([] if math.isnan(end) else [end])]
    return f"{path}#t={','.join(f'{each:.6f}'.rstrip('0').rstrip('.') for each in times)}"


def whole_file(path: str) -> str:
    """The path without its `#t=` fragment, unless that is part of the file's own name."""
    found = _STRETCH.search(path)
    return path[: found.start()] if found and not os.path.lexists(path) else path


def seconds_of(path: str) -> tuple[float, float] | None:
    """The start and the end, which may be infinite, if the path names a stretch."""
    if not (fragment := path[len(whole_file(path)) :]):
        return None
    start, _, end = fragment.removeprefix("#t=").removeprefix("npt:").partition(",")
    return float(start or 0), float(end or "inf")
