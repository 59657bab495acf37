"""A config's sections by their part: variables, blocks, and the rest. Nothing is expanded here."""

import re
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PureWindowsPath

from will.base.hub import HUB
from will.config.ini import Entry, fold, section_name, without_comment
from will.config.option import split_list

VARS, BLOCK = "vars", "block."
TYPE, NEXT, REPEAT = "type", "next", "repeat"
COLUMNS, FEATURE = "columns", "feature"
MODEL = "model"
IN, OUT = "in", "out"
MOST_LAYERS = 10_000
_MOST_BASES = 8
PLACEHOLDER = re.compile(r"\$\{([^{}]*)\}")
_WORD = re.compile(r"\b[^\W\d]\w*")


@dataclass(eq=False)
class Block:
    name: str
    sections: list[str] = field(default_factory=list)
    header: list[Entry] = field(default_factory=list)
    """The block's parameters, with their defaults."""
    members: dict[str, list[Entry]] = field(default_factory=dict)
    mentions: set[str] = field(default_factory=set)
    """The names in its `${...}`."""
    bases: list["Block"] = field(default_factory=list)
    """The blocks that it is a variant of, by the `type` in its header."""

    def inherit(self, base: "Block", line: Entry) -> None:
        def both(inherited: list[Entry], own: list[Entry]) -> list[Entry]:
            """Merges the two. A checkpoint's own entries stay below the files'."""
            older = [each for each in own if each.origin.stored and not line.origin.stored]
            return [*older, *inherited, *own[len(older) :]]

        self.header = both(base.header, [each for each in self.header if fold(each.key) != TYPE])
        self.members = {
            name: both(base.members.get(name, []), self.members.get(name, []))
            for name in base.members | self.members
        }
        self.sections += base.sections
        self.mentions |= base.mentions
        self.bases = [base, *base.bases]


class Outline:
    def __init__(self, entries: Iterable[Entry]) -> None:
        self.sections = by_section(entries)
        # Any section that a `next` names is a layer, even [vars].
        layers = downstream((k for k in self.sections if k.startswith("layer")), self.sections)
        self.definitions = {
            name
            for name in self.sections
            if (name == VARS or name.startswith(BLOCK)) and name not in layers
        }
        self.variables = by_key(self.sections[VARS]) if VARS in self.definitions else {}
        self.blocks: dict[str, Block] = {}
        """The blocks, by folded name."""
        for section in self.sections:
            if section in self.definitions and section != VARS:
                self._add_to_block(section)
        for block in self.blocks.values():
            self._inherit(block, [])

    def block_named(self, kind: str) -> Block | None:
        return self.blocks.get(fold(kind)) or self.blocks.get(fold(model_block(kind)))

    def block_of(self, entry: Entry | None) -> Block | None:
        """The block that a `type` names."""
        return self.block_named(without_comment(entry.value)) if entry else None

    def has_own_keys(self, section: str) -> bool:
        """Whether a section's keys may be variables or parameters, which have one spelling."""
        if section in self.definitions:
            return True
        kind = by_key(self.sections.get(section, ())).get(TYPE)
        if kind and is_a_place(kind.value):
            return True
        kind = kind if self.blocks else None
        overrides_a_member = bool(self.blocks) and "." in section
        return bool(overrides_a_member or self.block_of(kind) or (kind and "${" in kind.value))

    def needed(self, entries: Iterable[Entry], blocks: Iterable[Block]) -> list[Entry]:
        """The definitions that these entries and blocks refer to, directly or not."""
        kept, seen, waiting = set[Entry](), set[Block | str](), list(entries)

        def need(definition: Block | str, lines: Iterable[Entry]) -> None:
            if definition not in seen:
                seen.add(definition)
                kept.update(lines := list(lines))
                waiting.extend(lines)

        def lines_of(block: Block) -> Iterator[Entry]:
            return (entry for section in block.sections for entry in self.sections[section])

        for each in blocks:
            need(each, lines_of(each))
        last_types = {name: by_key(found).get(TYPE) for name, found in self.sections.items()}
        settings: dict[str, list[Entry]] = {}
        for entry in self.sections[VARS] if self.variables else ():
            settings.setdefault(fold(entry.key), []).append(entry)
        for entry in waiting:  # grows
            if entry is last_types.get(entry.section) and (block := self.block_of(entry)):
                need(block, lines_of(block))
            if entry.section == VARS and entry is not self.variables.get(fold(entry.key), entry):
                continue  # overridden
            for name in mentioned(entry.value) & self.variables.keys():
                need(name, settings[name])
        return [entry for found in self.sections.values() for entry in found if entry in kept]

    def _inherit(self, block: Block, heirs: list[Block]) -> None:
        """Merges a block's bases into it. An unknown `type` stays in the header, and is refused."""
        line = by_key(block.header).get(TYPE)
        base = self.blocks.get(fold(line.value)) if line else None
        if line and base and base not in (block, *heirs) and len(heirs) < _MOST_BASES:
            self._inherit(base, [block, *heirs])
            if TYPE not in by_key(base.header):
                block.inherit(base, line)

    def _add_to_block(self, section: str) -> None:
        name, _, member = section.removeprefix(BLOCK).partition(".")
        block, entries = self.blocks.setdefault(fold(name), Block(name)), self.sections[section]
        block.sections.append(section)
        (block.members.setdefault(member, []) if member else block.header).extend(entries)
        block.mentions.update(name for entry in entries for name in mentioned(entry.value))


def is_a_place(kind: str) -> bool:
    """Whether a `type` has the form of a model's address or folder."""
    return kind.startswith(HUB) or bool(re.search(r"[/\\]", PLACEHOLDER.sub("", kind)))


def model_block(kind: str) -> str:
    """The name of the block that is made for a model. It tells nothing of a folder's place."""
    name = kind.removeprefix(f"{HUB}//") if kind.startswith(HUB) else PureWindowsPath(kind).name
    return f"{MODEL}:" + re.sub(r"[^\w/@-]", "_", name).lower()


def by_section(entries: Iterable[Entry]) -> dict[str, list[Entry]]:
    """Each section's entries, its headings included."""
    sections: dict[str, list[Entry]] = {}
    for entry in entries:
        sections.setdefault(entry.section, []).append(entry)
    return sections


def downstream(starts: Iterable[str], sections: Mapping[str, Sequence[Entry]]) -> set[str]:
    """These sections, and all that can be reached from them by following `next`."""
    seen = set(waiting := list(starts))
    for name in waiting:  # grows
        if entry := by_key(sections[name]).get(NEXT):
            fresh = {each for each in layer_names(entry.value, sections) if each in sections} - seen
            seen |= fresh
            waiting += fresh
    return seen


def by_key(entries: Iterable[Entry]) -> dict[str, Entry]:
    """The last entry for each folded key."""
    return {fold(entry.key): entry for entry in entries if entry.key}


def layer_names(text: str, known: Container[str]) -> list[str]:
    """The names in a list. A `#` starts a comment, unless the names are known with it."""
    if not all(section_name(name) in known for name in split_list(text)):
        text = without_comment(text)
    return list(dict.fromkeys(map(section_name, split_list(text))))


def words(expression: str) -> set[str]:
    return set(map(fold, _WORD.findall(expression)))


def mentioned(value: str) -> set[str]:
    """The folded names inside a value's `${...}`."""
    return {name for each in PLACEHOLDER.findall(value) for name in (fold(each), *words(each))}
