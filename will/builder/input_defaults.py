"""The keys that a block's `in` sets for the input layer that feeds it."""

from collections.abc import Iterator, Mapping

from will.builder.blocks import Part
from will.builder.builtins import RESERVED_SECTIONS
from will.builder.ports import is_input
from will.config.ini import Entry, Finding, fold
from will.config.outline import NEXT, Outline, by_key, layer_names
from will.config.vocabulary import Vocabulary
from will.errors import InputError
from will.layers.null import Null

_OF_A_SHAPE = Null.declared["data"].keys | Null.declared["image_width"].keys


def input_defaults(
    name: str, outline: Outline, roots: Mapping[str, Part], vocabulary: Vocabulary
) -> list[Entry]:
    """The blocks' defaults for the keys that the input, [will] and [data_preparer] leave unset."""
    own = by_key(outline.sections[name])
    if NEXT not in own or not is_input(name, own.values()):
        return []
    decided = {*own, *_set_for_all(outline, vocabulary)}
    if not _OF_A_SHAPE.isdisjoint(own):
        decided.add("node")
    found: dict[str, Entry] = {}
    for reader in filter(roots.__contains__, layer_names(own[NEXT].value, outline.sections)):
        entries = by_key(line.entry_of(name) for line in roots[reader].of_the_input())
        for key, entry in entries.items():
            if key not in decided and found.setdefault(key, entry).value != entry.value:
                message = (
                    f"[{name}] feeds blocks that want {entry.key} = {found[key].value} and "
                    f"{entry.value}; set it here, or give each block an input of its own"
                )
                raise InputError(str(Finding(own[NEXT].origin, message)))
    return list(found.values())


def _set_for_all(outline: Outline, vocabulary: Vocabulary) -> Iterator[str]:
    """The keys that [will] and [data_preparer] set, in every spelling."""
    for section in RESERVED_SECTIONS:
        for entry in by_key(outline.sections.get(section, ())).values():
            for each in vocabulary(section).get(fold(entry.key), []) if entry.value else ():
                yield from each.keys
