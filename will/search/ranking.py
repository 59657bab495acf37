"""A study's trials in words, and for `--json`."""

import math
from collections import Counter
from contextlib import suppress
from typing import Any

from will.config.ini import excerpt, printable
from will.reports.metrics import METRIC_NAMES, figure
from will.search.study import STATES, Study, Trial


def metric_name(study: Study) -> str:
    return f"validation {METRIC_NAMES[study.metric]}"


def state_name(state: str) -> str:
    return state.replace("_", " ")


def tally(study: Study) -> str:
    counts = Counter(trial.state for trial in study.trials)
    parts = ", ".join(f"{counts[state]} {state_name(state)}" for state in STATES if counts[state])
    return f"{len(study.trials)} trial{'s' * (len(study.trials) != 1)}{': ' * bool(parts)}{parts}"


def ranking(study: Study) -> tuple[list[list[str]], str]:
    """A head and a row for each trial, best first, and how the columns align."""
    rows = [["trial", METRIC_NAMES[study.metric], *study.space, "epochs", "time", "state"]]
    for trial in study.ranked:
        values = (excerpt(trial.values[name]) for name in study.space)
        ending = [str(trial.epochs), f"{trial.seconds:.1f} s", state_name(trial.state)]
        rows.append([str(trial.number), figure(study.metric, trial.score), *values, *ending])
    return [list(map(printable, row)) for row in rows], ">" * (len(rows[0]) - 1) + "<"


def values_of(trial: Trial) -> str:
    return printable("  ".join(f"{name}={excerpt(text)}" for name, text in trial.values.items()))


def trial_json(trial: Trial) -> dict[str, Any]:
    return vars(trial) | {"values": {name: _typed(text) for name, text in trial.values.items()}}


def _typed(text: str) -> float | str:
    for kind in (int, float):
        with suppress(ValueError, OverflowError):
            if math.isfinite(number := kind(text)) and "_" not in text:
                return number
    return text
