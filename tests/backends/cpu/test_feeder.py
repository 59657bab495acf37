"""Compiled batches have the same bits as numpy's."""

import numpy as np
import pytest
from support.cpu import GuardedBackend

from will.backends.cpu import feeder
from will.data import feed as feeds
from will.data.dataset import Dataset
from will.data.features.scaling import Scaling
from will.data.feed import Feed
from will.data.preparer import DataPreparer
from will.data.schema import Input, Schema
from will.data.storage import Rows
from will.matrix import Matrix


class Buffers:
    def __init__(self, backend, shape):
        x, y = backend.zeros(np.prod(shape)).reshape(shape), np.zeros((shape[0], 1, 1, 3), "f")
        self.inputs, self.targets = (
            {"layer_in": Matrix.sharing(x)},
            {"layer_out": Matrix.sharing(y)},
        )
        self.weights = {}


@pytest.mark.usefixtures("all_threads")
@pytest.mark.parametrize("scaling", [None, Scaling((0.1, 0.5, 0.3), (0.7, 0.2, 1.1))])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("shape", [(1, 1, 3), (5, 7, 3), (31, 29, 3)])
def test_it_agrees_with_the_feed(monkeypatch, shape, dtype, scaling):
    monkeypatch.setattr(feeder, "_LEAST_VALUES", 0)
    backend, random = GuardedBackend(3), np.random.default_rng(0)
    x = Rows(random.uniform(0, 255, (20, *shape)).astype(dtype), np.arange(19, 0, -2))
    schema = Schema({"layer_in": Input(scaling=scaling)})
    feed = Feed(Dataset.of("", x, np.arange(10) % 3, schema=schema), DataPreparer())
    compiled, (ours, plain) = backend.feeder(feed), (Buffers(backend, (7, *shape)) for _ in "ab")
    for indices in random.integers(10, size=(2, 7)):
        feed.fill(indices, plain)
        with monkeypatch.context() as patch:
            patch.delattr(feeds.InputFeed, "fill")
            compiled.fill(indices, ours)
        for own, other in ((ours.inputs, plain.inputs), (ours.targets, plain.targets)):
            np.testing.assert_array_equal(
                *(each.tensor for each in (*own.values(), *other.values()))
            )
    assert (np.concatenate(backend.zones) == 0xFF).all()
    with pytest.raises(IndexError):
        compiled.fill(np.arange(4, 11), ours)
