"""The reference of options, from their declarations."""

import inspect
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from will.builder.assembly import NEED_TRAIN, REPEAT
from will.builder.builtins import COMMON_GROUPS, FAMILIES
from will.builder.joins import INPUTS
from will.builder.open_values import SECTION as SEARCH
from will.builder.open_values import SearchOptions
from will.builder.ports import COST_WEIGHT, TARGET
from will.builder.topology import NEXT
from will.builder.transfer import TRANSFER_OPTIONS
from will.config.ini import COMMON, fold
from will.config.option import Option
from will.data import preparer
from will.ops.registry import Choice, Registry

_WIDTH = 100
_IN_A_LAYER = "a layer's section"
_INHERITED = f"[{COMMON}], or {_IN_A_LAYER}"


@dataclass(frozen=True)
class Key:
    """One option, as all the members of a family that declare it alike have it."""

    name: str
    meaning: str
    accepts: str
    default: str
    spellings: list[str]
    section: str
    used_by: list[str]
    """The members that have the key. Empty if all do."""


@dataclass(frozen=True)
class Member:
    """One value of `type`, `active`, `solver` or the like."""

    name: str
    meaning: str
    spellings: list[str]


@dataclass(frozen=True)
class Topic:
    title: str
    section: str
    chooser: str
    """The key that picks among `members`, if there are any."""
    members: list[Member]
    keys: list[Key]


def topics(registry: Registry) -> list[Topic]:
    found = [
        _plain_topic(_summary(group).rstrip("."), f"[{COMMON}]", group.declared.values())
        for group in COMMON_GROUPS
    ]
    found.append(_plain_topic("Search", f"[{SEARCH}]", SearchOptions.declared.values()))
    found.append(_plain_topic("Every layer", _IN_A_LAYER, (NEXT, INPUTS, REPEAT, NEED_TRAIN)))
    found.append(_plain_topic("Outputs", _IN_A_LAYER, (TARGET, COST_WEIGHT)))
    found.append(_plain_topic("Transfer learning", _IN_A_LAYER, TRANSFER_OPTIONS))
    return found + [_family_topic(family, registry) for family in FAMILIES]


def search(everything: list[Topic], word: str) -> list[Topic]:
    """The keys and members with this very name; failing that, those that mention it."""
    wanted = fold(word)

    def named(each: Key | Member) -> bool:
        return wanted in map(fold, (each.name, *each.spellings))

    def mentions(each: Key | Member) -> bool:
        return wanted in fold(" ".join((each.name, *each.spellings, each.meaning)))

    for matches in (named, mentions):
        found = []
        for topic in everything:
            members = [member for member in topic.members if matches(member)]
            names = {member.name for member in members if matches is named}
            keys = [k for k in topic.keys if matches(k) or _applies(k, topic, names)]
            if matches is named and any(key.name == topic.chooser for key in keys):
                found.append(topic)
            elif members or keys:
                found.append(replace(topic, members=members, keys=keys))
        if found:
            return found
    return []


def _applies(key: Key, topic: Topic, members: set[str]) -> bool:
    return key.name != topic.chooser and not members.isdisjoint(key.used_by or members)


def as_text(found: list[Topic]) -> str:
    return "\n\n".join("\n".join(_text_lines(topic)) for topic in found)


def _text_lines(topic: Topic) -> Iterator[str]:
    def indented(text: str) -> str:
        return textwrap.indent(textwrap.fill(text, _WIDTH - 6), " " * 6)

    def also(spellings: list[str]) -> str:
        return f"  (also {', '.join(spellings)})" if spellings else ""

    yield f"{topic.title}: in {topic.section}"
    for member in topic.members:
        yield f"  {topic.chooser} = {member.name}{also(member.spellings)}"
        yield from [indented(member.meaning)] if member.meaning else []
    for key in topic.keys:
        yield f"  {key.name}{also(key.spellings)}"
        yield indented(key.meaning)
        facts = [f"Takes {key.accepts}.", f"Default: {key.default}." if key.default else ""]
        yield indented(" ".join(filter(None, (*facts, scope(key, topic)))))


def scope(key: Key, topic: Topic) -> str:
    """A key's users and its section, as far as its topic does not say."""
    users = f"For {', '.join(key.used_by)}." if key.used_by else ""
    return f"{users} In {key.section}.".strip() if key.section != topic.section else users


def _plain_topic(title: str, section: str, options: Iterable[Option]) -> Topic:
    keys = [_key(each, section, _spelt(each.default), []) for each in options]
    return Topic(title, section, "", [], keys)


def _family_topic(family: type[Choice], registry: Registry) -> Topic:
    members = registry.members(family)
    home = f"[{preparer.SECTION}]" if family is preparer.DataPreparer else _IN_A_LAYER
    chooser = _key(registry.chooser(family), home, _spelt(family.chooser.default), [])
    alike: dict[tuple[str, str, str], dict[str, Option]] = {}
    for name, member in members.items():
        for each in member.declared.values():
            alike.setdefault((each.name, each.meaning, each.accepts), {})[name] = each
    keys = [chooser]
    for users in alike.values():
        used_by = list(users) if len(users) < len(members) else []
        keys.append(_key(next(iter(users.values())), home, _defaults(users), used_by))
    described = [Member(name, _summary(m), list(m.other_names)) for name, m in members.items()]
    title = "".join(f" {c.lower()}" if c.isupper() else c for c in family.__name__).strip()
    return Topic(f"{title.capitalize()}s", chooser.section, chooser.name, described, keys)


def _key(declaration: Option, home: str, default: str, used_by: list[str]) -> Key:
    accepts = declaration.accepts
    return Key(
        declaration.name,
        declaration.meaning,
        f"a list, each {accepts}" if declaration.many else accepts,
        default,
        [*declaration.spellings, *(declaration.part[:1] if declaration.part else ())],
        _INHERITED if declaration.inherited else home,
        used_by,
    )


def _defaults(users: dict[str, Option]) -> str:
    by_default: dict[str, list[str]] = {}
    for name, declaration in users.items():
        by_default.setdefault(_spelt(declaration.default), []).append(name)
    if len(by_default) == 1:
        return next(iter(by_default))
    return "; ".join(f"{d or 'none'} for {', '.join(names)}" for d, names in by_default.items())


def _spelt(value: Any) -> str:
    """A value as an INI would give it."""
    if isinstance(value, tuple):
        return ", ".join(map(_spelt, value))
    if isinstance(value, float | bool):
        return f"{value:.12g}".replace("e-0", "e-")
    return "" if value is None else value.as_posix() if isinstance(value, Path) else str(value)


def _summary(kind: type) -> str:
    """The first paragraph of a class's own docstring."""
    return " ".join(inspect.cleandoc(kind.__doc__ or "").split("\n\n")[0].split())
