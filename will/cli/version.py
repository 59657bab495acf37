from will.brain import Brain
from will.cli.request import Answer, Request
from will.version import __version__


def run(brain: Brain, request: Request) -> Answer:
    return Answer(f"will {__version__}", {"version": __version__})
