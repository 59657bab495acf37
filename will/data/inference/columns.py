"""Decides what the training columns of one input become."""

import json
from collections.abc import Sequence

import numpy as np

from will.base.arrays import Array
from will.base.log import Notices
from will.data.context import Context
from will.data.features.base import Feature
from will.data.features.category import Category
from will.data.features.date import Date, seconds_in
from will.data.features.number import Number
from will.data.features.text import Text
from will.data.inference import spellings
from will.data.inference.files import medium_in
from will.data.inference.suspicion import is_sorted, warn_of_leak
from will.data.inference.types import counts_rows, repeated_share, runs_down, type_of
from will.data.ports import InputPort
from will.data.row import Row
from will.data.stored import from_json, to_json
from will.data.table import Column, Table
from will.data.wording import counted, listed, quoted
from will.errors import InputError

_COUNTER, _ID = "it only numbers the rows", "an id: its values hardly repeat"
_MANY_INPUTS = 20


def wanted_types(table: Table, context: Context) -> dict[str, str]:
    """The types that the config states, by column."""
    options = context.for_table(table).options
    named = [(name, "category", "text_columns") for name in options.text_columns]
    named += [(name, kind, "column_types") for name, kind in options.types_of_columns()]
    for _, kind, key in named:
        if kind not in context.features:
            raise InputError(
                f"{options.where(key)}{key} names the type {quoted(kind)}; the types are "
                f"{listed(context.features)}. To leave a column out, list it in ignore_columns"
            )
    return {table.every[table.find(name, key)].name: kind for name, kind, key in named}


def fit_row(
    table: Table,
    columns: Sequence[Column],
    rows: Array,
    y: Array | None,
    port: InputPort,
    context: Context,
) -> tuple[Row, dict[str, str]]:
    """Fits the features on these `rows`. Also gives the reason for each column left out."""
    fitter, notices = _Fitter(table, columns, rows, y, port, context), context.notices
    is_sized = not (port.is_open or port.embedding)
    if not is_sized:
        spellings.settle_categories(columns, notices)
    row, left_out = fitter.fit()
    if is_sized and 0 < row.width < port.shape.size:
        one_hot = [each for each in columns if each.name in {f.column for f in row.one_hot}]
        if spellings.widen(one_hot, port.shape.size - row.width, table.name, notices):
            row, left_out = fitter.fit()
    categories = {each.column for each in row.features if isinstance(each, Category)}
    for column in (each for each in columns if each.name in categories):
        spellings.report_merges(column, notices)
    if row.features or not port.is_open or len(context.ports.inputs) == 1:
        _require_width(table, row, left_out, port)
    return row, left_out


