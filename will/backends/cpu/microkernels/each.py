"""Any traced function, element by element: copies, activations, sums and solver updates."""

import itertools
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from will.backends.cpu.jit import maths
from will.backends.cpu.jit.code import Code
from will.backends.cpu.jit.microkernel import Call, Microkernel, nest, steps
from will.backends.cpu.jit.sizes import CACHE_LINE
from will.backends.cpu.jit.values import DOUBLE, Pointer, Value
from will.base.arrays import Array
from will.tracing.trace import Trace, trace

COPY = trace(lambda x: x, 1)
_MOST_UNROLLED = 4
_LARGE, _AHEAD = 8 << 10, 512  # elements
_LONG_CHAINS = ("erf", "exp")  # one vector at a time, these wait on their own results
_AT_ONCE = 4
_SUMMED_ROWS = 16  # in registers; so few terms lose nothing to float32


class _Place(NamedTuple):
    """One vector of a row, in the inputs that are read and then in the outputs."""

    pointers: list[Pointer]
    spacings: Sequence[Value]
    offset: Value
    lanes: int

    def moved(self, distances: list[Value]) -> "_Place":
        return self._replace(
            pointers=[p + d for p, d in zip(self.pointers, distances, strict=True)]
        )

    def load(self, view: int, how: str) -> Value:
        row, spacing = self.pointers[view], self.spacings[view]
        if how == "same":
            return row[0].splat()
        if how == "strided":
            return (row + self.offset * spacing).gather(spacing, self.lanes)
        return (row + self.offset).load(self.lanes)


