"""Notices and warnings for the user. The caller decides where they are written."""

import os
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TextIO

# Messages quote untrusted files, whose control characters must not reach a terminal.
_VISIBLE = {code: f"\\x{code:02x}" for code in (*range(9), *range(11, 32), *range(127, 160))}


def to_stderr(text: str) -> None:
    """Prints to stderr. A closed console, or one that lacks some characters, never ends a run."""
    stream = sys.stderr
    if stream is None:
        return
    try:
        print(printable(text.translate(_VISIBLE), stream), file=stream, flush=True)
    except (OSError, ValueError):
        silence(stream)


def printable(text: str, stream: TextIO) -> str:
    encoding = getattr(stream, "encoding", None) or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def silence(stream: TextIO) -> None:
    """Point a broken stream at the null device, or Python would fail on flushing it at exit."""
    with suppress(OSError, ValueError):
        target, null = stream.fileno(), os.open(os.devnull, os.O_WRONLY)
        os.dup2(null, target)
        os.close(null)


class Notices:
    """Writes each message once. `quiet` drops notices, never warnings."""

    def __init__(self, write: Callable[[str], None] = to_stderr, quiet: bool = False) -> None:
        self.write = write
        self.quiet = quiet
        self._said: set[str] = set()
        self._texts: dict[str, None] = {}

    def notice(self, text: str) -> None:
        self._texts[text] = None
        if not self.quiet:
            self._say(f"notice: {text}")

    def warn(self, text: str) -> None:
        self._texts[text] = None
        self._say(f"warning: {text}")

    def about(self, names: Iterable[str]) -> list[str]:
        """The messages so far that begin with one of these files, even if they were dropped."""
        starts = tuple(f"{name}:" for name in names)
        return [text for text in self._texts if text.startswith(starts)]

    def _say(self, line: str) -> None:
        if line not in self._said:
            self._said.add(line)
            self.write(line)
