"""An option is declared once; parsing, checks, suggestions and the reference all follow."""

from __future__ import annotations

import difflib
import functools
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar

from will.config.ini import QUOTES, Origin, fold, without_comment

_FLAGS = {"true": 1, "yes": 1, "on": 1, "false": 0, "no": 0, "off": 0}
_QUOTES = "".join((*QUOTES, *QUOTES.values()))
_TIMES = re.compile(r"(?<=\d) ?[x\u00d7] ?(?=\d)")
# The original reads `1;0.1;0.01` as a list, not as a number and a comment.
_SEMICOLON = re.compile(r"(?<=[\d.])[;\uff1b](?=\s*[-+.]?\d)")
_NUMBER_SIGNS = str.maketrans("\u2212\u2013\uff0d\uff0b\uff0e\u3002\uff45\uff25", "---+..ee")
_LONGEST_COMPARED = 60


class UnknownWordError(ValueError):
    """A value that is none of an option's choices."""


class InputPath:
    """The kind of a file to read: tried from the working directory, then from the INI's folder."""


@dataclass(frozen=True)
class Option:
    name: str
    default: Any
    meaning: str
    kind: type
    many: bool = False
    choices: Mapping[str, str] = field(default_factory=dict)
    minimum: float | None = None
    maximum: float | None = None
    above: float | None = None
    below: float | None = None
    spellings: tuple[str, ...] = ()
    part: tuple[str, int] | None = None
    inherited: bool = False

    @functools.cached_property
    def keys(self) -> frozenset[str]:
        """Every folded key that sets this option."""
        whole = (self.part[0],) if self.part else ()
        return frozenset(map(fold, (self.name, *self.spellings, *whole)))

    def is_whole(self, key: str) -> bool:
        """Whether `key` sets this option as one item of a list, as `window` does `window_width`."""
        return self.part is not None and fold(key) == fold(self.part[0])

    def forbids(self, origin: Origin) -> bool:
        """Whether a value from there is ignored. A checkpoint never says where to write."""
        return self.kind is Path and origin.stored

    def parse(self, text: str, origin: Origin, key: str = "") -> Any:
        """The value that `key = text` gives, or a ValueError that says what would be right."""
        items = self.items(text, key)
        if not items:
            return self.default
        if self.part and self.is_whole(key):
            return self._parse_one(items[min(self.part[1], len(items) - 1)], origin)
        values = tuple(self._parse_one(item, origin) for item in items)
        return values if self.many else values[0]

    def items(self, text: str, key: str = "") -> list[str]:
        """The words of a value. Paths and free text may hold `;` and `#`; nothing else can."""
        numbers = self.kind in (int, float)
        listed = self.many or self.is_whole(key)
        if numbers and listed:
            text = _SEMICOLON.sub(",", text if self.many else _TIMES.sub(",", text))
        if numbers or self.kind is bool or self.choices:
            text = without_comment(text)
        return split_list(text, spaces=numbers) if listed else [text] * bool(text)

    def _parse_one(self, text: str, origin: Origin) -> Any:
        if self.kind is InputPath:
            return find_input(text, origin.folder)
        if self.kind is Path:
            return _path(text)
        word = fold(text)
        if word in self._choice_of:
            return self._choice_of[word]
        if self.kind is bool and (flag := _FLAGS.get(word, _number(text))) in (0, 1):
            return bool(flag)
        if self.kind in (int, float):
            return self._parse_number(text)
        if self.kind is str and not self.choices:
            return text
        raise UnknownWordError(f"it must be {self.accepts}{suggestion(text, self.choices)}")

    @functools.cached_property
    def _choice_of(self) -> dict[str, str]:
        return {fold(spelling): choice for spelling, choice in self.choices.items()}

    def _parse_number(self, text: str) -> float:
        if "," in text or "\uff0c" in text:
            raise ValueError("a comma cannot stand in a number; write one number, like 0.5 or 1000")
        if not self._allows(number := _number(text)):
            raise ValueError(f"it must be {self.accepts}{suggestion(text, self.choices)}")
        return self.kind(number)

    def _allows(self, number: float) -> bool:
        return (
            math.isfinite(number)
            and (self.kind is float or (number == int(number) and abs(number) < 2**64))
            and (self.minimum is None or number >= self.minimum)
            and (self.maximum is None or number <= self.maximum)
            and (self.above is None or number > self.above)
            and (self.below is None or number < self.below)
        )

    @property
    def accepts(self) -> str:
        """The range, in words."""
        words = ", ".join(dict.fromkeys(self.choices.values()))
        if self.kind is str and words:
            return f"one of {words}"
        nouns = {int: "a whole number", float: "a number", str: "text"}
        nouns[bool] = "1 or 0 (true or false, yes or no, on or off)"
        bounds = {
            "at least": self.minimum,
            "above": self.above,
            "at most": self.maximum,
            "below": self.below,
        }
        limits = " and ".join(f"{w} {bound}" for w, bound in bounds.items() if bound is not None)
        text = ", ".join(filter(None, (nouns.get(self.kind, "a path"), limits)))
        return f"{text}, or {words}" if words else text


