from will.brain import Brain
from will.catalogue import Vocabularies
from will.cli.request import Answer, Request
from will.config.render import render


def run(brain: Brain, request: Request) -> Answer:
    text = render(brain.stack, Vocabularies(brain.registry), origins=True)
    return Answer(text.rstrip(), {"config": text})
