"""The backend whose rules give compiled kernels."""

import itertools
from collections.abc import Sequence
from functools import partial

import numpy as np

from will.backends.base import Backend
from will.backends.cpu.feeder import CompiledFeeder
from will.backends.cpu.jit.compiler import Compiler
from will.backends.cpu.jit.scratch import Scratch
from will.backends.cpu.jit.sizes import CACHE_LINE
from will.backends.cpu.jit.target import Target
from will.backends.cpu.jit.thread_pool import ThreadPool
from will.backends.cpu.tasks import KernelContext, Stage
from will.backends.rules import rules_in
from will.base.log import Notices
from will.data.feed import Feed, Feeder
from will.plan.kernel import Action
from will.plan.update import Update

_UPDATE_COST = 10  # vector instructions, in most solvers


class CompiledBackend(Backend):
    def __init__(self, threads: int, notices: Notices, target: Target | None = None) -> None:
        super().__init__(np.float32, threads, why="no compiled kernel for it")
        self.blas_threads = 1  # BLAS's idle threads spin, and would fight the pool for the cores
        target = target or Target.host()
        thread_pool = ThreadPool(Compiler(target, notices), threads, Scratch(self.zeros, threads))
        self.context = KernelContext(target, threads, self.zeros, thread_pool)
        self.rules = [partial(rule, self.context) for rule in rules_in("will.backends.cpu")]

    def describe(self) -> str:
        return f"{super().describe()} with {self.context.target.name}"

    def feeder(self, feed: Feed) -> Feeder:
        return CompiledFeeder(feed, self.context) if feed.trains else feed

    def update(self, updates: Sequence[Update]) -> list[Action]:
        actions: list[Action] = []
        for update in updates:
            if update.trace is None:
                actions.append(update)
                continue
            size = update.weight.rows
            work = _UPDATE_COST * self.context.vectors(size)
            shares = self.context.split(size, work, CACHE_LINE, overhead=0)
            for task, stretch in shares:
                weight, gradient, *state = (
                    each.tensor[:, stretch]
                    for each in (update.weight, update.gradient, *update.state)
                )
                scalars = [each.tensor for each in update.scalars]
                task.each(update.trace, [weight, gradient, *state, *scalars], [weight, *state])
            actions.append(self.context.stage(shares))
        return actions

    def link(self, actions: Sequence[Action]) -> Action:
        merged: list[Action] = []
        for compiled, run in itertools.groupby(actions, lambda action: isinstance(action, Stage)):
            if compiled:
                merged.append(
                    self.context.thread_pool.link([s.tasks for s in run if isinstance(s, Stage)])
                )
            else:
                merged += run
        return merged[0] if len(merged) == 1 else super().link(merged)
