from will.cli.request import Answer, Request
from will.data.account import account_of
from will.data.dataset import Data
from will.errors import InputError
from will.experiment.experiment import Experiment
from will.reports.folding import Folding
from will.reports.markup import printable
from will.reports.samples_read import samples_text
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
    text = summary_text(facts, items, backend.describe())
    if (data := _data(experiment)) and (dataset := data.train or data.test):
        account = account_of(data)
        text += printable("\n".join(["\n", *account.lines(), "", samples_text(dataset)]))
        facts["data"] = account.to_json()
    return Answer(text, facts)


def _data(experiment: Experiment) -> Data | None:
    """A net can be summarised without its data."""
    config, weights = experiment.config, experiment.weights
    options = config.settings.data
    if not (options.train_data_file or options.test_data_file or options.use_mnist):
        return None
    schema = weights.schema if weights else None
    if weights and config.settings.run.fine_tune:
        schema = weights.schema_to_fine_tune(config.settings.net)
    try:
        return config.sources.load(schema)
    except InputError as error:
        config.notices.notice(f"the data is not shown: {error}")
        return None
