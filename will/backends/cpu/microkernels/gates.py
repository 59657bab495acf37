"""All gates of one time step of a recurrent cell, and their gradient, for a block of samples."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from will.backends.cpu.jit import maths
from will.backends.cpu.jit.code import Code
from will.backends.cpu.jit.microkernel import Call, Microkernel, steps
from will.backends.cpu.jit.values import Pointer, Value
from will.base.arrays import Array
from will.ops.cells import Cell, Functions

_ON_VECTORS = Functions(maths.sigmoid, maths.quick_tanh, Value.choose)


@dataclass(frozen=True)
class _Place:
    """One vector of one sample's hidden units. A row holds several such values side by side."""

    code: Code
    hidden: int
    at: Value
    lanes: int
    real: Value | None

    def load(self, row: Pointer, count: int) -> list[Value]:
        return [(row + self.at + part * self.hidden).load(self.lanes) for part in range(count)]

    def store(self, row: Pointer, values: Sequence[Any]) -> None:
        for part, value in enumerate(values):
            (row + self.at + part * self.hidden).store(self.code.floats(value), self.lanes)

    def prefetch(self, row: Pointer, count: int) -> None:
        for part in range(count):
            (row + self.at + part * self.hidden).prefetch(2)

    def masked(self, values: Sequence[Value]) -> Sequence[Value]:
        return values if self.real is None else [self.real.choose(each, 0) for each in values]


@dataclass(frozen=True)
class _Step(Microkernel):
    cell: Cell
    hidden: int

    def at(self, time: int, lengths: Array | None, *views: tuple[Array, int]) -> Call:
        """Each view is a (step, sample, values) array, and the step that is meant."""
        rows = [(each[step], steps(each)[1], steps(each)[0]) for each, step in views]
        if len({len(each) for each, _, _ in rows}) > 1:
            raise ValueError("the arrays must have the same samples")
        return self(len(rows[0][0]), rows, [] if lengths is None else [(lengths, time)])

    def _places(
        self, code: Code, samples: Value, views: Any, masks: Any
    ) -> Iterator[tuple[_Place, list[Pointer]]]:
        for sample in code.range(samples):
            rows, real = [first + sample * step for first, step, _ in views], None
            for lengths, time in masks:
                real = time < lengths[sample]
            whole, rest = divmod(self.hidden, code.lanes)
            for at, lanes in code.vectors(code.index(whole), rest):
                yield _Place(code, self.hidden, at, lanes, real), rows


@dataclass(frozen=True)
class Gates(_Step):
    """Computes the next state, y and any kept values, from fed, looped and the state."""

    def emit(self, code: Code, samples: Value, views: Any, masks: Any) -> None:
        cell, strides = self.cell, [stride for _, _, stride in views]
        for place, (fed, looped, state, new, y, *kept) in self._places(code, samples, views, masks):
            gates = place.load(fed, cell.gates), place.load(looped, cell.gates)
            values, to_keep = cell.forward(_ON_VECTORS, *gates, place.load(state, cell.states))
            values = place.masked(values)
            place.store(new, values)
            place.store(y, values[:1])
            place.prefetch(y + strides[4], 1)
            for row in kept:
                place.store(row, to_keep)
                place.prefetch(row + strides[5], cell.kept)
                place.prefetch(new + strides[3], cell.states)


@dataclass(frozen=True)
class GateGradients(_Step):
    """Computes the gradients of fed and, if it differs, of looped.

    It turns the gradient of the next state into that of this one, but for the path through looped.
    """

    def emit(self, code: Code, samples: Value, views: Any, masks: Any) -> None:
        cell, strides = self.cell, [0 - stride for _, _, stride in views]
        for place, (kept, state, dy, d_state, *of_gates) in self._places(
            code, samples, views, masks
        ):
            d_next = place.load(d_state, cell.states)
            d_next[0] += place.load(dy, 1)[0]
            given = place.load(kept, cell.kept), place.load(state, cell.states)
            *gradients, of_state = cell.backward(_ON_VECTORS, *given, place.masked(d_next))
            for row, gradient in zip(of_gates, gradients, strict=False):
                place.store(row, gradient)
            place.store(d_state, of_state)
            counts = (cell.kept, cell.states, 1)
            for row, stride, count in zip((kept, state, dy), strides, counts, strict=False):
                place.prefetch(row + stride, count)
