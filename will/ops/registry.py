"""The layers, activations, solvers and so on that one Brain knows. There is no global list."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar, TypeVar

from will.config.ini import Origin, fold
from will.config.option import Option, Options
from will.config.reader import Reader
from will.errors import InputError

T = TypeVar("T", bound=type)

_NAME = re.compile(r"[^\W\d_]\w*")
_KEPT_NAMES = ("name", "input", "inputs", "output", "origins", "type", "active", "next")


class Choice(Options):
    """A family whose members an INI picks by name, such as the solvers."""

    chooser: ClassVar[Option]
    """The key that picks a member. Its choices are whatever is registered."""
    name: ClassVar[str]
    other_names: ClassVar[tuple[str, ...]] = ()
    declared_at: ClassVar[Origin]

    @classmethod
    def misdeclarations(cls) -> Iterator[str]:
        """What is wrong with a user's class, as far as that shows before it runs."""
        for name in cls.declared:
            if name in _KEPT_NAMES or any(_defines(base, name) for base in cls.__mro__[1:]):
                yield f"an option cannot be called {name}; choose another name"
        for name, method in inspect.getmembers(cls, _is_unwritten):
            if name != "backward" or not cls.overrides("gradients"):
                yield f"it needs a method {name}({', '.join(inspect.signature(method).parameters)})"
        try:
            inspect.signature(cls).bind()
        except TypeError:
            yield "its __init__ cannot take arguments; declare them with will.option"

    @classmethod
    def overrides(cls, method: str) -> bool:
        """Whether a method is a user's."""
        return hasattr(cls, method) and not is_built_in(getattr(cls, method))


def is_built_in(thing: Any) -> bool:
    return str(getattr(thing, "__module__", "")).startswith("will.")


def _is_unwritten(method: Any) -> bool:
    """Whether this is a base class's method that only raises NotImplementedError."""
    is_ours = inspect.isfunction(method) and is_built_in(method)
    return is_ours and method.__code__.co_names == ("NotImplementedError",)


def _defines(base: type, name: str) -> bool:
    return is_built_in(base) and name in vars(base) and not isinstance(vars(base)[name], Option)


def same_definition(first: type[Choice], second: type[Choice]) -> bool:
    """Whether two classes are one, even if its file or notebook cell was run twice."""
    if first is second or first.__qualname__ != second.__qualname__:
        return first is second
    files = {Path(each.declared_at.source).resolve() for each in (first, second)}
    return first.__module__ == second.__module__ or len(files) == 1


def place_of_decorator() -> Origin:
    """The file and line from which this function's caller was called."""
    frame = inspect.currentframe()
    assert frame and frame.f_back and frame.f_back.f_back
    caller = frame.f_back.f_back
    return Origin(caller.f_code.co_filename, caller.f_lineno)


def chosen_by(key: str, declaration: Option) -> Option:
    return replace(declaration, name=key)


def register(name: str, *other_names: str) -> Callable[[T], T]:
    """Give a layer, activation, solver or the like the name that INI files use for it."""
    for word in (name, *other_names):
        if not isinstance(word, str) or not _NAME.fullmatch(word):
            raise InputError(f'register takes a name, as in @will.register("my_op"), not {word!r}')
    place = place_of_decorator()

    def label(member: T) -> T:
        if not (isinstance(member, type) and hasattr(member, "chooser")):
            raise InputError(
                f"{name} must be a class that derives from will.Layer, Activation, Elementwise, "
                "Cost, ElementwiseCost, Solver, DataPreparer or Feature"
            )
        assert issubclass(member, Choice)
        member.name, member.other_names, member.declared_at = name, other_names, place
        if member.chooser.inherited:  # a solver's or cost's options stand in [will], as it does
            member.declared = {k: replace(v, inherited=True) for k, v in member.declared.items()}
        return member

    return label


def _is_registered(thing: Any) -> bool:
    return isinstance(thing, type) and issubclass(thing, Choice) and "declared_at" in vars(thing)


class Registry:
    def __init__(self) -> None:
        self._members: dict[str, dict[str, type[Choice]]] = {}
        self.rules: list[Any] = []
        """Users' fast kernels, tried before the backend's own."""
        self.plugins: list[Path] = []
        """The Python files that have been run, resolved."""
        self.plugin_folders: dict[Path, Any] = {}
        """The modules that those files have imported from beside them."""

    def copy(self) -> Registry:
        other = Registry()
        other._members = {key: dict(family) for key, family in self._members.items()}
        other.rules, other.plugins = list(self.rules), list(self.plugins)
        other.plugin_folders = dict(self.plugin_folders)
        return other

    def users_classes(self) -> list[type]:
        members = [each for family in self._members.values() for each in family.values()]
        return [each for each in members if not is_built_in(each)] + [r.fast for r in self.rules]

    def add_module(self, module: ModuleType) -> None:
        """Add every class that the module registers."""
        for value in filter(_is_registered, vars(module).values()):
            self.add(value)

    def add(self, thing: Any) -> None:
        """Add a class marked by `register` or `rule`. It replaces an earlier run of its source."""
        if not _is_registered(thing):
            what = getattr(thing, "__name__", repr(thing))
            raise InputError(
                f'{what} has no name for INI files; put @will.register("...") above it'
            )
        if "as_rule" in vars(thing):
            others = [each for each in self.rules if not same_definition(each.fast, thing)]
            self.rules[:] = [*others, vars(thing)["as_rule"]]
            return
        family = self._members.setdefault(thing.chooser.name, {})
        if not is_built_in(thing):
            mistakes = [*thing.misdeclarations(), *_clashes(thing, family)]
            if mistakes:
                where = f"{thing.declared_at}: {thing.__name__}: "
                raise InputError("\n".join(where + mistake for mistake in mistakes))
        family[thing.name] = thing

    def members(self, family: type[Choice]) -> dict[str, Any]:
        return self._members.get(family.chooser.name, {})

    def chooser(self, family: type[Choice]) -> Option:
        """The family's key, with every name that it takes."""
        members = self.members(family).items()
        names = {word: name for name, member in members for word in (name, *member.other_names)}
        return replace(family.chooser, choices=names)

    def read(self, family: type[Choice], reader: Reader, section: str) -> Any:
        """The member that a section picks, with its options."""
        name = reader.value(self.chooser(family), section)
        return reader.read(self.members(family)[name], section)

    def options(self, family: type[Choice]) -> Iterator[Option]:
        """The family's key, and every option of every member."""
        yield self.chooser(family)
        for member in self.members(family).values():
            yield from member.declared.values()


def _clashes(new: type[Choice], family: dict[str, type[Choice]]) -> Iterator[str]:
    for member in family.values():
        taken = set(map(fold, (member.name, *member.other_names)))
        for name in (new.name, *new.other_names):
            if fold(name) in taken and not same_definition(member, new):
                owner = "will" if is_built_in(member) else member.declared_at
                yield f"{new.chooser.name} = {name} is taken by {owner}; choose another name"
