"""Which sections form the net, and in what order they run. Nothing here recurses."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from will.config.ini import section_name
from will.config.option import option, suggestion
from will.config.reader import MOST_LISTED, Reader
from will.registry import chosen_by

FIRST, LAST = "layer_in", "layer_out"
NEXT = chosen_by("next", option((), "The layers that read this one.", kind=str, many=True))

Edges = Mapping[str, list[str]]


@dataclass(frozen=True)
class Links:
    order: list[str]
    """The layers between layer_in and layer_out, each after its inputs. Empty after a mistake."""
    inputs: Edges
    readers: Edges
    """Of every layer, pruned or not."""

    @property
    def pruned(self) -> list[str]:
        return [name for name in self.readers if name not in self.inputs]


def link(reader: Reader, reserved: Iterable[str]) -> Links:
    """Follow `next` from section to section. `reserved` sections cannot be layers."""
    readers = _read_next(reader, reader.sections.keys() - set(reserved))
    if missing := [name for name in (FIRST, LAST) if name not in readers]:
        found = f"its layers are {_listed(readers)}" if readers else "this config has no layers"
        reader.errors.append(
            f"there is no [{missing[0]}]: a net runs from [{FIRST}] to [{LAST}]; {found}"
        )
        return Links([], {}, readers)
    ahead = _reachable(FIRST, readers)
    if LAST not in ahead:
        ends = _listed(name for name in readers if name in ahead and not readers[name])
        where = f"it ends at {ends}, which needs a next" if ends else "it runs in a circle"
        reader.refuse(FIRST, f"following next never reaches {LAST}: {where}")
        return Links([], {}, readers)
    kept = ahead & _reachable(LAST, _reversed(readers))
    edges = {name: [to for to in readers[name] if to in kept] for name in readers if name in kept}
    inputs = _reversed(edges)
    order = _depth_first(edges, inputs)
    if len(order) < len(kept):
        cycle = _cycle(kept - set(order), inputs)
        message = f"the layers form a cycle: {' -> '.join(cycle)}; remove one of these links"
        reader.refuse(cycle[0], message, reader.origin(NEXT, cycle[0]))
        order = []
    return Links(order, inputs, readers)


def _read_next(reader: Reader, sections: set[str]) -> dict[str, list[str]]:
    readers: dict[str, list[str]] = {}
    waiting = [name for name in reader.sections if name.startswith("layer")]
    for name in waiting:  # grows as `next` names further sections
        if name in readers:
            continue
        readers[name] = []
        for target in dict.fromkeys(map(section_name, reader.value(NEXT, name))):
            if target in sections:
                readers[name].append(target)
                waiting.append(target)
            else:
                worth_a_hint = len(reader.warnings) < MOST_LISTED
                hint = suggestion(target, sorted(sections - {name})) if worth_a_hint else ""
                message = f"next names {target}, but there is no such layer{hint}"
                reader.warn(name, message, reader.origin(NEXT, name))
    return readers


def _reversed(edges: Edges) -> dict[str, list[str]]:
    """Each list comes out sorted by name, which is the order of a combine's inputs."""
    sources: dict[str, list[str]] = {name: [] for name in edges}
    for name in sorted(edges):
        for target in edges[name]:
            sources[target].append(name)
    return sources


def _reachable(start: str, edges: Edges) -> set[str]:
    seen, waiting = {start}, [start]
    while waiting:
        fresh = set(edges[waiting.pop()]) - seen
        seen |= fresh
        waiting += fresh
    return seen


def _depth_first(edges: Edges, inputs: Edges) -> list[str]:
    """The original's order, in which its weight files hold the layers."""
    unplaced = {name: len(sources) for name, sources in inputs.items()}
    order, ready = [], [] if unplaced[FIRST] else [FIRST]
    while ready:
        order.append(ready.pop())
        for target in reversed(edges[order[-1]]):
            unplaced[target] -= 1
            if not unplaced[target]:
                ready.append(target)
    return order


def _cycle(stuck: set[str], inputs: Edges) -> list[str]:
    """Every stuck layer has a stuck input, so walking backward must come round."""
    place: dict[str, int] = {}
    name = min(stuck)
    while name not in place:
        place[name] = len(place)
        name = next(source for source in inputs[name] if source in stuck)
    return [name, *reversed(list(place)[place[name] :])]


def _listed(names: Iterable[str]) -> str:
    names = list(names)
    return ", ".join(names[:10]) + (", ..." if len(names) > 10 else "")
