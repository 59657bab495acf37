"""Makes training batches on all threads, from samples that lie in memory and are not altered."""

from collections.abc import Callable

import numpy as np

from will.backends.cpu.microkernels.gather import gather
from will.backends.cpu.tasks import KernelContext
from will.base.arrays import Array
from will.data.feed import Buffers, Feed, InputFeed, Room
from will.data.mapped import is_mapped
from will.data.storage import source_of
from will.matrix import Matrix

_LEAST_VALUES = 1 << 14  # in a batch; numpy takes no longer for fewer
_LONGEST_ROW = 2048
_COST = 8  # vector instructions, for a vector that comes from main memory


class CompiledFeeder:
    """A feeder whose batches have the same bits as the plain feed's."""

    def __init__(self, feed: Feed, context: KernelContext) -> None:
        self._feed, self._context = feed, context
        self._dataset = feed.dataset
        self._known: dict[Buffers, tuple[list[Callable[[Array], None]], Room]] = {}

    def fill(self, indices: Array, into: Buffers, step: int = 0, total: int = 1) -> None:
        if self._dataset is not self._feed.dataset:  # a preparer has made new samples
            self._dataset, self._known = self._feed.dataset, {}
        if into not in self._known:
            own = {
                k: g
                for k, x in into.inputs.items()
                if (g := self._gatherer(self._feed.inputs[k], x))
            }
            others = {name: x for name, x in into.inputs.items() if name not in own}
            self._known[into] = list(own.values()), Room(others, into.targets, into.weights)
        gatherers, rest = self._known[into]
        self._feed.fill(indices, rest, step, total)
        for each in gatherers:
            each(indices)

    def _gatherer(self, feed: InputFeed, into: Matrix) -> Callable[[Array], None] | None:
        if feed.augmentations or into.dtype != np.float32 or into.tensor.size < _LEAST_VALUES:
            return None
        x, places = source_of(feed.x)
        if not isinstance(x, np.ndarray) or is_mapped(x) or not x.flags.c_contiguous:
            return None
        if x.dtype not in (np.uint8, np.float32):
            return None
        context, (count, size), channels = self._context, (into.columns, into.rows), x.shape[3]
        width = size if size <= _LONGEST_ROW else x.shape[2] * channels
        rows = [np.tile(each, width // channels).astype(np.float32) for each in feed.conversion]
        x, y = x.reshape(len(x), -1, width), into.tensor.reshape(count, -1, width)
        picks = np.zeros(count, np.int64)
        shares = context.split(count, count * context.vectors(size) * _COST)
        for task, some in shares:
            task.calls.append(gather(context.target, x, picks[some], rows[0], rows[1], y[some]))
        stage = context.stage(shares)

        def run(indices: Array) -> None:
            picks[:] = places[indices]
            stage()

        return run
