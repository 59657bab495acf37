"""One copy of the net, which turns samples into gradients."""

import numpy as np

from will.base.arrays import Array, to_host
from will.data.feed import Feed
from will.ops.rng import key_for_step
from will.plan.program import Program
from will.runtime.model import Model


class Replica:
    """Call its methods inside `model.backend.running()`."""

    def __init__(self, model: Model, seed: int) -> None:
        self.model, self._seed = model, seed
        self._loss = model.backend.zeros(1, np.float64)
        self._losses: dict[Program, list[tuple[Array, Array]]] = {}
        self.idle = False
        """Whether it has no samples of the present batch."""

    def begin(self, feed: Feed) -> None:
        self._feeder = self.model.backend.feeder(feed)

    def program(self, samples: int) -> Program:
        return self.model.program(self.model.net.losses, samples, training=True)

    def compute(self, indices: Array, step: int, shard: slice = slice(0, None)) -> None:
        """Leave in the gradient block what this shard of a batch adds to the batch's gradient."""
        model, total, own = self.model, len(indices), indices[shard]
        self.idle = not len(own)
        if self.idle:  # a pass on any sample lets it join the sums of bn, with zeros
            own = indices[:1]
        program = self.program(len(own))
        model.batch.total, model.batch.first = total, shard.start
        model.backend.upload(model.batch.rng_key, key_for_step(self._seed, step))
        self._feeder.fill(own, program, step, total)
        program.run()
        if self.idle:
            model.parameters.gradients[...] = 0
            return
        if program not in self._losses:  # making the views takes 1% of a small net's step
            self._losses[program] = [
                (program.value(model.net.outputs[name].loss).tensor, weights.tensor)
                for name, weights in program.weights.items()
            ]
        for losses, weights in self._losses[program]:
            self._loss += (losses * weights).sum() * total

    def take_loss(self) -> float:
        total = float(to_host(self._loss)[0])
        self._loss[...] = 0
        return total

    def close(self) -> None:
        """A replica alone has no helpers to stop."""
