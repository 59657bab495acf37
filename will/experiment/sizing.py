"""Decides `auto` sizes for training: by the weights that are continued, or else by the data."""

from contextlib import suppress
from dataclasses import replace

from will.checkpoints.weights import Weights
from will.data.samples import Samples
from will.data.sizes import Survey
from will.errors import InputError
from will.experiment.config import Config
from will.experiment.experiment import Experiment
from will.experiment.lookup import run_to_resume
from will.training.leader import on_leader


def sized_for_training(
    experiment: Experiment, resuming: bool = False, arrays: Samples | None = None
) -> Experiment:
    """`arrays` take the place of the config's training data."""
    config, own = experiment.config, experiment.own_run
    if not config.auto:
        return experiment
    if resuming and (chosen := on_leader(config.world, lambda: run_to_resume(config, own))):
        sized = config.like(chosen.run.config)
    else:
        experiment = experiment.holding(on_leader(config.world, experiment.named_weights))
        weights = experiment.weights
        if weights and weights.config and not config.outline.run.fine_tune:
            sized = config.like(weights.config)
        else:
            sized = replace(config, given_survey=_survey(config, weights, arrays))
    if experiment.loaded and sized.settings.text == experiment.config.settings.text:
        return experiment
    return replace(experiment, config=sized, loaded=None)


def _survey(config: Config, weights: Weights | None, arrays: Samples | None) -> Survey:
    if weights and weights.preprocessing:
        with suppress(InputError):  # a table with other columns gets a new first layer
            return config.survey_data(weights.preprocessing.for_new_targets(), arrays)
    return config.survey_data(None, arrays)
