from will.brain import Brain
from will.cli.request import Answer, Request
from will.plan.program import Plan
from will.reports.summary import summarise, summary_text


def run(brain: Brain, request: Request) -> Answer:
    net, backend = brain.settings.net, brain.backend
    facts = summarise(Plan(net, [net.loss], True, brain.settings.run.batch, backend))
    return Answer(summary_text(facts, backend.describe()), facts | {"device": backend.device})
