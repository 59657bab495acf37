"""The sound of WAV, FLAC, Ogg and MP3 files, through soundfile.

libsndfile reads what it can of a damaged file and says nothing, so its log is checked too.
"""

import re
from contextlib import suppress

import soundfile

from will.data.media.audio.header import AGAIN, VALUES_AT_ONCE, Blocks, Header, cut_short, duration
from will.data.media.kinds import BadFile

TRUSTED_SECONDS = 600
_UNKNOWN_LENGTH = 2**63 - 1
_SIZE_DIFFERS = re.compile(
    r"^ *(?:data|SSND|Data Size|Riff size|riff) +: (\d+) \(should be (\d+)\)", re.M
)
"""The log's line about a wrong size, in WAV, AIFF, AU, RF64 and Wave64 files."""
_OGG_IS_CUT = "lacks an end-of-stream bit"
_LONGEST_VORBIS_PAGE = 1 << 19  # samples
_LARGEST_SIZE, _NEARLY = 1 << 31, 1 << 25
"""A program that writes to a pipe states a size near the largest, signed or unsigned."""


class SoundFile(soundfile.SoundFile):  # type: ignore[misc]
    def seekable(self) -> bool:
        """False, or soundfile seeks after each read, which breaks MP3 and streamed FLAC."""
        return False

    def measured(self, most: int) -> Header:
        rate, length, log = self.samplerate, self.frames, self.extra_info
        if length == _UNKNOWN_LENGTH:
            length = 0
            for place, block in self.blocks_from(0, most):
                if (length := place + len(block)) > most:
                    break
        elif TRUSTED_SECONDS * rate < length <= most and not self._has_end():
            claim = duration(length / rate)
            raise BadFile(f"its header claims {claim}, which it does not hold; {AGAIN}")
        claimed, held = map(int, found.groups()) if (found := _SIZE_DIFFERS.search(log)) else (0, 0)
        is_open_ended = claimed > _NEARLY and (claimed + _NEARLY) % _LARGEST_SIZE < 2 * _NEARLY
        if claimed > held + 1 and not is_open_ended:  # some leave out a padding byte
            raise cut_short(length * claimed / held / rate if held else None, length / rate)
        if _OGG_IS_CUT in log:
            raise cut_short(None, length / rate)
        # In MP3, each seek reads all that comes before, and the decoder prints errors.
        can_seek = super().seekable() and self.frames != _UNKNOWN_LENGTH and self.format != "MP3"
        return Header(rate, length, is_open_ended, bool(can_seek))

    def blocks_from(self, start: int, size: int) -> Blocks:
        if self.subtype == "VORBIS":  # a seek into its last page lands in the wrong place
            start = max(0, min(start, self.frames - _LONGEST_VORBIS_PAGE))
        place = self.seek(start) if start else 0
        count = max(1, min(VALUES_AT_ONCE // self.channels, self.frames, size))
        while len(block := self.read(count, "float32", always_2d=True)):
            yield place, block
            place += len(block)

    def _has_end(self) -> bool:
        with suppress(soundfile.LibsndfileError):
            self.seek(max(0, self.frames - self.samplerate))
            return len(self.read(1)) == 1
        return False
