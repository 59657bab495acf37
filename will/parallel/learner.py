"""Takes training steps."""

from will.backends.options import DeviceOptions
from will.data.feed import Feed
from will.devices import Array
from will.model import Model
from will.notices import Notices
from will.optimiser import Optimiser
from will.parallel.replica import Replica
from will.parallel.team import Team
from will.parallel.world import World
from will.schedules import Moment


class Learner:
    """Call its methods inside `model.backend.running()`, and alike in every process."""

    def __init__(
        self, model: Model, optimiser: Optimiser, seed: int, team: Team | None = None
    ) -> None:
        self.model, self.optimiser = model, optimiser
        self._workers = team or Replica(model, seed)

    def begin(self, feed: Feed) -> None:
        """Take the batches from `feed`, and the leader's weights and solver state as they are."""
        self._workers.begin(feed)

    def step(self, indices: Array, moment: Moment) -> None:
        """`indices` are the whole batch's."""
        self._workers.compute(indices, moment.step)
        self.optimiser.step(moment)

    def take_loss(self) -> float:
        """The sum of all samples' losses since the last call. It waits for the device."""
        return self._workers.take_loss()

    def close(self) -> None:
        """Stop whatever helps this learner."""
        self._workers.close()


def make_learner(
    model: Model,
    optimiser: Optimiser,
    seed: int,
    options: DeviceOptions,
    world: World,
    notices: Notices,
) -> Learner:
    """`model` and `optimiser` are the leading replica's: they hold the result after each step."""
    alone = world.size == options.mp == 1
    team = None if alone else Team(model, optimiser, seed, options, world, notices)
    return Learner(model, optimiser, seed, team)
