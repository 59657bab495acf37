"""Decides what a training table's columns become, and warns of those that would mislead."""

from collections.abc import Callable, Collection, Sequence
from functools import cached_property

import numpy as np

from will.base.arrays import Array
from will.base.log import Notices
from will.data.context import ReadRequest
from will.data.transforms.columns import Cells, Columns, LeftOut
from will.data.transforms.columns.base import Column, Kind
from will.data.transforms.columns.inference import COUNTER, are_unix_times, counts_rows, fit_column
from will.data.transforms.columns.numbers import NumberColumn
from will.data.transforms.columns.one_hot import OneHotColumn, PlainColumn
from will.data.wording import listed
from will.errors import InputError

_ROWS_FOR_LEAKS = range(30, 5001)
_LEAK = 0.98
"""The share of the target's variation that one column must explain, to be suspect."""
_MOST_CLASSES = 20
_FEWEST_STEPS, _MOSTLY = 20, 0.9


def fit_columns(
    name: str,
    table: Sequence[Cells],
    y: Array | None,
    training: Array,
    request: ReadRequest,
    title_of: Callable[[str, str], str],
    categories: Sequence[str],
) -> Columns:
    """`training` marks the rows that the net learns from.

    `title_of(column, key)` gives the name of the column that an INI's key means. The file
    itself declares the `categories`.
    """
    options = request.options
    named = [title_of(each, "text_columns") for each in options.text_columns]
    wanted = dict.fromkeys([*categories, *named], "category")
    counters = {cells.name for cells in table if cells.holds_numbers() and _runs_down(cells)}
    counters = counters if len(counters) < len(table) else set()  # it is sorted by its inputs
    if not request.ends.typed_columns:
        if keys := [key for key in ("column_types", "date_order") if getattr(options, key)]:
            raise InputError(
                f"{options.where(keys[0])}{keys[0]} needs a layer with type = column_embedding "
                "after layer_in, as table.ini has"
            )
        return _untyped_columns(table, training, wanted, counters if _is_sorted(y) else (), request)
    wanted |= {title_of(each, "column_types"): kind for each, kind in options.types_of_columns()}
    if others := wanted.keys() - {cells.name for cells in table}:
        request.notices.warn(
            f"{name}: a type is set for {listed(sorted(others))}, which is no input"
        )
    rows = np.flatnonzero(training)
    judged = rows[:: 1 + len(rows) // _ROWS_FOR_LEAKS.stop]
    columns, left_out, leaks = [], [], []
    for cells in table:
        own = _Rows(cells, rows)
        found = fit_column(own, wanted.get(cells.name), options.date_order, len(table) == 1)
        if type(found) is NumberColumn and cells.name in counters - wanted.keys():
            found = COUNTER
        if isinstance(found, str):
            left_out.append(LeftOut(cells.name, found))
            continue
        columns.append(found)
        some = _Rows(own, np.searchsorted(rows, judged))
        if (
            y is not None
            and len(table) > 1
            and found.type != "date"
            and _gives_away(found, some, y[judged])
        ):
            leaks.append(cells)
    fitted = Columns(tuple(columns), tuple(left_out))
    if table and not columns:
        account = "".join(f"\n  {line}" for line in fitted.account())
        raise InputError(
            f"{name}: no column can be an input; column_types overrules this:{account}"
        )
    for cells in leaks:
        request.notices.warn(
            f"{cells.where} alone all but gives the target away. If it is not known at the time "
            "of predicting, list it in ignore_columns"
        )
    return fitted


def _untyped_columns(
    table: Sequence[Cells],
    training: Array,
    categories: Collection[str],
    telling_counters: Collection[str],
    request: ReadRequest,
) -> Columns:
    columns, left_out, is_sized = [], [], not request.ends.auto_inputs
    for cells in table:
        numeric = cells.name not in categories and cells.holds_numbers()
        if numeric and cells.name in telling_counters:
            if is_sized:
                raise InputError(
                    f"{cells.where} runs down a table that is sorted by its target, and so gives "
                    "that away; list it in ignore_columns, or shuffle the rows if it is an input"
                )
            left_out.append(LeftOut(cells.name, COUNTER))
            continue
        # A net of a fixed size has a node for every category of the file.
        own = cells if is_sized and not numeric else _Rows(cells, np.flatnonzero(training))
        columns.append(_untyped(own, numeric, request.notices))
    return Columns(tuple(columns), tuple(left_out))


def _is_sorted(y: Array | None) -> bool:
    if y is None or y.size > len(y):
        return False
    steps = np.diff(np.unique(y.reshape(-1), return_inverse=True)[1])
    in_blocks = np.count_nonzero(steps) < len(np.unique(y)) <= _MOST_CLASSES
    return bool(steps.any() and (in_blocks or (steps >= 0).all() or (steps <= 0).all()))


def _untyped(cells: Cells, numeric: bool, notices: Notices) -> Column:
    column = PlainColumn.fit(cells) if numeric else OneHotColumn.fit(cells)
    if column is None:
        raise InputError(f"{cells.where} is empty; list it in ignore_columns")
    if numeric and (counts_rows(cells.name, cells.numbers("")) or _runs_down(cells)):
        notices.warn(
            f"{cells.where} seems only to number the rows. In a sorted table that gives the "
            "target away; list it in ignore_columns"
        )
    if column.width > _MOST_CLASSES and column.width > 0.9 * len(cells.texts()[1]):
        notices.warn(
            f"{cells.where} becomes {column.width:,} inputs, about one for each row; list it in "
            "ignore_columns, or use table.ini, which reads dates and text"
        )
    return column


def _runs_down(cells: Cells) -> bool:
    """Whether distinct whole numbers rise from row to row, or fall, but for a few slips."""
    try:
        values = cells.numbers(None)
    except InputError:  # whatever reads the column says more
        return False
    steps = np.sign(np.nan_to_num(np.diff(values)))
    if len(steps) < _FEWEST_STEPS or "year" in cells.name.lower() or np.any(values % 1 > 0):
        return False
    is_steady = max((steps > 0).mean(), (steps < 0).mean()) >= _MOSTLY
    are_distinct = is_steady and len(np.unique(values)) >= _MOSTLY * len(values)
    return bool(are_distinct and not are_unix_times(values))


def _gives_away(column: Column, cells: Cells, y: Array) -> bool:
    """Whether rows that are neighbours by one of its inputs have nearly the same target."""
    kinds = [kind for _, kind in column.inputs()]
    if len(y) not in _ROWS_FOR_LEAKS or Kind.WORD in kinds or y.size > len(y):
        return False
    try:
        inputs, _ = column.apply(cells, Notices(lambda _: None))
    except InputError:  # these few rows hold no value of its type
        return False
    _, ranks, counts = np.unique(y.reshape(-1), return_inverse=True, return_counts=True)
    classes = y.dtype == object or len(counts) <= _MOST_CLASSES
    by_chance = 1 - ((counts / len(y)) ** 2).sum() if classes else 2 * ranks.var()
    mixed = np.random.default_rng(0).permutation(len(y))  # the file may be sorted by its target
    for values, kind in zip(inputs, kinds, strict=True):
        if kind == Kind.RANK and type(column) is NumberColumn:  # its scaled value sorts alike
            continue
        steps = np.diff(ranks[mixed[np.argsort(values[mixed])]])
        # Even a perfect column has a step from each class to the next.
        seen = np.count_nonzero(steps) - (len(counts) - 1) if classes else (steps**2).sum()
        if seen / len(steps) < (1 - _LEAK) * by_chance and counts.max() < len(y) - 5:
            return 2 * len(counts) < len(y) or not classes
    return False


class _Rows:
    """Some rows of a column."""

    def __init__(self, cells: Cells, rows: Array) -> None:
        self._cells, self._rows, self.name, self.where = cells, rows, cells.name, cells.where
        self.match_case = cells.match_case
        self._numbers: Array | None = None

    def holds_numbers(self) -> bool:
        return self._cells.holds_numbers()

    def numbers(self, remedy: str | None) -> Array:
        if self._numbers is None:
            self._numbers = self._cells.numbers(remedy)[self._rows]
        return self._numbers

    def texts(self) -> tuple[list[str], Array]:
        return self._texts

    @cached_property
    def _texts(self) -> tuple[list[str], Array]:
        texts, codes = self._cells.texts()
        codes = codes[self._rows]
        used = np.unique(codes[codes >= 0])
        return [texts[at] for at in used], np.where(codes < 0, -1, np.searchsorted(used, codes))
