from collections.abc import Callable, Collection

from will.base.files import require_writable, write_atomically
from will.cli.outputs import by_suffix
from will.cli.request import Answer, Request
from will.experiment.experiment import Experiment
from will.net import Net
from will.reports import graph

_PAINTERS: dict[str, Callable[[Net, Collection[str]], bytes]] = {
    ".dot": lambda net, expand: graph.dot(net, expand).encode(errors="replace"),
    ".svg": lambda net, expand: graph.svg(net, expand).encode(),
    ".png": graph.png,
}


def run(experiment: Experiment, request: Request) -> Answer:
    config = experiment.config
    path = request.graph
    assert path is not None
    paint = by_suffix(path, "--graph", _PAINTERS)
    net = config.settings.net
    if paint is graph.png and not "".join(net.links.readers).isascii():
        config.notices.notice(f"{path}: its font has only ASCII letters; .svg shows all names")
    require_writable(path)
    write_atomically(path, paint(net, request.expand))
    return Answer(f"saved {path}", {"graph": str(path)})
