"""Chooses what training runs in each step: the whole net, or its head on cached features."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from will.base.arrays import Array
from will.data.dataset import Data, Dataset
from will.data.preparer import DataPreparer
from will.experiment.config import Config
from will.parallel.world import World
from will.runtime.features import Features
from will.runtime.model import Model
from will.training.leader import on_leader
from will.training.stages import TrainingStage


@dataclass(frozen=True)
class Head:
    model: Model
    data: Data
    preparer: DataPreparer
    is_copy: bool
    """Whether the model has its own copy of the weights, and does not share the whole net's."""

    def give_weights_to(self, whole: Model) -> None:
        if self.is_copy:
            whole.parameters.load(self.model.parameters.stored())

    def take_weights_from(self, whole: Model) -> None:
        if self.is_copy:
            ours = self.model.parameters
            ours.load(whole.parameters.stored(ours.slots))


def head_to_train(config: Config, model: Model, data: Data, stage: TrainingStage) -> Head:
    """The head on cached features if possible, else the whole net. Every process calls it."""
    preparer = config.settings.preparer
    if is_copy := bool(stage.waiting):  # weights that learn lie elsewhere in their block
        model = model.copy_as(model.net.with_frozen(stage.waiting))
    if (features := model.features) is None:
        return Head(model, data, preparer, is_copy)
    preparer = preparer.before_frozen_layers(features.backbones)
    # A forecast's training windows lack the pretrained net's input, since no loss reads that net.
    sets = {k: v for k, v in data.sets.items() if features.backbones.keys() <= v.inputs.keys()}
    why = features.why_not_stored(list(sets.values()))
    if preparer.varies(features.backbones):
        why = "the samples are altered anew in each epoch"
    if why := config.world.from_leader(why):
        config.notices.notice(f"the frozen layers run in every step, since {why}")
        return Head(model, data, preparer, is_copy)
    on_features: dict[str, Any] = {}
    for name, dataset in sets.items():
        if name == "train":
            values = _by_all_ranks(features, dataset, config.world)
        else:  # only the leader evaluates
            values = on_leader(config.world, partial(features.of, dataset))
        on_features[name] = features.dataset(dataset, values)
    return Head(model.head, replace(data, **on_features), preparer, is_copy)


def _by_all_ranks(features: Features, dataset: Dataset, world: World) -> dict[str, Array]:
    """Each rank computes a part, and all get the same bits, whatever their caches hold."""
    if world.size == 1:
        return features.of(dataset)
    world.require_same("training data", dataset.fingerprint())
    own = np.array_split(np.arange(len(dataset)), world.size)[world.rank]
    parts = world.from_all(features.of(dataset.subset(own)) if len(own) else {})
    return {
        name: np.concatenate([each[name] for each in parts if each]) for name in features.backbones
    }