class _Fitter:
    def __init__(
        self,
        table: Table,
        columns: Sequence[Column],
        rows: Array,
        y: Array | None,
        port: InputPort,
        context: Context,
    ) -> None:
        self._table, self._columns, self._rows, self._y = table, columns, rows, y
        self._port, self._context, options = port, context, context.options
        declared = (each for each in columns if each.declared == "category")
        # One input serves for a flag, and sparse files have thousands.
        self._wanted = {c.name: "category" for c in declared if not set(c.texts()[0]) <= {"0", "1"}}
        if port.feature and not port.takes_texts:  # numbers for tokens are ids already
            self._wanted |= {each.name: port.feature for each in columns}
        self._wanted |= wanted_types(table, context)
        self._counters = {each.name for each in columns if each.holds_numbers() and runs_down(each)}
        if len(self._counters) == len(columns):  # it is sorted by its inputs
            self._counters = set()
        if len(context.ports.inputs) > 1:
            return
        if options.date_order and not port.embedding:
            raise self._needs_embedding("date_order")
        if others := self._wanted.keys() - {each.name for each in columns}:
            context.notices.warn(
                f"{table.name}: a type is set for {listed(sorted(others))}, which is no input"
            )

    def fit(self) -> tuple[Row, dict[str, str]]:
        features, left_out = [], {}
        for column in self._columns:
            own = column if len(self._rows) == len(column) else column.subset(self._rows)
            kind = self._context.features.get(self._wanted.get(column.name, ""))
            found: Feature | str
            if kind and kind not in (Number, Category, Date, Text):
                found = _by_plugin(kind, own)
            else:
                found = self._embedded(own) if self._port.embedding else self._plain(column, own)
            if isinstance(found, str):
                left_out[column.name] = found
                continue
            features.append(found)
            if self._port.embedding and self._y is not None and len(self._columns) > 1:
                warn_of_leak(found, own, self._y[self._rows], self._context.notices)
        return Row(tuple(features)), left_out

    def _embedded(self, column: Column) -> Feature | str:
        """The feature, or why the column is left out."""
        wanted = self._wanted.get(column.name)
        if not wanted and (medium := medium_in(column, self._table, must_exist=True)):
            return f"it names {medium.noun}s, and no input takes those"
        kind = wanted or type_of(column, alone=len(self._columns) == 1)
        if kind == "number":
            values, forms, _ = column.quantities()
            if wanted and np.isnan(values).all() and column.texts()[0]:
                raise InputError(f"{column.where} holds no numbers; correct column_types")
            is_bare = not (wanted or any(forms))
            if is_bare and (column.name in self._counters or counts_rows(column.name, values)):
                return _COUNTER
            return _unvarying(values) or Number.fit(column)
        texts, codes = column.texts()
        if not texts:
            return "empty"
        if kind == "date":
            order = self._context.options.date_order
            seconds, order = seconds_in(column, order, "Set date_order = dmy or mdy")
            if np.isnan(seconds).all():
                raise InputError(
                    f"{column.where} holds no dates; correct column_types or date_order"
                )
            return _unvarying(seconds) or Date.of(column, seconds, order)
        if kind == "text":
            return text if (text := Text.fit(column)).terms else "no word occurs twice"
        if not wanted and repeated_share(codes) < 0.05:
            return _ID
        found = Category.fit(column)
        if (
            len(found.categories) == 1
            and 1 + len(found.spellings) == len(texts) + (codes < 0).any()
        ):
            return "constant"
        return found if found.categories else _ID

    def _plain(self, whole: Column, column: Column) -> Feature | str:
        """The feature for a net without `column_embedding`: a plain number, or one-hot."""
        wanted, is_open = self._wanted.get(column.name), self._port.is_open
        if wanted in ("date", "text"):
            raise self._needs_embedding("column_types")
        if wanted == "category" or not (wanted or column.holds_numbers()):
            # A net of a fixed size has an input for every category of the file.
            return _one_hot(column if is_open else whole, self._context.notices)
        if column.name in self._counters and is_sorted(self._y):
            if is_open:
                return _COUNTER
            raise InputError(
                f"{column.where} runs down a table that is sorted by its target, and so gives "
                "that away; list it in ignore_columns, or shuffle the rows if it is an input"
            )
        values = column.numbers("; correct it, or list the column in text_columns")
        if np.isnan(values).all():
            raise InputError(f"{column.where} is empty; list it in ignore_columns")
        if counts_rows(column.name, values) or runs_down(column):
            self._context.notices.warn(
                f"{column.where} seems only to number the rows. In a sorted table that gives the "
                "target away; list it in ignore_columns"
            )
        return Number.plain(column.name, values)

    def _needs_embedding(self, key: str) -> InputError:
        return InputError(
            f"{self._context.options.where(key)}{key} needs a layer with type = column_embedding "
            f"after {self._port.name}, as table.ini has"
        )


def _by_plugin(kind: type, column: Column) -> Feature:
    if not issubclass(kind, Feature):
        name = getattr(kind, "name", "")
        raise InputError(
            f"{column.where} is of the type {name}, which needs an input of its own; give the net "
            f"a null layer with columns = {column.name}"
        )
    fitted = kind.fit(column)
    try:
        return from_json(kind, json.loads(json.dumps(to_json(fitted))))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{kind.declared_at}: a checkpoint cannot store this {kind.__name__} ({error}); its "
            "fields may be finite numbers, texts, and tuples or dicts of those, as annotated"
        ) from error


def _one_hot(column: Column, notices: Notices) -> Category:
    found = Category.fit(column, one_hot=True)
    if not found.categories:
        raise InputError(f"{column.where} is empty; list it in ignore_columns")
    if found.width > max(_MANY_INPUTS, 0.9 * len(column)):
        notices.warn(
            f"{column.where} becomes {found.width:,} inputs, about one for each row; list it in "
            "ignore_columns, or use table.ini, which reads dates and text"
        )
    return found


def _unvarying(values: Array) -> str:
    if np.isnan(values).all():
        return "empty"
    return "constant" if (values == values[0]).all() else ""


def _require_width(table: Table, row: Row, left_out: dict[str, str], port: InputPort) -> None:
    if not row.features and left_out:
        why = "".join(f"\n  {name} ({reason})" for name, reason in left_out.items())
        raise InputError(
            f"{table.name}: no column can be an input; column_types overrules this:{why}"
        )
    if not row.features:
        raise InputError(
            f"{table.name}: it has no input columns for {port.name}, only "
            f"{listed(quoted(each.name) for each in table.columns)}; if its cells are separated "
            "by something unusual, set delimiter"
        )
    if row.width == port.shape.size or port.is_open:
        return
    start = f"{table.name}: its columns give {counted(row.width, 'input')}"
    has = f"{port.name} has {port.shape.size}"
    if row.is_embedded:
        raise InputError(f"{start}, but {has}; set node = auto there")
    texts = sorted(row.one_hot, key=lambda each: -each.width)
    parts = [f"{len(row.names) - len(texts)} from numbers"]
    parts += [f"{each.width} from the categories of {quoted(each.column)}" for each in texts]
    if port.columns:
        parts = list(map(quoted, row.names))
    raise InputError(
        f"{start} ({listed(parts)}), but {has}; set node = {row.width} there, or list columns in "
        "ignore_columns or label_column"
    )
