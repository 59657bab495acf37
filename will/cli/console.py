"""Results to stdout and errors to stderr, whatever those are connected to."""

import errno
import io
import json
import math
import shlex
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np

from will.base.files import reason
from will.base.log import silence, to_stderr
from will.cli.request import Answer
from will.cli.spool import Spool
from will.errors import WillError

INTERRUPTED = 130
_READER_HAS_GONE = (errno.EPIPE, errno.EINVAL)  # the second is Windows's


class Console:
    def __init__(self, as_json: bool) -> None:
        self.status = 0
        self.muted = False
        """Of several processes, only one speaks."""
        self._as_json = as_json
        self._facts: dict[str, Any] = {}
        self._stdout = sys.stdout
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")

    @contextmanager
    def guarding(self) -> Iterator[None]:
        """Under `--json`, what a plugin prints goes to stderr."""
        try:
            with redirect_stdout(sys.stderr) if self._as_json else nullcontext():
                yield
        except BrokenPipeError:
            silence(self._stdout)

    def carry_csv(self) -> None:
        """Redirected, a CSV is UTF-8 like the file of `-o`, whatever the locale's code page."""
        if isinstance(self._stdout, io.TextIOWrapper) and not self._stdout.isatty():
            self._stdout.reconfigure(encoding="utf-8", errors="backslashreplace")

    def answer(self, answer: Answer, aside: bool = False) -> None:
        """`aside` sends the text to stderr, because stdout is to hold only a CSV."""
        self._facts |= answer.facts
        self.status = max(self.status, answer.status)
        for block in answer.long_text.blocks() if answer.long_text else ():
            self._print(block)
        if not answer.text or self._as_json or self.muted:
            return
        if aside:
            to_stderr(answer.text)
        else:
            self._print(f"{answer.text}\n")

    def fail(self, message: str, facts: dict[str, Any], status: int, label: str = "") -> None:
        self._facts |= facts | {"error": message}
        self.status = status
        kind = "" if status == INTERRUPTED else "error: "
        for line in [] if self.muted else message.splitlines():
            to_stderr(f"{kind}{label}{line}")

    def finish(self) -> None:
        for text in _json_object(self._facts) if self._as_json else [""]:
            self._print(text)

    def _print(self, text: str) -> None:
        if self.muted or self._stdout is None:
            return
        try:
            self._stdout.write(text)
            self._stdout.flush()
        except OSError as error:
            silence(self._stdout)
            if error.errno not in _READER_HAS_GONE:
                self.fail(f"cannot write the result: {reason(error)}", {}, WillError.exit_status)


def as_typed(words: list[str]) -> str:
    """A command to paste into this system's shell. Windows' own knows no single quotes."""
    return subprocess.list2cmdline(words) if sys.platform == "win32" else shlex.join(words)


def to_json(value: Any) -> str:
    return json.dumps(_plain(value))


def _json_object(facts: dict[str, Any]) -> Iterator[str]:
    text = "{"
    for at, (key, value) in enumerate(facts.items()):
        text += f"{', ' if at else ''}{to_json(key)}: "
        if isinstance(value, Spool):
            yield text
            yield from value.blocks()
            text = ""
        else:
            text += to_json(value)
    yield f"{text}}}\n"


def _plain(value: Any) -> Any:
    """JSON has no NaN or infinity: they become null."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, Path) else value
