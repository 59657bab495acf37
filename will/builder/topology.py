"""Which sections form the net, and in what order they run. Nothing here recurses."""

from collections.abc import Callable, Collection, Iterable

from will.builder.joins import in_order
from will.builder.ports import TARGET, is_input
from will.config.findings import listed
from will.config.ini import Finding, Origin, excerpt
from will.config.option import option
from will.config.outline import MOST_LAYERS, layer_names
from will.config.reader import Reader
from will.errors import InputError
from will.net import FIRST, LAST, Edges, Links
from will.ops.registry import chosen_by

NEXT = chosen_by(
    "next", option((), "The layers that take this layer's output.", kind=str, many=True)
)
NO_LAYERS = (
    f"this config has no layers; a net runs from [{FIRST}] to [{LAST}]; name its INI with -c"
)


def link(
    reader: Reader,
    reserved: Iterable[str],
    heads: Collection[str],
    dormant: Collection[str],
    owns_target: Callable[[str], bool],
) -> Links:
    """Follow `next` from section to section. `reserved` sections cannot be layers.

    `heads` are outputs, and so is any layer with a `target` that is no option of its own.
    """
    readers = _read_next(reader, reader.sections.keys() - set(reserved))
    firsts = [k for k in readers if k not in dormant and is_input(k, reader.entries(k))]
    targeted = (k for k in readers if reader.find(TARGET, k) and not owns_target(k))
    lasts = list(dict.fromkeys([*heads, *targeted]))
    ahead, behind = _reachable(firsts, readers), _reachable(lasts, _reversed(readers))
    if LAST not in ahead:
        _explain_the_gap(reader, readers, ahead)
        return Links([], _reversed(_among(readers, ahead | behind)), readers)
    edges = _among(readers, ahead & behind)
    inputs = _reversed(edges)
    firsts = sorted(filter(edges.__contains__, firsts), key=lambda name: name != FIRST)
    order = _depth_first(firsts, edges, inputs)
    if len(order) < len(edges):
        _refuse_cycle(reader, _cycle(edges.keys() - set(order), inputs))
        order = []
    for name in order:
        inputs[name] = in_order(reader, name, inputs[name], dormant)
    lasts = [name for name in lasts if name in edges]
    return Links(order, inputs, readers, firsts=firsts, lasts=lasts, dormant=dormant)


def _read_next(reader: Reader, sections: set[str]) -> dict[str, list[str]]:
    readers: dict[str, list[str]] = {}
    lost: list[tuple[str, str]] = []
    waiting = [
        name for name in reader.sections if name.startswith("layer") or name in reader.generated
    ]
    _require_few(reader, waiting)
    for name in waiting:  # grows as `next` names further sections
        if name not in readers:
            targets = _targets(reader, name, sections)
            readers[name] = [target for target in targets if target in sections]
            lost += [(name, target) for target in targets if target not in sections]
            waiting += readers[name]
            _require_few(reader, readers)
    candidates = sorted({reader.outermost(name) for name in sections})
    for name, target in lost:
        hint = reader.hint(target, (each for each in candidates if each != name))
        message = f"next names {excerpt(target)}, but there is no such layer{hint}"
        reader.warn(name, message, reader.origin(NEXT, name))
    return readers


def _targets(reader: Reader, name: str, sections: set[str]) -> list[str]:
    entry = reader.take(NEXT, name)
    if entry and entry.mistake:
        raise InputError(str(reader.locate(name, entry.mistake, entry.origin)))
    return layer_names(entry.value, sections) if entry else []


def _require_few(reader: Reader, layers: Collection[str]) -> None:
    if len(layers) > MOST_LAYERS:
        message = f"is one layer too many: a config may have {MOST_LAYERS:,}"
        raise InputError(str(reader.locate(list(layers)[MOST_LAYERS], message)))


def _explain_the_gap(reader: Reader, readers: Edges, ahead: set[str]) -> None:
    if not readers:
        reader.errors.append(Finding(None, NO_LAYERS))
    elif missing := [f"[{name}]" for name in (FIRST, LAST)[bool(ahead) :] if name not in readers]:
        source = reader.sections[next(iter(readers))].source
        message = (
            f"there is no {' and no '.join(missing)}: a net runs from [{FIRST}] to [{LAST}], "
            f"and the layers here are {listed(readers, 10)}"
        )
        reader.errors.append(Finding(Origin(source), message))
    elif ends := [name for name in readers if name in ahead and not readers[name]]:
        message = f"following next from {FIRST} never reaches {LAST}: it ends at {listed(ends, 10)}"
        reader.refuse(ends[0], f"{message}; add or fix a next", reader.origin(NEXT, ends[0]))
    else:
        _refuse_cycle(reader, _cycle(ahead, readers)[::-1])


def _refuse_cycle(reader: Reader, cycle: list[str]) -> None:
    """Blames the link that leads back up the file, as that is the likely slip."""
    rank = {name: at for at, name in enumerate(reader.sections)}
    start = cycle.index(min(cycle, key=rank.__getitem__))
    cycle = cycle[start:-1] + cycle[: start + 1]
    shown = cycle if len(cycle) <= 20 else [*cycle[:10], "...", *cycle[-10:]]
    message = f"the layers form a cycle: {' -> '.join(shown)}; remove one of these links"
    reader.refuse(cycle[-2], message, reader.origin(NEXT, cycle[-2]))


def _among(edges: Edges, kept: set[str]) -> Edges:
    return {name: [to for to in edges[name] if to in kept] for name in edges if name in kept}


def _reversed(edges: Edges) -> dict[str, list[str]]:
    """The edges reversed, with each list sorted by name."""
    sources: dict[str, list[str]] = {name: [] for name in edges}
    for name in sorted(edges):
        for target in edges[name]:
            sources[target].append(name)
    return sources


def _reachable(starts: Iterable[str], edges: Edges) -> set[str]:
    waiting = [name for name in starts if name in edges]
    seen = set(waiting)
    while waiting:
        fresh = set(edges[waiting.pop()]) - seen
        seen |= fresh
        waiting += fresh
    return seen


def _depth_first(firsts: list[str], edges: Edges, inputs: Edges) -> list[str]:
    """A topological order: the one in which the original will's weight files hold the layers."""
    unplaced = {name: len(sources) for name, sources in inputs.items()}
    order, ready = [], [name for name in reversed(firsts) if not unplaced[name]]
    while ready:
        order.append(ready.pop())
        for target in reversed(edges[order[-1]]):
            unplaced[target] -= 1
            if not unplaced[target]:
                ready.append(target)
    return order


def _cycle(stuck: set[str], inputs: Edges) -> list[str]:
    """A cycle among the stuck layers. Each has a stuck input, so walking backward finds one."""
    place: dict[str, int] = {}
    name = min(stuck)
    while name not in place:
        place[name] = len(place)
        name = next(source for source in inputs[name] if source in stuck)
    return [name, *reversed(list(place)[place[name] :])]
