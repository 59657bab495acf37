"""Unfolds a section that uses a block, or has `repeat`, into the layers that it stands for."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from will.builder.layer_keys import ACTIVE, OF_AN_OUTPUT, LayerKeys
from will.builder.ports import TARGET
from will.builder.variables import BadValueError, Budget, Line, Scope
from will.config.findings import listed
from will.config.ini import Entry, Finding, excerpt, fold, without_comment
from will.config.option import as_number, suggestion
from will.config.outline import (
    IN,
    MOST_LAYERS,
    NEXT,
    OUT,
    REPEAT,
    TYPE,
    Block,
    Outline,
    by_key,
    is_a_place,
    layer_names,
)
from will.config.typos import MOST_HINTS, Unread, is_near_miss
from will.errors import InputError

MOST_NESTING = 20
_NEXT_OF_EACH = fold("next_of_each")
_STRUCTURE = (TYPE, NEXT, REPEAT)


@dataclass(eq=False)
class Part:
    """A layer, a use of a block, or a row of copies. Only the first has no members."""

    name: str
    path: tuple[str, ...]
    heading: Entry
    """An entry of the section that describes it."""
    lines: list[Line]
    index: int | None = None
    """Which copy it is, if it has `repeat`."""
    kind: str = ""
    copies: int | None = None
    members: list["Part"] = field(default_factory=list)
    entrances: list["Part"] = field(default_factory=list)
    """The members that read its input."""
    exit: "Part | None" = None
    targets: list["Part | str"] | None = None
    """What reads a layer, once that is known. A name refers to a section outside blocks."""
    link: Entry | None = None
    """The `next` that gave the targets."""
    appended: list[Line] = field(default_factory=list)
    """For a layer, the `active` lines of the blocks that it ends."""
    of_the_output: list[Line] = field(default_factory=list)
    """For a section with members, the lines that make its last layer an output of the net."""
    beside_next: list[Line] = field(default_factory=list)
    """For a use of a block, the lines of its `in` other than `next`."""
    mistake: BadValueError | None = None

    @property
    def last(self) -> "Part":
        return self.exit.last if self.exit else self

    @property
    def block(self) -> tuple[str, ...]:
        """The path of the innermost block around it."""
        return self.path[: -1 if self.index is None else -2]

    def firsts(self) -> Iterator["Part"]:
        if not self.members:
            yield self
        for member in self.entrances:
            yield from member.firsts()

    def of_the_input(self) -> Iterator[Line]:
        """The defaults for the input that feeds it. An outer block's come last, and win."""
        for member in self.entrances:
            yield from member.of_the_input()
        yield from self.beside_next

    def walk(self) -> Iterator["Part"]:
        yield self
        for member in self.members:
            yield from member.walk()


