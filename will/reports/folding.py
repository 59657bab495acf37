"""Which blocks a table or a diagram shows as one item, and which it opens."""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from will.config.findings import listed
from will.config.ini import excerpt, section_name
from will.config.option import suggestion
from will.errors import InputError
from will.net import Group, Net, NetLayer


class Item(NamedTuple):
    """A layer, or a closed block."""

    name: str
    names: list[str]
    """The names of its layers, ending with the one that gives its output."""
    layers: list[NetLayer]
    """The layers that are not pruned, in the order in which they run."""
    group: Group | None = None

    @property
    def parameter_count(self) -> int:
        return sum(layer.parameter_count for layer in self.layers)

    @property
    def size(self) -> str:
        return f"{len(self.layers):,} layer{'s' * (len(self.layers) != 1)}"


class Folding:
    def __init__(self, net: Net, expand: Collection[str] = ()) -> None:
        """`expand` names the blocks to open; an empty name opens all."""
        self.net, groups = net, net.links.groups
        self._rank = {name: at for at, name in enumerate([*net.layers, *net.links.pruned])}
        self._opened = set(groups) if "" in expand else set()
        for name in map(section_name, filter(None, expand)):
            if name not in groups:
                hint = suggestion(name, groups) or f"; the net has {listed(groups, 10) or 'none'}"
                raise InputError(f"--expand {excerpt(name)}: no block has that name{hint}")
            self._opened.update(each for each in groups if f"{name}.".startswith(f"{each}."))

    def items(self, inside: Group | None = None) -> list[Item]:
        """The items of the net or of one block, in the order in which they end; pruned last."""
        shown = self._shown(inside.members, True) if inside else self._shown(self._outermost())
        return sorted(shown, key=lambda item: self._rank[item.names[-1]])

    def _outermost(self) -> Iterator[Group | str]:
        covered: set[str] = set()
        for group in self.net.links.groups.values():
            if group.last not in covered:
                covered.update(group.layers)
                yield group
        yield from (name for name in self._rank if name not in covered)

    def _shown(self, members: Iterable[Group | str], nested: bool = False) -> Iterator[Item]:
        for member in members:
            if isinstance(member, str):
                yield self._item(member, [member])
            elif member.name in self._opened or (nested and len(member.members) == 1):
                yield from self._shown(member.members, True)
            else:
                yield self._item(member.name, member.layers, member)

    def _item(self, name: str, names: list[str], group: Group | None = None) -> Item:
        last = group.last if group else name
        names = sorted(names, key=lambda each: (each == last, self._rank[each]))
        layers = [self.net.layers[each] for each in names if each in self.net.layers]
        return Item(name, names, layers, group)
