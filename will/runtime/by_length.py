"""Trains on texts in batches of like length, each with a net that is just long enough."""

from dataclasses import replace

import numpy as np

from will.base.arrays import Array
from will.base.shape import Shape
from will.data.feed import Feed
from will.errors import OptionError
from will.runtime.model import Model
from will.runtime.replica import Replica

_SHORTEST = 16  # tokens; each further length is twice the last, so that few plans are held


class ByLength:
    """Does a `Replica`'s work, with one for each length. They share weights and memory."""

    def __init__(self, model: Model, seed: int) -> None:
        self._model, self._seed = model, seed
        self._replicas: dict[int, Replica] = {}

    def begin(self, feed: Feed) -> None:
        self._feed, self._replicas = feed, {}

    def compute(self, indices: Array, step: int) -> None:
        longest = max(int(each[indices].max()) for each in self._feed.lengths.values())
        length = max(_SHORTEST, 1 << (longest - 1).bit_length())
        if length not in self._replicas:
            self._replicas[length] = self._replica(length)
        self._replicas[length].compute(indices, step)

    def take_loss(self) -> float:
        return sum(self._replicas[length].take_loss() for length in sorted(self._replicas))

    def close(self) -> None:
        """There are no helpers to stop."""

    def _replica(self, length: int) -> Replica:
        feed, model, whole = self._feed, self._model, self._feed.dataset
        inputs = {name: np.asarray(whole.inputs[name])[..., :length] for name in feed.lengths}
        try:
            model = model.resized({name: Shape.flat(x.shape[3]) for name, x in inputs.items()})
            feed = feed.of(replace(whole, inputs=whole.inputs | inputs))
        except OptionError:  # some nets take only their own length
            pass
        model.train_beside(self._model)
        replica = Replica(model, self._seed)
        replica.begin(feed)
        return replica
