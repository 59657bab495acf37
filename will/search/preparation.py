"""What all trials of a search share, and the checks that are made before the first."""

from __future__ import annotations

import copy
import itertools
import json
import random
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from will.base.log import Notices
from will.builder.builtins import Vocabularies
from will.builder.open_values import SECTION, SearchOptions
from will.builder.settings import Settings, load_plugins
from will.config.reader import Reader
from will.data.dataset import Data, Dataset
from will.data.schema import Schema
from will.errors import InputError
from will.experiment.config import Config
from will.experiment.experiment import Experiment
from will.experiment.predictor import require_training_data
from will.experiment.protection import require_outputs
from will.experiment.sizing import sized_for_training
from will.parallel.devices import side_by_side
from will.search.shared_data import SharingConfig
from will.search.space import Parameter, Space, Values
from will.search.study import Study
from will.search.trial import Incomparable
from will.training.leader import on_leader
from will.training.metric import metric_for, require_contrast, require_metric

_MOST_EXAMPLES = 50


def space_of(config: Config) -> Space:
    load_plugins(config.stack, config.registry)
    return Space(config.stack, Vocabularies(config.registry))


def example_config(config: Config) -> Config:
    """A config that the search could choose."""
    space = space_of(config)
    return config.with_stack(space.stack_with(_example_values(config, space)))


def _example_values(config: Config, space: Space) -> Values:
    """Values that give a valid config if any do. Otherwise the first, to report its mistakes."""
    valid = (values for values in _examples(space) if not _mistakes(_silent(config, space, values)))
    return next(itertools.chain(valid, _examples(space)))


def _examples(space: Space) -> Iterator[Values]:
    """Each key's first value, and then combinations at random."""
    yield {each.name: each.examples[0] for each in space.parameters}
    draw = random.Random(0)
    for _ in range(_MOST_EXAMPLES):
        yield {each.name: draw.choice(each.examples) for each in space.parameters}


