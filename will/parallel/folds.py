"""Trains the nets of an ensemble in step, side by side where there are cores for that."""

import copy
import threading
from collections import deque
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from will.backends.base import Backend
from will.backends.host import host_backend
from will.backends.options import DeviceOptions
from will.base.arrays import Array
from will.base.log import Notices
from will.data.feed import Feed
from will.data.folds import FoldFeed, seed_of
from will.parallel.replica_group import make_learner
from will.parallel.world import World
from will.plan.kernel import Rule
from will.runtime.ensemble import Ensemble
from will.runtime.optimiser import Optimiser
from will.runtime.train_step import Learner
from will.solvers.schedules import SchedulePosition

_FLOPS_BETWEEN_LOOKS = 1e10  # forward, of all nets: a fraction of a second on a laptop
_MOST_STEPS_BETWEEN_LOOKS = 64
_STEPS_IN_A_TURN = 8


class FoldOptimiser(Optimiser):
    """An optimiser for each fold's net. Their states are stacked like their weights."""

    def __init__(self, members: Sequence[Optimiser]) -> None:
        self.members = members

    def use_average(self) -> None:
        for member in self.members:
            member.use_average()

    def rate(self, position: SchedulePosition) -> float | None:
        return self.members[0].rate(position)

    def stored(self) -> dict[str, Array]:
        each = [dict(member.peek()) for member in self.members]
        return {name: np.stack([state[name] for state in each]) for name in each[0]}

    def load(self, tensors: Mapping[str, Array]) -> None:
        for fold, member in enumerate(self.members):
            member.load({name: values[fold] for name, values in tensors.items()})


class FoldLearner(Learner):
    """Steps wait in a queue until their loss is asked for, so that threads seldom have to meet."""

    def __init__(self, model: Ensemble, members: Sequence[Learner], workers: int) -> None:
        self.model, self._members, self._workers = model, members, workers
        self.optimiser = FoldOptimiser([member.optimiser for member in members])
        steps = _FLOPS_BETWEEN_LOOKS // (model.net.flops * model.batch_size * len(members) + 1)
        self.steps_between_looks = int(min(max(steps, 1), _MOST_STEPS_BETWEEN_LOOKS))
        self._queued: list[tuple[Array, SchedulePosition]] = []
        self._pool = ThreadPoolExecutor(workers, "will-fold")
        self._is_compiled = False

    def begin(self, feed: Feed) -> None:
        assert isinstance(feed, FoldFeed)
        self._feed = feed
        for member in self._members:
            member.begin(feed)

    def step(self, indices: Array, position: SchedulePosition) -> None:
        self._queued.append((indices, position))

    def take_loss(self) -> float:
        turns = deque((fold, 0) for fold in range(len(self._members)))
        halt = threading.Event()
        try:
            if self._workers == 1:
                self._work(turns, halt)
            else:
                if not self._is_compiled:  # the others then find the kernels in the cache
                    self._take_turn(turns)
                with self._members[0].model.backend.running():
                    jobs = [
                        self._pool.submit(self._work, turns, halt) for _ in range(self._workers)
                    ]
                    for job in jobs:
                        job.result()
        finally:
            halt.set()
        self._queued, self._is_compiled = [], True
        return sum(member.take_loss() for member in self._members) / len(self._members)

    def close(self) -> None:
        self._pool.shutdown()
        for member in self._members:
            member.close()

    def _work(self, turns: deque[tuple[int, int]], halt: threading.Event) -> None:
        with np.errstate(all="ignore"):
            while not halt.is_set() and self._take_turn(turns):
                pass

    def _take_turn(self, turns: deque[tuple[int, int]]) -> bool:
        """Short turns keep all workers busy to the end, whatever the number of nets."""
        try:
            fold, done = turns.popleft()
        except IndexError:
            return False
        for places, position in self._queued[done : (done := done + _STEPS_IN_A_TURN)]:
            self._members[fold].step(self._feed.samples(fold, places), position)
        if done < len(self._queued):
            turns.append((fold, done))
        return True


def make_fold_learner(
    model: Ensemble,
    solver: tuple[float, float],
    seed: int,
    options: DeviceOptions,
    rules: Sequence[Rule],
    world: World,
    notices: Notices,
) -> FoldLearner:
    """`solver` is the Optimiser's clip_norm and weight_average, and `rules` are the user's."""
    backend, count = model.backend, len(model.members)
    alone = backend.device == "cpu" and world.size == options.mp == 1
    workers = min(count, backend.threads) if alone else 1
    learners = []
    for fold, member in enumerate(model.members):
        if workers > 1:
            member = member.on(_share_of(backend, model, options, workers, rules, notices))
        optimiser = Optimiser(member, *solver)
        learners.append(
            make_learner(member, optimiser, seed_of(seed, fold), options, world, notices)
        )
    return FoldLearner(model, learners, workers)


def _share_of(
    backend: Backend,
    model: Ensemble,
    options: DeviceOptions,
    workers: int,
    rules: Sequence[Rule],
    notices: Notices,
) -> Backend:
    options = copy.copy(options)
    options.threads = backend.threads // workers
    share = host_backend(options, model.net, model.batch_size, notices)
    share.rules[:0] = rules
    return share
