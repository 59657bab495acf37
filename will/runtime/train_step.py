"""Takes training steps."""

from typing import Protocol

from will.base.arrays import Array
from will.data.feed import Feed
from will.runtime.by_length import ByLength
from will.runtime.model import Model
from will.runtime.optimiser import Optimiser
from will.runtime.replica import Replica
from will.solvers.schedules import SchedulePosition


class Replicas(Protocol):
    """Whatever turns a batch into the model's gradients: one replica, or a group of them."""

    def begin(self, feed: Feed) -> None: ...
    def compute(self, indices: Array, step: int) -> None: ...
    def take_loss(self) -> float: ...
    def close(self) -> None: ...


class Learner:
    """Call its methods inside `model.backend.running()`, and alike in every process."""

    def __init__(
        self, model: Model, optimiser: Optimiser, seed: int, group: Replicas | None = None
    ) -> None:
        self.model, self.optimiser = model, optimiser
        self._replicas, self._seed = group or Replica(model, seed), seed
        self.steps_between_looks = model.backend.steps_between_looks
        """The number of steps between calls of `take_loss`, which waits for the device."""

    def begin(self, feed: Feed) -> None:
        """Take the batches from `feed`, and the leader's weights and solver state as they are."""
        if feed.lengths and isinstance(self._replicas, Replica):
            self._replicas = ByLength(self.model, self._seed)
        self._replicas.begin(feed)

    def step(self, indices: Array, position: SchedulePosition) -> None:
        """`indices` are the whole batch's."""
        self.optimiser.use_live_weights()
        self._replicas.compute(indices, position.step)
        self.optimiser.step(position)

    def take_loss(self) -> float:
        """The sum of all samples' losses since the last call. It waits for the device."""
        return self._replicas.take_loss()

    def close(self) -> None:
        """Stop whatever helps this learner."""
        self._replicas.close()
