"""Takes training steps."""

import numpy as np

from will.backends.options import DeviceOptions
from will.data.feed import Feed
from will.devices import Array
from will.model import Model
from will.noise import clock_words
from will.notices import Notices
from will.optimiser import Optimiser
from will.parallel.world import World
from will.schedules import Moment


class Learner:
    """One replica. Call its methods inside `model.backend.running()`."""

    def __init__(self, model: Model, optimiser: Optimiser, seed: int) -> None:
        self.model, self.optimiser, self._seed = model, optimiser, seed
        self._loss = model.backend.zeros(1, np.float64)

    def begin(self, feed: Feed) -> None:
        """Take the batches from `feed`, and the weights and solver state as they now are."""
        self._feeder = self.model.backend.feeder(feed)

    def step(self, indices: Array, moment: Moment) -> None:
        model = self.model
        program = model.program([model.net.loss], len(indices), training=True)
        assert program.share is not None
        model.batch.total = len(indices)
        model.backend.upload(model.batch.clock, clock_words(self._seed, moment.step))
        self._feeder.fill(
            indices, program.x, program.target, program.share, moment.step, len(indices)
        )
        program.run()
        losses = program.value(model.net.loss).tensor
        self._loss += (losses * program.share.tensor).sum() * len(indices)
        self.optimiser.step(moment)

    def take_loss(self) -> float:
        """The sum of the samples' losses since the last call. It waits for the device."""
        total = float(self._loss[0])
        self._loss[...] = 0
        return total

    def close(self) -> None:
        """Stop whatever helps this learner."""


def make_learner(
    model: Model,
    optimiser: Optimiser,
    seed: int,
    options: DeviceOptions,
    world: World,
    notices: Notices,
) -> Learner:
    """`model` and `optimiser` are the leading replica's: they hold the result after each step."""
    return Learner(model, optimiser, seed)
