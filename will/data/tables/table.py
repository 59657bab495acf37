"""From a table's cells to samples: what the net gets for each column, and which rows are used."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from will.base.arrays import Array
from will.data.cells import key_of
from will.data.context import ReadRequest
from will.data.roles import Roles
from will.data.samples import Samples
from will.data.storage import select
from will.data.tables import spellings
from will.data.tables.columns import CellReader, GridColumn
from will.data.tables.expected import Expected
from will.data.tables.grid import Grid, in_turn, place_among, whole
from will.data.tables.inputs import fit_columns
from will.data.tables.matching import ignored_places, inputs_and_targets, names_of_training
from will.data.tables.roles import read_roles, row_names, with_fingerprints
from will.data.tables.scales import warn_of_other_scales
from will.data.tables.targets import read_targets
from will.data.transforms.columns import Columns
from will.data.transforms.dialect import Dialect
from will.data.wording import counted, listed, quoted
from will.data.written_rows import MOST_CELLS, WrittenRows
from will.errors import InputError


def say_remarks(grid: Grid, request: ReadRequest) -> None:
    if grid.remarks:
        request.notices.notice(f"{grid.name}: {listed(grid.remarks)}")


def read_table(chunks: Iterable[Grid], expected: Expected) -> Samples:
    grid = whole(chunks, expected.widths)
    grid.names = names_of_training(grid, expected)
    return _samples(grid, expected)


def read_table_in_turn(chunks: Iterable[Grid], expected: Expected) -> Iterator[Samples]:
    """The samples of each chunk of a later table."""
    names, any_kept = None, False
    for grid in in_turn(chunks, expected.widths):
        grid.names = names = names or names_of_training(grid, expected)
        samples = _samples(grid, expected, is_chunk=True)
        grid.remarks.clear()
        if len(samples.x):
            any_kept = True
            yield samples
    if not any_kept:
        raise _all_dropped(grid)


def _samples(grid: Grid, expected: Expected, is_chunk: bool = False) -> Samples:
    request = expected.request
    say_remarks(grid, request)
    columns = request.preprocessing.columns
    places, targets = inputs_and_targets(grid, expected)
    reader = CellReader(grid, request, expected.dialect)
    table = [GridColumn(reader, at) for at in places]
    y, unlabelled = read_targets(grid, targets, request, reader) if targets else (None, {})
    labelled = ~np.any([np.zeros(len(grid.cells), bool), *unlabelled.values()], axis=0)
    if not labelled.any():
        _rows_to_keep(grid, {}, unlabelled, request)
        raise _all_dropped(grid)
    roles, names = read_roles(reader, targets, request), row_names(reader, request)
    refit = None
    if columns is None:
        columns = _fitted(grid, table, y, labelled, request)
        refit = partial(_refit, table, y, request)
        table = [cells for cells in table if cells.name in columns.places]
    else:
        warn_of_other_scales(grid.name, table, request)
    x, missing = columns.apply(table, len(grid.cells), request.notices)
    if columns.typed and request.options.missing_values != "drop":  # they are information
        missing = [np.zeros(len(x), bool)] * len(table)
    places = [cells.at for cells in table]
    kept = _rows_to_keep(grid, dict(zip(places, missing, strict=True)), unlabelled, request)
    if not kept.any() and not is_chunk:
        raise _all_dropped(grid)
    if request.part != "predict":
        roles = with_fingerprints(roles, table, columns)
    id_place = place_among(grid.names, request.options.id_column or "\0")
    if request.needs_labels and id_place in ignored_places(grid.names, request):
        names = None
    return Samples(
        grid.name,
        x if kept.all() else select(x, np.flatnonzero(kept)),
        None if y is None else y[kept],
        names=np.flatnonzero(kept) + grid.rows_before + 1 if names is None else names[kept],
        roles=roles.subset(kept),
        written=_written(grid, targets, kept, expected) if request.needs_labels else None,
        kept=kept,
        ids={} if targets or not request.needs_labels else _every_column(grid),
        left_out={"with missing values": int((~kept).sum())},
        lines=grid.lines[kept],
        shows_all_classes=True,
        has_amounts=bool(grid.types) and all(grid.types[at] == "number" for at in targets),
        transforms=(_dialect(reader, expected), columns),
        target_names=[grid.names[at] for at in targets] or None,
        refit=refit,
    )


def _refit(
    table: list[GridColumn], y: Array | None, request: ReadRequest, samples: Samples, learnt: Array
) -> None:
    assert samples.kept is not None
    grid, rows = table[0].reader.grid, np.flatnonzero(samples.kept)
    columns = _fitted(grid, table, y, np.isin(np.arange(len(grid.cells)), rows[learnt]), request)
    table = [cells for cells in table if cells.name in columns.places]
    samples.x = select(columns.apply(table, len(grid.cells), request.notices)[0], rows)
    own = with_fingerprints(Roles(), table, columns).subset(rows)
    samples.roles = replace(samples.roles, fingerprints=own.fingerprints, chance=own.chance)
    samples.transforms = tuple(columns if isinstance(t, Columns) else t for t in samples.transforms)


def _written(grid: Grid, targets: list[int], kept: Array, expected: Expected) -> WrittenRows | None:
    if math.prod(grid.cells.shape) > MOST_CELLS:
        return None
    # A later table may have its columns in another order, and more of them.
    known = expected.dialect.columns if expected.dialect else expected.inputs or grid.names
    ignored = ignored_places(known, expected.request)
    keys = {key_of(name) for at, name in enumerate(known) if at not in ignored}
    shown = [at for at, n in enumerate(grid.names) if key_of(n) in keys and at not in targets]
    cells = grid.cells
    names = [grid.names[at] for at in shown]
    return WrittenRows(names, lambda row: cells[row, shown].tolist(), np.flatnonzero(kept))


def _every_column(grid: Grid) -> dict[str, Callable[[], Sequence[str]]]:
    def cells(at: int) -> list[str]:
        return grid.cells[:, at].tolist()

    return {name: partial(cells, at) for at, name in enumerate(grid.names)}


def _fitted(
    grid: Grid, table: list[GridColumn], y: Array | None, training: Array, request: ReadRequest
) -> Columns:
    # One input serves for a flag, and sparse files have thousands.
    declared = (cells for cells in table if cells.at in cells.reader.categories)
    nominal = [cells.name for cells in declared if not set(cells.texts()[0]) <= {"0", "1"}]

    def fit() -> Columns:
        return fit_columns(
            grid.name,
            table,
            y,
            training,
            request,
            lambda *key: grid.names[grid.find(*key)],
            nominal,
        )

    sized = not request.ends.auto_inputs and not request.ends.typed_columns
    if not sized:
        spellings.settle_categories(table, request)
    columns = fit()
    too_few = sized and 0 < columns.width < request.inputs.size
    if too_few and spellings.widen(table, columns, request):
        columns = fit()
    spellings.report_merges(table, columns, request.notices)
    _require_width(grid, columns, request)
    return columns


def _dialect(reader: CellReader, expected: Expected) -> Dialect:
    """How the table was read. It is shown, unless it was read just as in training."""
    grid, trained = reader.grid, expected.dialect
    places = range(len(grid.names))
    dialect = Dialect(
        tuple(_storable_names(grid, expected.request)),
        bool(grid.header),
        tuple(grid.marks.get(at, "") for at in places),
        tuple(reader.not_missing.get(at, "") for at in places),
        reader.match_case,
        grid.delimiter,
        grid.encoding,
        grid.sheet,
    )
    guesses = set(dialect.account().split(", "))
    if (grid.delimiter or grid.sheet) and not (
        trained and guesses <= set(trained.account().split(", "))
    ):
        expected.request.notices.notice(f"{grid.name}: read with {dialect.account()}")
    return dialect


def _storable_names(grid: Grid, request: ReadRequest) -> Iterator[str]:
    """An ignored column's name may be a cell, if the first sample was taken for a header."""
    ignored, given = ignored_places(grid.names, request), request.options.ignore_columns
    for at, name in enumerate(grid.names):
        is_private = at in ignored and key_of(name) not in map(key_of, given)
        yield f"column {at + 1}" if is_private and f"column {at + 1}" not in grid.names else name


