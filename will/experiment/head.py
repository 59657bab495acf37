"""Chooses what training runs in each step: the whole net, or its head on cached features."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from will.base.arrays import Array
from will.data.dataset import Data, Dataset
from will.data.storage import select
from will.experiment.config import Config
from will.parallel.world import World
from will.runtime.features import Features, why_not_stored
from will.runtime.model import Model
from will.training.leader import on_leader

_SETS = ("train", "validation", "test", "extra_test")


@dataclass(frozen=True)
class Head:
    """Its model shares its weights with the whole net's, so that one is always up to date."""

    model: Model
    data: Data


def head_to_train(config: Config, model: Model, data: Data, varies: bool) -> Head:
    """`varies`: whether the training samples change from epoch to epoch.

    Without a frozen front that can run once, the head is the whole net. Every process calls it.
    """
    if (features := model.features) is None:
        return Head(model, data)
    sets = {name: each for name in _SETS if (each := getattr(data, name))}
    why = why_not_stored(features.front, model.backend, list(sets.values()))
    why = "the samples are altered anew in each epoch" if varies else why
    if why := config.world.from_leader(why):
        config.notices.notice(f"the frozen layers run in every step, since {why}")
        return Head(model, data)
    on_features: dict[str, Any] = {}
    for name, dataset in sets.items():
        if name == "train":
            values = _by_all_ranks(features, dataset, config.world)
        else:  # only the leader evaluates
            values = on_leader(config.world, partial(features.of, dataset))
        on_features[name] = features.dataset(dataset, values)
    return Head(model.head, replace(data, **on_features))


def _by_all_ranks(features: Features, dataset: Dataset, world: World) -> Array:
    """Each rank computes a part, and all get the same bits, whatever their caches hold."""
    if world.size == 1:
        return features.of(dataset)
    world.require_same("training data", dataset.fingerprint())
    own = np.array_split(np.arange(len(dataset)), world.size)[world.rank]
    part = features.of(replace(dataset, x=select(dataset.x, own)))
    return np.concatenate(world.from_all(part))
