"""Fits a series to its training table. What depends on values never sees the backtest's."""

from dataclasses import replace

import numpy as np

from will.base.arrays import Array
from will.data.context import Context
from will.data.dates import DAY
from will.data.features.series import Series
from will.data.features.steps import MONTH, NUMBER, WEEK, YEAR, Step
from will.data.series.panel import Panel
from will.data.series.records import Records
from will.errors import InputError

_BACKTEST_SHARE, _MOST_HORIZONS, _FEWEST_HORIZONS, _ENOUGH_WINDOWS = 0.3, 8, 2, 100
_LONGEST_LOOKBACK, _LONGEST_SEASON, _SERIES_JUDGED = 768, 400, 200


def first_panel(records: Records, series: Series, context: Context) -> Panel:
    """Fits the step, season and lookback of a `series` that has only its columns so far."""
    gaps = np.diff(records.times)[~records.begins[1:]]
    if not len(gaps):
        raise InputError(
            f"{records.table.name}: no series has two rows; check time_column and series_column"
        )
    assert context.options.horizon
    step = Step.of(records.times, gaps, series.step.unit != NUMBER)
    series = replace(series, step=step, horizon=context.options.horizon)
    panel = Panel.of(records, series, context.notices)
    limits = backtest_starts(panel)
    season = context.options.season or (step.season if step.season > 1 else _season(panel, limits))
    usual = int(np.median(panel.stops - panel.starts))
    lookback = min(max(4 * series.horizon, 8 * season, 32), _LONGEST_LOOKBACK, usual // 2)
    cells = panel.cells[panel.before(limits)].T
    series = replace(
        series,
        season=season,
        lookback=max(lookback, min(season, usual, _LONGEST_LOOKBACK), 1),
        cycles=_cycles(step, float(np.ptp(records.times))),
        covariates=tuple(
            each.fitted(own) for each, own in zip(series.covariates, cells, strict=True)
        ),
    )
    return panel.with_series(series)


def learnt_before(panel: Panel, limits: Array) -> Panel:
    """The panel, with its effects and sign fitted on the values before each series' limit."""
    never_negative = not (panel.y[panel.before(limits)] < 0).any()
    effects = panel.effects_before(limits)
    return panel.with_series(replace(panel.series, effects=effects, never_negative=never_negative))


def backtest_starts(panel: Panel) -> Array:
    """Where each series' backtest starts: a few horizons from its end, or a third if short."""
    horizon, lengths = panel.series.horizon, panel.stops - panel.starts
    most = np.clip(-(-_ENOUGH_WINDOWS // len(panel)), _FEWEST_HORIZONS, _MOST_HORIZONS)
    whole = np.minimum((_BACKTEST_SHARE * lengths // horizon).astype(int), most) * horizon
    return panel.stops - np.where(whole, whole, np.minimum(horizon, lengths // 3))


def _cycles(step: Step, span: float) -> tuple[str, ...]:
    """The calendar cycles that are longer than a step, and that the data goes through twice."""
    if step.unit == NUMBER:
        return ()
    size = step.size * (YEAR / 12 if step.unit == MONTH else 1)
    lengths = {"day": DAY, "week": WEEK, "year": YEAR}
    return tuple(name for name, length in lengths.items() if 1.5 * size < length <= span / 2)


def _season(panel: Panel, limits: Array) -> int:
    """The lag at which the series' changes clearly recur, or 1."""
    sums, counts = np.zeros((2, _LONGEST_SEASON + 1))
    for start, limit in list(zip(panel.starts, limits, strict=True))[:_SERIES_JUDGED]:
        values = panel.y[max(start, limit - 20 * _LONGEST_SEASON) : limit]
        if len(known := np.flatnonzero(~np.isnan(values))) >= 8:
            trend = np.polynomial.Polynomial.fit(known, values[known], 2)(np.arange(len(values)))
            rest, lags = np.nan_to_num(values - trend), min(len(values) // 3, len(sums))
            alike = np.fft.irfft(np.abs(np.fft.rfft(rest, 2 * len(rest))) ** 2)[:lags]
            if alike[0] > 0:
                sums[:lags], counts[:lags] = sums[:lags] + alike / alike[0], counts[:lags] + 1
    alike = sums / np.maximum(counts.max(), 1)
    rise = np.minimum(alike - np.minimum.accumulate(alike), 2 * alike)
    peaks = 2 + np.flatnonzero((alike[2:-1] > alike[1:-2]) & (alike[2:-1] >= alike[3:]))
    if not len(peaks) or rise[peaks].max() < 0.5:
        return 1
    return int(peaks[np.argmax(alike[peaks] >= 0.9 * alike[peaks].max())])
