"""The values that a search may choose, and the config that each choice gives."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from will.builder.open_values import CALL, SECTION, SearchOptions, is_search, split_arguments
from will.config.difference import full_name
from will.config.ini import COMMON, QUOTES, Entry, Finding, excerpt, fold
from will.config.option import Option
from will.config.outline import Outline
from will.config.render import deciding, merge, render
from will.config.stack import PLUGINS, Stack
from will.config.vocabulary import Vocabulary
from will.errors import InputError

Values = Mapping[str, str]
"""A value for each searched key, as an INI would spell it."""

FORMS = "search(a, b, c), search(low .. high) or search(low .. high, log)"
_START = re.compile(r"(?:^|,)\s*search\s*[(\[\uff08]", re.IGNORECASE)
_RANGE = re.compile(r"([-+\d.][^\s/\\]*?)\s*\.{2,3}\s*([-+\d.][^\s/\\]*)")
_DIGITS = 3
_FIXED = {fold(key) for key in ("output_dir", "save_file", PLUGINS)}


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    log: bool
    whole: bool

    def spell(self, number: float) -> str:
        """The number with few digits. The trial uses this text, so best.ini repeats it exactly."""
        if self.whole:
            return str(round(number))
        narrowness = max(abs(self.low), abs(self.high)) / (self.high - self.low)
        digits = _DIGITS + max(round(math.log10(narrowness)), 0)
        rounded = min(max(float(f"{number:.{digits}g}"), self.low), self.high)
        return repr(rounded).removesuffix(".0").replace("e-0", "e-")


@dataclass(frozen=True)
class Parameter:
    """One searched key. It has either choices or a range."""

    entry: Entry
    choices: tuple[str, ...] = ()
    range: Range | None = None
    around: tuple[Sequence[str], Sequence[str]] = ((), ())
    """The items before and after it, as in `bn, search(relu, gelu)`."""

    @property
    def name(self) -> str:
        return full_name(self.entry.section, self.entry.key)

    @property
    def examples(self) -> tuple[str, ...]:
        """Every choice, or both ends."""
        span = self.range
        return (span.spell(span.low), span.spell(span.high)) if span else self.choices

    @property
    def all_values(self) -> Sequence[object] | None:
        """Every value that the key may take; None for a range of real numbers."""
        if span := self.range:
            return range(int(span.low), int(span.high) + 1) if span.whole else None
        return self.choices

    def holds(self, value: str) -> bool:
        if not (span := self.range):
            return value in self.choices
        try:
            return span.low <= (int if span.whole else float)(value) <= span.high
        except ValueError:
            return False

    def whole_value(self, value: str) -> str:
        return ", ".join([*self.around[0], value, *self.around[1]])

    def mistake(self, why: str) -> str:
        return _mistake(self.entry, why)


class Space:
    def __init__(self, stack: Stack, vocabulary: Vocabulary) -> None:
        self._stack, self._vocabulary = stack, vocabulary
        self._outline = Outline(stack.entries)
        self._deciding = deciding(stack.entries, vocabulary)
        self.parameters: list[Parameter] = []
        mistakes = []
        for entry in self._deciding:
            if _is_misplaced(entry):
                remedy = f"it belongs in [{SECTION}]; with -s, write {SECTION}.{entry.key}"
                mistakes.append(_mistake(entry, remedy))
            elif _START.search(entry.value) and not self._is_a_name(entry):
                try:
                    self.parameters.append(_parameter(entry, self.declarations(entry)))
                except ValueError as error:
                    mistakes.append(_mistake(entry, str(error)))
        if mistakes:
            raise InputError("\n".join(mistakes))
        if not self.parameters:
            raise InputError(
                f"there is nothing to search: no value is {FORMS}; "
                "try -s 'learn_rate_base=search(1e-4 .. 0.1, log)'"
            )

    @property
    def described(self) -> dict[str, str]:
        """Each key's search, in one spelling."""
        return {each.name: each.whole_value(_spelt(each)) for each in self.parameters}

    @property
    def size(self) -> float:
        """The number of combinations."""
        each_values = (each.all_values for each in self.parameters)
        return math.prod(math.inf if values is None else len(values) for values in each_values)

    def holds(self, values: Values) -> bool:
        return all(each.holds(values[each.name]) for each in self.parameters)

    def combinations(self) -> Iterator[Values]:
        """Every combination of values, in a finite space."""
        names = [each.name for each in self.parameters]
        for values in itertools.product(*(each.all_values or () for each in self.parameters)):
            yield dict(zip(names, map(str, values), strict=True))

    def declarations(self, entry: Entry) -> list[Option]:
        """The entry's options. A variable or a block's parameter has none, as its name is free."""
        if self._outline.has_own_keys(entry.section):
            return []
        return self._vocabulary(entry.section).get(fold(entry.key), [])

    def stack_with(self, values: Values) -> Stack:
        return self._stack.with_values(self._texts(values))

    def ini_with(self, values: Values) -> str:
        """The INI that, stacked on the same files, gives `stack_with(values)`."""
        texts, sections = self._texts(values), dict[str, list[Entry]]()
        for entry in self._deciding:
            chosen = sections.get(entry.section, [])
            if entry in texts or any(self._refines(entry, earlier) for earlier in chosen):
                line = replace(entry, value=texts.get(entry, entry.value))
                (merged,) = merge([line], self._vocabulary)[entry.section]  # finds its paths
                sections[entry.section] = [*chosen, replace(line, value=merged.value)]
        return render(sections)

    def _texts(self, values: Values) -> dict[Entry, str]:
        return {each.entry: each.whole_value(values[each.name]) for each in self.parameters}

    def _refines(self, entry: Entry, earlier: Entry) -> bool:
        """Whether the entry sets a part of the earlier one, as `window_width` does of `window`."""
        names = {each.name for each in self.declarations(earlier)}
        return any(each.name in names for each in self.declarations(entry))

    def _is_a_name(self, entry: Entry) -> bool:
        """A file or a column may be called `search(1)`. Elsewhere that is a mistake."""
        free = (
            e.kind not in (int, float, bool) and not e.choices for e in self.declarations(entry)
        )
        return any(free) and not is_search(entry.value)


