"""What each kind of model predicts: as rows for `--predict`, and as arrays for `Brain.predict`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from will.base.arrays import Array
from will.builder.ports import head_names
from will.costs.pixels import PixelCost
from will.data.dataset import Dataset
from will.data.given import are_texts, is_path
from will.data.media.kinds import NAMED_AS_MEDIA
from will.data.schema import Schema
from will.experiment.predictor import Predictor
from will.reports.forecasts import Forecasts
from will.reports.masks import MaskFolder, Shares
from will.reports.predictions import Predictions, Rows, with_presumed_classes
from will.runtime.segmentation import mask_of, predicted_masks


@dataclass(frozen=True)
class Task:
    """Predicts classes, tags or amounts. The subclasses predict the other kinds."""

    predictor: Predictor

    def rows(self, dataset: Dataset, among_others: bool, folder: MaskFolder | None) -> Rows:
        """The rows for one chunk of a file, which may be `among_others`."""
        model, options = self.predictor.model, self.predictor.config.settings.data
        schema = self.predictor.schema or with_presumed_classes(dataset.schema, model.net)
        return Predictions(model, schema, dataset, among_others, options)

    def predict(self, x: Any) -> Any:
        outputs = self._outputs(x)
        for name, values in outputs.items():
            if self.predictor.model.net.layers[name].shape.is_flat:
                outputs[name] = values[:, :, 0, 0]
        if len(outputs) == 1:
            return outputs.popitem()[1]
        schema = self.predictor.schema or Schema()
        amounts = [not (each.classes or each.tags) for each in schema.outputs.values()]
        if amounts[1:] and all(amounts) and list(schema.outputs) == head_names(len(amounts)):
            joined = np.dstack(list(outputs.values()))  # as if no row had lacked one of them
            return joined.reshape(len(joined), -1)
        return {schema.title_of(name): values for name, values in outputs.items()}

    def _outputs(self, x: Any) -> dict[str, Array]:
        """A sample in memory that the config leaves out gets NaN, so the rest keep their places."""
        predictor = self.predictor
        if paths := self._data_files(x):
            chunks = [predictor.outputs(each) for each in predictor.chunks(paths)]
            return {name: np.concatenate([each[name] for each in chunks]) for name in chunks[0]}
        dataset = predictor.inputs(x)
        outputs, table = predictor.outputs(dataset), dataset.cells
        if table and (count := table.reading.found) > len(dataset):
            for name, values in outputs.items():
                outputs[name] = np.full((count, *values.shape[1:]), np.nan, values.dtype)
                outputs[name][table.rows] = values
        return outputs

    def _data_files(self, x: Any) -> list[Path]:
        """The files that `x` names, unless it holds the samples themselves, or the path of each."""
        if is_path(x):
            return [Path(x)]
        paths = x if isinstance(x, list | tuple) and x and all(map(is_path, x)) else []
        schema, config = self.predictor.schema, self.predictor.config
        if paths and are_texts(x, schema or Schema(), config.sources.context.ports):
            return []
        return [] if all(NAMED_AS_MEDIA.search(str(p)) for p in paths) else list(map(Path, paths))


class Forecasting(Task):
    def rows(self, dataset: Dataset, among_others: bool, folder: MaskFolder | None) -> Rows:
        return Forecasts(self.predictor.model, dataset, self.predictor.config.settings.data)

    def predict(self, x: Any) -> dict[str, Array]:
        table = self.rows(self.predictor.inputs(x), False, None).table()
        return {name: np.array(cells) for name, cells in table}


class Segmentation(Task):
    def rows(self, dataset: Dataset, among_others: bool, folder: MaskFolder | None) -> Rows:
        model = self.predictor.model
        mask = mask_of(model.net, self.predictor.schema or dataset.schema)
        assert mask is not None
        return Shares(model, mask, dataset, among_others, folder)

    def predict(self, x: Any) -> Array | list[Array]:
        """Masks in the values or colours of training: one array, unless their sizes differ."""
        predictor, model = self.predictor, self.predictor.model
        mask, paths = mask_of(model.net, predictor.schema), self._data_files(x)
        assert mask is not None
        datasets = predictor.chunks(paths) if paths else [predictor.inputs(x)]
        masks = [mask.decode(ids) for each in datasets for ids in predicted_masks(model, each)]
        masks = [ids[0] for ids in masks] if model.net.output.shape.height == 1 else masks
        return np.stack(masks) if len({each.shape for each in masks}) == 1 else masks


def task_of(predictor: Predictor) -> Task:
    if predictor.schema and predictor.schema.series:
        return Forecasting(predictor)
    gives_masks = isinstance(predictor.model.net.cost, PixelCost)
    return Segmentation(predictor) if gives_masks else Task(predictor)
