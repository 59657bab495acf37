from dataclasses import replace

from will.cli import predict
from will.cli.request import Answer, Request
from will.experiment.embedding import embedder
from will.experiment.experiment import Experiment


def require_files(experiment: Experiment, request: Request) -> None:
    predict.require_files(experiment, replace(request, predict=request.embed))


def run(experiment: Experiment, request: Request) -> Answer:
    return predict.answer(embedder(experiment), request.embed, request, {})
