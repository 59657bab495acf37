"""Tells a column's type from its cells."""

import re
from contextlib import suppress

import numpy as np

from will.base.arrays import Array
from will.data.cells import is_missing, is_number
from will.data.dates import ORDERS, all_seconds, seconds_in
from will.data.transforms.columns.base import Cells, Column
from will.data.transforms.columns.categories import CategoryColumn, fewest_rows
from will.data.transforms.columns.dates import DateColumn, order_shown
from will.data.transforms.columns.numbers import NumberColumn
from will.data.transforms.columns.text import TextColumn, word_count
from will.errors import InputError

COUNTER, ID = "it only numbers the rows", "an id: its values hardly repeat"
_CELLS_JUDGED = 1000
_MOSTLY = 0.9
"""If this share of the cells are numbers, or dates, the others are taken as mistakes."""
_NAMES_A_CODE = re.compile(r"(?i:(^|[\W_])(id|zip|zip.?code|post(al)?.?code))$|[a-z](Id|ID)$")


def fit_column(cells: Cells, wanted: str | None, order: str | None, alone: bool) -> Column | str:
    """The column, or why it is left out. `wanted` is a type, and `order` that of day and month."""
    kind = wanted or _type_of(cells, alone)
    if kind == "number":
        values = cells.numbers(None)
        if wanted and np.isnan(values).all() and cells.texts()[0]:
            raise InputError(f"{cells.where} holds no numbers; correct column_types")
        if not wanted and counts_rows(cells.name, values):
            return COUNTER
        return _unvarying(values) or NumberColumn.fit(cells.name, values)
    texts, codes = cells.texts()
    if not texts:
        return "empty"
    if kind == "date":
        order = order or order_shown(texts, cells.where, "Set date_order = dmy or mdy")
        seconds = np.append(all_seconds(texts, order), np.nan)[codes]
        if np.isnan(seconds).all():
            raise InputError(f"{cells.where} holds no dates; correct column_types or date_order")
        return _unvarying(seconds) or DateColumn.of(cells.name, seconds, order)
    if kind == "text":
        return TextColumn.fit(cells.name, texts, codes) or "no word occurs twice"
    if not wanted and _repeated_share(codes) < 0.05:
        return ID
    column = CategoryColumn.fit(cells.name, texts, codes, cells.match_case)
    if len(column.categories) == 1 and len(column.categories[0]) == len(texts) + (codes < 0).any():
        return "constant"
    return column if column.categories else ID


def counts_rows(name: str, values: Array) -> bool:
    """Whether they are whole numbers that lie too close together to be all distinct by chance."""
    count = len(values)
    if count < 8 or "year" in name.lower() or (values != np.floor(values)).any():
        return False
    span = np.ptp(values) + 1
    close = span <= 1.5 * count or span <= min(50 * count, count**2 / 20)
    return bool(close and len(np.unique(values)) == count)


def are_unix_times(values: Array) -> bool:
    """In seconds or milliseconds, from 2001 to 2065."""
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    return any(1e9 * unit <= low and high <= 3e9 * unit for unit in (1, 1000))


def _type_of(cells: Cells, alone: bool) -> str:
    if cells.holds_numbers():
        with suppress(InputError):
            return _type_of_numbers(cells, cells.numbers(""))
    texts, codes = cells.texts()
    present = codes[codes >= 0]
    judged = [texts[at] for at in present[:: 1 + len(present) // _CELLS_JUDGED]]
    if not (filled := [text for text in judged if not is_missing(text, among_numbers=True)]):
        return "category"
    words = {text for text in filled if not is_number(text)}
    share = 1 - sum(text in words for text in filled) / len(filled)
    if share >= _MOSTLY or (len(words) <= 2 and len(set(filled)) > 12):  # such as `unknown`
        return _type_of_numbers(cells, cells.numbers(None))
    if _are_dates(filled):
        return "date"
    length, repeated = np.mean([word_count(text) for text in judged]), _repeated_share(present)
    if length >= 4 and len(texts) > 100:
        return "text"
    return "text" if repeated < 0.5 and (length >= 1.5 or alone) else "category"


def _type_of_numbers(cells: Cells, values: Array) -> str:
    values = values[~np.isnan(values)]
    if not len(values) or (values != np.floor(values)).any():
        return "number"
    if values.min() >= 1900_01_01 and values.max() <= 2099_12_31:
        days = [f"{value:.0f}" for value in values[:: 1 + len(values) // _CELLS_JUDGED]]
        if np.isfinite(all_seconds(days, None)).all() and not _NAMES_A_CODE.search(cells.name):
            return "date"
    return "category" if _NAMES_A_CODE.search(cells.name) else "number"


def _are_dates(texts: list[str]) -> bool:
    others = 0
    for text in texts:
        others += not any(np.isfinite(seconds_in(text, order)) for order in ORDERS)
        if others > (1 - _MOSTLY) * len(texts):
            return False
    return True


def _repeated_share(codes: Array) -> float:
    """Of the cells that have a value, the share whose value is not rare."""
    counts = np.bincount(codes[codes >= 0])
    least = max(fewest_rows(len(codes)), 2 if len(codes) >= 8 else 1)
    return float(counts[counts >= least].sum() / counts.sum())


def _unvarying(values: Array) -> str:
    if np.isnan(values).all():
        return "empty"
    return "constant" if (values == values[0]).all() else ""
