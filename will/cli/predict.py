import os

import numpy as np

from will.base.files import write_atomically
from will.cli.outputs import require_apart, require_output
from will.cli.request import Answer, Request
from will.errors import InputError
from will.experiment.experiment import Experiment
from will.reports.predictions import Predictions, with_presumed_classes


def require_files(experiment: Experiment, request: Request) -> None:
    for path in request.predict:
        if not os.path.exists(path):  # noqa: PTH110 - it never raises
            raise InputError(f"{path}: it does not exist; name an image, a folder or a data file")
    if request.output:
        require_output(request.output, experiment, request)


def run(experiment: Experiment, request: Request) -> Answer:
    trained, output = experiment.restored, request.output
    config, predictor, checkpoint = trained.config, trained.predictor, trained.weights_file
    if output:
        require_apart(output, [checkpoint])
    first = config.sources.for_prediction(request.predict[0], predictor.preprocessing)
    others = (
        config.sources.for_prediction(path, first.preprocessing) for path in request.predict[1:]
    )
    datasets = [first, *others]
    preprocessing = predictor.preprocessing or with_presumed_classes(
        first.preprocessing, config.settings.net
    )
    predictions = Predictions(predictor.model, preprocessing, datasets)
    if failed := int(np.isnan(predictions.outputs).any(axis=1).sum()):
        config.notices.warn(f"the net gave NaN for {failed:,} of the samples")
    facts = {"checkpoint": str(checkpoint), "device": config.backend.device}
    if request.as_json:
        facts |= predictions.to_json()
    if output is None:
        return Answer("" if request.as_json else "\n".join(predictions.csv_lines()), facts)
    write_atomically(output, "\n".join([*predictions.csv_lines(), ""]).encode())
    return Answer(f"saved {output}", facts | {"output": str(output)})
