"""The keys that each section knows, and what is said of the keys that nothing read."""

from collections.abc import Iterable, Mapping

from will.config import dialect
from will.config.findings import listed
from will.config.ini import COMMON, Entry, excerpt, fold
from will.config.option import Option
from will.config.reader import Reader
from will.config.typos import Unread

Known = Mapping[str, list[Option]]
"""Every option that could stand in one kind of section, under each of its folded keys."""


class Vocabulary:
    def __init__(self, named: Mapping[str, Iterable[Option]], layer: Iterable[Option]) -> None:
        """`named` has the options of each section that is no layer."""
        self._named = {section: _by_key(options) for section, options in named.items()}
        self._layer = _by_key(layer)

    def __call__(self, section: str) -> Known:
        return self._named.get(section, self._layer)

    def homes(self, key: str) -> list[str]:
        """The places where a key would be read."""
        places = {f"[{section}]": known for section, known in self._named.items()}
        places["a layer's section"] = self._layer
        return [place for place, known in places.items() if fold(key) in known]


def _by_key(options: Iterable[Option]) -> Known:
    by_key: dict[str, list[Option]] = {}
    for declaration in options:
        for key in declaration.keys:
            by_key.setdefault(key, []).append(declaration)
    return by_key


def account_for_unused(
    reader: Reader, vocabulary: Vocabulary, sections: Iterable[str]
) -> set[Entry]:
    """Lists idle keys in one notice, and reports and returns the unknown ones."""
    idle, obsolete, unknown = reader.idle, [], set()
    for entry in (entry for section in sections for entry in reader.unused(section)):
        declarations = vocabulary(entry.section).get(fold(entry.key))
        if declarations and not dialect.remedy(entry.key):
            _require_some_reading(reader, declarations, entry)
            idle.append(entry)
        elif dialect.is_harmless(entry.key, entry.value):
            obsolete.append(entry)
        else:
            unknown.add(entry.written)
            reader.skip(about_unknown(reader, vocabulary, entry))
    reasons = {"obsolete": obsolete, "not used with the chosen type, solver or other keys": idle}
    groups = [f"{names} ({why})" for why, entries in reasons.items() if (names := _names(entries))]
    if groups:
        reader.notices.append(f"these keys have no effect: {'; '.join(groups)}")
    return unknown


def _require_some_reading(reader: Reader, declarations: list[Option], entry: Entry) -> None:
    """Refuses an idle key whose value no option of that name would take."""
    for declaration in [] if entry.mistake else declarations:
        try:
            declaration.parse(entry.value, entry.origin, entry.key)
        except ValueError:
            continue
        return
    reader.parse(declarations[0], entry)


def about_unknown(reader: Reader, vocabulary: Vocabulary, entry: Entry) -> Unread:
    key, known = excerpt(entry.key), vocabulary(entry.section)
    if remedy := dialect.remedy(entry.key):
        return Unread(entry, f"{key} {dialect.IGNORED}; {remedy}")
    is_slip = not dialect.is_the_originals(entry.section, entry.key)
    if entry.section == COMMON and fold(entry.key) in reader.variables:
        remedy = f" in this section; the variable is vars.{key}"
    elif homes := vocabulary.homes(entry.key):
        remedy = f" in this section; it belongs in {' or '.join(homes)}"
    else:
        names = dict.fromkeys(each[0].name for each in known.values())
        remedy = reader.hint(entry.key, names) or "; see will --options"
        is_slip = is_slip and reader.is_near_miss(entry.key, known)
    return Unread(entry, f"unknown key {key}{remedy}", is_slip)


def _names(entries: list[Entry]) -> str:
    told = (entry.written for entry in entries if entry.value and not entry.origin.stored)
    return listed(
        dict.fromkeys(e.key if e.section == COMMON else f"{e.section}.{e.key}" for e in told)
    )
