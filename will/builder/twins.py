"""An input with several columns of photos or recordings runs its layers once for each."""

from dataclasses import replace
from typing import NamedTuple

from will.config.ini import fold
from will.config.outline import MOST_LAYERS
from will.config.reader import Reader
from will.layers.base import Layer
from will.layers.combine import Combine
from will.layers.null import Null
from will.net import Group, Links
from will.ops.registry import Registry


class Twin(NamedTuple):
    """A layer that shares the section and the weights of another."""

    original: str
    column: int


def with_twins(links: Links, reader: Reader, registry: Registry) -> tuple[Links, dict[str, Twin]]:
    """The links with a branch for each column, and the twins. The original is column 0's."""
    twins: dict[str, Twin] = {}
    for first in links.firsts if links.order else ():
        if (count := _samples_in_a_row(first, reader)) < 2:
            continue
        branch = _branch(first, links, reader, registry)
        if not set(links.lasts).isdisjoint(branch):
            why = (
                "so its layers run once for each; join their results in a layer with type = combine"
            )
        elif len(links.order) + count * len(branch) > MOST_LAYERS:
            why = f"which makes more layers than the limit, {MOST_LAYERS:,}"
        else:
            links = _repeated(links, branch, count)
            twins |= {_name(k, at): Twin(k, at) for k in branch for at in range(count)}
            continue
        origin = reader.origin(Null.declared["columns"], first)
        reader.refuse(first, f"has {count} columns, {why}", origin)
        return replace(links, order=[]), {}
    return links, twins


def _samples_in_a_row(name: str, reader: Reader) -> int:
    """How many samples a table's row gives an input. Columns of numbers make just one."""
    if not reader.find(Null.declared["columns"], name):
        return 1
    op = reader.read(Null, name)
    shape = op.written_shape()
    is_image = shape and not shape.is_flat and shape.size != len(op.columns)
    return (
        len(op.columns) if fold(op.feature or "") in ("image", "audio", "tokens") or is_image else 1
    )


def _branch(first: str, links: Links, reader: Reader, registry: Registry) -> list[str]:
    """The layers that only this input feeds, up to the combine that is to join the twins."""
    branch, chooser = {first: None}, registry.chooser(Layer)
    for name in links.order:
        sources = links.inputs[name]
        if sources and branch.keys() >= set(sources):
            is_combine = reader.value(chooser, name) == Combine.name
            if sources[1:] or not is_combine or reader.find(Combine.declared["factors"], name):
                branch[name] = None
    return list(branch)


def _repeated(links: Links, branch: list[str], count: int) -> Links:
    """The links with copies of the branch, which run after it and before its readers."""
    own = set(branch)

    def all_of(names: list[str]) -> list[str]:
        return [_name(each, at) for each in names for at in range(count if each in own else 1)]

    def within(names: list[str], at: int) -> list[str]:
        return [_name(each, at) if each in own else each for each in names]

    inputs = {k: v if k in own else all_of(v) for k, v in links.inputs.items()}
    readers, repeats = dict(links.readers), []
    for at in range(1, count):
        inputs |= {_name(name, at): within(inputs[name], at) for name in branch}
        readers |= {_name(name, at): within(readers[name], at) for name in branch}
        repeats += within(branch, at)
    start = links.order.index(branch[0])
    order = [*links.order[:start], *branch, *repeats]
    order += (name for name in links.order[start:] if name not in own)
    groups = dict(links.groups)
    for at in range(1, count):
        repeated = (each for each in links.groups.values() if each.last in own)
        groups |= {_name(each.name, at): _group(each, at) for each in repeated}
    firsts = all_of(list(links.firsts))
    return replace(links, order=order, inputs=inputs, readers=readers, groups=groups, firsts=firsts)


def _group(group: Group, column: int) -> Group:
    members = [
        _group(each, column) if isinstance(each, Group) else _name(each, column)
        for each in group.members
    ]
    return Group(_name(group.name, column), group.kind, members, _name(group.last, column))


def _name(name: str, column: int) -> str:
    """A twin's name. The number follows the section, as in `layer_backbone@2.conv1`."""
    section, dot, rest = name.partition(".")
    return f"{section}@{column + 1}{dot}{rest}" if column else name
