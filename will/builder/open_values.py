"""Finds the `search(...)` values and the `[search]` section, which only `--search` uses."""

import re

from will.config.ini import QUOTES, Entry, Finding, excerpt
from will.config.option import Options, option
from will.config.render import deciding
from will.config.stack import Stack
from will.config.vocabulary import Vocabulary
from will.errors import InputError

SECTION = "search"
USUAL_TRIALS = 30
CALL = re.compile(r"search\s*[(\uff08](.*)[)\uff09]", re.IGNORECASE)
_COMMAS, _OPENING, _CLOSING = ",\uff0c", "({\uff08", ")}\uff09"


class SearchOptions(Options):
    """Search."""

    trials: int | None = option(
        None,
        f"How many trials --search runs; by default {USUAL_TRIALS}, or no limit with minutes.",
        kind=int,
        minimum=1,
    )
    minutes: float | None = option(
        None, "Start no further trial after this many minutes.", kind=float, above=0
    )
    parallel: int = option(
        1,
        "Trials that each process runs side by side, on a share of the cores or a GPU each.",
        minimum=1,
        maximum=256,
    )


def split_arguments(text: str) -> list[str]:
    """Splits at the commas that are outside brackets and quotes."""
    parts, depth, quote = [""], 0, ""
    for letter in text:
        if quote:
            quote = "" if letter == quote else quote
        elif letter in QUOTES and parts[-1].strip()[-1:] in ("", *_COMMAS, *_OPENING):
            quote = QUOTES[letter]
        elif letter in _COMMAS and not depth:
            parts.append("")
            continue
        else:
            depth += (letter in _OPENING) - (letter in _CLOSING)
        parts[-1] += letter
    return [part.strip() for part in parts]


def is_search(value: str) -> bool:
    """Whether a value, or an item of it, is a search. `search(x)` may be a column's name."""
    if "search" not in value.lower():
        return False
    calls = filter(None, map(CALL.fullmatch, split_arguments(value)))
    return any(".." in call[1] or split_arguments(call[1])[1:] for call in calls)


def without_searches(stack: Stack, vocabulary: Vocabulary) -> Stack:
    """The stack without the searches that later values override. Any other is an error."""
    searches = [entry for entry in stack.entries if is_search(entry.value)]
    if not searches:
        return stack
    decided = set(deciding(stack.entries, vocabulary))
    if lines := [_refusal(entry) for entry in searches if entry in decided]:
        raise InputError("\n".join(lines))
    return stack.with_values(dict.fromkeys(searches))


def _refusal(entry: Entry) -> str:
    message = (
        f"[{excerpt(entry.section)}] {entry.key} = {excerpt(entry.value)} is still open; "
        "choose a value with --search, add the best.ini of a search with -c, or set one with -s"
    )
    return str(Finding(entry.origin, message))
