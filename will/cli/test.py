from pathlib import Path
from typing import Any

from will.brain import Brain
from will.cli.request import Answer, Request
from will.config.ini import COMMON
from will.reports.scores import detailed
from will.runtime.evaluation import Score, evaluate
from will.training.events import figures


def run(brain: Brain, request: Request) -> Answer:
    if not brain.stack.files and not brain.model_file and not _sets_layers(brain):
        from will.cli import self_test

        return self_test.run(brain, request)
    path = brain.restore()
    data = brain.test_data()
    sets = {"test": data.test, "extra_test": data.extra_test}
    scores = {name: evaluate(brain.model, each) for name, each in sets.items() if each}
    text = "\n\n".join(detailed(name.replace("_", " "), score) for name, score in scores.items())
    return Answer(text, facts_of(brain, scores, path))


def _sets_layers(brain: Brain) -> bool:
    """`will --test -s use_cuda=0` still tests the kernels."""
    return any(entry.section != COMMON for entry in brain.stack.entries)


def facts_of(brain: Brain, scores: dict[str, Score], checkpoint: Path | None) -> dict[str, Any]:
    facts = {
        "parameters": brain.settings.net.parameter_count,
        "device": brain.backend.device,
        "checkpoint": checkpoint,
    }
    for name, score in scores.items():
        facts |= score.to_json() if name == "test" else figures(name, score)
        facts[f"{name}_samples"] = score.samples
    return facts