class Unfolder:
    def __init__(self, outline: Outline, keys: LayerKeys, variables: Scope, budget: Budget) -> None:
        self._outline, self._keys, self._variables, self._budget = outline, keys, variables, budget
        self.overrides: dict[str, list[Line]] = defaultdict(list)
        """Lines for generated layers, by name. Each leaves when its layer is made."""
        self.used: dict[Block, None] = {}
        self.models: dict[str, Entry] = {}
        """The addresses and folders that a `type` names, with their lines; never a checkpoint's."""
        self.unread: dict[Entry, Unread] = {}
        self._open: list[Block] = []
        self._layers = 0

    def unfolds(self, lines: Sequence[Line]) -> bool:
        try:
            return bool(self._repeat(lines) or self._block(lines))
        except BadValueError:
            return True

    def section(self, name: str, lines: list[Line]) -> Part:
        self._reserve(1, lines[0].entry, name)
        return self._part((name,), lines, [])

    def _part(
        self,
        path: tuple[str, ...],
        lines: list[Line],
        defaults: list[Line],
        index: int | None = None,
    ) -> Part:
        """Unfolds one section. `defaults` are what the blocks around it hand down."""
        name = ".".join(path)
        lines = [*lines, *self.overrides.pop(name, ())]
        part = Part(name, path, lines[0].entry, lines, index)
        self._budget.spend(part.heading, len(name), len(lines) + len(defaults))
        try:
            self._note_model(lines)
            if repeat := self._repeat(lines):
                if index is not None:
                    raise BadValueError(repeat.entry, "one copy cannot have copies of its own")
                self._chain(part, repeat, defaults)
            elif block := self._block(lines):
                self._use(part, block, defaults)
            else:
                kind = last_line(lines, TYPE)
                part.kind, part.lines = kind.text() if kind else "", [*defaults, *lines]
        except BadValueError as error:
            part.members, part.entrances, part.exit, part.mistake = [], [], None, error
        return part

    def _repeat(self, lines: Sequence[Line]) -> Line | None:
        line = last_line(lines, REPEAT)
        if line is None or not line.entry.value:
            return None
        is_an_option = self._keys.takes(REPEAT, (each.entry for each in lines))
        return None if is_an_option and not self._block(lines) else line

    def _block(self, lines: Sequence[Line]) -> Block | None:
        if (line := last_line(lines, TYPE)) is None:
            return None
        kind, blocks = without_comment(line.text()), self._outline.blocks
        if block := self._outline.block_named(kind):
            return block if fold(kind) in blocks or not self._keys.is_type(kind) else None
        if is_a_place(kind) or self._is_folder(kind, line):
            why = "will never opens a model that a checkpoint names; name it with -c or -s"
            raise BadValueError(line.entry, why)
        if not (self._keys.is_type(kind) or line.entry.origin.stored):
            self._budget.spend(line.entry, 0, len(blocks))
            if hint := self._keys.about_type(kind, [each.name for each in blocks.values()]):
                raise BadValueError(line.entry, hint)
        return None

    def _note_model(self, lines: Sequence[Line]) -> None:
        if line := last_line(lines, TYPE):
            kind, start = without_comment(line.text()), line.scope.start_of(line.entry)
            is_trusted = not (line.entry.origin.stored or start.origin.stored)
            if is_trusted and (is_a_place(kind) or self._is_folder(kind, line)):
                self.models.setdefault(kind, start)

    def _is_folder(self, kind: str, line: Line) -> bool:
        """Whether a plain word, which no type or block has as its name, is a model's folder."""
        origin = line.scope.start_of(line.entry).origin
        if origin.stored or not kind or fold(kind) in self._outline.blocks:
            return False
        files = (Path(folder, kind, "config.json") for folder in ("", origin.folder or ""))
        return not self._keys.is_type(kind) and any(map(os.path.isfile, files))

    def _chain(self, part: Part, repeat: Line, defaults: list[Line]) -> None:
        count = as_number(text := repeat.text())
        if count is None or count < 0 or count != int(count):
            given = f", and is {excerpt(text)}" if text != repeat.entry.value else ""
            raise BadValueError(repeat.entry, f"it must be a whole number, at least 0{given}")
        part.copies = int(count)
        if not count:
            passing = Entry(part.heading.section, TYPE, "direct", repeat.entry.origin)
            onward = (line for line in part.lines if fold(line.entry.key) == NEXT)
            part.lines = [Line(passing, self._variables), *onward]
            return
        self._reserve(part.copies - 1, repeat.entry, part.name)
        if len(part.path) == 1 and not self._has_own_target(part.lines):
            part.of_the_output = [e for e in part.lines if fold(e.entry.key) in OF_AN_OUTPUT]
        others = (line for line in part.lines if line not in part.of_the_output)
        links = (NEXT, _NEXT_OF_EACH) if part.path[1:] else (NEXT,)
        kept = [line for line in others if fold(line.entry.key) not in (REPEAT, *links)]
        self._budget.require(repeat.entry, part.copies * len(kept))
        heading = Line(Entry(part.heading.section, "", "", part.heading.origin), self._variables)
        for index in range(part.copies):
            scopes = {scope: scope.inner(index) for scope in {line.scope for line in kept}}
            lines = [heading, *(Line(entry, scopes[scope]) for entry, scope in kept)]
            copy = self._part((*part.path, str(index)), lines, defaults, index)
            if part.members:
                part.members[-1].last.targets = [copy]
                part.members[-1].last.link = repeat.entry
            part.members.append(copy)
            if link := last_line(copy.lines, NEXT):
                message = f"a copy has no next of its own; set it in [{excerpt(part.name)}]"
                self.unread[link.entry] = Unread(link.entry, message)
        part.entrances, part.exit = part.members[:1], part.members[-1]

    def _has_own_target(self, lines: Sequence[Line]) -> bool:
        if block := self._block(lines):
            return not OF_AN_OUTPUT.isdisjoint(by_key(block.header))
        return self._keys.takes(TARGET.name, (each.entry for each in lines))

    def _use(self, part: Part, block: Block, defaults: list[Line]) -> None:
        self._require_sound(part, block)
        self.used |= dict.fromkeys([block, *block.bases])
        part.kind = block.name
        scope, handed = self._bind(part, block, defaults)
        written = {
            name: [Line(entry, scope) for entry in entries]
            for name, entries in block.members.items()
        }
        layers = [name for name in written if name != IN and not is_override(name, written)]
        self._reserve(len(layers) - 1, part.heading, part.name)
        for name in written.keys() - {IN, *layers}:
            self.overrides[f"{part.name}.{name}"][:0] = written[name]
        self._open.append(block)
        try:
            members = {
                name: self._part((*part.path, name), written[name], handed) for name in layers
            }
        finally:
            self._open.pop()
        part.members, part.exit = list(members.values()), members[OUT]
        entrance = [*written.get(IN, ()), *self.overrides.pop(f"{part.name}.{IN}", ())]
        part.entrances = self._entrances(block, entrance, members)
        part.beside_next = [e for e in entrance if e.entry.key and fold(e.entry.key) != NEXT]
        for name, member in members.items():
            link = last_line(member.lines, NEXT)
            if link and name == OUT and link.entry.value:
                raise BadValueError(link.entry, "out is the block's last layer, so it has no next")
            if name != OUT:
                member.last.targets = [*self._targets(block, link, members)] if link else []
                member.last.link = link and link.entry
            if member.copies and (link := last_line(member.lines, _NEXT_OF_EACH)):
                for last in (copy.last for copy in member.members):
                    last.targets = [*(last.targets or ()), *self._targets(block, link, members)]
                    last.link = last.link or link.entry
        active = last_line(part.lines, ACTIVE)
        if active and ACTIVE not in scope.definitions:
            part.last.appended.append(active)

    def _require_sound(self, part: Part, block: Block) -> None:
        line = last_line(part.lines, TYPE)
        assert line is not None
        if block in self._open:
            chain = " -> ".join(each.name for each in self._open[self._open.index(block) :])
            why = f"a block cannot contain itself: {chain} -> {block.name}"
            hides = "; it hides the built-in type, so rename it" * self._keys.is_type(block.name)
            raise BadValueError(line.entry, why + hides)
        if len(self._open) >= MOST_NESTING:
            raise BadValueError(line.entry, f"blocks may be nested {MOST_NESTING} deep at most")
        if OUT not in block.members:
            start = self._outline.sections[block.sections[0]][0]
            heading = Entry(start.section, "", "", start.origin)
            raise BadValueError(heading, f"needs a last layer, [block.{excerpt(block.name)}.out]")

    def _bind(self, part: Part, block: Block, defaults: list[Line]) -> tuple[Scope, list[Line]]:
        """The block's parameters, and the lines that are defaults for its layers."""
        scope, header = self._variables.inner(part.index or 0), by_key(block.header)
        self._budget.spend(part.heading, 0, sum(map(len, [block.header, *block.members.values()])))
        own: list[Line] = []
        for key, entry in header.items():
            if key == TYPE:
                why = "it cannot be a parameter; in a header, it names the block that this varies"
                raise BadValueError(entry, why)
            if key in _STRUCTURE:
                where = f"the layer that uses {block.name}, or in one of the block's layers"
                raise BadValueError(entry, f"it cannot be a parameter; set it in {where}")
            if key in self._keys.shareable and key not in block.mentions:
                own.append(Line(entry, scope))
            else:
                scope.definitions[key] = Line(entry, scope)
                if key not in block.mentions and entry not in self.unread:
                    self.unread[entry] = self._unused_parameter(entry, block)
        given: list[Line] = []
        for line in (line for line in part.lines if line.entry.key):
            key = fold(line.entry.key)
            if key in scope.definitions:
                scope.definitions[key] = line if line.entry.value else Line(header[key], scope)
            elif key in self._keys.handed_down or (key in header and key != ACTIVE):
                given.append(line)
            elif key in OF_AN_OUTPUT and len(part.path) == 1:
                part.of_the_output.append(line)
            elif key not in (*_STRUCTURE, ACTIVE) and line.entry not in self.unread:
                self.unread[line.entry] = self._no_such_parameter(line.entry, block)
        outer = (line for line in defaults if fold(line.entry.key) in self._keys.handed_down)
        return scope, [*own, *outer, *given]

    def _unused_parameter(self, entry: Entry, block: Block) -> Unread:
        message = f"nothing in the block uses ${{{excerpt(entry.key)}}}"
        return Unread(entry, message, self._is_slip(entry, block.mentions, self._keys.shareable))

    def _no_such_parameter(self, entry: Entry, block: Block) -> Unread:
        names = [each.key for each in by_key(block.header).values()]
        hint = suggestion(entry.key, names[:200]) or f"; it has {listed(names, 10) or 'none'}"
        message = f"the block {block.name} has no parameter {excerpt(entry.key)}{hint}"
        keys = {*self._keys.handed_down, *_STRUCTURE, ACTIVE}
        return Unread(entry, message, self._is_slip(entry, names, keys))

    def _is_slip(self, entry: Entry, names: Iterable[str], keys: Iterable[str]) -> bool:
        candidates = [*sorted(names)[:200], *keys] if len(self.unread) < MOST_HINTS else []
        return is_near_miss(entry.key, candidates)

    def _entrances(self, block: Block, lines: list[Line], members: dict[str, Part]) -> list[Part]:
        link = last_line(lines, NEXT)
        if not link and len(members) == 1:
            return [members[OUT]]
        for entry, _ in lines:
            if fold(entry.key) in (TYPE, REPEAT, ACTIVE):
                why = "in stands for the block's input, and takes only next and an input's keys"
                raise BadValueError(entry, why)
        targets = [*self._targets(block, link, members, outside=False)] if link else []
        if not targets:
            start = lines[0].entry if lines else self._outline.sections[block.sections[0]][0]
            why = f"needs [block.{excerpt(block.name)}.in], whose next names the first layers"
            raise BadValueError(Entry(start.section, "", "", start.origin), why)
        return [each for each in targets if isinstance(each, Part)]

    def _targets(
        self, block: Block, link: Line, members: dict[str, Part], outside: bool = True
    ) -> Iterator[Part | str]:
        """The parts that a `next` names. Only an override can name a layer outside the block."""
        outside = outside and link.entry.section not in self._outline.definitions
        for name in layer_names(link.text(), members):
            if name not in members and not outside:
                if inner := list(_within(members, name)):
                    yield from inner
                    continue
                self._budget.spend(link.entry, 0, len(members))
                hint = suggestion(name, members) or f"; it has {listed(members, 10)}"
                raise BadValueError(link.entry, f"{block.name} has no layer {excerpt(name)}{hint}")
            yield members.get(name, name)

    def _reserve(self, layers: int, entry: Entry, name: str) -> None:
        """Counts layers against the limit before they are made."""
        self._layers += layers
        if self._layers > MOST_LAYERS:
            message = (
                f"[{excerpt(entry.section)}] {excerpt(name)} makes too many layers: a config may "
                f"have {MOST_LAYERS:,}; use a lower repeat"
            )
            raise InputError(str(Finding(entry.origin, message)))


def _within(members: dict[str, Part], name: str) -> Iterator[Part]:
    """The layers that a dotted name means: `stage.mask` is `mask` in each copy of `stage`."""
    owner, _, layer = name.partition(".")
    if member := members.get(owner):
        for use in member.members if member.copies else [member]:
            yield from (each for each in use.members if each.path[-1] == layer)


def last_line(lines: Iterable[Line], key: str) -> Line | None:
    return next((line for line in reversed(list(lines)) if fold(line.entry.key) == key), None)


def owners(name: str) -> Iterator[str]:
    """The sections that could generate a layer of this name, shortest first."""
    parts = name.split(".", 2 * MOST_NESTING)
    return (".".join(parts[:count]) for count in range(1, len(parts)))


def is_override(name: str, sections: dict[str, list[Line]]) -> bool:
    return any(owner in sections for owner in owners(name))
