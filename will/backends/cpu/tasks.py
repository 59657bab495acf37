"""What kernels write their work into: tasks, each a list of calls, that any thread may run."""

from __future__ import annotations

import copy
import math
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from typing import Any

import numpy as np

from will.backends.cpu.geometry import Geometry
from will.backends.cpu.jit.microkernel import Call, Repeat, steps
from will.backends.cpu.jit.scratch import Scratch
from will.backends.cpu.jit.sizes import CACHE_LINE, even_parts, round_up
from will.backends.cpu.jit.target import Target
from will.backends.cpu.jit.thread_pool import TASKS_PER_THREAD, ThreadPool
from will.backends.cpu.microkernels.blocking import panel_runs, panel_width, runs_for_one_row
from will.backends.cpu.microkernels.each import COPY, each
from will.backends.cpu.microkernels.product import Finish, product
from will.backends.cpu.packing import DEEPEST, Packed, as_panels, stretches
from will.base.arrays import Array
from will.tracing.trace import Trace, trace

_PIECE_FLOATS = 64 << 10
_ROWS_WORTH_PACKING, _DEPTH_WORTH_PACKING = 24, 32
_LEAST_WORK = 2000  # vector instructions; a smaller task is not worth another thread's waking
_LONG_TASK = 50_000  # cutting a shorter one in two would even out next to nothing
_ROWS_AT_ONCE = 8
_RECORDED_TURNS = 3
_OVERHEAD_SHARE = 0.02


