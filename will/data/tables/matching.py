"""Which of a table's columns are inputs, and which are targets."""

from collections.abc import Sequence

from will.data.cells import key_of
from will.data.context import ReadRequest
from will.data.tables.expected import Expected
from will.data.tables.grid import Grid, place_among
from will.data.wording import counted, listed, quoted
from will.errors import InputError

LABEL_NAMES = ("label", "labels", "target", "class", "y")
INDEX_NAMES = ("", "id", "index", "unnamed: 0")
_ROWS_JUDGED = 50


def names_of_training(grid: Grid, expected: Expected) -> list[str]:
    """A later table's column names. By position, where either table has no header."""
    inputs, width = expected.inputs, len(grid.names)
    numbered = all(name.startswith("column ") for name in inputs)
    if not inputs or (grid.header and not numbered):
        return grid.names
    layouts = [layout for layout in expected.layouts if len(layout) == width]
    if numbered and not (layouts and (expected.dialect or width == len(inputs))):
        return [f"column {at}" for at in range(1, width + 1)]
    if not layouts:
        whole = max(expected.layouts, key=len)
        raise InputError(
            f"{grid.name}: it has no header and {counted(width, 'column')}, unlike the training "
            f"table, whose columns are {listed(whole)}; add a header, or set delimiter"
        )
    if expected.has_labels:
        layouts = [each for each in layouts if set(expected.targets) <= set(each)] or layouts
    if len(layouts) == 1:
        return layouts[0]
    rows = [grid.cells.row(row) for row in range(min(len(grid.cells), _ROWS_JUDGED))]

    def mismatches(layout: list[str]) -> int:
        pairs = (pair for row in rows for pair in zip(layout, row, strict=True))
        return sum(expected.fits(*pair) is False for pair in pairs)

    counts = list(map(mismatches, layouts))
    best, *others = (each for each, n in zip(layouts, counts, strict=True) if n == min(counts))
    for other in others:
        if any(best.index(name) != other.index(name) for name in inputs):
            raise InputError(
                f"{grid.name}: it has no header, and its columns may be {listed(best)}, or else "
                f"{listed(other)}; add a header"
            )
    return best


def inputs_and_targets(grid: Grid, expected: Expected) -> tuple[list[int], list[int]]:
    """The places of the input columns, and of the target columns."""
    everything, request = list(range(len(grid.names))), expected.request
    if not expected.inputs:
        candidates = possible_targets(grid, request, everything)
        targets = label_columns(grid, request, candidates) if expected.has_labels else []
        return _input_places(grid, request, targets), targets
    keys = {key_of(name): at for at, name in enumerate(grid.names)}
    if lacking := [name for name in expected.inputs if key_of(name) not in keys]:
        has = f"its columns are {listed(grid.names)}" if grid.header else "it has no header"
        if grid.header and len(lacking) == len(expected.inputs):
            has += ". If that is a sample, set header = no"
        raise InputError(
            f"{grid.name}: it lacks {listed(map(quoted, lacking))}, which training used; {has}"
        )
    places = [keys[key_of(name)] for name in expected.inputs]
    if not expected.has_labels:
        return places, []
    others = sorted(set(everything) - set(places))
    return places, label_columns(grid, request, others, expected.targets)


def ignored_places(names: Sequence[str], request: ReadRequest) -> set[int]:
    places = (place_among(names, name) for name in request.options.ignore_columns)
    return {at for at in places if at is not None}


def possible_targets(grid: Grid, request: ReadRequest, places: list[int]) -> list[int]:
    """An ignored column is never guessed to be the target."""
    ignored = set() if request.options.label_column else ignored_places(grid.names, request)
    return [at for at in places if at not in ignored]


def label_columns(
    grid: Grid, request: ReadRequest, candidates: list[int], known: list[str] | None = None
) -> list[int]:
    """The targets of training, else `label_column`, else the likeliest of the `candidates`."""
    keys, named = {key_of(grid.names[at]): at for at in candidates}, request.options.label_column
    if known and all(key_of(name) in keys for name in known):
        dialect = request.preprocessing.dialect
        tables = [grid.names, *([dialect.columns] if dialect else [])]
        if named and not any(same_columns(names, named, known) for names in tables):
            raise InputError(
                f"{request.options.where('label_column')}label_column = {listed(named)}, but the "
                f"weights were trained to predict {listed(known)}; to learn another column from "
                "them, start a new run with fine_tune = 1"
            )
        return [keys[key_of(name)] for name in known]
    if named:
        chosen = [grid.find(name, "label_column") for name in named]
        if len(set(chosen)) < len(chosen) or set(chosen) - set(candidates):
            raise InputError(f"{grid.name}: label_column names an input, or one column twice")
        return chosen
    if known and grid.header and not known[0].startswith("column "):
        raise InputError(f"{grid.name}: it lacks the target column {listed(map(quoted, known))}")
    ignored = {key_of(name) for name, _ in request.options.never_inputs}
    usable = [at for key, at in keys.items() if key not in ignored]
    if known and request.preprocessing.dialect:
        usable = []  # its other columns are those that training left out
    likely = [keys[name] for name in LABEL_NAMES if keys.get(name) in usable]
    if likely == [keys.get("y")] and "x" in keys:  # a coordinate
        likely = []
    chosen = likely[:1] or usable[-1:]
    if request.part == "train" and len(usable) > 1:
        title = grid.title(chosen[0])
        request.notices.notice(f"{grid.name}: the target is {title}; label_column names another")
    return chosen


def same_columns(names: Sequence[str], named: Sequence[str], known: Sequence[str]) -> bool:
    return {place_among(names, name) for name in named} == {place_among(names, n) for n in known}


def _input_places(grid: Grid, request: ReadRequest, targets: list[int]) -> list[int]:
    options = request.options
    ignored = {grid.find(name, key) for name, key in options.never_inputs}
    if not targets and request.options.aem:
        ignored |= {grid.find(name, "label_column") for name in options.label_column}
    places = [at for at in range(len(grid.names)) if at not in ignored and at not in targets]
    if grid.header and places[:1] == [0] and key_of(grid.header[0]) in INDEX_NAMES:
        first = grid.cells[:, 0].tolist()
        if len(set(first)) == len(first):
            request.notices.notice(f"{grid.name}: ignoring {grid.title(0)}, which only names rows")
            return places[1:]
    return places
