from will.brain import Brain
from will.cli.request import Answer, Request
from will.errors import InputError
from will.evaluation import evaluate
from will.reports.scores import detailed


def run(brain: Brain, request: Request) -> Answer:
    if not brain.stack.entries:
        from will.cli import self_test

        return self_test.run(brain, request)
    path = brain.restore()
    data = brain.sources.load(brain.encoding, training=False)
    if data.test is None:
        raise InputError("there is no test data; set test_data_file, or use_mnist = 1")
    score = evaluate(brain.model, data.test)
    facts = {
        "parameters": brain.settings.net.parameter_count,
        "device": brain.backend.device,
        "checkpoint": str(path),
    }
    return Answer(detailed("test", score), facts | score.to_json())
