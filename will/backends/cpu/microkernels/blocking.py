"""The sizes of the matrix product's register tiles, panels and cache blocks."""

import functools

from will.backends.cpu.jit.target import Target

MOST_ROWS = 8  # each row's address takes an integer register
_FMA_IN_FLIGHT = 8  # fewer sums than this leave the multipliers waiting on each other
_FIRST_LEVEL_FLOATS = 4 << 10
_SECOND_LEVEL_FLOATS = 32 << 10


def int8_height(target: Target, vectors: int) -> int:
    """The rows of an int8 tile. Without a dot instruction, fewer registers are free for sums."""
    spare, rows_of_weights = (1, 1) if target.has_byte_dot else (5, 2)
    return max(1, min((target.registers - spare) // vectors - rows_of_weights, MOST_ROWS))


def unroll_factor(target: Target, width: int, packed: bool) -> int:
    if target.registers < 32:
        return 4 if packed else 2
    # In taller tiles LLVM loads a turn's elements of `a` all at once, and runs out of registers.
    return 2 if width == panel_width(target) else 1


def row_chunk(rows: int, depth: int, columns: int, unit: int) -> int:
    """Rows that all panels visit before the next ones, so that these stay in the cache."""
    room = _FIRST_LEVEL_FLOATS if depth * columns <= _FIRST_LEVEL_FLOATS else _SECOND_LEVEL_FLOATS
    chunks = -(-rows * depth // room)
    return -(-rows // (chunks * unit)) * unit


def panel_width(target: Target) -> int:
    """The width of the tile that needs the fewest loads for each multiplication."""
    return (4 if target.registers == 32 else 3) * target.lanes


def panel_runs(target: Target, columns: int, vectors: int = 0) -> list[tuple[int, int]]:
    """Runs of (count, width) that cover the columns, avoiding a slow last panel of one vector."""
    lanes, widest = target.lanes, panel_width(target)
    width = min(vectors * lanes or widest, widest)
    whole, rest = divmod(columns, width)
    runs = [(whole, width), (1, rest)]
    if whole and 0 < rest <= lanes:
        if target.registers == 32 or width <= 2 * lanes:
            runs = [(whole - 1, width), (1, width + rest)]
        elif rest == lanes:
            runs = [(whole - 1, width), (2, 2 * lanes)]
        else:
            return panel_runs(target, columns, 2)
    return [run for run in runs if min(run)]


def runs_for_one_row(target: Target, columns: int) -> list[tuple[int, int]]:
    """Wide panels, so that enough sums are under way and `b` is read in long stretches."""
    whole, rest = divmod(columns, width := (_FMA_IN_FLIGHT - 1) * target.lanes)
    return [run for run in ((whole, width), (1, rest)) if min(run)]


@functools.cache
def best_height(target: Target, rows: int, vectors: int, most: int) -> int:
    """The tile height with the fewest cycles, counting the rows that the last tile repeats."""

    def cycles(height: int) -> float:
        turn = max(height * vectors, height + vectors + 1, _FMA_IN_FLIGHT) + vectors / 2
        return -(-rows // height) * turn

    tallest = min((target.registers - 1) // vectors - 1, most, rows)
    return min(range(tallest, 0, -1), key=cycles)