def option(
    default: Any,
    meaning: str,
    *,
    kind: type | None = None,
    many: bool = False,
    choices: Sequence[str] | Mapping[str, str] = (),
    minimum: float | None = None,
    maximum: float | None = None,
    above: float | None = None,
    below: float | None = None,
    spellings: Sequence[str] = (),
    part: tuple[str, int] | None = None,
    inherited: bool = False,
) -> Any:
    """Declare an INI key, named after the class attribute that this is assigned to.

    `kind` is the default's type unless given, and `many` makes a list of it. `choices` are the
    words allowed, or a map from each spelling to its word; a number or flag allows them as well.
    `part=("window", 1)` lets the second item of `window = w, h` set it. An `inherited` option is
    taken from `[will]` where its own section is silent.
    """
    if kind is None and isinstance(default, tuple | list) and default:
        default, kind, many = tuple(default), type(default[0]), True
    kind = kind or (Path if isinstance(default, Path) else type(default))
    if kind not in (int, float, bool, str, Path, InputPath):
        raise TypeError(f"option({default!r}, ...) needs kind=int, float, bool or str")
    return Option(
        name="",
        default=default,
        meaning=meaning,
        kind=kind,
        many=many,
        choices=dict(choices) if isinstance(choices, Mapping) else {c: c for c in choices},
        minimum=minimum,
        maximum=maximum,
        above=above,
        below=below,
        spellings=tuple(spellings),
        part=part,
        inherited=inherited,
    )


class Options:
    """Base of everything that an INI configures. Instances hold the parsed values."""

    declared: ClassVar[dict[str, Option]] = {}
    defaults: ClassVar[Mapping[str, Any]] = {}
    """Other defaults for options that a base class declares."""

    def __init_subclass__(cls) -> None:
        declared: dict[str, Option] = {}
        for base in reversed(cls.__bases__):
            declared |= getattr(base, "declared", {})
        for name, value in vars(cls).items():
            if isinstance(value, Option) and not value.name:
                declared[name] = replace(value, name=name)
            elif name in declared and isinstance(value, int | float | str | tuple):
                declared[name] = replace(declared[name], default=value)
        for name, default in vars(cls).get("defaults", {}).items():
            declared[name] = replace(declared[name], default=default)
        cls.declared = declared

    def __init__(self, **values: Any) -> None:
        if unknown := sorted(values.keys() - self.declared.keys()):
            raise TypeError(f"{type(self).__name__} has no option {unknown[0]}")
        self.origins: dict[str, Origin] = {}
        """Where each option that an INI set came from, in the order of the stack."""
        for name, declaration in self.declared.items():
            setattr(self, name, values.get(name, declaration.default))

    def identity(self) -> tuple[Any, ...]:
        """A key that is equal for instances of one class with the same values."""
        return (type(self), *(getattr(self, name) for name in self.declared))

    def validate(self) -> None:
        """Raise an OptionError for values that do not fit each other."""

    def warnings(self) -> Iterator[tuple[str, str]]:
        """(option, warning) for values that are legal but hardly meant."""
        return iter(())

    def idle_options(self) -> Iterable[str]:
        """Options that have no effect, given the other values."""
        return ()

    def where(self, name: str) -> str:
        """A `file:line: ` prefix for a message about an option, if an INI set it."""
        return f"{self.origins[name]}: " if name in self.origins else ""


def split_list(text: str, spaces: bool = False) -> list[str]:
    separators = r"[,\uff0c\u3001\s]" if spaces else r"[,\uff0c\u3001]"
    items = (item.strip().strip(_QUOTES) for item in re.split(separators, text))
    return [item for item in items if item]


def suggestion(word: str, names: Iterable[str]) -> str:
    """`; did you mean X?` for the one name that starts so, or else the nearest, or nothing."""
    by_fold = {fold(name[:_LONGEST_COMPARED]): name for name in names}
    start = fold(word[:_LONGEST_COMPARED])
    longer = [name for name in by_fold if len(start) > 2 and name.startswith(start)]
    nearest = longer if len(longer) == 1 else difflib.get_close_matches(start, by_fold, 1, 0.6)
    return f"; did you mean {by_fold[nearest[0]]}?" if nearest else ""


def find_input(text: str, folder: Path | None) -> Path:
    path = _path(text)
    try:
        if folder is not None and not path.exists() and (folder / path).exists():
            return folder / path
    except OSError as error:
        raise ValueError(f"it is not a usable path: {error.strerror}") from error
    return path


def _path(text: str) -> Path:
    if any(each < " " for each in text):
        raise ValueError("a path cannot hold a control character; in Python, write / for \\")
    path = Path(text.replace("\\", "/"))
    try:
        return path.expanduser() if path.parts[:1] == ("~",) else path
    except RuntimeError as error:
        raise ValueError(
            "there is no home folder for ~ to stand for; write the path out"
        ) from error


def as_number(text: str) -> float | None:
    """A finite number, or a flag as 1 or 0."""
    text = without_comment(text)
    number = _FLAGS.get(fold(text), _number(text))
    return number if math.isfinite(number) else None


def _number(text: str) -> float:
    """The number, or NaN if it is none. Whole numbers keep all of their digits."""
    plain = text.translate(_NUMBER_SIGNS)
    try:
        return int(plain) if plain.isdecimal() and len(plain) <= 20 else float(plain)
    except ValueError:
        return math.nan
