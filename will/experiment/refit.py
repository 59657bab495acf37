"""`refit = 1`: once the head has been scored, it also learns from the held-out samples."""

import math
from dataclasses import replace

import numpy as np

from will.base.arrays import Array
from will.data.dataset import Dataset
from will.data.feed import Feed
from will.errors import Diverged
from will.experiment.config import Config
from will.experiment.head import Head, head_to_train
from will.experiment.open_run import OpenRun
from will.parallel.replica_group import make_learner
from will.runtime.optimiser import Optimiser
from will.solvers.schedules import SchedulePosition
from will.training.divergence import REMEDIES, first_not_finite


def head_to_refit(config: Config, run: OpenRun) -> Head | None:
    """A validation file is never trained on. Training a whole net twice would take too long."""
    settings, head, start = config.settings, run.head, run.start
    was_split = settings.data.held_out_fraction and not settings.data.validation_data_file
    if not (settings.run.refit and was_split and start.data.validation) or settings.data.folds > 1:
        return None
    if run.stages[1:]:  # the first stage's head, on the features that its front gives by now
        start.model.forget_plans()
        head = head_to_train(config, start.model, start.data, run.stages[0])
    if head.data.validation and head.data.validation.holds_features:
        return head
    config.notices.notice("there is no refit, since that is only for a head on cached features")
    return None


def refit(config: Config, head: Head, epochs: int) -> str:
    """Goes through the schedule again, from the present weights, and says so in words.

    Every process calls it.
    """
    settings, options, model = config.settings, config.settings.run, head.model
    feed = Feed(_all_samples(config, head), head.preparer, options.seed)
    steps, before = math.ceil(len(feed.dataset) / options.batch), model.parameters.stored()
    with config.backend.running():
        optimiser = Optimiser(model, options.clip_norm)
        learner = make_learner(
            model, optimiser, options.seed, settings.device, config.world, config.notices
        )
        try:
            learner.begin(feed)
            for epoch in range(epochs):
                order = feed.begin_epoch(epochs + epoch + 1)
                for step in range(steps):
                    batch = order[step * options.batch :][: options.batch]
                    learner.step(batch, SchedulePosition(epoch * steps + step, steps, epochs))
            if config.world.anyone(first_not_finite(model.parameters.stored()) is not None):
                raise Diverged(f"the refit turned NaN or infinite; set refit = 0\n{REMEDIES}")
        except BaseException:
            model.parameters.load(before)
            raise
        finally:
            learner.close()
    return f"the validation scores are from before the refit on all {len(feed.dataset):,} samples"


def _all_samples(config: Config, head: Head) -> Dataset:
    train, validation = head.data.train, head.data.validation
    assert train is not None and validation is not None

    def joined(first: Array | None, second: Array | None) -> Array:
        return None if first is None or second is None else np.concatenate([first, second])

    labels, weights = joined(train.labels, validation.labels), train.class_weights
    if weights is not None and config.settings.data.class_weights == ("balanced",):
        sizes = np.bincount(labels, minlength=len(weights))
        weights = len(labels) / np.count_nonzero(sizes) / np.maximum(sizes, 1)
    x, targets = joined(train.x, validation.x), joined(train.targets, validation.targets)
    return replace(train, x=x, labels=labels, targets=targets, names=None, class_weights=weights)
