"""What kernels write their work into: one list of calls for each thread, with scratch space."""

from __future__ import annotations

import copy
import math
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from will.backends.cpu.geometry import Geometry
from will.backends.cpu.jit.microkernel import Call, Repeat, steps
from will.backends.cpu.jit.target import Target
from will.backends.cpu.jit.thread_pool import ThreadPool
from will.backends.cpu.microkernels.each import COPY, each
from will.backends.cpu.microkernels.product import even_parts, panels, product
from will.base.arrays import Array
from will.tracing.trace import Trace, trace

_ZERO = trace(lambda: 0, 0)
_LINE = 16  # floats in a cache line
_SMALLEST_CHUNK = 1 << 20
_PANEL_FLOATS = 32 << 10
_ROWS_WORTH_PACKING = 24
_LEAST_WORK = 2000  # vector instructions; a smaller task is not worth another thread's waking


class Scratch:
    """One thread's stack of memory. Every kernel starts at its bottom, so it stays in the cache."""

    def __init__(self, zeros: Callable[[int], Array]) -> None:
        self._zeros = zeros
        self._chunks: list[Array] = []
        self.top = (0, 0)

    def reset(self) -> None:
        self.top = (0, 0)

    def take(self, count: int) -> Array:
        chunk, start = self.top
        while chunk < len(self._chunks) and start + count > len(self._chunks[chunk]):
            chunk, start = chunk + 1, 0
        if chunk == len(self._chunks):
            self._chunks.append(self._zeros(max(count, _SMALLEST_CHUNK)))
        self.top = (chunk, start + -(-count // _LINE) * _LINE)
        return self._chunks[chunk][start : start + count]


class Task:
    def __init__(self, index: int, target: Target, scratch: Scratch) -> None:
        self.index, self.target, self._scratch = index, target, scratch
        self.calls: list[Call | Repeat] = []
        scratch.reset()

    def padded(self, channels: int) -> int:
        return -(-channels // self.target.lanes) * self.target.lanes

    def scratch(self, *shape: int) -> Array:
        """Space of unknown content, each of whose rows has room for whole vectors."""
        whole = (*shape[:-1], self.padded(shape[-1]))
        return self._scratch.take(math.prod(whole)).reshape(whole)[..., : shape[-1]]

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Scratch taken within is free again afterwards."""
        top = self._scratch.top
        yield
        self._scratch.top = top

    def repeat(self, count: int, write: Callable[[int], None]) -> None:
        """`write(0)`, `write(1)` and so on, whose calls differ only by addresses that move evenly.

        Recording is slow, so those between the second and the last are derived from them.
        """

        def record(index: int) -> list[Call | Repeat]:
            earlier, self.calls = self.calls, []
            with self.scope():
                write(index)
            calls, self.calls = self.calls, earlier
            return calls

        if count > 3:
            turns = tuple(map(record, (0, 1, count - 1)))
            self.calls.append(Repeat(count, turns))
        else:
            for index in range(count):
                calls = record(index)
                self.calls += calls

    def each(
        self,
        function: Trace | Callable[..., Any],
        inputs: Sequence[Array | None],
        outputs: Sequence[Array] = (),
        adds: Sequence[bool] = (),
        sums: Sequence[Array] = (),
    ) -> None:
        self.calls.append(each(self.target.lanes, function, inputs, outputs, adds, sums))

    def copy(self, source: Array, into: Array, add: bool = False) -> None:
        self.each(COPY, [source], [into], [add])

    def clear(self, into: Array) -> None:
        self.each(_ZERO, [], [into])

    def multiply(
        self, a: Array, b: Array, c: Array, bias: Array | None = None, add: bool = False
    ) -> None:
        """c = a @ b, with the shapes of `product`, in pieces of b that stay in the cache."""
        depth = b.shape[-2]
        for panel in panels(self.target, b.shape[-1]):
            start = "c" if add else "zero" if bias is None else "bias"
            pieces = -(-depth * (panel.stop - panel.start) // _PANEL_FLOATS)
            for stretch in even_parts(depth, pieces):
                with self.scope():
                    piece = self._packed(b[..., stretch, panel], math.prod(c.shape[:-1]))
                    first = None if bias is None else bias[panel]
                    self.calls.append(
                        product(self.target, a, piece, c[..., panel], stretch, start, first)
                    )
                start = "c"

    def _packed(self, piece: Array, rows: int) -> Array:
        """A compact copy of a piece that is transposed, or whose rows lie far apart."""
        row_step, step = steps(piece)[-2:]
        scattered = piece.ndim == 2 and row_step > 8 * _LINE and rows >= _ROWS_WORTH_PACKING
        if step <= 1 and not scattered:
            return piece
        packed = self.scratch(*piece.shape)
        self.copy(piece, packed)
        return packed


class Stage:
    """An action made of tasks that run side by side. Neighbouring stages become one native call."""

    def __init__(self, context: KernelContext, tasks: Sequence[Task]) -> None:
        self._context = context
        self.tasks = [task.calls for task in tasks if task.calls]

    @cached_property
    def _run(self) -> Callable[[], None]:
        return self._context.thread_pool.link([self.tasks])

    def __call__(self) -> None:
        self._run()


class KernelContext:
    """What the kernels of one backend share."""

    def __init__(
        self, target: Target, threads: int, zeros: Callable[..., Array], thread_pool: ThreadPool
    ) -> None:
        self.target, self.threads = target, threads
        self.zeros, self.thread_pool = zeros, thread_pool
        self.scratches = [Scratch(zeros) for _ in range(threads)]
        self.geometry = Geometry()
        self._shared = weakref.WeakKeyDictionary[object, dict[object, Array]]()

    def shared(self, owner: object, key: object, count: int) -> Array:
        """The one flat array of this key and size, which lasts as long as `owner`."""
        arrays = self._shared.setdefault(owner, {})
        if (key, count) not in arrays:
            arrays[key, count] = self.zeros(count)
        return arrays[key, count]

    def alone(self, index: int, geometry: Geometry) -> KernelContext:
        """A kernel context of one, whose work can become task `index` of a stage of this one."""
        context = copy.copy(self)
        context.threads, context.scratches = 1, [self.scratches[index]]
        context.geometry = geometry
        return context

    def vectors(self, channels: int) -> int:
        return -(-channels // self.target.lanes)

    def task_count(self, work: float) -> int:
        return max(1, min(self.threads, int(work / _LEAST_WORK)))

    def tasks(self, count: int) -> list[Task]:
        return [Task(index, self.target, self.scratches[index]) for index in range(count)]

    def split(self, count: int, work: float, unit: int = 1) -> list[tuple[Task, slice]]:
        """A task for each share of `count` things that together cost `work` vector instructions."""
        shares = even_parts(count, self.task_count(work), unit)
        return list(zip(self.tasks(len(shares)), shares, strict=True))

    def stage(self, shares: Sequence[tuple[Task, slice]]) -> Stage:
        return Stage(self, [task for task, _ in shares])

    def sum_rows(self, rows: Array, total: Array) -> Stage:
        """Add up what each task has gathered, always in the same order."""
        total = total.reshape(1, -1)
        shares = self.split(total.size, rows.size / _LINE * 4, _LINE)
        for task, stretch in shares:
            for index, row in enumerate(rows):
                task.copy(row[None, stretch], total[:, stretch], add=index > 0)
        return self.stage(shares)


def has_room(array: Array, lanes: int) -> bool:
    """Whether its rows are whole vectors, or padded to that as scratch is."""
    width = -(-array.shape[-1] // lanes) * lanes
    return width == array.shape[-1] or array.strides[-2] == width * array.itemsize


def wide(array: Array, lanes: int) -> Array:
    """The view with its rows widened to whole vectors."""
    if not has_room(array, lanes):
        raise ValueError("the rows would overlap")
    width = -(-array.shape[-1] // lanes) * lanes
    return np.lib.stride_tricks.as_strided(array, (*array.shape[:-1], width))
