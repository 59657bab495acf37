from dataclasses import asdict

from will.builder.settings import load_plugins
from will.cli.request import Answer, Request
from will.config import dialect
from will.config.option import suggestion
from will.errors import InputError
from will.experiment.experiment import Experiment
from will.reports.options import as_text, search, topics


def run(experiment: Experiment, request: Request) -> Answer:
    config = experiment.config
    load_plugins(config.stack, config.registry)
    everything = topics(config.registry)
    word = (request.options or "").strip()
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
