"""From a net's outputs to forecasts in the target's units: blended, calibrated and bounded."""

from functools import cached_property
from statistics import NormalDist

import numpy as np

from will.base.arrays import Array
from will.data.calibration import Calibration
from will.data.features.series import History
from will.data.schema import Schema
from will.data.series.cuts import Cuts

_SHARES = np.linspace(0, 1, 21)
_DOUBT = 4
"""The number of windows that moves the blend and margins halfway to what they show."""
_MOST_TRUST = 0.7  # series share their shocks, so however many there are, they show a few periods


class Forecaster:
    """Makes forecasts as (1 + quantiles, windows, steps). `rows` select some of the windows."""

    def __init__(self, cuts: Cuts, schema: Schema, outputs: Array) -> None:
        self._cuts, self._series, self._target = cuts, cuts.panel.series, schema.output
        self._levels, horizon = self._target.quantiles, self._series.horizon
        outputs = outputs.reshape(len(outputs), -1).astype(float)
        own, rest = np.split(outputs, [(1 + len(self._levels)) * horizon], axis=1)
        self._spreads, effect = cuts.scales()[1], cuts.effect()
        self._own = np.array(self._target.parts_of(own)) * self._spreads + cuts.baseline() + effect
        self._pretrained = None
        for history in (each for each in schema.features if isinstance(each, History)):
            _, means, stds = cuts.history(history.steps)
            values = _at_levels(rest.reshape(len(rest), history.levels, -1), (0.5, *self._levels))
            self._pretrained = self._continued(values * stds + means, self._own - effect) + effect

    def forecasts(self, calibration: Calibration, rows: Array | slice = slice(None)) -> Array:
        spreads = np.where(self._spreads[rows] > 0, self._spreads[rows], 1e-300)
        parts = self._blended(calibration.own_share, rows)
        moved = calibration.applied(self._levels, list((parts - parts[0]) / spreads))
        return self._bounded(np.array(moved) * spreads + parts[0])

    def calibrated_on(self, rows: Array) -> Calibration:
        """Fits the blend and margins. With few windows they stay near an even blend, and 0."""
        trust, share = min(len(rows) / (len(rows) + _DOUBT), _MOST_TRUST), 0.5
        if self._pretrained is not None and np.isfinite(self._units[rows]).any():
            errors = [self.mase(self._blended(each, rows)[0], rows) for each in _SHARES]
            share += trust * (float(_SHARES[np.argmin(errors)]) - share)
        parts = self._blended(share, rows)
        spreads = np.where(self._spreads[rows] > 0, self._spreads[rows], np.nan)
        truth, *scaled = (
            ((e - parts[0]) / spreads).reshape(-1, 1) for e in (self.truth[rows], *parts)
        )
        return Calibration(own_share=share).fitted(self._levels, scaled, truth, trust)

    @cached_property
    def truth(self) -> Array:
        return self._cuts.truth()

    def rivals(self) -> dict[str, Array]:
        cuts, (season, horizon) = self._cuts, (self._series.season, self._series.horizon)
        panel = cuts.panel
        past, is_own = cuts.past(panel.filled + panel.effect(slice(None), slice(None)), season)
        found = {"naive": past[:, -1:].repeat(horizon, axis=1)}
        found["seasonal"] = np.where(is_own, past, past[:, -1:])[:, np.arange(horizon) % season]
        if self._pretrained is not None:
            found |= {"own": self._own[0], "pretrained": self._pretrained[0]}
        return {name: self._bounded(each) for name, each in found.items()}

    def scaled_errors(self, predictions: Array, rows: Array | slice = slice(None)) -> Array:
        is_known = ~np.isnan(self.truth[rows])
        errors = np.where(is_known, np.abs(predictions - self.truth[rows]), 0)
        return errors.sum(axis=1) / is_known.sum(axis=1) / self._units[rows]

    def mase(self, predictions: Array, rows: Array | slice = slice(None)) -> float:
        errors = self.scaled_errors(predictions, rows)[np.isfinite(self._units[rows])]
        return float(errors.mean()) if len(errors) else np.nan

    @cached_property
    def _units(self) -> Array:
        """The mean change over a season, before each origin; NaN if there is none."""
        panel, units = self._cuts.panel, []
        for start, origin in zip(panel.starts[self._cuts.owners], self._cuts.origins, strict=True):
            past = panel.y[start:origin]
            lag = self._series.season if len(past) > self._series.season + 2 else 1
            changes = np.abs(past[lag:] - past[:-lag])
            changes = changes[~np.isnan(changes)]
            units.append(changes.mean() if changes.any() else np.nan)
        return np.array(units)

    def _blended(self, share: float, rows: Array | slice) -> Array:
        if self._pretrained is None:
            return self._own[:, rows]
        own, pretrained = self._own[:, rows], self._pretrained[:, rows]
        mean = share * own + (1 - share) * pretrained
        # As in a mixture of bell curves, the interval is wider where the two disagree.
        scores = np.array(list(map(NormalDist().inv_cdf, (0.5, *self._levels))))[:, None, None]
        doubt = scores * np.sqrt(share * (1 - share)) * np.abs(own[0] - pretrained[0])
        return mean[0] + np.sign(scores) * np.hypot(mean - mean[0], doubt)

    def _continued(self, pretrained: Array, own: Array) -> Array:
        """Extends the pretrained forecast, at its last season's distance from the own one."""
        reach, steps = min(pretrained.shape[2], own.shape[2]), np.arange(own.shape[2])
        period = self._series.season if self._series.season <= reach else 1
        alike = np.where(steps < reach, steps, reach - period + (steps - reach) % period)
        return own + (pretrained[..., :reach] - own[..., :reach])[..., alike]

    def _bounded(self, values: Array) -> Array:
        return np.maximum(values, 0) if self._series.never_negative else values


def _at_levels(quantiles: Array, levels: tuple[float, ...]) -> Array:
    """Interpolates (windows, evenly spaced levels, steps) to `levels`, along a normal curve."""
    count, inverse = quantiles.shape[1], NormalDist().inv_cdf
    known = np.array([inverse(at / (count + 1)) for at in range(1, count + 1)])
    wanted = np.array(list(map(inverse, levels)))
    below = np.clip(known.searchsorted(wanted) - 1, 0, count - 2)
    shares = ((wanted - known[below]) / np.diff(known)[below])[:, None, None]
    by_level = np.sort(quantiles, axis=1).swapaxes(0, 1)
    return (1 - shares) * by_level[below] + shares * by_level[below + 1]
