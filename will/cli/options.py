import itertools
import re
import textwrap
from dataclasses import asdict
from pathlib import Path

from will.builder.settings import load_plugins
from will.cli.request import Answer, Request
from will.config import dialect
from will.config.option import suggestion
from will.config.stack import shipped_configs
from will.errors import InputError
from will.experiment.experiment import Experiment
from will.reports.options import as_text, search, topics


def run(experiment: Experiment, request: Request) -> Answer:
    config, word = experiment.config, (request.options or "").strip()
    if word.lower() == "configs":
        return _shipped()
    load_plugins(config.stack, config.registry)
    everything = topics(config.registry)
    found = search(everything, word) if word else everything
    if not found and dialect.is_harmless(word, ""):
        remedy = dialect.remedy(word) or "it can be left out"
        raise InputError(f"{word} {dialect.IGNORED}; {remedy}")
    if not found:
        names = [key.name for topic in everything for key in topic.keys]
        names += [member.name for topic in everything for member in topic.members]
        hint = suggestion(word, names) or "; --options alone lists them all"
        raise InputError(f"no option mentions {word}{hint}")
    return Answer(as_text(found), {"options": [asdict(topic) for topic in found]})


def _shipped() -> Answer:
    folder = shipped_configs()
    about = {file.name: _first_sentence(file) for file in sorted(folder.glob("*.ini"))}
    indent = " " * (max(map(len, about)) + 2)
    lines = [
        textwrap.fill(text, 80, initial_indent=name.ljust(len(indent)), subsequent_indent=indent)
        or name
        for name, text in about.items()
    ]
    lines += ["", f"-c finds them by name. They are in {folder}"]
    return Answer("\n".join(lines), {"configs": about})


def _first_sentence(file: Path) -> str:
    """The first sentence of the comment at the file's top, which ends at an indented example."""
    lines = file.read_text(encoding="utf-8").splitlines()
    comment = itertools.takewhile(re.compile(r"# \S").match, lines)
    return re.split(r"(?<=\.) ", " ".join(line[2:] for line in comment))[0]
