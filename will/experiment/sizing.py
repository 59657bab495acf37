"""Decides `auto` sizes for training: by the weights that are continued, or else by the data."""

from contextlib import suppress
from dataclasses import replace

from will.checkpoints.weights import Weights
from will.data.given import NOTHING, Handed
from will.data.sources import Survey
from will.errors import InputError
from will.experiment.config import Config
from will.experiment.experiment import Experiment
from will.experiment.lookup import run_to_resume
from will.training.leader import on_leader
from will.training.runs import LAST, REFIT, Run


def sized_for_training(
    experiment: Experiment, resuming: bool = False, handed: Handed = NOTHING
) -> Experiment:
    experiment = experiment if resuming else _before_refit(experiment)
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
            sized = replace(config, given_survey=_survey(config, weights, handed))
    if experiment.loaded and sized.settings.text == experiment.config.settings.text:
        return experiment
    return replace(experiment, config=sized, loaded=None)


def _before_refit(experiment: Experiment) -> Experiment:
    """A refit has learnt the validation samples, so further training goes back before it."""
    config, weights = experiment.config, experiment.weights
    if weights is None or (config.outline.run.fine_tune and not weights.fine_tuned):
        return experiment
    folder = experiment.own_run or (weights.path.parent if weights.path.name == REFIT else None)

    def read() -> Weights | None:
        if not (folder and (folder / REFIT).is_file() and (folder / LAST).is_file()):
            return None
        return config.read_weights(Run.read(folder).before_refit)

    if config.outline.data.validation_data_file or not (old := on_leader(config.world, read)):
        return experiment
    config.notices.notice(f"starting from {old.path}, which has not learnt the validation samples")
    old = replace(weights, tensors=old.tensors, config=old.config, schema=old.schema)
    return replace(experiment, config=config.like(old.config), weights=old, loaded=None)


def _survey(config: Config, weights: Weights | None, handed: Handed) -> Survey:
    if weights and weights.schema:
        with suppress(InputError):  # a table with other columns gets a new first layer
            return config.survey_data(replace(weights.schema, outputs={}), handed)
    return config.survey_data(None, handed)
