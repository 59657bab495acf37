"""Rows of a table that the inputs choose, and the sums that give that table's gradient."""

from collections.abc import Iterator
from dataclasses import dataclass

from will.backends.cpu.jit.code import Code
from will.backends.cpu.jit.microkernel import Call, Microkernel, steps
from will.backends.cpu.jit.values import FLOAT, INDEX, Pointer, Value
from will.base.arrays import Array

View = tuple[Pointer, Value]


@dataclass(frozen=True)
class Lookup(Microkernel):
    """Forward, y gets table rows. Backward, y holds gradients, which are added to those rows."""

    kind: str
    """What x holds. `ranks`: places from 0 to 1 between the table's first and last row, in which
    each input has columns of its own. `ids`: row numbers. `bag`: pairs of a row number and its
    weight, which all add to one vector of y."""
    width: int
    backward: bool

    def emit(
        self, code: Code, x: View, y: View, table: View, samples: Value, inputs: Value, last: Value
    ) -> None:
        for sample in code.range(samples):
            for at in code.range(inputs):
                row, vector = x[0] + sample * x[1], y[0] + sample * y[1]
                if self.kind != "bag":
                    self._apply(
                        code, list(self._terms(row, at, table, last)), vector + at * self.width
                    )
                    continue
                weight = row[2 * at + 1]
                with code.if_(weight.differs(weight.like(0))):  # most pairs are spare
                    self._apply(code, list(self._terms(row, at, table, last)), vector)

    def _apply(self, code: Code, terms: list[tuple[Pointer, Value | int]], vector: Pointer) -> None:
        for offset, lanes in code.along(self.width):
            if self.backward:
                gradient = (vector + offset).load(lanes)
                for row, weight in terms:
                    (row + offset).put(gradient * weight, True, lanes)
            else:
                first, *more = ((row + offset).load(lanes) * by for row, by in terms)
                (vector + offset).put(sum(more, first), self.kind == "bag", lanes)

    def _terms(
        self, x: Pointer, at: Value, table: View, last: Value
    ) -> Iterator[tuple[Pointer, Value | int]]:
        """The table's rows for one input, each with its weight."""
        (rows, step), top = table, last.cast("uitofp", FLOAT)
        if self.kind == "ranks":
            place = _within(x[at] * top, top)
            below = _within(place, top - 1).cast("fptoui", INDEX)
            beyond, row = (place - below.cast("uitofp", FLOAT)).splat(), rows + at * self.width
            yield row + below * step, 1 - beyond
            yield row + (below + 1) * step, beyond
        else:
            x = x + (2 * at if self.kind == "bag" else at)
            row = rows + _within(x[0], top).cast("fptoui", INDEX) * step
            yield row, x[1].splat() if self.kind == "bag" else 1


def _within(value: Value, top: Value) -> Value:
    """Clamps to 0 to `top`, even NaN, so that no input can reach outside the table."""
    return (value > 0).choose((value < top).choose(value, top), 0)


def lookup(kind: str, x: Array, y: Array, table: Array, backward: bool = False) -> Call:
    """A call of `Lookup`, on dense rows. A `bag` adds to y, and `backward` to the table."""
    inputs = x.shape[1] // 2 if kind == "bag" else x.shape[1]
    width = y.shape[1] if kind == "bag" else y.shape[1] // inputs
    fits = table.shape[1] == (y.shape[1] if kind == "ranks" else width) and len(x) == len(y)
    if (
        not fits
        or len(table) < 1 + (kind == "ranks")
        or max(steps(v)[1] for v in (x, y, table)) > 1
    ):
        raise ValueError(f"cannot look {x.shape} {kind} up in {table.shape} for {y.shape}")
    views = ((view, steps(view)[0]) for view in (x, y, table))
    return Lookup(kind, width, backward)(*views, len(x), inputs, len(table) - 1)
