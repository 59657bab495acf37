"""A model's forecasts, with a row for each series and step."""

from typing import Any

import numpy as np

from will.base.shape import Shape
from will.data.calibration import level_names
from will.data.dataset import Dataset
from will.data.options import DataOptions
from will.data.series.forecasts import Forecaster
from will.data.series.times import written
from will.data.table import no_such_column, place_among
from will.reports.predictions import Cells, Rows, listed_cells
from will.runtime.model import Model


class Forecasts(Rows):
    def __init__(self, model: Model, dataset: Dataset, options: DataOptions) -> None:
        assert dataset.cuts
        cuts, panel, target = dataset.cuts, dataset.cuts.panel, dataset.schema.output
        series, owners = panel.series, cuts.owners.tolist()
        values = Forecaster(cuts, dataset.schema, model.predict(dataset)).forecasts(
            target.calibration
        )
        self.outputs, self.shape = values.reshape(len(values), -1).T, Shape.flat(len(values))
        if np.abs(self.outputs).max() < 1e7:  # further digits would only be noise
            self.outputs = self.outputs.astype(np.float32)
        times = panel.times(cuts.owners[:, None], cuts.ahead)
        self._columns: list[tuple[str, Cells]] = [
            (key, [panel.names[owner][at] for owner in owners for _ in range(series.horizon)])
            for at, key in enumerate(series.keys)
        ]
        like = [panel.last_cells[owner] for owner in owners]
        self._columns.append((series.time, list(written(times, like, series.step))))
        names = ["prediction", *level_names(target.quantiles)]
        self._columns += zip(names, self.outputs.T, strict=True)
        self._target, self._wanted, self._name = series.column, options.output_columns, panel.name

    def table(self) -> list[tuple[str, Cells]]:
        known = [*self._columns, (self._target, self.outputs[:, 0])]
        names, chosen = [name for name, _ in known], []
        for name, _, title in (each.partition(" as ") for each in self._wanted):
            if (at := place_among(names, name)) is None:
                raise no_such_column(self._name, names, name, "output_columns")
            chosen.append((title.strip() or names[at], known[at][1]))
        return chosen or self._columns

    def to_json(self) -> dict[str, Any]:
        names, columns = zip(*self.table(), strict=True)
        rows = zip(*map(listed_cells, columns), strict=True)
        return {"columns": names, "predictions": [dict(zip(names, r, strict=True)) for r in rows]}
