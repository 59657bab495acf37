from pathlib import Path
from typing import Any

from will.cli.request import Answer, Request
from will.config.ini import COMMON
from will.config.stack import Stack
from will.experiment.config import Config
from will.experiment.experiment import Experiment
from will.reports.scores import detailed
from will.runtime.evaluation import evaluate
from will.runtime.score import Score
from will.training.events import prefix_of


def run(experiment: Experiment, request: Request) -> Answer:
    if not _has_a_net(experiment.config.stack):
        from will.cli import self_test

        return self_test.run(experiment, request)
    trained = experiment.restored
    data, model = trained.predictor.test_data(), trained.predictor.model
    sets = {"test": data.test, "extra_test": data.extra_test}
    scores = {name: evaluate(model, each) for name, each in sets.items() if each}
    text = "\n\n".join(detailed(name.replace("_", " "), score) for name, score in scores.items())
    return Answer(text, facts_of(trained.predictor.config, scores, trained.weights_file))


def _has_a_net(stack: Stack) -> bool:
    """`will --test -s use_cuda=0` still tests the kernels."""
    return bool(stack.files or stack.model or any(e.section != COMMON for e in stack.entries))


def facts_of(config: Config, scores: dict[str, Score], checkpoint: Path | None) -> dict[str, Any]:
    facts = {
        "parameters": config.settings.net.parameter_count,
        "device": config.backend.device,
        "checkpoint": checkpoint,
    }
    for name, score in scores.items():
        facts |= score.to_json() if name == "test" else score.summary(prefix_of(name))
        facts[f"{name}_samples"] = score.samples
    return facts
