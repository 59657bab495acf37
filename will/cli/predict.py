import os
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from will.base.files import descriptor_of, drafting, require_writable
from will.cli.console import to_json
from will.cli.outputs import require_apart, require_kept, require_output
from will.cli.request import Answer, Request
from will.cli.spool import Spool
from will.costs.pixels import PixelCost
from will.data.read.streams import STDIN
from will.errors import InputError
from will.experiment.experiment import Experiment
from will.experiment.protection import require_harmless, require_unread
from will.experiment.tasks import Task, task_of
from will.reports.masks import MaskFolder
from will.reports.prediction_files import csv_texts, writer_for
from will.reports.predictions import Rows

_STDOUT = 1


def require_files(experiment: Experiment, request: Request) -> None:
    for path in request.inputs:
        if path != STDIN and not os.path.exists(path):  # noqa: PTH110 - it never raises
            raise InputError(f"{path}: it does not exist; name an image, a folder or a data file")
    require_kept(request.inputs, experiment, request)
    if folder := _folder_for_masks(experiment, request):
        require_writable(folder / "mask")
    elif request.output:
        writer_for(request.output)
        require_output(request.output, experiment, request)


def run(experiment: Experiment, request: Request) -> Answer:
    trained = experiment.restored
    if request.output:
        require_apart(request.output, [trained.weights_file])
    task, facts = task_of(trained.predictor), {"checkpoint": str(trained.weights_file)}
    if not (folder := _folder_for_masks(experiment, request)):
        return answer(task, request, facts)

    def protect(files: list[Path]) -> None:
        require_unread(files, request.predict, "-o")
        require_harmless(files, experiment, "-o")
        for file in files:
            require_writable(file)

    masks, facts = MaskFolder(folder, request.predict, protect), facts | {"output": str(folder)}
    shares = answer(task, replace(request, output=None), facts, masks)
    experiment.config.notices.notice(f"saved the masks in {folder}")
    return shares


def _folder_for_masks(experiment: Experiment, request: Request) -> Path | None:
    """The folder that -o names, if the net gives masks and the name is not a file's."""
    if not (path := request.output) or not (path.is_dir() or not (path.suffix or path.exists())):
        return None
    gives_masks = isinstance(experiment.config.outline.net.cost, PixelCost)
    return path if gives_masks and request.predict else None


def answer(
    task: Task, request: Request, facts: dict[str, Any], masks: MaskFolder | None = None
) -> Answer:
    """The results wait on disk until all are in, so a bad row leaves no part of them behind."""
    output, facts = request.output, facts | {"device": task.predictor.config.backend.device}
    chunks = _predictions(task, request.inputs, masks)
    if request.as_json:
        chunks = _noted_in(facts, chunks)
    if output:
        with drafting(output) as file:
            writer_for(output)(file, chunks)
        said = "" if descriptor_of(output) == _STDOUT else f"saved {output}"
        return Answer(said, facts | {"output": str(output)})
    if request.as_json:
        deque(chunks, maxlen=0)
        return Answer("", facts)
    csv = Spool()
    for text in csv_texts(chunks):
        csv.write(text)
    return Answer("", facts, long_text=csv)


def _predictions(task: Task, paths: Sequence[Path], masks: MaskFolder | None) -> Iterator[Rows]:
    failed = 0
    for dataset in task.predictor.chunks(paths):
        chunk = task.rows(dataset, len(paths) > 1, masks)
        failed += int(np.isnan(chunk.outputs).any(axis=1).sum())
        yield chunk
    if failed:
        task.predictor.config.notices.warn(f"the net gave NaN for {failed:,} of the samples")


def _noted_in(facts: dict[str, Any], chunks: Iterator[Rows]) -> Iterator[Rows]:
    """Passes the chunks on, and adds their JSON to the facts."""
    rows = Spool()
    for at, chunk in enumerate(chunks):
        own = chunk.to_json()
        rows.write((", " if at else "[") + to_json(own["predictions"])[1:-1])
        facts |= own | {"predictions": rows}
        yield chunk
    rows.write("]")
