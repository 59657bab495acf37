"""Any traced function, element by element: copies, activations, sums and solver updates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from will.backends.cpu.jit import maths
from will.backends.cpu.jit.code import Code
from will.backends.cpu.jit.microkernel import Call, Microkernel, nest, steps
from will.backends.cpu.jit.values import DOUBLE, Pointer, Value
from will.base.arrays import Array
from will.tracing.trace import Trace, trace

COPY = trace(lambda x: x, 1)
_MOST_IN_REGISTERS = 4
_AHEAD = 1024  # elements; sums in float64 keep the processor too busy to read far ahead by itself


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
    prefetched: tuple[int, ...]
    """Among the inputs that are read, those that a sum streams through."""

    def emit(self, code: Code, counts: Any, views: Any, whole: Value, spacings: Any) -> None:
        kept = len(views) - self.sums
        if any(pointer.element == DOUBLE for pointer, _ in views[: len(spacings)]):
            if not {step.operation for step in self.function.instructions} <= maths.IN_DOUBLE:
                raise ValueError("only arithmetic can be done in double precision")
            code.builder.real = DOUBLE
        real = code.builder.real
        in_registers = self.whole is not None
        row = self.whole if self.whole is not None else whole
        places = list(code.vectors(row, self.rest)) if in_registers else []
        totals = [
            [code.variable(code.floats(0).to(pointer.element)) for pointer, _ in views[kept:]]
            for _ in places
        ]
        for pointers in code.walk(counts, views):
            for vector, (offset, lanes) in enumerate(code.vectors(row, self.rest)):
                sources = iter(zip(pointers, spacings, strict=False))
                inputs = [
                    None if how == "unused" else _load(how, *next(sources), offset, lanes).to(real)
                    for how in self.reads
                ]
                for at in self.prefetched:
                    (pointers[at] + offset + _AHEAD).prefetch()
                results = maths.evaluate(code, self.function, inputs)
                outputs = list(zip(pointers[len(spacings) :], results, self.adds, strict=True))
                for total in reversed(totals[vector]) if in_registers else ():
                    pointer, result, _ = outputs.pop()
                    total.value += result.to(pointer.element)
                for pointer, result, add in outputs:
                    (pointer + offset).put(result, add, lanes)
        for (offset, lanes), variables in zip(places, totals, strict=True):
            for (pointer, _), total in zip(views[kept:], variables, strict=True):
                (pointer + offset).put(total.value, True, lanes)


def _load(how: str, row: Pointer, spacing: Value, offset: Value, lanes: int) -> Value:
    if how == "same":
        return row[0].splat()
    if how == "strided":
        return (row + offset * spacing).gather(spacing, lanes)
    return (row + offset).load(lanes)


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
    microkernel = Each(
        function,
        tuple(next(hows) if function.reads(at) else "unused" for at in range(len(inputs))),
        (*(adds or [False] * len(outputs)), *[True] * len(sums)),
        len(sums),
        whole if whole <= _MOST_IN_REGISTERS else None,
        rest,
        tuple(at for at in range(len(read)) if sums and read[at].size > _AHEAD),
    )
    return microkernel(*nest(views, views[0].ndim - 1), whole, spacings[: len(read)])


def _widened(views: Sequence[Array]) -> Sequence[Array]:
    """Merge axes into the last while all views allow it. The first, which counts samples, stays."""
    while views[0].ndim > 2 and all(map(_rows_follow_on, views)):
        views = [view.reshape(*view.shape[:-2], -1) for view in views]
    return views


def _rows_follow_on(view: Array) -> bool:
    (rows, width), (row_step, step) = view.shape[-2:], steps(view)[-2:]
    return rows == 1 or row_step == (width * step if width > 1 else 1)
