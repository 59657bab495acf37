"""Finds the columns that hold the time, the groups, or a repeated id."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

import numpy as np

from will.base.arrays import Array
from will.data import fingerprints
from will.data.context import Context
from will.data.dates import ORDERS, all_seconds
from will.data.features.date import seconds_in
from will.data.inference.types import are_unix_times
from will.data.media.kinds import whole_file
from will.data.splitting.roles import Roles
from will.data.table import Column, Table
from will.data.wording import counted
from will.errors import InputError

_FEWEST_ROWS, _FEWEST_TIMES, _FEWEST_IDS = 30, 5, 10
_MOSTLY = 0.85
_MOST_ROWS_FOR_AN_ID = 50
NAMES_A_TIME = re.compile(
    r"(?i)(date_?)?time(_?(stamp|step|idx|index))?|t|ts|ds|date|day|week|month|year|period|step"
)
_NAMES_AN_ID = re.compile(
    r"(?i:(^|[\W_])(id|uid|uuid)$|^(id[\W_].*|(patient|subject|participant|person|customer|client"
    r"|user|member|student|employee|speaker|player|household|account|device)([\W_]?(id|no|name))?)$)"
    r"|[a-z](Id|ID)$"
)
_CODE = re.compile(r"[A-Za-z]{1,12}[-_ ]?\d{2,}|[0-9a-f-]{16,}|\S+@\S+\.\w+")


def read_roles(table: Table, others: Sequence[Column], context: Context) -> Roles:
    """The training data's groups or times. One of the `others` may look like a time or an id."""
    options = context.options
    for key, name in (
        ("split_by_group", options.split_by_group),
        ("split_by_time", options.splitting_time),
    ):
        if name and all(each.holds_samples() for each in others):
            if options.validation_data_file:
                return Roles()
            raise InputError(
                f"{options.where(key)}{key} names a column, but {table.name} is not a table"
            )
    if options.split_by_group:
        column = table.every[table.find(options.split_by_group, "split_by_group")]
        return Roles(groups=_groups(column), column=column.name)
    if options.splitting_time and options.holds_out:
        column = table.every[table.find(options.splitting_time, "split_by_time")]
        return Roles(times=_named_times(column, context), column=column.name)
    if not context.draws_validation or len(table) < _FEWEST_ROWS:
        return Roles()
    for column in (each for each in others if _has_stretches(each)):
        if len(np.unique(groups := _groups(column))) >= _FEWEST_IDS:
            return Roles(groups=groups, column=column.name)
    others = [each for each in others if each.declared in ("", "number", "category")]
    may_be_series = options.holds_out and not options.split_by_time
    if may_be_series and (series := list(_time_series(others, options.date_order))):
        name, times = max(series, key=lambda each: len(np.unique(each[1])))
        return Roles(times=times, column=name)
    if ids := max(filter(_is_repeated_id, others), key=lambda c: len(c.texts()[0]), default=None):
        if options.groups_by_id:
            return Roles(groups=_groups(ids), column=ids.name)
        return Roles(repeated_id=ids.name)
    return Roles()


def _groups(column: Column) -> Array:
    texts, codes = column.texts()
    if _has_stretches(column):  # those of one recording are one group
        texts = list(map(whole_file, texts))
    return fingerprints.of_cells(texts, codes, column.match_case)


def _has_stretches(column: Column) -> bool:
    return column.declared != "array" and whole_file(column.cell(0)) != column.cell(0)


def _named_times(column: Column, context: Context) -> Array:
    if column.holds_numbers():
        times = column.numbers("split_by_time needs dates or numbers")
    else:
        times = seconds_in(column, context.options.date_order, "set date_order")[0]
    if unknown := int(np.isnan(times).sum()):
        context.notices.warn(
            f"{column.where} has no date or number in {counted(unknown, 'row')}; "
            "split_by_time leaves those in the training data"
        )
    return times


def _time_series(columns: Sequence[Column], order: str | None) -> Iterator[tuple[str, Array]]:
    """The columns of times that the rows follow, or that step evenly through all rows."""
    for column in columns:
        some = list(filter(None, column.first_cells()))
        is_named = bool(NAMES_A_TIME.fullmatch(column.name))
        is_long = all(len(text) >= 8 for text in some[:3])
        if column.holds_numbers():
            times = column.numbers() if is_named or is_long else None
            is_packed = is_long and np.isfinite(all_seconds(some[:20], None)).all()  # 20210304
            if times is None or not (is_named or is_packed or are_unix_times(times)):
                continue
        elif any(np.isfinite(all_seconds(some[:20], each)).mean() > _MOSTLY for each in ORDERS):
            try:
                times, _ = seconds_in(column, order, "")
            except InputError:  # any column that the net gets is refused for it later
                continue
        else:
            continue
        if _is_series(times[~np.isnan(times)]):
            yield column.name, times


def _is_series(times: Array) -> bool:
    distinct, counts = np.unique(times, return_counts=True)
    if len(distinct) < _FEWEST_TIMES:
        return False
    moves = np.sign(np.diff(times))
    if abs(moves.sum()) >= (2 * _MOSTLY - 1) * np.count_nonzero(moves):
        return True
    steps = np.diff(distinct)
    is_even = (np.abs(steps / np.median(steps) - 1) < 0.15).mean() > 0.75  # months; working days
    return bool(is_even and len(distinct) >= 20 and (counts == np.median(counts)).mean() > _MOSTLY)


def _is_repeated_id(column: Column) -> bool:
    some = list(filter(None, column.first_cells()))
    is_named = _NAMES_AN_ID.search(column.name)
    if not is_named and not (some and all(map(_CODE.fullmatch, some))):
        return False
    groups = _groups(column)
    sizes = np.unique(groups[groups != 0], return_counts=True)[1]
    repeats = len(sizes) >= _FEWEST_IDS and sizes[sizes > 1].sum() > 0.1 * len(groups)
    return bool(repeats and (is_named or sizes.mean() <= _MOST_ROWS_FOR_AN_ID))
