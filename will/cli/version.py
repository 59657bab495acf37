from will.cli.request import Answer, Request
from will.experiment.experiment import Experiment
from will.version import __version__


def run(experiment: Experiment, request: Request) -> Answer:
    return Answer(f"will {__version__}", {"version": __version__})
