"""A net on its device, with weights and the schema that they were trained with."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from will.base.arrays import Array
from will.checkpoints.format import Checkpoint
from will.checkpoints.pretrained import FirstTensors, is_all_pretrained
from will.checkpoints.weights import Weights
from will.data.dataset import Data, Dataset
from will.data.features.base import BaseFeature
from will.data.folds import seed_of
from will.data.in_turn import GivenInTurn
from will.data.schema import Schema
from will.data.sources import Sources
from will.errors import InputError
from will.experiment.config import Config
from will.experiment.trained import as_trained
from will.plan.frozen import frozen_backbones
from will.runtime.ensemble import Ensemble, folds_in
from will.runtime.memory_estimate import require_memory
from will.runtime.model import Model
from will.training.sharing import marks_in


@dataclass(frozen=True, eq=False)
class Predictor:
    config: Config
    """The config that the model was built from. For trained weights, that is their own."""
    model: Model
    schema: Schema | None = None
    data: Data | None = None
    """The training data, if the model was trained under this config."""
    marks: str = ""
    """The lines that stand for the data files, if the weights' config has lost its paths."""
    own_sources: Sources | None = None
    """The reader of its data, if the model is only a part of the config's net."""

    @classmethod
    def of(cls, config: Config, weights: Weights | None, own_data: bool = False) -> Predictor:
        """The model that the weights were trained as; without weights, an untrained one."""
        if weights is None:
            return cls(config, build_model(config, {}))
        config = as_trained(config, weights, own_data)
        tensors = weights.for_all_of(config.settings.net, config.notices)
        marks = "".join(marks_in(weights.config))
        schema = weights.schema and weights.schema.with_plugins(
            config.registry.members(BaseFeature)
        )
        return cls(config, build_model(config, tensors), schema, marks=marks)

    @classmethod
    def before_fine_tuning(cls, config: Config, weights: Weights) -> Predictor:
        """A model with the weights that fit. The other layers are untrained."""
        net = config.settings.net
        strict = not config.settings.run.fine_tune
        tensors = weights.tensors_of(weights.to_fine_tune(net, None, config.notices, strict))
        return cls(config, build_model(config, tensors), weights.schema_to_fine_tune(net))

    def checkpoint(self) -> Checkpoint:
        """The present weights, with what is needed to use them elsewhere."""
        tensors = self.model.parameters.stored()
        return Checkpoint(tensors, self.marks + self.config.settings.text, self.schema)

    def inputs(self, x: Any) -> Dataset:
        return self._given.dataset(x)

    @cached_property
    def _given(self) -> GivenInTurn:
        return GivenInTurn(self.config.sources, self.schema or Schema())

    @cached_property
    def is_all_pretrained(self) -> bool:
        return is_all_pretrained(self.config.settings.net)

    def chunks(self, paths: Iterable[Path]) -> Iterator[Dataset]:
        """The samples in these files and folders, a bounded number at a time."""
        schema = self.schema
        for path in paths:
            for dataset in (self.own_sources or self.config.sources).to_predict(path, schema):
                schema = dataset.schema
                yield dataset

    def outputs(self, dataset: Dataset) -> dict[str, Array]:
        """Each output as (N, C, H, W), in its target's own units."""
        outputs = self.model.outputs(dataset)
        for name, target in dataset.schema.outputs.items():
            if (values := outputs.get(name)) is not None:
                outputs[name] = target.in_own_units(values).astype(values.dtype, copy=False)
        return outputs

    def test_data(self) -> Data:
        return require_test_data(self.config.sources.load(self.schema, training=False))

    @cached_property
    def training_data(self) -> Dataset:
        data = self.data or self.config.sources.load(self.schema)
        return require_training_data(data)


def build_model(
    config: Config, tensors: Mapping[str, Array], frozen: Collection[str] = (), folds: int = 0
) -> Model:
    """Tensors that are not given are the pretrained ones, or else start from the seed.

    It has as many nets as the tensors hold, or for training, as `folds` asks for.
    """
    run, net, notices = config.settings.run, config.settings.net, config.notices
    net = net.with_frozen(frozen) if frozen else net
    require_memory(net, config.backend, run.batch, training=False)
    counts = folds_in(net, tensors)
    count = folds or max(counts, default=1)
    if counts - {count}:
        raise InputError(
            f"{config.settings.data.where('folds')}the weights are those of {min(counts)} folds; "
            f"to train them further, set folds = {min(counts)}"
        )
    if count == 1:
        first = FirstTensors(net, notices, tensors)
        return Model(net, config.backend, run.batch, run.seed, first, notices)
    members: list[Model] = []
    constant = {name for each in frozen_backbones(net).values() for name in each.tensor_names}
    stacked = {name for name, values in tensors.items() if folds_in(net, {name: values})}
    for fold in range(count):
        given, lender = {}, None
        if members and stacked.isdisjoint(constant):
            lender = members[0].parameters
            given = dict.fromkeys(constant, np.empty(0))  # so that their file is not opened
        elif members:
            given = members[0].parameters.stored(constant)
        given |= {k: v[fold] if k in stacked else v for k, v in tensors.items()}
        first, seed = FirstTensors(net, notices, given), seed_of(run.seed, fold)
        members.append(Model(net, config.backend, run.batch, seed, first, notices, lender))
    return Ensemble(members)


def loads_chosen_layers(config: Config, weights: Weights) -> bool:
    """Whether `load_all_layers = 0` applies. It never does to weights that this process trained."""
    is_named = weights.path in (config.load_file, config.stack.model) and not weights.fine_tuned
    return is_named and not config.outline.run.load_all_layers


def require_training_data(data: Data) -> Dataset:
    if data.train is None:
        raise InputError("there is no training data; set train_data_file, or use_mnist = 1")
    return data.train


def require_test_data(data: Data) -> Data:
    if data.test is None:
        raise InputError("there is no test data; set test_data_file, or use_mnist = 1")
    return data