@dataclass(frozen=True)
class Each(Microkernel):
    function: Trace
    reads: tuple[str, ...]
    """How each input lies along a row: dense, strided, the same all along, or unused."""
    adds: tuple[bool, ...]
    sums: int
    """The last so many results are summed over the rows, and added to their output."""
    whole: int | None
    """Whole vectors in a row, if so few that the row is unrolled."""
    rest: int
    fixed: tuple[int, ...]
    """Among the inputs that a sum reads, those that are the same in all rows."""
    streamed: tuple[int, ...]
    """The arrays that are large enough to be worth prefetching."""

    def emit(self, code: Code, counts: Any, views: Any, whole: Value, spacings: Any) -> None:
        if any(pointer.element == DOUBLE for pointer, _ in views[: len(spacings)]):
            if not {step.operation for step in self.function.instructions} <= maths.IN_DOUBLE:
                raise ValueError("only arithmetic can be done in double precision")
            code.builder.real = DOUBLE
        row = self.whole if self.whole is not None else whole
        (self._sum if self.sums else self._map)(code, counts, views, row, spacings)

    def _map(self, code: Code, counts: Any, views: Any, row: Any, spacings: Any) -> None:
        def apply(place: _Place) -> None:
            for at, line in itertools.product(self.streamed, range(0, place.lanes, CACHE_LINE)):
                (place.pointers[at] + place.offset + (_AHEAD + line)).prefetch()
            inputs = self._inputs(code, place, range(len(spacings)))
            self._store(place, self._results(code, inputs))

        is_slow = any(step.operation in _LONG_CHAINS for step in self.function.instructions)
        for pointers in code.walk(counts, views):
            done, left = code.index(0), row
            if is_slow and self.whole is None:
                with code.widened(_AT_ONCE):
                    for offset, lanes in code.vectors(row // _AT_ONCE, 0):
                        apply(_Place(pointers, spacings, offset, lanes))
                done, left = (row - row % _AT_ONCE) * code.lanes, row % _AT_ONCE
            for offset, lanes in code.vectors(left, self.rest):
                apply(_Place(pointers, spacings, done + offset, lanes))

    def _sum(self, code: Code, counts: Any, views: Any, row: Any, spacings: Any) -> None:
        """Sums a few rows at a time, vector by vector, while the next rows are prefetched."""
        row_steps, zero = (
            [strides[-1] for _, strides in views],
            code.floats(0).to(code.builder.real),
        )
        moving = [at for at in range(len(spacings)) if at not in self.fixed]
        for firsts in code.walk(counts[:-1], views):
            for top in code.range(counts[-1], _SUMMED_ROWS):
                for offset, lanes in code.vectors(row, self.rest):
                    first = _Place(firsts, spacings, offset, lanes)
                    same = self._inputs(code, first, self.fixed)
                    totals = [code.variable(zero) for _ in range(self.sums)]
                    for turn in code.range((counts[-1] - top).at_most(_SUMMED_ROWS)):
                        place = first.moved([(top + turn) * step for step in row_steps])
                        for at in self.streamed:
                            (place.pointers[at] + offset + row_steps[at] * _SUMMED_ROWS).prefetch()
                        results = self._results(code, same | self._inputs(code, place, moving))
                        self._store(place, results[: -self.sums])
                        for total, result in zip(totals, results[-self.sums :], strict=True):
                            total.value += result
                    for pointer, total in zip(firsts[-self.sums :], totals, strict=True):
                        (pointer + offset).put(total.value, True, lanes)

    def _inputs(self, code: Code, place: _Place, chosen: Container[int]) -> dict[int, Value]:
        """Loads inputs, keyed by argument number. `chosen` counts only those that are read."""
        read = [(at, how) for at, how in enumerate(self.reads) if how != "unused"]
        return {
            at: place.load(view, how).to(code.builder.real)
            for view, (at, how) in enumerate(read)
            if view in chosen
        }

    def _results(self, code: Code, inputs: dict[int, Value]) -> list[Value]:
        return maths.evaluate(code, self.function, list(map(inputs.get, range(len(self.reads)))))

    def _store(self, place: _Place, results: list[Value]) -> None:
        outputs = place.pointers[len(place.spacings) :]
        for pointer, result, add in zip(outputs, results, self.adds, strict=False):
            (pointer + place.offset).put(result, add, place.lanes)


def each(
    lanes: int,
    function: Trace | Callable[..., Any],
    inputs: Sequence[Array | None],
    outputs: Sequence[Array],
    adds: Sequence[bool] = (),
    sums: Sequence[Array] = (),
) -> Call:
    """outputs, sums = function(inputs), with numpy's broadcasting.

    `adds` says which outputs are added to. `sums` have only the last axis, and get the sum over all
    others added. An input that the function does not read may be None.

    The function is computed in float64 if an input is float64. A sum has its own array's precision:
    one over a batch's pixels needs float64, since float32 drifts over so many terms.
    """
    if not isinstance(function, Trace):
        function = trace(function, len(inputs))
    read: list[Array] = [array for at, array in enumerate(inputs) if function.reads(at)]
    views = _widened(np.broadcast_arrays(*read, *outputs, *sums))
    spacings = [steps(view)[-1] if view.shape[-1] > 1 else 1 for view in views]
    if any(spacing != 1 for spacing in spacings[len(read) :]):
        raise ValueError("an output's last axis must be dense, and as long as the inputs'")
    hows = iter({0: "same", 1: "dense"}.get(spacing, "strided") for spacing in spacings)
    whole, rest = divmod(views[0].shape[-1], lanes)
    counts, walked = nest(views, views[0].ndim - 1)
    microkernel = Each(
        function,
        tuple(next(hows) if function.reads(at) else "unused" for at in range(len(inputs))),
        (*(adds or [False] * len(outputs)), *[True] * len(sums)),
        len(sums),
        whole if whole <= (1 if sums else _MOST_UNROLLED) else None,
        rest,
        tuple(at for at in range(len(read)) if sums and not walked[at][1][-1]),
        tuple(at for at, each in enumerate([*read, *outputs]) if each.size > _LARGE),
    )
    return microkernel(counts, walked, whole, spacings[: len(read)])


def _widened(views: Sequence[Array]) -> Sequence[Array]:
    """Merge axes into the last while all views allow it. The first, which counts samples, stays."""
    while views[0].ndim > 2 and all(map(_rows_follow_on, views)):
        views = [view.reshape(*view.shape[:-2], -1) for view in views]
    return views


def _rows_follow_on(view: Array) -> bool:
    (rows, width), (row_step, step) = view.shape[-2:], steps(view)[-2:]
    return rows == 1 or row_step == (width * step if width > 1 else 1)
