"""Opens a sound file, and refuses one whose header does not match its content.

libsndfile reads what it can of a damaged file and says nothing, so its log is checked too.
"""

import io
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import soundfile

from will.base.arrays import Array
from will.data.limits import MOST_SECONDS
from will.data.media.audio.containers import is_joined, source_for
from will.data.media.audio.spectrogram import HIGHEST_RATE, LOWEST_RATE
from will.data.media.kinds import IMAGES, RECORDINGS, BadFile

_VALUES_AT_ONCE = 1 << 19
_UNKNOWN_LENGTH = 2**63 - 1
_UNKNOWN_SIZES = (0xFFFFFFFF, 0x7FFFF000)
"""What ffmpeg, and sox or espeak, put in a WAV header when they write to a pipe."""
_SIZE_DIFFERS = re.compile(
    r"^ *(?:data|SSND|Data Size|Riff size|riff) +: (\d+) \(should be (\d+)\)", re.M
)
"""In the log of WAV, AIFF, AU, RF64 and Wave64 files."""
_OGG_IS_CUT = "lacks an end-of-stream bit"
_LONGEST_HEADER = 4096
_TRUSTED_SECONDS = 600
_LEAST_BYTES_A_SECOND = 100
_UNREADABLE = re.compile(rb"....ftyp|\xff[\xf0\xf1\xf8\xf9]|0&\xb2u|#!AMR|\x1aE\xdf\xa3", re.S)
_AGAIN = "copy it again, or save it again from a sound editor"


class Header(NamedTuple):
    rate: int
    length: int
    """In samples of one channel."""
    is_open_ended: bool
    """A WAV file that states no length, so that nothing shows whether it is whole."""


class _Sequential(soundfile.SoundFile):  # type: ignore[misc]
    def seekable(self) -> bool:
        """Or soundfile seeks after each read, which garbles MP3 and fails on a streamed FLAC."""
        return False


def header_of(path: str) -> Header:
    """Takes little memory, whatever the file claims."""
    with opened_sound(path) as sound:
        rate, length, log = sound.samplerate, sound.frames, sound.extra_info
        size = os.stat(path).st_size  # noqa: PTH116
        if not LOWEST_RATE <= rate <= HIGHEST_RATE:
            raise BadFile(
                f"its header claims {rate:,} samples a second, and so {duration(length / rate)}; "
                f"the rate must be from {LOWEST_RATE:,} to {HIGHEST_RATE:,}"
            )
        most = rate * min(MOST_SECONDS, _TRUSTED_SECONDS + size // _LEAST_BYTES_A_SECOND)
        if length == _UNKNOWN_LENGTH:
            length = _counted(sound, most)
        claimed, held = map(int, found.groups()) if (found := _SIZE_DIFFERS.search(log)) else (0, 0)
        if claimed > held + 1 and claimed not in _UNKNOWN_SIZES:  # some leave out a padding byte
            raise cut_short(length * claimed / held / rate if held else None, length / rate)
        if _OGG_IS_CUT in log:
            raise cut_short(None, length / rate)
        if length < 1:
            unfinished = "; if its recorder was cut off, import it in a sound editor as raw data"
            raise BadFile(f"it is empty, by its header{unfinished * (size > _LONGEST_HEADER)}")
        if length > rate * MOST_SECONDS:
            raise BadFile(
                f"its header claims {duration(length / rate)}, and the limit is "
                f"{duration(MOST_SECONDS)}; if that is true, cut it into parts"
            )
        if length > most or (length > rate * _TRUSTED_SECONDS and not _has_end(sound)):
            raise BadFile(
                f"its header claims {duration(length / rate)}, which its {size:,} bytes do not "
                f"hold; {_AGAIN}"
            )
        return Header(rate, length, claimed in _UNKNOWN_SIZES)


@contextmanager
def opened_sound(path: str) -> Iterator[soundfile.SoundFile]:
    head = b""
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):  # noqa: PTH116 - opening a pipe would wait
            raise BadFile("it is not a regular file")
        with io.FileIO(path) as file:
            if not (head := file.read(32)):
                raise BadFile("it is empty")
            if is_joined(file):
                raise BadFile(
                    "it is several files joined end to end, of which only the first could be "
                    "read; join them in a sound editor instead"
                )
            with _Sequential(source_for(file)) as sound:
                yield sound
    except FileNotFoundError as error:
        raise BadFile("it does not exist") from error
    except (OSError, ValueError) as error:
        raise BadFile(f"it cannot be read: {getattr(error, 'strerror', error)}") from error
    except soundfile.LibsndfileError as error:
        raise BadFile(_why_unreadable(head, error.error_string)) from error


def blocks_of(sound: soundfile.SoundFile) -> Iterator[Array]:
    """(samples, channels), in which full scale is 1."""
    count = max(1, min(_VALUES_AT_ONCE // sound.channels, sound.frames))
    while len(block := sound.read(count, "float32", always_2d=True)):
        yield block


def cut_short(claimed: float | None, held: float) -> BadFile:
    claim = f"its header claims {duration(claimed)}, but " if claimed else ""
    return BadFile(f"it is cut short: {claim}it ends after {duration(held)}; {_AGAIN}")


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.3g} s"
    return f"{seconds / 60:.3g} minutes" if seconds < 7200 else f"{seconds / 3600:,.1f} hours"


def _counted(sound: soundfile.SoundFile, most: int) -> int:
    length = 0
    for block in blocks_of(sound):
        if (length := length + len(block)) > most:
            break
    return length


def _has_end(sound: soundfile.SoundFile) -> bool:
    with suppress(soundfile.LibsndfileError):
        sound.seek(max(0, sound.frames - sound.samplerate))
        return len(sound.read(1)) == 1
    return False


def _why_unreadable(head: bytes, said: str) -> str:
    if IMAGES.starts(head):
        return "it is an image, not a recording"
    if _UNREADABLE.match(head):
        return (
            "it is AAC, WMA, AMR or a video, which cannot be read; convert it to WAV, FLAC, Ogg "
            "or MP3, as `ffmpeg -i in.m4a out.flac` does"
        )
    if not RECORDINGS.starts(head):
        return "it is not a WAV, FLAC, Ogg or MP3 file, or its start is damaged"
    # That is libsndfile's message for whatever its MP3 decoder refuses.
    said = "" if "does not exist" in said else said.removeprefix("Error : ").rstrip(". ")
    return f"it is damaged or cut short{f' ({said})' * bool(said)}; {_AGAIN}"
