"""A result that may be too long for memory. It is printed only once it is whole."""

import tempfile
from collections.abc import Iterator

_IN_MEMORY = 1 << 20


class Spool:
    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(  # noqa: SIM115 - `blocks` closes it
            _IN_MEMORY, "w+", encoding="utf-8", errors="surrogatepass", newline=""
        )

    def write(self, text: str) -> None:
        self._file.write(text)

    def blocks(self) -> Iterator[str]:
        with self._file as file:
            file.seek(0)
            while block := file.read(_IN_MEMORY):
                yield block