def _is_misplaced(entry: Entry) -> bool:
    return entry.section == COMMON and fold(entry.key) in SearchOptions.declared


def _mistake(entry: Entry, why: str) -> str:
    text = f"[{excerpt(entry.section)}] {entry.key} = {excerpt(entry.value)}: {why}"
    return str(Finding(entry.origin, text))


def _parameter(entry: Entry, declarations: list[Option]) -> Parameter:
    if entry.section == SECTION or (entry.section == COMMON and fold(entry.key) in _FIXED):
        raise ValueError("this key is the same for all trials; give it one value")
    items = split_arguments(entry.value)
    calls = [(at, call) for at, item in enumerate(items) if (call := CALL.fullmatch(item))]
    if len(calls) > 1:
        raise ValueError("a value may hold one search; put the others in [vars]")
    if not is_search(entry.value):
        raise ValueError(f"write {FORMS}")
    ((at, call),) = calls
    arguments, around = split_arguments(call[1]), (items[:at], items[at + 1 :])
    if ends := _RANGE.fullmatch(arguments[0]):
        return Parameter(entry, (), _range(ends, arguments[1:], declarations), around)
    if not all(arguments) or len(arguments) < 2 or any(map(_RANGE.fullmatch, arguments)):
        raise ValueError(f'write {FORMS}; a range\'s ends are numbers, and an empty choice is ""')
    choices = tuple(dict.fromkeys(map(_unquoted, arguments)))
    if any(map(is_search, choices)):
        raise ValueError("a search cannot hold another")
    return Parameter(entry, choices, None, around)


def _range(ends: re.Match[str], rest: list[str], declarations: list[Option]) -> Range:
    if [word.lower() for word in rest] not in ([], ["log"]):
        raise ValueError(f"only log may follow a range; write {FORMS}")
    try:
        low, high = map(float, ends.groups())
    except ValueError:
        raise ValueError("a range's ends must be numbers") from None
    if not -math.inf < low < high < math.inf:
        raise ValueError("a range runs from a lower number to a higher one")
    if rest and low <= 0:
        raise ValueError("a log range must start above 0")
    kinds = {each.kind for each in declarations}
    whole = all(end.lstrip("+-").isdecimal() for end in ends.groups())
    if len(kinds) == 1 and kinds <= {int, float}:  # so a rate from 0 .. 1 is any fraction
        whole = int in kinds
    if whole and not (low.is_integer() and high.is_integer() and high - low < 2**53):
        raise ValueError("this key takes whole numbers, so the range's ends must be whole")
    return Range(low, high, bool(rest), whole)


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and QUOTES.get(text[0]) == text[-1] else text


def _spelt(parameter: Parameter) -> str:
    if span := parameter.range:
        return f"search({' .. '.join(parameter.examples)}{', log' * span.log})"
    choices = (f'"{each}"' if "," in each or not each else each for each in parameter.choices)
    return f"search({', '.join(choices)})"
