"""Opens a sound file, and refuses one whose header does not match its content."""

import io
import os
import re
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from soundfile import LibsndfileError

from will.data.limits import MOST_SECONDS
from will.data.media.audio.containers import after_tags, is_joined, source_for
from will.data.media.audio.ffmpeg import opened_track
from will.data.media.audio.header import AGAIN, Header, Sound, damaged, duration
from will.data.media.audio.sndfile import TRUSTED_SECONDS, SoundFile
from will.data.media.audio.spectrogram import HIGHEST_RATE, LOWEST_RATE
from will.data.media.kinds import FOR_FFMPEG, IMAGES, RECORDINGS, BadFile

_LONGEST_HEADER = 4096
_LEAST_BYTES_A_SECOND = 100
_PIPED_CAF = re.compile(rb"caff.*?data\xff{8}", re.S)


def header_of(path: str) -> Header:
    """Reads and checks a whole file's header. It takes little memory, whatever the file claims."""
    with opened_sound(path) as sound:
        rate, size = sound.samplerate, os.stat(path).st_size  # noqa: PTH116
        most = rate * min(MOST_SECONDS, TRUSTED_SECONDS + size // _LEAST_BYTES_A_SECOND)
        header = sound.measured(most)
    claim = duration(header.length / max(rate, 1))
    if not LOWEST_RATE <= rate <= HIGHEST_RATE:
        raise BadFile(
            f"its header claims {rate:,} samples a second, and so {claim}; the rate must be from "
            f"{LOWEST_RATE:,} to {HIGHEST_RATE:,}"
        )
    if header.length < 1:
        unfinished = "; if its recorder was cut off, import it in a sound editor as raw data"
        raise BadFile(f"it is empty, by its header{unfinished * (size > _LONGEST_HEADER)}")
    if header.length > rate * MOST_SECONDS:
        raise BadFile(
            f"its header claims {claim}, and the limit is {duration(MOST_SECONDS)}; if that is "
            "true, cut it into parts"
        )
    if header.length > most:
        raise BadFile(f"its header claims {claim}, which its {size:,} bytes do not hold; {AGAIN}")
    return header


@contextmanager
def opened_sound(path: str) -> Iterator[Sound]:
    head = b""
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):  # noqa: PTH116 - opening a pipe would wait
            raise BadFile("it is not a regular file")
        with io.FileIO(path) as file, ExitStack() as stack:
            if not (head := file.read(32)):
                raise BadFile("it is empty")
            # MP4 has too many brands to list, once a file is known to be a recording.
            is_mp4 = head[4:8] == b"ftyp" and not IMAGES.starts(head)
            sound = None if is_mp4 or FOR_FFMPEG.match(after_tags(file)[1]) else _by_soundfile(file)
            yield stack.enter_context(opened_track(path) if sound is None else sound)
    except FileNotFoundError as error:
        raise BadFile("it does not exist") from error
    except (OSError, ValueError) as error:
        raise BadFile(f"it cannot be read: {getattr(error, 'strerror', error)}") from error
    except LibsndfileError as error:
        raise _unreadable(head, error.error_string) from error


def _by_soundfile(file: io.FileIO) -> SoundFile | None:
    """Opens it with soundfile. None for a variant that this lacks, such as FLAC of 20 bits."""
    if is_joined(file):
        raise BadFile(
            "it is several files joined end to end, of which only the first could be read; join "
            "them in a sound editor instead"
        )
    try:
        return SoundFile(source_for(file))
    except LibsndfileError as error:
        if "unimplemented" in error.error_string or "unsupported" in error.error_string:
            return None
        if _PIPED_CAF.match(after_tags(file)[1]):
            return None
        raise


def _unreadable(head: bytes, said: str) -> BadFile:
    if IMAGES.starts(head):
        return BadFile("it is an image, not a recording")
    if not RECORDINGS.starts(head):
        return BadFile("it is not a WAV, FLAC, Ogg, MP3, MP4 or WebM file, or its start is damaged")
    # That is libsndfile's message for whatever its MP3 decoder refuses.
    return damaged("" if "does not exist" in said else said.removeprefix("Error : ").rstrip(". "))
