"""The stack of INI files and overrides: later entries win."""

import itertools
import re
from collections.abc import Iterable
from pathlib import Path

from will.base.files import decode, read_bytes
from will.config import ini
from will.config.ini import COMMON, Entry, Finding, Origin, excerpt, fold
from will.config.option import find_input, split_list, suggestion
from will.errors import InputError

INCLUDE, PLUGINS = "load_ini", "plugins"
OVERRIDE, _PYTHON = Origin("-s"), Origin("set_options")

MOST_BYTES = 2 << 20
MOST_LINES = 100_000
MOST_INCLUDE_DEPTH = 16
MOST_INCLUDED_FILES = 256
_STORED_ALLOWANCE = 4  # a stored config is several files merged


def shipped_configs() -> Path:
    """`configs/` lies inside the package once installed, and beside it in a checkout."""
    package = Path(__file__).parents[1]
    return package / "configs" if (package / "configs").is_dir() else package.parent / "configs"


def find_config(name: str | Path, folder: Path | None = None) -> Path:
    try:
        path = find_input(str(name), folder)
        for candidate in (path, shipped_configs() / path):
            if candidate.exists() and not candidate.is_dir():
                return candidate
    except (OSError, ValueError) as error:
        raise InputError(f"{excerpt(str(name))}: {error}") from error
    shipped = sorted(config.name for config in shipped_configs().glob("*.ini"))
    hint = suggestion(path.name, shipped) or f"; will ships {', '.join(shipped)}"
    raise InputError(f"{name}: there is no such config file{hint}")


def repeated(first: Entry, second: Entry) -> list[Finding]:
    """A warning, if one file has set an option twice."""
    if first.origin.source != second.origin.source or first.origin.line >= second.origin.line:
        return []
    message = f"{second.key} was already set on line {first.origin.line}; the last wins"
    return [Finding(second.origin, f"[{excerpt(second.section)}] {message}")]


class Stack:
    """Three tiers: a checkpoint's stored config, then files and Python calls, then `-s`."""

    def __init__(self) -> None:
        self.files: list[Path] = []
        """The files that the user named, without those that they include."""
        self.plugins: list[Path] = []
        """Python files named on the command line."""
        self.stored_plugins: list[str] = []
        """Those that the checkpoint was trained with. They are named in messages, never run."""
        self.mistakes: list[Finding] = []
        self.warnings: list[Finding] = []
        self._stored: list[Entry] = []
        self._loaded: list[Entry] = []
        self._overrides: list[Entry] = []

    @property
    def entries(self) -> list[Entry]:
        return self._stored + self._loaded + self._overrides

    def load(self, name: str | Path) -> None:
        path, reading = find_config(name), _Reading()
        self._loaded += self._accept(reading, reading.file(path, ()))
        self.files.append(path)

    def set(self, section: str, assignments: str) -> None:
        """Add `key = value; key = value` from Python, above the files loaded so far."""
        self._loaded += self._arguments(section, ini.split_assignments(assignments), _PYTHON)

    def set_one(self, section: str, assignment: str) -> None:
        """Add one `key = value`, whose value may hold `;` and `#`."""
        self._loaded += self._arguments(section, [assignment], _PYTHON)

    def override(self, text: str) -> None:
        """Add one `[SECTION.]KEY=VALUE`, above all files."""
        target = re.split("[=\uff1d]", text, maxsplit=1)[0]
        section = target.rpartition(".")[0] if target != text else ""
        assignment = text.removeprefix(f"{section}.")
        self._overrides += self._arguments(section or COMMON, [assignment], OVERRIDE)

    def rest_on(self, text: str, source: str, excluded: Iterable[str] = ()) -> None:
        """Put a checkpoint's config at the bottom, without the keys that it may not set."""
        banned = {fold(key) for key in (*excluded, INCLUDE, PLUGINS)}
        reading = _Reading(_STORED_ALLOWANCE)
        entries = self._accept(reading, reading.text(text, source, stored=True))
        self._stored = [e for e in entries if e.section != COMMON or fold(e.key) not in banned]
        named = _common(entries, PLUGINS)
        self.stored_plugins = split_list(named[-1].value) if named else []

    def _arguments(self, section: str, assignments: list[str], origin: Origin) -> list[Entry]:
        entries, reading = [], _Reading()
        for text in assignments:
            if not (entry := ini.parse_argument(text, section, origin)):
                message = f"found `{excerpt(text)}` for [{section}]; write `key=value` on one line"
                raise InputError(str(Finding(origin, message)))
            entries.append(entry)
        return self._accept(reading, reading.with_includes(entries, ()))

    def _accept(self, reading: "_Reading", entries: list[Entry]) -> list[Entry]:
        """Only now does the stack change, so a file that was refused leaves no trace."""
        self.mistakes += reading.mistakes
        self.warnings += reading.warnings
        return entries


class _Reading:
    """One file and all that it includes, which share one set of limits."""

    def __init__(self, allowance: int = 1) -> None:
        self.mistakes: list[Finding] = []
        self.warnings: list[Finding] = []
        self._bytes, self._lines = allowance * MOST_BYTES, allowance * MOST_LINES
        self._included = 0

    def file(self, path: Path, includers: tuple[Path, ...]) -> list[Entry]:
        raw = read_bytes(path, self._bytes + 1)
        self._spend(str(path), len(raw), 0)
        entries = self.text(decode(raw, str(path)), str(path), path.parent)
        return self.with_includes(entries, (*includers, path.resolve()))

    def text(
        self, text: str, source: str, folder: Path | None = None, stored: bool = False
    ) -> list[Entry]:
        self._spend(source, len(text) if stored else 0, max(text.count("\n"), text.count("\r")))
        entries, mistakes = ini.parse(text, source, folder, stored)
        self.mistakes += mistakes
        return entries

    def with_includes(self, entries: list[Entry], includers: tuple[Path, ...]) -> list[Entry]:
        """Included files come after the including one, and so override it, as in the original."""
        includes = dict.fromkeys(_common(entries, INCLUDE))
        for first, second in itertools.pairwise(includes):
            self.warnings += repeated(first, second)
        result = [entry for entry in entries if entry not in includes]
        for entry in list(includes)[-1:]:
            for name in split_list(entry.value):
                result += self.file(self._find(name, entry.origin, includers), includers)
        return result

    def _find(self, name: str, origin: Origin, includers: tuple[Path, ...]) -> Path:
        self._included += 1
        try:
            path = find_config(name, origin.folder)
            if path.resolve() in includers:
                raise InputError(f"{path} includes itself; take it out of this list")
            if len(includers) > MOST_INCLUDE_DEPTH or self._included > MOST_INCLUDED_FILES:
                raise InputError(
                    f"a config may include {MOST_INCLUDED_FILES} files, "
                    f"{MOST_INCLUDE_DEPTH} deep; stack them with -c instead"
                )
        except InputError as error:
            raise InputError(str(Finding(origin, f"{INCLUDE}: {error}"))) from error
        return path

    def _spend(self, source: str, size: int, lines: int) -> None:
        self._bytes -= size
        self._lines -= lines
        if min(self._bytes, self._lines) < 0:
            raise InputError(
                f"{source}: an INI file, with those that it includes, may hold {MOST_BYTES >> 20} "
                f"MB and {MOST_LINES:,} lines at most; is this the right file?"
            )


def _common(entries: list[Entry], key: str) -> list[Entry]:
    folded = fold(key)
    return [entry for entry in entries if entry.section == COMMON and fold(entry.key) == folded]
