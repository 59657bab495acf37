from typing import Any

from will.cli.request import Answer, Request
from will.cli.test import facts_of
from will.data.dataset import Data
from will.data.schema import Schema
from will.experiment.experiment import Experiment
from will.experiment.fitting import Fitting
from will.experiment.predictor import require_test_data
from will.experiment.sizing import sized_for_training
from will.reports.scores import fold_statistics


def run(experiment: Experiment, request: Request) -> Answer:
    resuming = request.resume and not request.search
    experiment = sized_for_training(experiment, resuming)
    config = experiment.config

    def load_to_test(schema: Schema | None) -> Data:
        return require_test_data(config.sources.load(schema))

    tests_later = request.test and config.settings.run.train_epoches
    outcome = Fitting(experiment).run(load_to_test if tests_later else None, resuming)
    done, data = outcome.done, outcome.data
    facts: dict[str, Any] = facts_of(config, done.scores, done.checkpoint)
    facts |= {"epochs": done.history, "run_dir": done.run_dir}
    if data.train:
        facts["train_samples"] = len(data.train)
        facts["train_copies"] = data.copies
    if done.folds:
        statistics = fold_statistics(done.folds).items()
        facts["folds"] = [each.figures("validation") for each in done.folds]
        facts["fold_mean"] = {key: mean for key, (mean, _) in statistics}
        facts["fold_std"] = {key: std for key, (_, std) in statistics}
    if done.history:
        facts |= {key: done.history[-1][key] for key in ("best_epoch", "best_by")}
        facts |= {"stopped_early": done.stopped_early, "metric": done.metric}
        facts["result_epoch"] = done.epoch
    return Answer("\n".join(outcome.lines()), facts, experiment=outcome.experiment)
