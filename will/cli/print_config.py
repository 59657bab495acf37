from contextlib import suppress

from will.builder.builtins import Vocabularies
from will.builder.expansion import Expansion
from will.builder.settings import all_entries
from will.builder.topology import NO_LAYERS
from will.cli.request import Answer, Request
from will.config.render import merge, render
from will.errors import InputError
from will.experiment.experiment import Experiment


def run(experiment: Experiment, request: Request) -> Answer:
    """A config with mistakes is printed too, since seeing who set what is how they are found."""
    config = experiment.config
    mistakes = _mistakes(experiment)
    entries, vocabulary = all_entries(config.stack), Vocabularies(config.registry)
    with suppress(InputError):  # it is among the mistakes
        entries = Expansion(entries, config.registry, vocabulary).to_print(entries)
    merged = merge(entries, vocabulary)
    text = render(merged, origins=True)
    sections = {
        section: {entry.key: {"value": entry.value, "origin": str(entry.origin)} for entry in found}
        for section, found in merged.items()
    }
    facts = {"config": text, "sections": sections}
    if not mistakes:
        return Answer(text.rstrip(), facts)
    for line in mistakes:
        config.notices.write(f"error: {line}")
    return Answer(text.rstrip(), facts | {"error": "\n".join(mistakes)}, InputError.exit_status)


def _mistakes(experiment: Experiment) -> list[str]:
    """The config's errors. Having no layers is fine: such a file is stacked on a net."""
    config = experiment.config
    try:
        _ = config.outline
    except InputError as error:
        return [line for line in str(error).splitlines() if line != NO_LAYERS]
    return []
