"""An option is declared once; parsing, checks, suggestions and the reference all follow."""

from __future__ import annotations

import difflib
import functools
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar

from will.config.ini import Origin, fold, without_comment

_FLAGS = {"1": True, "true": True, "yes": True, "on": True}
_FLAGS |= {"0": False, "false": False, "no": False, "off": False}
_QUOTES = "\"'\u201c\u201d\u2018\u2019"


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

    def parse(self, text: str, origin: Origin, key: str = "") -> Any:
        """The value that `key = text` gives, or a ValueError that says what would be right."""
        if self.kind not in (InputPath, Path):
            text = without_comment(text)
        if not text:
            return self.default
        if self.part and fold(key) == fold(self.part[0]):
            parts = split_list(text) or [text]
            return self._parse_one(parts[min(self.part[1], len(parts) - 1)], origin)
        if self.many:
            items = split_list(text, spaces=self.kind in (int, float))
            return tuple(self._parse_one(item, origin) for item in items)
        return self._parse_one(text, origin)

    def _parse_one(self, text: str, origin: Origin) -> Any:
        if self.kind is InputPath:
            return find_input(text, origin.folder)
        if self.kind is Path:
            return _path(text)
        word = fold(unicodedata.normalize("NFKC", text))
        for spelling, choice in self.choices.items():
            if fold(spelling) == word:
                return choice
        if self.kind is bool and word in _FLAGS:
            return _FLAGS[word]
        if self.kind in (int, float):
            return self._parse_number(text)
        if self.kind is str and not self.choices:
            return text
        raise ValueError(f"it must be {self.accepts}{suggestion(text, self.choices)}")

    def _parse_number(self, text: str) -> float:
        plain = unicodedata.normalize("NFKC", text).replace("\u2212", "-")
        if "," in plain:
            raise ValueError("a comma cannot stand in a number; write one number, like 0.5 or 1000")
        try:
            number = int(plain) if plain.isdecimal() and len(plain) < 20 else float(plain)
        except ValueError:
            number = math.nan
        if not self._allows(number):
            raise ValueError(f"it must be {self.accepts}")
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
        limits = " and ".join(f"{w} {bound:g}" for w, bound in bounds.items() if bound is not None)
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
    return Option(
        name="",
        default=default,
        meaning=meaning,
        kind=kind or type(default),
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
        for name, default in vars(cls).get("defaults", {}).items():
            declared[name] = replace(declared[name], default=default)
        cls.declared = declared

    def __init__(self, **values: Any) -> None:
        if unknown := sorted(values.keys() - self.declared.keys()):
            raise TypeError(f"{type(self).__name__} has no option {unknown[0]}")
        self.origins: dict[str, Origin] = {}
        """Where each option that an INI set came from."""
        for name, declaration in self.declared.items():
            setattr(self, name, values.get(name, declaration.default))

    def identity(self) -> tuple[Any, ...]:
        """Equal for instances of one class with the same values."""
        return (type(self), *(getattr(self, name) for name in self.declared))

    def validate(self) -> None:
        """Raise an OptionError for values that do not fit each other."""

    def cautions(self) -> Iterator[tuple[str, str]]:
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
    """`; did you mean X?` for the nearest name, or nothing."""
    by_fold = {fold(name): name for name in names}
    nearest = difflib.get_close_matches(fold(word)[:100], by_fold, n=1, cutoff=0.6)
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
    path = Path(text.replace("\\", "/"))
    return path.expanduser() if path.parts[:1] == ("~",) else path
