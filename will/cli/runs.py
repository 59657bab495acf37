from pathlib import Path

from will.base.files import write_atomically
from will.builder.builtins import Vocabularies
from will.cli.request import Answer, Request
from will.errors import InputError, WillError
from will.experiment.experiment import Experiment
from will.reports.run_list import RunList, read_runs, run_folders
from will.reports.runs_page import runs_page

PAGE = "runs.html"


def run(experiment: Experiment, request: Request) -> Answer:
    config = experiment.config
    if request.runs:
        folder = Path(request.runs).expanduser()
    else:
        folder = config.runs.output_dir if config.stack.entries else Path("runs")
    if not (runs := read_runs(list(run_folders(folder)), config.notices)):
        what = "it holds no run with a checkpoint" if folder.is_dir() else "there is no such folder"
        raise InputError(
            f"{folder}: {what}; run --train first, or name a folder of runs: --runs DIR"
        )
    listed = RunList(folder, runs, Vocabularies(config.registry))
    facts = {"runs": listed.to_json()}
    try:
        write_atomically(page := folder / PAGE, runs_page(listed).encode())
    except WillError as error:
        config.notices.warn(f"{error}; there is no page")
        return Answer(listed.text(), facts | {"page": None})
    return Answer(f"{listed.text()}\nsaved {page}", facts | {"page": page})
