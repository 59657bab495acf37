"""Tells a column's type from its cells."""

import re
from collections import Counter
from contextlib import suppress

import numpy as np

from will.base.arrays import Array
from will.data.cells import is_missing
from will.data.dates import ORDERS, all_seconds, seconds_in
from will.data.features.category import fewest_rows
from will.data.features.text import word_count
from will.data.quantities import NUMBER, is_measure, split_quantity
from will.data.table import Column
from will.errors import InputError

_FEWEST_STEPS, _MOST_GRADES, _MOST_FORMS = 20, 12, 8
_CELLS_JUDGED = 1000
_MOSTLY = 0.9
"""If this share of the cells are numbers, or dates, the others are taken as mistakes."""
_FRACTION = re.compile(r"-?\d*[.,](?!\d{3}$)\d*[1-9]\d*")
_NAMES_A_CODE = re.compile(r"(?i:(^|[\W_])(id|zip|zip.?code|post(al)?.?code))$|[a-z](Id|ID)$")
_NAMES_A_COUNTER = re.compile(
    r"(?i:(^|[\W_])(id|no|nr|num|number|index|idx|key|row|serial|order|record|ref|code|unnamed)"
    r"([\W_\d]|$)|^#$|^column \d)|[a-z](Id|ID|No|Number)$"
)


def counts_rows(name: str, values: Array) -> bool:
    """Whether they are distinct whole numbers that count up from 0 or 1, or are named as ids."""
    count = len(values)
    if count < 8 or "year" in name.lower() or (values != np.floor(values)).any():
        return False
    span = np.ptp(values) + 1
    counts = span == count or (span <= 1.5 * count and values.min() <= 2)
    is_named = _NAMES_A_COUNTER.search(name) and span <= max(
        1.5 * count, min(50 * count, count**2 / 20)
    )
    return bool((counts or is_named) and len(np.unique(values)) == count)


def are_unix_times(values: Array) -> bool:
    """Whether they are Unix times from 2001 to 2065, in seconds or milliseconds."""
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    return any(1e9 * unit <= low and high <= 3e9 * unit for unit in (1, 1000))


def type_of(column: Column, alone: bool) -> str:
    if column.declared == "text":
        return "text"
    if column.holds_numbers():
        with suppress(InputError):
            return _type_of_numbers(column, column.numbers(""))
    texts, codes = column.texts()
    present = codes[codes >= 0]
    judged = [texts[at] for at in present[:: 1 + len(present) // _CELLS_JUDGED]]
    gaps = {text for text in set(judged) if is_missing(text, among_numbers=True)}
    if not (filled := [text for text in judged if text not in gaps]):
        return "category"
    if _are_dates(filled, 1):
        return "date"
    if are_amounts(filled):
        return _type_of_numbers(column, column.quantities()[0])
    if _are_dates(filled, _MOSTLY):
        return "date"
    length, repeated = np.mean([word_count(text) for text in judged]), repeated_share(present)
    if length >= 4 and len(texts) > 100:
        return "text"
    return "text" if repeated < 0.5 and (length >= 1.5 or alone) else "category"


def are_amounts(texts: list[str], are_wanted: bool = False) -> bool:
    """Whether they are numbers or durations, perhaps with units, bounds, codes or a few words."""
    form_of = {text: split_quantity(text, of_durations=False)[1] for text in set(texts)}
    forms = Counter(map(form_of.__getitem__, texts))
    are_many = are_wanted or len(form_of) > _MOST_GRADES
    usual = [form for form, _ in forms.most_common(_MOST_FORMS)]
    measured = sum(forms[form] for form in usual if not form or (are_many and is_measure(form)))
    if measured >= _MOSTLY * len(texts):
        return True
    words = [form for form in forms if form and NUMBER not in form]
    others = len(texts) - sum(forms[form] for form in words)
    return are_many and len(words) <= 2 and len(forms) <= _MOST_FORMS and 2 * measured > others > 0


def _type_of_numbers(column: Column, values: Array) -> str:
    values = values[~np.isnan(values)]
    if not len(values) or (values != np.floor(values)).any():
        return "number"
    if np.abs(values).max() >= 2**53:  # as amounts, they would lose digits
        return "category"
    if values.min() >= 1900_01_01 and values.max() <= 2099_12_31:
        days = [f"{value:.0f}" for value in values[:: 1 + len(values) // _CELLS_JUDGED]]
        if np.isfinite(all_seconds(days, None)).all() and not _NAMES_A_CODE.search(column.name):
            return "date"
    return "category" if _NAMES_A_CODE.search(column.name) else "number"


def _are_dates(texts: list[str], share: float) -> bool:
    others = 0
    for text, count in Counter(texts).items():
        others += count * (not any(np.isfinite(seconds_in(text, order)) for order in ORDERS))
        if others > (1 - share) * len(texts):
            return False
    return True


def repeated_share(codes: Array) -> float:
    """The share of the filled cells whose value is not rare."""
    counts = np.bincount(codes[codes >= 0])
    least = max(fewest_rows(len(codes)), 2 if len(codes) >= 8 else 1)
    return float(counts[counts >= least].sum() / counts.sum())


def runs_down(column: Column) -> bool:
    """Whether distinct whole numbers rise from row to row, or fall, but for a few slips."""
    first = column.first_cells()  # most columns need not be read whole
    if 2 * len(set(first)) < len(first) or any(map(_FRACTION.fullmatch, first)):
        return False
    try:
        values = column.numbers()
    except InputError:  # whatever reads the column says more
        return False
    steps = np.sign(np.nan_to_num(np.diff(values)))
    if len(steps) < _FEWEST_STEPS or "year" in column.name.lower() or np.any(values % 1 > 0):
        return False
    is_steady = max((steps > 0).mean(), (steps < 0).mean()) >= _MOSTLY
    are_distinct = is_steady and len(np.unique(values)) >= _MOSTLY * len(values)
    return bool(are_distinct and not are_unix_times(values))
