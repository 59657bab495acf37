from will.brain import Brain
from will.cli.request import Answer, Request
from will.reports.summary import summarise, summary_text
from will.runtime.memory_estimate import plan_of, shortage


def run(brain: Brain, request: Request) -> Answer:
    backend = brain.backend
    plan = plan_of(brain.settings.net, backend, brain.settings.run.batch, training=True)
    if problem := shortage(plan):
        brain.notices.warn(problem)
    facts = summarise(plan) | {"device": backend.device, "fits": not problem}
    return Answer(summary_text(facts, backend.describe()), facts)
