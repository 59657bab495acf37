"""Runs stages of compiled calls on several threads."""

from __future__ import annotations

import ctypes
import sys
import threading
import weakref
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from will.backends.cpu.jit.compiler import Compiler
from will.backends.cpu.jit.dispatch import (
    CLAIMS,
    LINE,
    MOST_WORDS,
    NAP,
    STOP,
    THREADS,
    YIELD,
    Follow,
    Lead,
)
from will.backends.cpu.jit.microkernel import Call, Repeat, recorded
from will.backends.cpu.jit.scratch import Scratch
from will.base.arrays import Array

_FUNCTION = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
TASKS_PER_THREAD = 4  # at most, in one stage

CallLists = Sequence[Sequence[Call | Repeat]]
"""Tasks that may run side by side, each a list of calls. Results never depend on who runs which."""
_Turns = dict[int, Array]
"""The words of all turns of a `Repeat`, by the id of those that were recorded."""


class ThreadPool:
    def __init__(self, compiler: Compiler, threads: int, scratch: Scratch) -> None:
        self._compiler, self._threads, self.scratch = compiler, threads, scratch
        self._board = np.zeros(CLAIMS + threads * TASKS_PER_THREAD * LINE, np.int64)
        self._board[[THREADS, YIELD, NAP]] = threads, *_resting_functions()
        self._helpers: list[_Worker] = []
        weakref.finalize(self, _dismiss, self._board, self._helpers)

    def link(self, stages: Sequence[CallLists]) -> Callable[[], None]:
        """One native call that runs the stages in order, without the GIL."""
        stages = [stage for stage in stages if stage]
        most = max(map(len, stages), default=0)
        if most > self._threads * TASKS_PER_THREAD:
            raise ValueError(f"a stage may not have {most} tasks on {self._threads} threads")
        known: _Turns = {}
        streams = [[self._for_any_thread(task, known) for task in stage] for stage in stages]
        tasks = [np.array([each.ctypes.data for each in stage], np.int64) for stage in streams]
        table = np.array([*((len(each), each.ctypes.data) for each in tasks), (0, 0)], np.int64)
        arrays = [call.arrays for stage in stages for task in stage for call in recorded(task)]
        call = Lead()(self._board, table.ctypes.data)
        lead = _Native(self._compiler, call, table, streams, tasks, arrays)
        if most <= 1:
            return lead
        for thread in range(len(self._helpers) + 1, self._threads):
            self._helpers.append(_Worker(self._compiler, self._board, thread))
        return partial(self._with_helpers, lead)

    def _with_helpers(self, lead: Callable[[], None]) -> None:
        for helper in self._helpers:
            helper.wake()
        lead()

    def _for_any_thread(self, calls: Sequence[Call | Repeat], known: _Turns) -> Array:
        words = np.append(self._stream(calls, known), 0)
        return np.stack([words, self.scratch.strides(words)], axis=1)

    def _stream(self, calls: Sequence[Call | Repeat], known: _Turns) -> Array:
        return np.concatenate([np.empty(0, np.int64), *(self._words(c, known) for c in calls)])

    def _words(self, call: Call | Repeat, known: _Turns) -> Array:
        if isinstance(call, Call):
            assert len(call.words) <= MOST_WORDS
            return np.array([self._compiler.address(call), len(call.words), *call.words], np.int64)
        if (turns := known.get(id(call.turns))) is None:
            first, second, last = (self._stream(each, known) for each in call.turns)
            turns = first + np.arange(call.times)[:, None] * (second - first)
            if not np.array_equal(turns[-1], last):
                raise ValueError("the repeated calls differ by more than even steps")
            known[id(call.turns)] = turns
        return turns[call.made].reshape(-1)


class _Native:
    """A compiled call, holding on to everything that its words point at."""

    def __init__(self, compiler: Compiler, call: Call, *referenced: object) -> None:
        words = np.array(call.words, np.int64)
        self._function, self._words = _FUNCTION(compiler.address(call)), words.ctypes.data
        self._referenced = (words, call.arrays, referenced)

    def __call__(self) -> None:
        self._function(self._words)


class _Worker(threading.Thread):
    """Spins while work keeps coming, and sleeps when it does not."""

    def __init__(self, compiler: Compiler, board: Array, thread: int) -> None:
        super().__init__(name=f"will-kernels-{thread}", daemon=True)
        self._board, self._follow = board, _Native(compiler, Follow()(board, thread))
        self._wanted = threading.Event()
        self.start()

    def wake(self) -> None:
        if not self._wanted.is_set():
            self._wanted.set()

    def run(self) -> None:
        while not self._board[STOP]:
            self._wanted.wait()
            self._follow()
            self._wanted.clear()


def _dismiss(board: Array, helpers: list[_Worker]) -> None:
    board[STOP] = 1
    for helper in helpers:
        helper.wake()


def _resting_functions() -> list[int]:
    """The addresses of the C functions that yield the core and that sleep for microseconds."""
    if sys.platform == "win32":  # which has no sleep so short
        functions = [ctypes.windll.kernel32.SwitchToThread] * 2
    else:
        functions = [ctypes.CDLL(None).sched_yield, ctypes.CDLL(None).usleep]
    return [ctypes.cast(function, ctypes.c_void_p).value or 0 for function in functions]
