"""A tiny search, on the job of `support.runs`."""

from pathlib import Path

from support import require, will, will_json
from support.runs import job

FOLDER = Path("runs/net/search-001")
RATES = "learn_rate_base = search(1e-3 .. 1, log)"


def search_job(common=RATES, **others):
    require("optuna")
    return job(f"validation_split = 0.3; train_epoches = 2; {common}", **others)


def searching(*settings, trials=3):
    """The arguments that search the job."""
    words = (word for each in (f"search.trials={trials}", *settings) for word in ("-s", each))
    return ["-c", "net.ini", "--search", *words]


def searched(*settings, trials=3, flags=()):
    return will_json(*searching(*settings, trials=trials), *flags)


def refusal(*settings, flags=()):
    result = will(*searching(*settings), *flags)
    assert result.exit_code == 2, result.output
    return result.stderr


def outcomes(facts):
    """What a seed must repeat."""
    keys = ("number", "values", "state", "score", "curve")
    return [[trial[key] for key in keys] for trial in facts["trials"]]
