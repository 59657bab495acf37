"""How the library tells its user something without deciding where the words go."""

import sys
from collections.abc import Callable


def _to_stderr(text: str) -> None:
    print(text, file=sys.stderr)


class Notices:
    """Says each thing once. `quiet` drops notices, never warnings."""

    def __init__(self, write: Callable[[str], None] = _to_stderr, quiet: bool = False) -> None:
        self.write = write
        self.quiet = quiet
        self._said: set[str] = set()

    def notice(self, text: str) -> None:
        if not self.quiet:
            self._say(f"notice: {text}")

    def warn(self, text: str) -> None:
        self._say(f"warning: {text}")

    def _say(self, line: str) -> None:
        if line not in self._said:
            self._said.add(line)
            self.write(line)