def _require_width(grid: Grid, columns: Columns, request: ReadRequest) -> None:
    if not (width := columns.width):
        raise InputError(
            f"{grid.name}: it has no input columns, only {listed(map(quoted, grid.names))}; "
            "if its cells are separated by something unusual, set delimiter"
        )
    if width != request.inputs.size and not request.ends.auto_inputs:
        if columns.typed:
            raise InputError(
                f"{grid.name}: its columns give {counted(width, 'input')}, but layer_in has "
                f"{request.inputs.size}; set node = auto there"
            )
        texts = sorted(columns.text_columns, key=lambda column: -column.width)
        parts = [f"{len(columns.names) - len(texts)} from numbers"]
        parts += [
            f"{column.width} from the categories of {quoted(column.name)}" for column in texts
        ]
        raise InputError(
            f"{grid.name}: its columns give {counted(width, 'input')} ({listed(parts)}), but "
            f"layer_in has {request.inputs.size}; set node = {width} there, or list columns in "
            "ignore_columns or label_column"
        )


def _rows_to_keep(
    grid: Grid, inputs: dict[int, Array], targets: dict[int, Array], request: ReadRequest
) -> Array:
    """`inputs` and `targets` tell, by column, which cells are missing. No target is made up."""
    policy, none = request.options.missing_values, np.zeros(len(grid.cells), bool)
    lacks_input = np.any([none, *inputs.values()], axis=0)
    lacks_target = np.any([none, *targets.values()], axis=0)
    lacking = lacks_input | lacks_target
    if policy == "error" and lacking.any():
        row = int(lacking.argmax())
        column = min(at for at, missing in (inputs | targets).items() if missing[row])
        cell = grid.cells[row, column]
        raise InputError(
            f"{grid.place(row, column)}: {quoted(cell)} is a missing value "
            f"({counted(lacking.sum(), 'row')} in all); set missing_values = drop or fill"
            + ", or missing_words = none if it is a value"
            * cell.isalpha()
        )
    dropped = lacks_target if policy == "fill" else lacking
    for verb, rows in (("dropped", dropped), ("filled in", lacking & ~dropped)):
        if rows.any():
            request.notices.notice(
                f"{grid.name}: {verb} {counted(rows.sum(), 'row')} with missing values, "
                f"on line {listed(grid.lines[rows])}" + _hint(grid, targets) * (verb == "dropped")
            )
    return ~dropped


def _hint(grid: Grid, targets: dict[int, Array]) -> str:
    """For a word that was taken as a missing target."""
    cells = (
        grid.cells[int(missing.argmax()), at] for at, missing in targets.items() if missing.any()
    )
    word = next(filter(str.isalpha, cells), None)
    return f"; if {quoted(word)} is a class, set missing_words = none" if word else ""


def _all_dropped(grid: Grid) -> InputError:
    return InputError(f"{grid.name}: there are no samples, since every row lacks a value")
