from dataclasses import replace
from typing import Any

from will.builder.open_values import SECTION, is_search
from will.cli.console import as_typed
from will.cli.request import Answer, Request
from will.config.difference import full_name
from will.config.stack import Stack, is_override
from will.errors import Interrupted, WillError
from will.experiment.experiment import Experiment
from will.experiment.predictor import require_test_data
from will.reports.metrics import figure
from will.reports.table import table
from will.search.coordinator import most_trials
from will.search.preparation import example_config
from will.search.ranking import metric_name, ranking, tally, trial_json
from will.search.sampler import import_optuna
from will.search.searching import Found, search
from will.training.runs import Runs

_MOST_ROWS = 30


def example(experiment: Experiment, request: Request) -> Experiment:
    """An experiment that the search could choose, so later actions can check their files first."""
    import_optuna()
    config = example_config(experiment.config)
    if request.test and config.world.leads:
        require_test_data(config.sources.load(training=False))
    return replace(experiment, config=config)


def run(experiment: Experiment, request: Request) -> Answer:
    found = search(experiment, request.resume)
    study, facts = found.study, _facts(found)
    if found.interrupted:
        raise Interrupted(
            f"interrupted, and saved in {found.folder.path} ({tally(study)}); "
            "to continue, repeat the command with --resume",
            facts,
        )
    if not (best := study.best):
        first = study.ranked[0]
        failure = WillError(
            f"no trial finished ({tally(study)})\ntrial {first.number}: {first.error}"
        )
        failure.facts = facts
        raise failure
    rows, align = ranking(study)
    lines = [table(rows[: _MOST_ROWS + 1], align)]
    lines += [f"and {len(rows) - _MOST_ROWS - 1} more"] if rows[_MOST_ROWS + 1 :] else []
    lines += [
        "",
        tally(study) + _remark(found),
        f"best: trial {best.number}, {metric_name(study)} "
        f"{figure(study.metric, study.expected_score)} without the luck of being chosen",
        *(f"saved {path}" for path in (found.folder.best_ini, found.checkpoint, found.folder.page)),
    ]
    later = experiment.with_stack(found.best_stack)
    if not (request.train or request.test or request.inputs or request.export):
        lines += _next_steps(experiment.config.stack, found)
    elif not request.train and later.config.world.leads:
        assert found.checkpoint is not None
        later = later.with_model(found.checkpoint)
    return Answer("\n".join(lines), facts, experiment=later)


def _facts(found: Found) -> dict[str, Any]:
    study, best, folder = found.study, found.study.best, found.folder
    return {
        "search_dir": folder.path,
        "page": folder.page,
        "metric": study.metric,
        "trials": [trial_json(trial) for trial in sorted(study.trials, key=lambda t: t.number)],
        "best_trial": best and best.number,
        "best_score": study.expected_score,
        "best_values": best and trial_json(best)["values"],
        "best_ini": best and folder.best_ini,
        "checkpoint": found.checkpoint,
    }


def _remark(found: Found) -> str:
    done, most = len(found.study.trials), most_trials(found.setup)
    if done >= found.setup.space.size:
        return "; that is every combination"
    if done < most:
        return "; the time is up, and --resume goes on"
    return f"; for more, add --resume -s search.trials={2 * done}"


def _next_steps(stack: Stack, found: Found) -> list[str]:
    """`-s` stands above best.ini, so the flags that were searches are left out."""
    plugins = [word for path in stack.plugins for word in ("--plugin", str(path))]
    words = ["-m", str(stack.model)] if stack.model else []
    for name in (*Runs(stack.files, None).names, str(found.folder.best_ini)):
        words += ["-c", name]
    for entry in filter(is_override, stack.entries):
        if entry.section != SECTION and not is_search(entry.value):
            words += ["-s", f"{full_name(entry.section, entry.key)}={entry.value}"]
    use = as_typed(["-m", str(found.checkpoint), *plugins])
    return [
        "",
        "to use the best model, add --test, --predict or --export to",
        f"  will {use}",
        "to train with its values, add --train to",
        f"  will {as_typed([*words, *plugins])}",
    ]
