from will.cli import predict
from will.cli.outputs import require_apart
from will.cli.request import Answer, Request
from will.experiment.embedding import embedder
from will.experiment.experiment import Experiment

require_files = predict.require_files


def run(experiment: Experiment, request: Request) -> Answer:
    task = embedder(experiment)
    if request.output and task.weights_file:
        require_apart(request.output, [task.weights_file])
    return predict.answer(task, request, {})
