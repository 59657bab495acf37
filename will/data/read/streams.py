"""Opening a data file, gzipped or not, and reading what its header promises."""

import codecs
import gzip
import io
import math
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, cast

import numpy as np

from will.base.arrays import Array
from will.base.files import encoding_of
from will.data.limits import BEST_DEFLATE_RATIO, MOST_ARRAY_BYTES, MOST_TEXT_BYTES
from will.data.storage import allocate, pieces, read_input
from will.errors import InputError

STDIN = Path("-")
ZIP, _GZIP = b"PK\x03\x04", b"\x1f\x8b"
_BLOCK = 1 << 20
_BEYOND_ASCII = re.compile(rb"(?m)^.*?[\x80-\xff].*\n?")
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_DAMAGE = (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile)


class Malformed(Exception):
    """A file is not what it claims to be. `opened` adds its name."""


@dataclass
class Stream:
    path: Path
    file: IO[bytes]
    size: int
    """The file's size on disk."""
    start: int | None
    """The content's offset in `path`; None if it is compressed or piped."""

    def peek(self, count: int) -> bytes:
        self.file.seek(0)
        head = self.file.read(count)
        self.file.seek(0)
        return head

    def require_room(self, shape: Sequence[int], dtype: np.dtype[Any]) -> int:
        """The array's size in bytes. It is refused unless it can be the rest of the file."""
        size = math.prod(shape) * dtype.itemsize
        if min(shape, default=0) < 1:
            raise Malformed(f"it holds no samples: its shape is {tuple(shape)}")
        packed = self.start is None
        room = self.size * BEST_DEFLATE_RATIO if packed else self.size - self.file.tell()
        if size > room:
            raise _cut_short(size)
        if size > MOST_ARRAY_BYTES:
            raise Malformed(f"its header claims {size:,} bytes; the limit is {MOST_ARRAY_BYTES:,}")
        if size < room and not packed:
            raise _too_long(size)
        return size

    def array(self, shape: Sequence[int], dtype: np.dtype[Any], may_map: bool = True) -> Array:
        size = self.require_room(shape, dtype)
        if self.start is None or not may_map:
            block = allocate([size], np.uint8)
            self.unpack(block)
        else:
            block = read_input(self.path, self.start + self.file.tell(), size)
        return block.view(dtype).reshape(shape)

    def in_turn(self, shape: Sequence[int], dtype: np.dtype[Any], rows: int) -> Iterator[Array]:
        """The array in pieces of so many rows."""
        size = self.require_room(shape, dtype)
        for start in range(0, shape[0], rows):
            wanted = size // shape[0] * min(rows, shape[0] - start)
            if len(content := self.file.read(wanted)) < wanted:
                raise _cut_short(size)
            yield np.frombuffer(content, dtype).reshape(-1, *shape[1:])
        if self.file.read(1):
            raise _too_long(size)

    def unpack(self, block: Array) -> None:
        """Read the rest of the file, which must fill `block` exactly."""
        for piece in pieces(block):
            content = self.file.read(len(block[piece]))
            if len(content) < len(block[piece]):
                raise _cut_short(len(block))
            block[piece] = np.frombuffer(content, np.uint8)
        if self.file.read(1):
            raise _too_long(len(block))

    def require_small_text(self, size: int = 0) -> None:
        if max(size, self.size) > MOST_TEXT_BYTES:
            raise Malformed(
                f"text may have {MOST_TEXT_BYTES:,} bytes at most; save a larger table as Parquet"
            )

    def encoding(
        self, wanted: str | None = None, usual: str | None = None, limited: bool = True
    ) -> str | None:
        """An encoding in which all of it is text without NULs. UTF-8 goes first, then `usual`."""
        is_marked = self.peek(4).startswith(_BYTE_ORDER_MARKS)
        usual = None if is_marked or (usual or "").startswith("utf") else usual
        for name in filter(None, [wanted] if wanted and not is_marked else ["utf-8", usual]):
            if not (unread := self._first_unreadable(name, limited)):
                return codecs.lookup(name).name
        if wanted and not is_marked:
            return None
        is_wide = is_marked or b"\0" in unread
        found = encoding_of(
            self.peek(1 << 16) if is_wide else b"".join(_BEYOND_ASCII.findall(unread))
        )
        return found if found and not self._first_unreadable(found, limited) else None

    def _first_unreadable(self, encoding: str, limited: bool) -> bytes:
        """The first block of lines that is no text in this encoding, or nothing."""
        decoder, size, raw = codecs.getincrementaldecoder(encoding)(), 0, b""
        try:
            while block := self.file.read(_BLOCK) + self.file.readline(_BLOCK):
                if "\0" in decoder.decode(raw := block):
                    return raw
                if limited:
                    self.require_small_text(size := size + len(raw))
            decoder.decode(b"", final=True)
        except UnicodeError:
            return raw
        finally:
            self.file.seek(0)
        return b""

    def blocks(self, encoding: str) -> Generator[list[str], None, None]:
        self.file.seek(0)
        text = io.TextIOWrapper(self.file, encoding)
        try:
            yield from blocks_of_lines(text)
        finally:
            with suppress(ValueError):  # it is closed already
                text.detach().seek(0)

    def start_of_text(self, encoding: str) -> str:
        """Whole lines: about a million characters, or all if there are fewer."""
        with closing(self.blocks(encoding)) as blocks:
            return "".join(next(blocks, []))

    def text(self, encoding: str) -> str:
        self.require_small_text()
        return "".join(map("".join, self.blocks(encoding)))


def blocks_of_lines(file: IO[str]) -> Iterator[list[str]]:
    """The file's lines in blocks. Every line ends with a line break."""
    while text := file.read(_BLOCK):
        text += file.readline(MOST_TEXT_BYTES)
        if len(text) > MOST_TEXT_BYTES:
            raise Malformed(f"a line may have {MOST_TEXT_BYTES:,} characters at most")
        if text := text.replace("\ufeff", "").removesuffix("\x1a"):
            yield [f"{line}\n" for line in text.removesuffix("\n").split("\n")]


@contextmanager
def opened(path: Path) -> Iterator[Stream]:
    try:
        if path != STDIN and path.exists() and not path.is_file():
            raise Malformed("this is not a regular file; to read a pipe, name -")
        with tempfile.TemporaryFile() if path == STDIN else path.open("rb") as file:
            if path == STDIN:
                shutil.copyfileobj(sys.stdin.buffer, file)
            stream = Stream(path, file, file.seek(0, io.SEEK_END), None if path == STDIN else 0)
            if stream.peek(2) == _GZIP:
                stream = Stream(path, cast(IO[bytes], gzip.open(file)), stream.size, None)  # noqa: SIM115
            if not stream.peek(1):
                raise Malformed("it is empty, so there are no samples")
            yield stream
    except Malformed as error:
        raise InputError(f"{path}: {error}") from error
    except _DAMAGE as error:
        raise InputError(
            f"{path}: it is damaged or cut short ({error}); download or copy it again"
        ) from error
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror or error}") from error
    except MemoryError as error:
        raise InputError(f"{path}: there is too little memory to read it") from error


def _cut_short(size: int) -> Malformed:
    return Malformed(
        f"it is cut short: its header promises {size:,} bytes; download or copy it again"
    )


def _too_long(size: int) -> Malformed:
    return Malformed(
        f"it is longer than the {size:,} bytes that its header promises; download or copy it again"
    )
