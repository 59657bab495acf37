from typing import Any

from will.brain import Brain
from will.cli.request import Answer, Request
from will.cli.test import facts_of
from will.data.dataset import Data, Preprocessing
from will.experiment.fitting import Fitting
from will.experiment.workspace import require_test_data


def run(brain: Brain, request: Request) -> Answer:
    def load_to_test(preprocessing: Preprocessing | None) -> Data:
        return require_test_data(brain.sources.load(preprocessing))

    fitting = Fitting(brain)
    tests_later = request.test and brain.settings.run.train_epoches
    done = fitting.run(load_to_test if tests_later else None, request.resume)
    facts: dict[str, Any] = facts_of(brain, done.scores, done.checkpoint)
    facts |= {"epochs": done.history, "run_dir": done.run_dir}
    if brain.data and brain.data.train:
        facts["train_samples"] = len(brain.data.train)
    if done.history:
        facts |= {key: done.history[-1][key] for key in ("best_epoch", "best_by")}
        facts["stopped_early"] = done.stopped_early
    return Answer("\n".join(fitting.outcome(done)), facts)
