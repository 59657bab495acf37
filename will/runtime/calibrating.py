"""Scores quantiles and forecasts, and on validation data also chooses their calibration."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from will.base.arrays import Array
from will.data.calibration import Calibration, coverage
from will.data.dataset import Dataset
from will.data.series.forecasts import Forecaster
from will.runtime.score import Backtest, Errors, Mistake, Score
from will.runtime.tallies import Regression, Tally


def _cross_fitted(
    dataset: Dataset,
    choose: Callable[[Array], Calibration],
    apply: Callable[[Calibration, Array], Array],
) -> tuple[Array, Calibration | None]:
    """The calibrated values as (parts, samples, targets), and what all of the samples choose.

    Both callables take the numbers of some samples. Only validation data chooses.
    """
    every, parts = np.arange(len(dataset)), dataset.parts
    if parts is None:
        return apply(dataset.schema.output.calibration, every), None
    owns = [every[parts == part] for part in np.unique(parts)]
    found = [apply(choose(every[parts != parts[own[0]]]), own) for own in owns]
    return np.concatenate(found, axis=1)[:, np.argsort(np.hstack(owns))], choose(every)


class Intervals(Regression):
    def __init__(self, dataset: Dataset) -> None:
        super().__init__(dataset)
        self._outputs: list[Array] = []

    def add(self, samples: slice, outputs: Array) -> Array:
        self._outputs.append(outputs)
        return super().add(samples, outputs)

    def score(self, loss: float, again: Iterable[Array] | None) -> Score:
        dataset, target = self._dataset, self._dataset.schema.output
        parts = np.array(target.parts_of(np.concatenate(self._outputs)), float)
        mean, std = target.scaling.per_channel(flat=True) if target.scaling else (0, 1)
        truth, levels = (dataset.true_values()[..., 0, 0] - mean) / std, target.quantiles
        values, chosen = _cross_fitted(
            dataset,
            lambda rows: Calibration().fitted(levels, list(parts[:, rows]), truth[rows]),
            lambda own, rows: np.array(own.applied(levels, list(parts), dataset.input_at))[:, rows],
        )
        inside = coverage(list(values), truth)
        return replace(super().score(loss, again), quantiles=levels, coverage=inside, chosen=chosen)


class Forecasts(Tally):
    """Its worst cases are whole series, which the report draws from `Score.backtest`."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset, self._outputs = dataset, list[Array]()

    def add(self, samples: slice, outputs: Array) -> Array:
        self._outputs.append(outputs)
        return np.zeros(len(outputs), bool)

    def mistake(self, at: int, loss: float, output: Array) -> Mistake:
        raise AssertionError("no window counts as wrong")

    def score(self, loss: float, again: Iterable[Array] | None) -> Score:
        dataset, target = self._dataset, self._dataset.schema.output
        assert dataset.cuts
        forecaster = Forecaster(dataset.cuts, dataset.schema, np.concatenate(self._outputs))
        values, chosen = _cross_fitted(dataset, forecaster.calibrated_on, forecaster.forecasts)
        truth, rivals = forecaster.truth, forecaster.rivals()
        errors, known = (values[0] - truth)[~np.isnan(truth)], truth[~np.isnan(truth)]
        squared = float(np.mean(errors**2))
        r2 = 1 - squared / known.var() if known.var() else np.nan
        return Score(
            len(dataset),
            loss,
            errors={target.title: Errors(float(np.abs(errors).mean()), squared**0.5, float(r2))},
            quantiles=target.quantiles,
            coverage=coverage(list(values), truth),
            chosen=chosen,
            mase=forecaster.mase(values[0]),
            rivals={name: forecaster.mase(each) for name, each in rivals.items()},
            backtest=Backtest(values, forecaster.scaled_errors(values[0])),
        )
