"""Finds the sections that are no part of the net, and the overrides that miss their layer."""

from collections.abc import Collection, Sequence

from will.activations.base import Activation
from will.config.dialect import IGNORED, IGNORED_SECTIONS, is_harmless
from will.config.ini import Entry, excerpt, fold
from will.config.outline import NEXT, TYPE, VARS, by_key
from will.config.reader import Reader
from will.config.stack import OVERRIDE
from will.config.typos import Unread
from will.config.vocabulary import Vocabulary, about_unknown
from will.layers.base import Layer
from will.net import FIRST, LAST, Links, Net
from will.ops.registry import Registry


def check_other_sections(
    reader: Reader, vocabulary: Vocabulary, links: Links, reserved: Collection[str]
) -> None:
    """Reports unknown sections. A pruned layer is checked only where an override names it."""
    known = dict.fromkeys([*reserved, VARS, FIRST, LAST, *map(reader.outermost, links.inputs)])
    linked = {name for targets in links.readers.values() for name in targets}
    for section, origin in reader.sections.items():
        if section in reserved or section in links.inputs:
            continue
        lines = [each for each in reader.entries(section) if each.written not in reader.withdrawn]
        own = [each for each in lines if not each.origin.stored]
        if section not in links.readers and section in IGNORED_SECTIONS and not origin.exact:
            reader.warn(section, f"{IGNORED}; {IGNORED_SECTIONS[section]}")
        elif section in linked or (section in links.readers and _describe_a_layer(lines)):
            for entry in (each for each in own if each.origin.exact):
                if fold(entry.key) not in vocabulary(section) and not is_harmless(entry.key, ""):
                    reader.skip(about_unknown(reader, vocabulary, entry))
        elif own or not (origin.stored or origin.exact):
            is_slip = reader.is_near_miss(section, known)
            exact = next((each for each in own if each.origin.exact), None)
            if exact or is_slip or section not in links.readers:
                hint = reader.hint(section, known)
                message = f"is an unknown section, and no next names it{hint}"
                origin = own[0].origin if origin.stored else origin
                reader.skip(Unread(exact or Entry(section, "", "", origin), message, is_slip))


def _describe_a_layer(lines: Sequence[Entry]) -> bool:
    """Whether the lines define a layer, rather than only change the keys of one."""
    of_files = by_key(each for each in lines if not each.origin.exact)
    of_python = by_key(each for each in lines if each.origin != OVERRIDE)
    return TYPE in of_files or NEXT in of_files or {TYPE, NEXT} <= of_python.keys()


def refuse_keys_of_other_ops(
    reader: Reader, registry: Registry, net: Net, entries: Sequence[Entry]
) -> None:
    """Refuses `-s layer_a.window=3` if layer_a has no window. A file may keep spare keys."""
    idle = [each for each in reader.idle if each.origin.exact and each.section in net.layers]
    for family in (Layer, Activation) if idle else ():
        keys = {key for each in registry.options(family) for key in each.keys}
        for entry in (each for each in idle if fold(each.key) in keys):
            layer = net.layers[entry.section]
            ops = (layer.connection, *layer.activations)
            if any(fold(entry.key) in each.keys for op in ops for each in op.declared.values()):
                continue
            if not _may_suit_another_choice(
                entry, reader.find(family.chooser, layer.name), entries
            ):
                names = ", ".join(op.name for op in ops)
                message = f"this layer ({names}) has no key {excerpt(entry.key)}"
                reader.skip(Unread(entry, f"{message}; see will --options {layer.connection.name}"))


def _may_suit_another_choice(entry: Entry, choice: Entry | None, entries: Sequence[Entry]) -> bool:
    """Whether the layer's `type` or `active` varies, as in a search, or Python has changed it."""
    if choice is None:
        return False
    written = choice.written
    is_later = written in entries[entries.index(entry.written) :] and written.origin != OVERRIDE
    return is_later or written.filled_in or "${" in written.value
