from will.cli.request import Answer, Request
from will.experiment.experiment import Experiment
from will.reports.folding import Folding
from will.reports.summary import summarise, summary_text
from will.runtime.memory_estimate import plan_of, shortage


def run(experiment: Experiment, request: Request) -> Answer:
    config = experiment.config
    backend = config.backend
    items = Folding(config.settings.net, request.expand).items()
    plan = plan_of(config.settings.net, backend, config.settings.run.batch, training=True)
    if problem := shortage(plan):
        config.notices.warn(problem)
    facts = summarise(plan) | {"device": backend.device, "fits": not problem}
    return Answer(summary_text(facts, items, backend.describe()), facts)