class Task:
    def __init__(self, index: int, target: Target, scratch: Scratch) -> None:
        self.index, self.target, self._scratch = index, target, scratch
        self.calls: list[Call | Repeat] = []
        self._top = scratch.bottom

    def scratch(self, *shape: int, dense: bool = False) -> Array:
        """Space of unknown content, whose rows have room for whole vectors unless it is dense."""
        whole = shape if dense else (*shape[:-1], self.target.padded(shape[-1]))
        space, self._top = self._scratch.take(self._top, math.prod(whole))
        return space.reshape(whole)[..., : shape[-1]]

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Frees the scratch that is taken inside it."""
        top = self._top
        yield
        self._top = top

    def repeat(self, count: int, write: Callable[[int], None]) -> None:
        """Records `write(0)`, `write(1)` and so on, whose addresses must move by even steps.

        Recording is slow, so those between the second and the last are derived from them.
        """

        def record(index: int) -> list[Call | Repeat]:
            earlier, self.calls = self.calls, []
            with self.scope():
                write(index)
            calls, self.calls = self.calls, earlier
            return calls

        if count > _RECORDED_TURNS:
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

    def clear(self, into: Array, value: float = 0) -> None:
        self.each(_constant(value), [], [into])

    def multiply(
        self, a: Array, b: Array, c: Array, bias: Array | None = None, add: bool = False
    ) -> None:
        """c = a @ b, with the shapes of `product`, in pieces of b that stay in the cache."""
        depth, width = b.shape[-2:]
        worth_it = b.ndim == 2 and depth >= _DEPTH_WORTH_PACKING
        packs = steps(b)[-1] > 1 or (worth_it and c.size >= _ROWS_WORTH_PACKING * width)
        parts = -(-min(depth, DEEPEST) * width // _PIECE_FLOATS)
        for columns in even_parts(width, parts, panel_width(self.target)):
            into = c[..., columns]
            finish = Finish(None if bias is None else bias[columns], None, into if add else None)
            for rows in stretches(self.target, depth):
                with self.scope():
                    piece = b[..., rows, columns]
                    if packs:
                        runs = Packed.of(self, piece).pieces[0].runs
                    elif c.size == width:
                        runs = as_panels(piece, runs_for_one_row(self.target, piece.shape[-1]))
                    else:
                        runs = as_panels(piece, panel_runs(self.target, piece.shape[-1]))
                    self.calls.append(product(self.target, a, runs, into, rows, finish, packs))
                finish = Finish(base=into)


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
        self.most_tasks = threads * TASKS_PER_THREAD
        self.geometry = Geometry()
        self._shared = weakref.WeakKeyDictionary[object, dict[object, Array]]()

    def shared(self, owner: object, key: object, count: int) -> Array:
        """The one flat array of this key and size, which lasts as long as `owner`."""
        arrays = self._shared.setdefault(owner, {})
        if (key, count) not in arrays:
            arrays[key, count] = self.zeros(count)
        return arrays[key, count]

    def alone(self, geometry: Geometry) -> KernelContext:
        """A kernel context of one thread, whose work can become a task of a stage of this one."""
        context = copy.copy(self)
        context.threads, context.geometry = 1, geometry
        return context

    def vectors(self, channels: int) -> int:
        return -(-channels // self.target.lanes)

    def task_count(self, work: float, overhead: float = math.inf) -> int:
        """How many tasks should share `work` vector instructions, if each adds `overhead`.

        With several tasks for each thread, a slow or busy core can take fewer.
        """
        if self.threads == 1 or work < self.threads * _LEAST_WORK:
            return max(1, min(self.threads, int(work / _LEAST_WORK)))
        shortest = max(_LONG_TASK, overhead / _OVERHEAD_SHARE)
        return self.threads * max(1, min(TASKS_PER_THREAD, int(work / self.threads / shortest)))

    def tasks(self, count: int) -> list[Task]:
        return [Task(index, self.target, self.thread_pool.scratch) for index in range(count)]

    def split(
        self, count: int, work: float, unit: int = 1, overhead: float = math.inf
    ) -> list[tuple[Task, slice]]:
        """A task for each share of `count` things. The costs are those of `task_count`."""
        tasks, units = self.task_count(work, overhead), -(-count // unit)
        if self.threads < units < tasks:
            tasks = units - units % self.threads
        shares = even_parts(count, tasks, unit)
        return list(zip(self.tasks(len(shares)), shares, strict=True))

    def split_in_blocks(
        self, count: int, size: int, tasks: int, write: Callable[[Task, slice], None]
    ) -> Stage:
        """Shares out `count` things in blocks of `size`, whose calls differ only by addresses.

        The time to record them depends neither on the count nor on the number of threads.
        """
        (whole, rest), (recorder,) = divmod(count, size), self.tasks(1)
        shares = even_parts(whole + (rest > 0), tasks)
        team = self.tasks(len(shares))
        if whole > _RECORDED_TURNS:
            recorder.repeat(whole, lambda at: write(recorder, slice(at * size, (at + 1) * size)))
        for task, share in zip(team, shares, strict=True):
            task.calls += [c._replace(made=share) for c in recorder.calls if isinstance(c, Repeat)]
            for at in range(max(share.start, whole if recorder.calls else 0), share.stop):
                with task.scope():
                    write(task, slice(at * size, min((at + 1) * size, count)))
        return Stage(self, team)

    def stage(self, shares: Sequence[tuple[Task, slice]]) -> Stage:
        return Stage(self, [task for task, _ in shares])

    def sum_rows(self, rows: Array, total: Array, add: bool = False) -> Stage:
        """Add up what each task has gathered, always in the same order."""
        total = total.reshape(1, -1)
        shares = self.split(total.size, rows.size / CACHE_LINE * 4, CACHE_LINE, overhead=0)
        for task, stretch in shares:
            for first in range(0, len(rows), _ROWS_AT_ONCE):
                some = list(rows[first : first + _ROWS_AT_ONCE, None, stretch])
                task.each(_total, some, [total[:, stretch]], [add or first > 0])
        return self.stage(shares)


def _total(first: Any, *others: Any) -> Any:
    return sum(others, start=first)


@cache
def _constant(value: float) -> Trace:
    return trace(lambda: value, 0)


def wide(array: Array, lanes: int) -> Array:
    """The view with its rows widened to whole vectors."""
    width = round_up(array.shape[-1], lanes)
    if width > array.shape[-1] and array.strides[-2] < width * array.itemsize:
        raise ValueError("the rows would overlap")
    return np.lib.stride_tricks.as_strided(array, (*array.shape[:-1], width))
