"""The layers, activations, solvers and so on that one Brain knows. There is no global list."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from types import ModuleType
from typing import Any, ClassVar, TypeVar

from will.config.option import Option, Options
from will.config.reader import Reader
from will.errors import InputError

T = TypeVar("T", bound=type)


class Choice(Options):
    """A family whose members an INI picks by name, such as the solvers."""

    chooser: ClassVar[Option]
    """The key that picks a member. Its choices are whatever is registered."""
    name: ClassVar[str]
    other_names: ClassVar[tuple[str, ...]] = ()


def chosen_by(key: str, declaration: Option) -> Option:
    return replace(declaration, name=key)


def register(name: str, *other_names: str) -> Callable[[T], T]:
    """Give a layer, activation, solver or the like the name that INI files use for it."""

    def label(member: T) -> T:
        if not issubclass(member, Choice):
            raise TypeError(f"{member.__name__} must derive from Layer, Activation, Solver or Cost")
        member.name, member.other_names = name, other_names
        return member

    return label


class Registry:
    def __init__(self) -> None:
        self._members: dict[str, dict[str, type[Choice]]] = {}
        self.rules: list[Any] = []
        """Users' fast kernels, tried before the backend's own."""

    def add_module(self, module: ModuleType) -> None:
        """Add every class that the module registers."""
        for value in vars(module).values():
            if isinstance(value, type) and issubclass(value, Choice) and "name" in vars(value):
                self.add(value)

    def add(self, member: type[Choice]) -> None:
        family = self._members.setdefault(member.chooser.name, {})
        if family.setdefault(member.name, member) is not member:
            raise InputError(f"{member.chooser.name} = {member.name} is taken; choose another name")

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
