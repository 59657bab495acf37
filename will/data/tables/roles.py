"""Reads the columns that name a table's rows, or that hold their groups and times."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from will.base.arrays import Array
from will.data import fingerprints
from will.data.cells import value_key
from will.data.context import ReadRequest
from will.data.dates import ORDERS, all_seconds
from will.data.roles import Roles
from will.data.splitting.copies import chance_of_equality, judged_rows
from will.data.tables.columns import CellReader, GridColumn
from will.data.tables.store import texts_in
from will.data.transforms.columns import Columns
from will.data.transforms.columns.dates import order_shown
from will.data.transforms.columns.inference import are_unix_times
from will.data.wording import counted
from will.errors import InputError

_FEWEST_ROWS, _FEWEST_TIMES, _FEWEST_IDS = 30, 5, 10
_CELLS_JUDGED = 200
_MOSTLY = 0.85
_MOST_ROWS_FOR_AN_ID = 50
_NAMES_A_TIME = re.compile(
    r"(?i)(date_?)?time(_?(stamp|step|idx|index))?|t|ts|date|day|week|month|year|period|step"
)
_NAMES_AN_ID = re.compile(
    r"(?i:(^|[\W_])(id|uid|uuid)$|^(id[\W_].*|(patient|subject|participant|person|customer|client"
    r"|user|member|student|employee|speaker|player|household|account|device)([\W_]?(id|no|name))?)$)"
    r"|[a-z](Id|ID)$"
)
_CODE = re.compile(r"[A-Za-z]{1,12}[-_ ]?\d{2,}|[0-9a-f-]{16,}|\S+@\S+\.\w+")


def row_names(reader: CellReader, request: ReadRequest) -> Array | None:
    """By `id_column`."""
    if not (name := request.options.id_column):
        return None
    try:
        texts, codes = reader.texts(reader.grid.find(name, "id_column"))
    except InputError as error:
        if request.part == "train":
            raise
        request.notices.notice(f"{error}; its rows are numbered instead")
        return None
    return np.array([*texts, ""], object)[codes]


def read_roles(reader: CellReader, targets: Collection[int], request: ReadRequest) -> Roles:
    """A column that no key names is taken for the time, or for an id, if it looks like one."""
    options, grid = request.options, reader.grid
    if request.part != "train":
        return Roles()
    if options.split_by_group:
        cells = GridColumn(reader, grid.find(options.split_by_group, "split_by_group"))
        return Roles(groups=_groups(cells), column=cells.name)
    if options.time_column and options.holds_out:
        cells = GridColumn(reader, grid.find(options.time_column, "split_by_time"))
        return Roles(times=_named_times(cells, request), column=cells.name)
    if not request.draws_validation or len(grid.cells) < _FEWEST_ROWS:
        return Roles()
    table = [GridColumn(reader, at) for at in range(len(grid.names)) if at not in targets]
    may_be_series = options.holds_out and not options.split_by_time
    if may_be_series and (series := list(_time_series(table, options.date_order))):
        name, times = max(series, key=lambda each: len(np.unique(each[1])))
        return Roles(times=times, column=name)
    if ids := max(filter(_is_repeated_id, table), key=lambda c: len(c.texts()[0]), default=None):
        if options.groups_by_id:
            return Roles(groups=_groups(ids), column=ids.name)
        return Roles(repeated_id=ids.name)
    return Roles()


def with_fingerprints(roles: Roles, table: Sequence[GridColumn], columns: Columns) -> Roles:
    """Of the cells that the net gets, however they are spelt and in whatever order."""
    count = len(table[0].reader.grid.cells)
    total, rows, judged = np.zeros(count, np.uint64), judged_rows(count), []
    for column, cells in zip(columns.columns, table, strict=True):
        if column.type == "number":
            own = fingerprints.of_numbers(values := cells.numbers(None))
        else:
            own = values = _groups(cells)
        total += fingerprints.mixed(own, fingerprints.of_texts([column.name]))
        judged.append(rows if column.type == "text" else values[rows])
    return replace(roles, fingerprints=fingerprints.mixed(total), chance=chance_of_equality(judged))


def _groups(cells: GridColumn) -> Array:
    texts, codes = cells.texts()
    keys = (value_key(text, cells.match_case) for text in texts)
    unpadded = (key.lstrip("0") if key.isdecimal() else key for key in keys)
    return np.append(fingerprints.of_texts(unpadded), np.uint64(0))[codes]


def _named_times(cells: GridColumn, request: ReadRequest) -> Array:
    if cells.holds_numbers():
        times = cells.numbers("split_by_time needs dates or numbers")
    else:
        times = _seconds(cells, request.options.date_order)
    if unknown := int(np.isnan(times).sum()):
        request.notices.warn(
            f"{cells.where} has no date or number in {counted(unknown, 'row')}; "
            "split_by_time leaves those in the training data"
        )
    return times


def _seconds(cells: GridColumn, order: str | None) -> Array:
    texts, codes = cells.texts()
    order = order or order_shown(texts, cells.where, "set date_order")
    return np.append(all_seconds(texts, order), np.nan)[codes]


def _time_series(table: Sequence[GridColumn], order: str | None) -> Iterator[tuple[str, Array]]:
    """The columns of times that the rows follow, or that step evenly through all rows."""
    for cells in table:
        some = _first_cells(cells)
        is_named = bool(_NAMES_A_TIME.fullmatch(cells.name))
        is_long = all(len(text) >= 8 for text in some[:3])
        if cells.holds_numbers():
            times = cells.numbers(None) if is_named or is_long else None
            is_packed = is_long and np.isfinite(all_seconds(some[:20], None)).all()  # 20210304
            if times is None or not (is_named or is_packed or are_unix_times(times)):
                continue
        elif any(np.isfinite(all_seconds(some[:20], each)).mean() > _MOSTLY for each in ORDERS):
            try:
                times = _seconds(cells, order)
            except InputError:  # any column that the net gets is refused for it later
                continue
        else:
            continue
        if _is_series(times[~np.isnan(times)]):
            yield cells.name, times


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


def _is_repeated_id(cells: GridColumn) -> bool:
    some = _first_cells(cells)
    is_named = _NAMES_AN_ID.search(cells.name)
    if not is_named and not (some and all(map(_CODE.fullmatch, some))):
        return False
    groups = _groups(cells)
    sizes = np.unique(groups[groups != 0], return_counts=True)[1]
    repeats = len(sizes) >= _FEWEST_IDS and sizes[sizes > 1].sum() > 0.1 * len(groups)
    return bool(repeats and (is_named or sizes.mean() <= _MOST_ROWS_FOR_AN_ID))


def _first_cells(cells: GridColumn) -> list[str]:
    piece = cells.reader.grid.cells.columns[cells.at][0]
    texts = texts_in(piece[: 40 * _CELLS_JUDGED])
    return [text for text in texts[: min(_CELLS_JUDGED, len(texts) - 1) or 1] if text]
