"""The kinds of file that hold one sample each, and how to know them by name or by content."""

import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class BadFile(Exception):
    """Says why a file cannot be read, without naming it."""


class Medium(NamedTuple):
    type: str
    """Of the feature that reads it."""
    noun: str
    name: re.Pattern[str]
    magic: re.Pattern[bytes]

    def names(self, path: str) -> bool:
        return self.name.search(path) is not None

    def starts(self, head: bytes) -> bool:
        return self.magic.match(head) is not None


IMAGE_SUFFIX = r"\.(?:jpe?g|jpe|jfif|png|bmp|gif|tiff?|webp|p[bgpn]m|avif|hei[cf]|jxl|jp2)"
UNREAD_IMAGE = re.compile(r"\.(?:dcm|svg|tga|psd|exr|hdr|pfm|ico|pcx|fits|cr3|raf|orf|rw2)$", re.I)
# The last four cannot be read. They are listed so that they are reported, not passed over.
_RECORDING_SUFFIX = r"\.(?:wave?|flac|og[ga]|opus|mp3|aif[fc]?|caf|m4a|aac|wma|amr)"
SUFFIX = f"(?:{IMAGE_SUFFIX}|{_RECORDING_SUFFIX})"
NAMED_AS_MEDIA = re.compile(f"{SUFFIX}$", re.I)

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
    re.compile(f"{_RECORDING_SUFFIX}$", re.I),
    re.compile(
        rb"(?:RIF[FX]|RF64)....WAVE|fLaC[\0\x80]|OggS\0|FORM....AIF[FC]|caff\0|\.snd\0"
        rb"|ID3[\x02-\x04]\0|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]",
        re.S,
    ),
)
MEDIA = (IMAGES, RECORDINGS)


def medium_of(path: str) -> Medium | None:
    """By name as well as by content, so that a damaged file is reported."""
    if named := next((each for each in MEDIA if each.names(path)), None):
        return named
    with suppress(OSError, ValueError):
        return medium_of_content(path) if Path(path).is_file() else None
    return None


def medium_of_content(path: str) -> Medium | None:
    with Path(path).open("rb") as file:
        head = file.read(32)
    return next((each for each in MEDIA if each.starts(head)), None)
