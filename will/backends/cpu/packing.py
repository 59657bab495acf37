"""The right side of a product, laid out in the order in which the product reads it."""

import copy
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np

from will.backends.cpu.jit.microkernel import Call, Repeat, steps
from will.backends.cpu.jit.sizes import CACHE_LINE, even_parts
from will.backends.cpu.jit.target import Target
from will.backends.cpu.microkernels.blocking import panel_runs
from will.backends.cpu.microkernels.product import Finish, product
from will.backends.cpu.microkernels.transpose import transpose
from will.base.arrays import Array

DEEPEST = 512  # two panels and their part of the left side stay in the second-level cache


class Recorder(Protocol):
    """The part of a `Task` that packing needs."""

    target: Target
    calls: list[Call | Repeat]

    def scratch(self, *shape: int) -> Array: ...
    def copy(self, source: Array, into: Array) -> None: ...


class Piece(NamedTuple):
    rows: slice
    runs: list[Array]
    """Runs of panels, each (..., panels, rows, columns of a panel)."""


class Packed:
    """A (depth, width) matrix, or a `stack` of them. `allocate` gives so many floats.

    A `cold` one, such as a weight, is taken to have left the cache whenever it is used.
    `vectors` asks for panels of that width, where the usual one would not suit the rows.
    """

    def __init__(
        self,
        target: Target,
        depth: int,
        width: int,
        allocate: Callable[[int], Array],
        cold: bool,
        vectors: int = 0,
        stack: tuple[int, ...] = (),
    ) -> None:
        self._cold, self.pieces = cold, list[Piece]()
        free = allocate(self.size(target, depth, width, stack))
        for rows in stretches(target, depth):
            count = rows.stop - rows.start
            size = math.prod(stack) * odd_lines(count * target.padded(width))
            space, free, runs = free[:size].reshape(*stack, -1), free[size:], []
            for panels, each in panel_runs(target, width, vectors):
                size = panels * count * target.padded(each)
                runs.append(space[..., :size].reshape(*stack, panels, count, -1)[..., :each])
                space = space[..., size:]
            self.pieces.append(Piece(rows, runs))

    @staticmethod
    def size(target: Target, depth: int, width: int, stack: tuple[int, ...] = ()) -> int:
        padded = target.padded(width)
        sizes = ((rows.stop - rows.start) * padded for rows in stretches(target, depth))
        return math.prod(stack) * sum(map(odd_lines, sizes))

    @classmethod
    def of(cls, task: Recorder, matrix: Array) -> "Packed":
        """A copy in the task's scratch."""
        *stack, depth, width = matrix.shape
        packed = cls(task.target, depth, width, task.scratch, False, stack=tuple(stack))
        packed.fill(task, matrix)
        return packed

    def __getitem__(self, index: int | slice) -> "Packed":
        """Some of a stack."""
        return self._with(lambda runs: [run[index] for run in runs])

    def columns(self, some: slice) -> "Packed":
        """Some of the columns, which must be whole panels."""

        def select(runs: list[Array]) -> Iterator[Array]:
            start, stop = some.start or 0, math.inf if some.stop is None else some.stop
            for run in runs:
                panels, _, width = run.shape[-3:]
                if chosen := [at for at in range(panels) if start <= at * width < stop]:
                    yield run[..., chosen[0] : chosen[-1] + 1, :, :]
                start, stop = start - panels * width, stop - panels * width

        return self._with(lambda runs: list(select(runs)))

    def _with(self, change: Callable[[list[Array]], list[Array]]) -> "Packed":
        other = copy.copy(self)
        other.pieces = [Piece(rows, change(runs)) for rows, runs in self.pieces]
        return other

    def beside(self, matrix: Array) -> Iterator[tuple[Array, Array]]:
        """Pairs each part of a plain matrix with the run of panels that holds it."""
        for rows, runs in self.pieces:
            widths = [(run.shape[-3], run.shape[-1]) for run in runs]
            yield from zip(as_panels(matrix[..., rows, :], widths), runs, strict=True)

    def fill(self, task: Recorder, matrix: Array) -> None:
        """Packs a matrix whose rows or columns are dense."""
        for part, run in self.beside(matrix):
            pack(task, part, run)

    def multiply(
        self, task: Recorder, a: Array, c: Array, add: bool = False, finish: Finish | None = None
    ) -> None:
        """c = a @ self, finished or added to c."""
        finish = finish or Finish(base=c if add else None)
        for rows, runs in self.pieces:
            task.calls.append(product(task.target, a, runs, c, rows, finish, True, self._cold))
            int8 = finish.int8 and finish.int8._replace(columns=finish.int8.columns[:1])
            finish = finish._replace(bias=None, base=c, int8=int8)


def pack(task: Recorder, part: Array, run: Array) -> None:
    if steps(part)[-1] > 1:
        task.calls.append(transpose(task.target, part.swapaxes(-1, -2), run))
    else:  # row by row, as the source lies in memory
        task.copy(part.swapaxes(-2, -3), run.swapaxes(-2, -3))


def stretches(target: Target, depth: int) -> list[slice]:
    return even_parts(depth, -(-depth // DEEPEST), target.lanes)


def as_panels(matrix: Array, runs: list[tuple[int, int]]) -> list[Array]:
    """Views of a plain matrix, for runs of so many panels of such a width."""
    if sum(panels * width for panels, width in runs) != matrix.shape[-1]:
        raise ValueError(f"{matrix.shape} is not made of the panels {runs}")
    *outer, row, column = matrix.strides
    views = []
    for panels, width in runs:
        shape = (*matrix.shape[:-2], panels, matrix.shape[-2], width)
        strides = (*outer, width * column, row, column)
        views.append(np.lib.stride_tricks.as_strided(matrix, shape, strides))
        matrix = matrix[..., panels * width :]
    return views


def spaced(width: int) -> int:
    """Room for a row. Long rows that lie a power of two apart would crowd a few cache sets."""
    return width if width % (8 * CACHE_LINE) else odd_lines(width)


def odd_lines(floats: int) -> int:
    """Rounds up to an odd number of cache lines, so that neighbours do not evict each other."""
    return (-(-floats // CACHE_LINE) | 1) * CACHE_LINE
