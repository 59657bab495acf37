"""Decides `auto` sizes for training: by the weights that are continued, or else by the data."""

from contextlib import suppress
from dataclasses import replace

from will.checkpoints.weights import Weights
from will.data.given import Given
from will.data.sizes import Survey
from will.errors import InputError
from will.experiment.config import Config
from will.experiment.experiment import Experiment
from will.experiment.lookup import run_to_resume
from will.training.leader import on_leader


def sized_for_training(
    experiment: Experiment, resuming: bool = False, given: Given | None = None
) -> Experiment:
    """`given` takes the place of the config's training data."""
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
            sized = replace(config, given_survey=_survey(config, weights, given))
    if experiment.loaded and sized.settings.text == experiment.config.settings.text:
        return experiment
    return replace(experiment, config=sized, loaded=None)


def _survey(config: Config, weights: Weights | None, given: Given | None) -> Survey:
    if weights and weights.preprocessing:
        with suppress(InputError):  # a table with other columns gets a new first layer
            return config.survey_data(weights.preprocessing.for_new_targets(), given)
    return config.survey_data(None, given)
