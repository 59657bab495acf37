"""Cells that hold a number with something around it, such as `<5` and `12 kg`, or a duration."""

import re

from will.data.cells import is_missing, is_number, key_of

NUMBER = "#"
"""Where the number stands in a cell's *form*, as in `# kg`. A bare number's form is empty."""
_LONGEST = 40
_AROUND = re.compile(r"(\D*?) ?((?:(?<![^\W\d])[-+])?[.,]?\d(?:[\d.,' ]*\d)?) ?(\D*?[23]?)")
_BOUND = re.compile(r"(?:[<>~\u2264\u2265\u2248]=?|ca\.?) #|# \+")
_CLOCK = re.compile(r"(-?)(?:(\d+) days?,? \+?)?(?:(\d+):)?(\d+):([0-5]\d(?:[.,]\d+)?)")
_SECONDS = {"w": 604_800, "d": 86_400, "h": 3600, "m": 60, "s": 1}
_UNITS = r"weeks?|w|days?|d|hours?|hrs?|h|minutes?|mins?|m|seconds?|secs?|s"
_TERM = re.compile(rf"(\d+(?:\.\d+)?) ?({_UNITS})")
_TERMS = re.compile(rf"p?t?(?:{_TERM.pattern}(?:,? |t)?)+")


def split_quantity(cell: str, of_durations: bool) -> tuple[str | float, str]:
    """The number, as it is written or in seconds, and the form. A word is a form with no number.

    Only with `of_durations` is `5 m` five minutes.
    """
    if is_number(cell) or is_missing(cell, among_numbers=True):
        return cell, ""
    if len(text := key_of(cell)) > _LONGEST:
        return "", text
    if (seconds := duration_in(text, of_durations)) is not None:
        return seconds, ""
    if (found := _AROUND.fullmatch(text)) and is_number(found[2]):
        return found[2], " ".join(filter(None, (found[1], NUMBER, found[3])))
    return "", text


def duration_in(text: str, takes_one_unit: bool = False) -> float | None:
    """The seconds in `37:12` (minutes first), `1 days 03:52:29`, `1h 30m` or `PT5M`."""
    if found := _CLOCK.fullmatch(text):
        sign, *parts = found.groups("0")
        days, hours, minutes, seconds = (float(each.replace(",", ".")) for each in parts)
        clock = 3600 * hours + 60 * minutes + seconds
        # As pandas writes it, only the days of `-1 days +23:00:00` are negative.
        return (clock - 86_400 * days if days else -clock) if sign else clock + 86_400 * days
    terms = _TERM.findall(text) if _TERMS.fullmatch(text) else []
    if terms[1:] or (terms and (takes_one_unit or text.startswith("pt"))):
        return sum(float(number) * _SECONDS[unit[0]] for number, unit in terms)
    return None


def is_bound(form: str) -> bool:
    """Whether it says no more than that the true value lies beyond the number, or near it."""
    return bool(_BOUND.fullmatch(form))


def is_measure(form: str) -> bool:
    """Whether it shows an amount. With letters before it, as in `V58`, a number may be a code."""
    before, number, _ = form.partition(NUMBER)
    is_currency = re.fullmatch(
        r"(\w{0,2}[$\u00a2-\u00a5\u20a0-\u20bf]|eur|usd|gbp|chf|inr|rs\.?|kr\.?|rp) ", before
    )
    return bool(number and (not before or is_currency or is_bound(form)))
