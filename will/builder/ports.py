"""Which sections are a net's inputs and outputs."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from will.activations.base import Activation
from will.config.ini import Entry, Finding, fold, without_comment
from will.config.option import option, split_list
from will.config.outline import COLUMNS, FEATURE, NEXT, TYPE, by_key, downstream, layer_names
from will.errors import InputError
from will.layers.null import Null
from will.net import FIRST, LAST
from will.ops.registry import chosen_by

TARGET = chosen_by(
    "target",
    option(
        (), "The column that this layer predicts, which makes it an output.", kind=str, many=True
    ),
)
COST_WEIGHT = chosen_by(
    "cost_weight", option(1.0, "What an output's cost is multiplied by in the loss.", minimum=0)
)
_NULL = {"", Null.name, *Null.other_names}


def is_input(name: str, entries: Iterable[Entry]) -> bool:
    """Whether a section is an input, even one that the data has no column for."""
    keys = {key: without_comment(entry.value) for key, entry in by_key(entries).items()}
    takes_columns = keys.get(COLUMNS) or keys.get(FEATURE)
    return name == FIRST or bool(takes_columns and fold(keys.get(TYPE, "")) in _NULL)


def dormant_sections(sections: Mapping[str, Sequence[Entry]]) -> set[str]:
    """The inputs that the data has no column for, and the layers that only they feed."""
    keys = {name: by_key(entries) for name, entries in sections.items()}

    def is_fed(name: str) -> bool:
        if name == FIRST:
            return not ((node := keys[name].get("node")) and node.value == "0")
        return bool((columns := keys[name].get(COLUMNS)) and columns.value)

    inputs = [name for name in keys if name.startswith("layer") and is_input(name, sections[name])]
    fed = list(filter(is_fed, inputs))
    if not fed or fed == inputs:
        return set()
    return downstream(inputs, sections) - downstream(fed, sections)


def head_names(count: int) -> list[str]:
    return [LAST, *(f"{LAST}_{number}" for number in range(2, count + 1))]


def with_heads(entries: Sequence[Entry]) -> tuple[list[Entry], list[str]]:
    """Expands `node = 1, 3` in layer_out to a layer of each size, and gives their names."""
    node = by_key(each for each in entries if each.section == LAST).get("node")
    if not (node and (node.written.filled_in or node.origin.stored)):
        return list(entries), [LAST]
    names = head_names(len(split_list(node.value)))
    if taken := next((each for each in entries if each.section in names[1:]), None):
        message = f"[{taken.section}] is needed for one of the targets of {LAST}; rename it"
        raise InputError(str(Finding(taken.origin, message)))
    return [own for entry in entries for own in _for_heads(entry, names)], names


def _for_heads(entry: Entry, names: list[str]) -> Iterator[Entry]:
    key, items = fold(entry.key), split_list(entry.value)
    if names[1:] and entry.section == LAST:
        is_shared = key not in ("node", TARGET.name, *Activation.chooser.keys)
        values = [entry.value] * len(names) if is_shared or len(items) != len(names) else items
        for name, value in zip(names, values, strict=True):
            yield replace(entry, section=name, value=value, source=entry.written)
    elif names[1:] and key == NEXT and LAST in layer_names(entry.value, ()):
        value = ", ".join([without_comment(entry.value), *names[1:]])
        yield replace(entry, value=value, source=entry.written)
    else:
        yield entry
