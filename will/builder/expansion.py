"""Writes a config's variables and blocks out, so that linking sees only plain layers."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from will.builder.blocks import Part, Unfolder, last_line, owners
from will.builder.builtins import RESERVED_SECTIONS
from will.builder.input_defaults import input_defaults
from will.builder.layer_keys import ACTIVE, LayerKeys
from will.builder.ports import dormant_sections, with_heads
from will.builder.variables import Budget, Line, Scope
from will.config.findings import Expanded, Generated
from will.config.ini import Entry, Finding, excerpt, fold, section_name, without_comment
from will.config.option import InputPath, suggestion
from will.config.outline import (
    NEXT,
    PLACEHOLDER,
    REPEAT,
    TYPE,
    VARS,
    Outline,
    by_key,
    layer_names,
    mentioned,
    words,
)
from will.config.stack import PLUGINS, is_override, is_shipped, repeated
from will.config.typos import MOST_HINTS, Unread, is_near_miss
from will.config.vocabulary import Vocabulary
from will.errors import InputError
from will.net import FIRST, LAST, Group
from will.ops.registry import Registry

_REFERENCE = "reference"


class Expansion:
    def __init__(self, entries: Sequence[Entry], registry: Registry, vocabulary: Vocabulary):
        self._outline, self._vocabulary, self._budget = Outline(entries), vocabulary, Budget()
        variables = self._outline.variables
        self._variables = Scope.of(variables, self._budget)
        lines = self._outline.sections[VARS] if variables else []
        trusted = by_key(entry for entry in lines if not entry.origin.stored)
        self._trusted_variables = Scope.of(trusted, self._budget)
        self.keys = LayerKeys(registry)
        self._unfolder = Unfolder(self._outline, self.keys, self._variables, self._budget)
        self.dormant = dormant_sections(self._outline.sections)
        self._roots: dict[str, Part] = {}
        """The sections outside blocks that stand for several layers."""
        self._overriding: set[str] = set()
        self._paths: dict[Entry, Entry] = {}
        """Entries whose path is found only from the folder of a variable's file."""
        self._ignored: set[Entry] = set()
        self.warnings: list[Finding] = []
        self.unread: list[Unread] = []
        self._unfold()
        self.models = self._unfolder.models
        self._parts = {part.name: part for root in self._roots.values() for part in root.walk()}
        self._find_unread_lines(entries)
        for name, root in self._roots.items():
            if name == LAST or root.of_the_output:  # the cost reads its last layer
                root.last.name = name
        self.groups = _groups(self._roots.values())
        written_out, self.heads = with_heads(list(self._written_out(entries)))
        self.expanded = Expanded(written_out, dict(self._generated()), variables)

    def as_written(
        self, entries: Iterable[Entry], sections: Collection[str], unknown: Collection[Entry]
    ) -> list[Entry]:
        """The entries that have an effect, with just the variables and blocks that they use."""
        outline = self._outline
        heeded = [e for e in entries if e not in unknown and e not in self._ignored]
        sections = {*sections, *self._roots, *self._overriding}
        kept = {entry for entry in heeded if entry.section in sections}
        kept.update(outline.needed(kept, self._unfolder.used))
        kept.update(entry for entry in outline.variables.values() if entry.origin.stored)
        return [self._paths.get(entry, entry) for entry in heeded if entry in kept]

    def variables_of(self, layers: Collection[str]) -> frozenset[str]:
        """The folded names of the variables that these layers depend on."""
        outline, sections = self._outline, {*layers, *self._roots, *self._overriding}
        lines = (entry for name in sections for entry in outline.sections.get(name, ()))
        needed = outline.needed(lines, self._unfolder.used)
        return frozenset(fold(entry.key) for entry in needed if entry.section == VARS)

    def to_print(self, entries: Iterable[Entry]) -> list[Entry]:
        """The entries without shipped blocks that nothing names, unless there is nothing else."""
        outline, entries = self._outline, list(entries)
        of_blocks = {section for block in outline.blocks.values() for section in block.sections}
        kept = {e for e in entries if e.section not in of_blocks or not is_shipped(e.origin)}
        if FIRST not in outline.sections:
            kept = set(entries)
        # A variable or a search may name a block that is not in use now.
        naming = (e for e in kept if e.section == VARS or fold(e.key) == TYPE)
        named = {word for entry in naming for word in words(entry.value)}
        blocks = [block for name, block in outline.blocks.items() if name in named]
        kept.update(outline.needed(kept, [*blocks, *self._unfolder.used]))
        return [self._paths.get(entry, entry) for entry in entries if entry in kept]

    def _unfold(self) -> None:
        outline, unfolder = self._outline, self._unfolder
        sections = {
            name: [Line(entry, self._variables) for entry in entries]
            for name, entries in outline.sections.items()
            if name not in outline.definitions and name not in RESERVED_SECTIONS
        }
        unfolding = {name for name, lines in sections.items() if unfolder.unfolds(lines)}
        for name in sections:
            if unfolding and not unfolding.isdisjoint(owners(name)):
                unfolder.overrides[name] = sections[name]
                self._overriding.add(name)
        waiting = [name for name in sections if name.startswith("layer")]
        seen = set(waiting)
        for name in waiting if unfolding else ():  # grows as `next` names further sections
            if name in unfolding and name not in self._overriding and name not in self.dormant:
                self._roots[name] = root = unfolder.section(name, sections[name])
                if name == FIRST and root.members:
                    why = f"[{FIRST}] holds the data, so it can be no block and has no repeat"
                    raise InputError(str(Finding(root.heading.origin, why)))
            link = last_line(sections[name], NEXT)
            named = layer_names(link.entry_of(name).value, sections) if link else []
            waiting += (fresh := [each for each in named if each in sections and each not in seen])
            seen.update(fresh)

    def _written_out(self, entries: Sequence[Entry]) -> Iterator[Entry]:
        outline = self._outline
        for entry in entries:
            if self._roots and entry is outline.sections[entry.section][0]:
                yield from self._defaults_below(entry)
            if root := self._roots.get(entry.section):
                if entry is root.heading:
                    yield from self._layers_of(root)
            elif entry.section not in outline.definitions and entry.section not in self._overriding:
                yield self._relinked(self._outside_blocks(entry), ())

    def _defaults_below(self, first: Entry) -> list[Entry]:
        """What blocks set for the section that begins with this entry."""
        name = first.section
        if name in self._outline.definitions or name in self._overriding:
            return []
        defaults = input_defaults(name, self._outline, self._roots, self._vocabulary)
        return [Entry(name, "", "", first.origin), *defaults] if defaults else []

    def _outside_blocks(self, entry: Entry) -> Entry:
        """Substitutes variables. In a path or free text, `${` is literal unless it names one."""
        if "${" not in entry.value or fold(entry.key) == PLUGINS:
            return entry
        options = self._vocabulary(entry.section).get(fold(entry.key), [])
        kinds = {each.kind for each in options if not each.choices}
        # A checkpoint never says where to write.
        scope = self._trusted_variables if Path in kinds else self._variables
        is_text = not options or not kinds.isdisjoint((str, Path, InputPath))
        if is_text and not any(map(scope.declares, mentioned(entry.value))):
            if scope.definitions and (match := PLACEHOLDER.search(entry.value)):
                why = scope.about_unknown(match[1], entry)
                self._warn(entry, f"{excerpt(match[0])} stays as it is written: {why}")
            return entry
        result = Line(entry, scope).entry_of(entry.section)
        if InputPath in kinds and result.origin.folder and not Path(result.value).is_absolute():
            self._paths[entry] = result
        return result

    def _layers_of(self, root: Part) -> Iterator[Entry]:
        link = last_line(root.lines, NEXT)
        for layer in (part for part in root.walk() if not part.members):
            name = layer.name
            yield Entry(name, "", "", layer.heading.origin, layer.heading)
            if layer.mistake:
                yield layer.mistake.in_place_of(name, TYPE)
            else:
                yield from self._keys_of(layer)
            if layer is root.last:
                yield from (line.entry_of(name) for line in root.of_the_output)
            if layer is root.last and link:
                yield self._relinked(self._outside_blocks(link.entry), (), name)
            elif layer.link:
                names = self._first_layers(layer.targets or (), layer.link)
                yield Entry(name, NEXT, names, layer.link.origin, layer.link)

    def _keys_of(self, layer: Part) -> Iterator[Entry]:
        block, active = layer.block, None
        for line in layer.lines:
            if line.entry.key and fold(line.entry.key) != NEXT:
                entry = self._relinked(line.entry_of(layer.name), block)
                active = entry if fold(entry.key) == ACTIVE else active
                yield entry
        for line in layer.appended:
            more = line.entry_of(layer.name)
            if active and not more.mistake:
                both = f"{without_comment(active.value)}, {more.value}"
                more = active if active.mistake else replace(more, value=both)
            yield (active := replace(more))

    def _relinked(self, entry: Entry, block: tuple[str, ...], section: str = "") -> Entry:
        """The entry, with each name of a block's use turned into its first or last layers."""
        key, value = fold(entry.key) if self._roots else "", entry.value
        if key == NEXT and not entry.mistake:
            names = layer_names(value, self._outline.sections)
            if any(name in self._parts for name in names):
                value = self._first_layers(names, entry)
        elif key == _REFERENCE:
            name = section_name(value)
            if part := self._parts.get(".".join((*block, name))) or self._parts.get(name):
                value = part.last.name
        if value == entry.value and not section:
            return entry
        return replace(entry, section=section or entry.section, value=value, source=entry.written)

    def _first_layers(self, targets: Iterable[Part | str], link: Entry) -> str:
        names = []
        for target in targets:
            part = self._parts.get(target) if isinstance(target, str) else target
            firsts = [first.name for first in part.firsts()] if part else [str(target)]
            self._budget.spend(link, sum(map(len, firsts)), len(firsts))
            names += firsts
        return ", ".join(names)

    def _generated(self) -> Iterator[tuple[str, Generated]]:
        for root in self._roots.values():
            for part in (part for part in root.walk() if not part.members):
                yield part.name, Generated(part.path, part.block, part.heading, root.heading.origin)

    def _find_unread_lines(self, entries: Sequence[Entry]) -> None:
        outline, unfolder = self._outline, self._unfolder
        self._ignored.update(unfolder.unread)
        self.unread += (line for line in unfolder.unread.values() if not line.entry.origin.stored)
        broken = any(part.mistake for part in self._parts.values())
        for name, lines in unfolder.overrides.items():
            self._ignored.update(line.entry for line in lines)
            if not broken and self.dormant.isdisjoint(owners(name)):
                message = f"there is no layer {excerpt(name)}"
                self._skip(lines[0].entry, message, name, self._parts)
        used = {section for block in unfolder.used for section in block.sections}
        for section in outline.sections:
            if section in used or section in self._roots or (section == VARS and outline.variables):
                self._warn_of_repeats(outline.sections[section])
        mentions = {name for entry in entries for name in mentioned(entry.value)}
        in_use = [entry.key for name, entry in outline.variables.items() if name in mentions]
        for name, entry in outline.variables.items():
            if name not in mentions:
                self._skip(entry, f"nothing uses ${{{excerpt(entry.key)}}}", entry.key, in_use)
        names = [block.name for block in outline.blocks.values() if block.members]
        for block in (each for each in outline.blocks.values() if each not in unfolder.used):
            lines_of_block = [line for name in block.sections for line in outline.sections[name]]
            start, message = lines_of_block[0], f"there is no block {excerpt(block.name)}"
            if is_override(start) or (not block.members and is_near_miss(block.name, names[:200])):
                self._skip(start, message, block.name, names)
            else:
                self._check_overrides_of_unused(lines_of_block, {*mentions, REPEAT})

    def _check_overrides_of_unused(self, lines: list[Entry], parameters: Collection[str]) -> None:
        for entry in (each for each in lines if each.origin.exact):
            known = self._vocabulary(entry.section)
            if fold(entry.key) not in known and fold(entry.key) not in parameters:
                names = [each[0].name for each in known.values()]
                self._skip(entry, f"unknown key {excerpt(entry.key)}", entry.key, names)

    def _warn_of_repeats(self, entries: Iterable[Entry]) -> None:
        earlier: dict[str, Entry] = {}
        for entry in (each for each in entries if each.key and not each.origin.stored):
            if first := earlier.get(fold(entry.key)):
                self.warnings += repeated(first, entry)
            earlier[fold(entry.key)] = entry

    def _skip(self, entry: Entry, message: str, word: str, names: Iterable[str]) -> None:
        """Records an unread line. `word` is unknown, and `names` are what it may have meant."""
        if not entry.origin.stored:
            others = (
                [name for name in names if name != word] if len(self.unread) < MOST_HINTS else []
            )
            hint = suggestion(word, others)
            self.unread.append(Unread(entry, message + hint, is_near_miss(word, others)))

    def _warn(self, entry: Entry, message: str) -> None:
        if not entry.origin.stored:
            self.warnings.append(Finding(entry.origin, f"[{excerpt(entry.section)}] {message}"))


def _groups(roots: Iterable[Part]) -> dict[str, Group]:
    """The groups by name, each before those inside it."""
    parts = [part for root in roots for part in root.walk() if part.members]
    made: dict[Part, Group] = {}
    for part in reversed(parts):
        kind = part.kind
        if part.copies:
            kinds = " or ".join(dict.fromkeys(copy.kind for copy in part.members))
            kind = f"{part.copies} x {kinds}"
        members = [made.get(member, member.name) for member in part.members]
        made[part] = Group(part.name, kind, members, part.last.name)
    return {part.name: made[part] for part in parts}
