from collections.abc import Callable, Collection

from will.base.files import write_atomically
from will.cli.outputs import by_suffix, require_output
from will.cli.request import Answer, Request
from will.experiment.experiment import Experiment
from will.net import Net
from will.reports import graph

_PAINTERS: dict[str, Callable[[Net, Collection[str]], bytes]] = {
    ".dot": lambda net, expand: graph.dot(net, expand).encode(errors="replace"),
    ".svg": lambda net, expand: graph.svg(net, expand).encode(),
    ".png": graph.png,
}


def require_files(experiment: Experiment, request: Request) -> None:
    assert request.graph is not None
    by_suffix(request.graph, "--graph", _PAINTERS)
    require_output(request.graph, experiment, request)


def run(experiment: Experiment, request: Request) -> Answer:
    config = experiment.config
    path = request.graph
    assert path is not None
    paint = by_suffix(path, "--graph", _PAINTERS)
    net = config.settings.net
    if paint is graph.png and not "".join(net.links.readers).isascii():
        config.notices.notice(f"{path}: its font has only ASCII letters; .svg shows all names")
    write_atomically(path, paint(net, request.expand))
    return Answer(f"saved {path}", {"graph": str(path)})
