"""The stack of INI files and overrides: later entries win."""

import re
from collections.abc import Iterable
from pathlib import Path

from will.config import ini
from will.config.ini import COMMON, Entry, Origin, fold
from will.config.option import find_input, split_list, suggestion
from will.errors import InputError
from will.files import decode, read_bytes

MOST_BYTES = 4 << 20
MOST_INCLUDE_DEPTH = 16
MOST_INCLUDED_FILES = 256


def shipped_configs() -> Path:
    """`configs/` lies inside the package once installed, and beside it in a checkout."""
    package = Path(__file__).parents[1]
    return package / "configs" if (package / "configs").is_dir() else package.parent / "configs"


def find_config(name: str | Path, folder: Path | None = None) -> Path:
    try:
        path = find_input(str(name), folder)
        for candidate in (path, shipped_configs() / path):
            if candidate.exists():
                return candidate
    except (OSError, ValueError) as error:
        raise InputError(f"{name}: {error}") from error
    shipped = sorted(config.name for config in shipped_configs().glob("*.ini"))
    hint = suggestion(path.name, shipped) or f"; will ships {', '.join(shipped)}"
    raise InputError(f"{name}: there is no such config file{hint}")


class Stack:
    """Three tiers: a checkpoint's stored config, then files and Python calls, then `-s`."""

    def __init__(self) -> None:
        self.files: list[Path] = []
        """The files that the user named, without those that they include."""
        self.plugins: list[Path] = []
        """Python files named on the command line."""
        self.mistakes: list[str] = []
        self._stored: list[Entry] = []
        self._loaded: list[Entry] = []
        self._overrides: list[Entry] = []
        self._included = 0

    @property
    def entries(self) -> list[Entry]:
        return self._stored + self._loaded + self._overrides

    def load(self, name: str | Path) -> None:
        path = find_config(name)
        self._included = 0
        self._loaded += self._read(path, ())
        self.files.append(path)

    def set(self, section: str, assignments: str) -> None:
        """Add `key = value; key = value` from Python, above the files loaded so far."""
        for assignment in filter(str.strip, re.split("[;\n]", assignments)):
            self.set_one(section, assignment)

    def set_one(self, section: str, assignment: str) -> None:
        self._loaded += self._assignment(section, assignment, Origin("set_options"))

    def override(self, text: str) -> None:
        """Add one `[SECTION.]KEY=VALUE`, above all files."""
        target, separator, value = text.partition("=")
        section, _, key = target.rpartition(".")
        self._overrides += self._assignment(
            section or COMMON, key + separator + value, Origin("-s")
        )

    def rest_on(self, text: str, source: str, excluded: Iterable[str]) -> None:
        """Put a checkpoint's config at the bottom, without the keys that it may not set."""
        banned = {fold(key) for key in (*excluded, "load_ini")}
        entries, mistakes = ini.parse(text, source)
        self._stored = [entry for entry in entries if fold(entry.key) not in banned]
        self.mistakes += mistakes

    def _assignment(self, section: str, text: str, origin: Origin) -> list[Entry]:
        entry = ini.parse_assignment(text, ini.section_name(section), origin)
        if entry is None or not entry.section or "\n" in text.strip():
            raise InputError(f"{origin}: found {text.strip()!r}; write `key=value` on one line")
        return self._with_includes([entry], ())

    def _read(self, path: Path, includers: tuple[Path, ...]) -> list[Entry]:
        raw = read_bytes(path, MOST_BYTES + 1)
        if len(raw) > MOST_BYTES:
            raise InputError(f"{path}: an INI file may hold {MOST_BYTES >> 20} MB at most")
        entries, mistakes = ini.parse(decode(raw, str(path)), str(path), path.parent)
        self.mistakes += mistakes
        return self._with_includes(entries, (*includers, path.resolve()))

    def _with_includes(self, entries: list[Entry], includers: tuple[Path, ...]) -> list[Entry]:
        """Included files come after the including one, and so override it, as in the original."""
        includes = [e for e in entries if e.section == COMMON and fold(e.key) == "loadini"]
        result = [entry for entry in entries if entry not in includes]
        for entry in includes:
            for name in split_list(entry.value):
                try:
                    path = self._find_include(name, entry.origin, includers)
                except InputError as error:
                    raise InputError(f"{entry.origin}: load_ini: {error}") from error
                result += self._read(path, includers)
        return result

    def _find_include(self, name: str, origin: Origin, includers: tuple[Path, ...]) -> Path:
        path = find_config(name, origin.folder)
        self._included += 1
        if path.resolve() in includers:
            raise InputError(f"{path} includes itself; take it out of this list")
        if len(includers) > MOST_INCLUDE_DEPTH or self._included > MOST_INCLUDED_FILES:
            raise InputError(
                f"a config may include {MOST_INCLUDED_FILES} files, "
                f"{MOST_INCLUDE_DEPTH} deep; stack them with -c instead"
            )
        return path
