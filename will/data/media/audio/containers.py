"""What libsndfile overlooks in MP3, Ogg and WAV files, and would so read only a part of."""

from __future__ import annotations

import io
import os
import re
from typing import TYPE_CHECKING

from will.data.media.kinds import RECORDINGS

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_MP3_HEAD = 4096
_XING = re.compile(rb"\xff.{12,37}?(?:Xing|Info)\0\0\0(.)....(....)", re.S)
"""The first frame of an MP3 file that states its length: its flags, and its size in bytes."""
_HAS_COUNTS = 3
_ID3V1_BYTES = 128
_LARGEST_OGG_PAGE = 1 << 16
_OGG_SERIAL = re.compile(rb"OggS\0[\0-\7].{8}(....)", re.S)
_EMPTY_WAV = re.compile(rb"RIFF(....)WAVE(?:(?!data).)*data\0{4}(?=.)", re.S)


class Unsized(io.RawIOBase):
    """An MP3 file's frames. Denied its size, libsndfile counts them, where it would guess."""

    def __init__(self, file: io.FileIO, start: int) -> None:
        self._file, self._start = file, start
        self.seek(0)

    def readinto(self, buffer: WriteableBuffer) -> int:
        return self._file.readinto(buffer) or 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        place = {os.SEEK_SET: offset, os.SEEK_CUR: self.tell() + offset}.get(whence, 0)
        return self._file.seek(self._start + max(place, 0)) - self._start

    def tell(self) -> int:
        return self._file.tell() - self._start


class Unfinished(io.FileIO):
    """A WAV file whose size of 0, which ends at `end`, reads as the largest one."""

    def __init__(self, file: io.FileIO, end: int) -> None:
        super().__init__(file.fileno(), closefd=False)
        self._size = range(end - 4, end)
        self.seek(0)

    def readinto(self, buffer: WriteableBuffer) -> int:
        start, count = self.tell(), super().readinto(buffer) or 0
        for at in self._size:
            if start <= at < start + count:
                memoryview(buffer)[at - start] = 0xFF
        return count


def source_for(file: io.FileIO) -> int | io.RawIOBase:
    """What libsndfile is to read. It closes a descriptor, so it gets one of its own."""
    empty = _EMPTY_WAV.match(_read(file, 0, _MP3_HEAD))
    # In a finished file, the whole size is right, and only tags follow.
    if empty and int.from_bytes(empty[1], "little") + 8 != file.seek(0, os.SEEK_END):
        return Unfinished(file, empty.end())
    start, is_padded = _start_of_mp3(file)
    if start is not None and (is_padded or not _XING.match(_read(file, start, _MP3_HEAD))):
        return Unsized(file, start)
    file.seek(0)
    return os.dup(file.fileno())


def is_joined(file: io.FileIO) -> bool:
    """Whether it is several files in a row, as `cat` makes."""
    if first := _OGG_SERIAL.match(_read(file, 0, 32)):
        end = max(0, file.seek(0, os.SEEK_END) - _LARGEST_OGG_PAGE)
        return _OGG_SERIAL.findall(_read(file, end, _LARGEST_OGG_PAGE))[-1:] not in ([], [first[1]])
    start, _ = _start_of_mp3(file)
    xing = None if start is None else _XING.match(_read(file, start, _MP3_HEAD))
    if start is None or not xing or xing[1][0] & _HAS_COUNTS != _HAS_COUNTS:
        return False
    rest = _read(file, start + int.from_bytes(xing[2]), _MP3_HEAD)
    rest = rest[_ID3V1_BYTES:] if rest.startswith(b"TAG") else rest
    return len(rest) > _MP3_HEAD // 2 and RECORDINGS.starts(rest)


def after_tags(file: io.FileIO) -> tuple[int, bytes]:
    """The place and the first bytes of what follows any ID3 tags."""
    start = 0
    while (head := _read(file, start, _MP3_HEAD)).startswith(b"ID3") and len(head) >= 10:
        start += 10 + sum((byte & 127) << 7 * at for at, byte in enumerate(head[9:5:-1]))
    return start, head


def _start_of_mp3(file: io.FileIO) -> tuple[int | None, bool]:
    """The place of the first MP3 frame, and whether zeros come before it."""
    start, head = after_tags(file)
    zeros = len(head) - len(frames := head.lstrip(b"\0"))
    is_mp3 = frames.startswith(b"\xff") and RECORDINGS.starts(frames)
    return start + zeros if is_mp3 else None, zeros > 0


def _read(file: io.FileIO, start: int, count: int) -> bytes:
    file.seek(start)
    return file.read(count) or b""