class Setup:
    """A search's checked inputs. Every process makes one; it refuses scores that would mislead."""

    def __init__(self, experiment: Experiment) -> None:
        config, world = experiment.config, experiment.config.world
        self.space = space = space_of(config)
        reader = Reader(config.stack)
        self.options = reader.read(SearchOptions, SECTION)
        reader.report(config.notices, config.strict)
        self._values = _example_values(config, space)
        stack = space.stack_with(self._values)
        example = SharingConfig(stack, config.registry, config.notices, world, config.strict)
        run = example.outline.run
        world.require_same("config", f"{space.described}\n{example.outline.text}")
        if not run.train_epoches:
            where = run.where("train_epoches")
            raise InputError(f"{where}train_epoches = 0 leaves a trial nothing to train")
        on_leader(world, lambda: require_outputs(replace(experiment, config=example)))
        self.worlds = side_by_side(world, self.options.parallel, example.outline.device)
        """A world for each of this process's trials that run at once."""
        start = replace(experiment, config=replace(example, world=self.worlds[0]))
        self.start = start.holding(on_leader(world, start.named_weights))
        """The experiment with the weights that trials start from, if there are any."""
        self.trial_notices = copy.copy(world.of_own_devices(config.notices))
        self.trial_notices.quiet = True
        variants = list(self._variants())
        self.example = self._sized(self.start.config)
        """A config that the search could choose."""
        settings, data = self.example.settings, self._data(self.example)
        _require_metric(settings, data)
        self._yardstick = _yardstick(settings, data)
        for parameter, variant in variants:
            self._require_comparable(parameter, variant, data)
        sets = {"training": require_training_data(data), "validation": _validation(data)}
        prints = {name: each.fingerprint() for name, each in sets.items()}
        world.require_same("data", json.dumps(prints))
        metric = metric_for(settings.run.metric, sets["validation"])
        self.fresh_study = Study([], space.described, settings.text, prints, metric)
        self.validation_samples = len(sets["validation"])

    def load(self, config: SharingConfig, schema: Schema | None) -> Data:
        """A trial's data, provided that its score can be compared with the others."""
        data = config.load(schema)
        if changed := self._changed(_yardstick(config.settings, data)):
            names = " or ".join(each.name for each in self.space.parameters)
            raise Incomparable(f"searching {names} {changed}")
        return data

    def _sized(self, config: Config) -> SharingConfig:
        sized = sized_for_training(replace(self.start, config=config)).config
        assert isinstance(sized, SharingConfig)
        return sized

    def _data(self, config: SharingConfig) -> Data:
        if (weights := self.start.weights) and config.settings.run.fine_tune:
            return config.load(weights.schema_to_fine_tune(config.settings.net))
        return config.load(weights.schema if weights else None)

    def _variants(self) -> Iterator[tuple[Parameter, Config]]:
        """The example with each other value in turn. Refuses values and keys that are mistakes."""
        example, mistakes = self.start.config, []
        for parameter in self.space.parameters:
            if why := self._why_idle(parameter):
                mistakes.append(parameter.mistake(why))
            for value in parameter.examples:
                if value == self._values[parameter.name]:
                    continue
                variant = _silent(example, self.space, {**self._values, parameter.name: value})
                if refusal := _mistakes(variant):
                    # Otherwise it may fit other values, and the trials will tell.
                    mistakes += [] if self._could_be_read(parameter, value) else [refusal]
                elif variant.outline.text == example.outline.text:
                    mistakes.append(
                        parameter.mistake("nothing reads this key; fix it or remove it")
                    )
                else:
                    yield parameter, variant
        if mistakes:
            raise InputError("\n".join(dict.fromkeys(mistakes)))

    def _why_idle(self, parameter: Parameter) -> str:
        """Why the key has no effect; empty if it has one beside some of the other values."""
        example, why = self.start.config, ""
        others = (_silent(example, self.space, values) for values in _examples(self.space))
        for config in itertools.chain([example], (each for each in others if not _mistakes(each))):
            if parameter.entry.section in config.outline.net.links.pruned:
                why = "this layer is not in the net; fix its name, or remove it"
            elif parameter.name in config.outline.idle:
                why = "it has no effect with the chosen type, solver or other keys; change those"
            else:
                return ""
        return why

    def _could_be_read(self, parameter: Parameter, value: str) -> bool:
        entry, declarations = parameter.entry, self.space.declarations(parameter.entry)
        for declaration in declarations:
            with suppress(ValueError):
                declaration.parse(parameter.whole_value(value), entry.origin, entry.key)
                return True
        return not declarations or "${" in value

    def _require_comparable(self, parameter: Parameter, variant: Config, data: Data) -> None:
        """Data is read again only for the keys that choose it. Each trial is checked too."""
        ours, theirs = self.example.outline, variant.outline
        if (ours.data.identity(), ours.run.seed) != (theirs.data.identity(), theirs.run.seed):
            data = self._data(variant := self._sized(variant))
        else:
            variant = replace(variant, given_survey=self.example.survey)
        try:
            settings = variant.settings
        except InputError:  # with the data's sizes it gives no net, which its trials will record
            return
        if changed := self._changed(_yardstick(settings, data)):
            raise InputError(parameter.mistake(f"this {changed}"))

    def _changed(self, yardstick: dict[str, object]) -> str:
        for what, remedy in _REMEDIES.items():
            if yardstick[what] != self._yardstick[what]:
                return f"changes {what}, so the trials' scores could not be compared; {remedy}"
        return ""


_METRIC, _SAMPLES, _LOSS = "the metric", "the validation data", "what the loss measures"
_REMEDIES = {
    _METRIC: "give it one value",
    _SAMPLES: "give it one value, or name a validation_data_file that all trials read alike",
    _LOSS: "give it one value, or judge by another metric, such as accuracy or rmse",
}


def _yardstick(settings: Settings, data: Data) -> dict[str, object]:
    """What must be equal for two scores to be compared. The inputs may be prepared differently."""
    held = _validation(data)
    truth = replace(held, inputs={"": np.zeros(len(held), np.uint8)}).fingerprint()
    names = None if held.names is None else list(held.names)
    targets, outputs = data.schema.outputs.values(), settings.net.outputs.values()
    costs = [(each.cost.identity(), each.weight) for each in outputs]
    metric = metric_for(settings.run.metric, held)
    return {
        _METRIC: metric,
        _SAMPLES: (held.name, names, truth, [each.classes for each in targets]),
        _LOSS: (costs, [each.scaling for each in targets]) if metric == "loss" else None,
    }


def _require_metric(settings: Settings, data: Data) -> None:
    held, metric, where = _validation(data), settings.run.metric, settings.run.where("metric")
    require_metric(metric, where, settings.net, held)
    require_contrast(metric, where, settings.net, "validation", held)


def _validation(data: Data) -> Dataset:
    require_training_data(data)
    if data.validation is None:
        raise InputError(
            "--search judges trials on validation data, never on test data, and there is none; "
            "set validation_split, such as -s validation_split=0.2, or validation_data_file"
        )
    return data.validation


def _silent(config: Config, space: Space, values: Values) -> Config:
    notices = Notices(lambda _: None)
    return replace(config, stack=space.stack_with(values), notices=notices)


def _mistakes(config: Config) -> str:
    try:
        _ = config.outline
    except InputError as error:
        return str(error)
    return ""
