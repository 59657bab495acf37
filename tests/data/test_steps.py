"""The step between times is found, and later times follow it, as pandas has them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from will.data.features.steps import Step

STEPS = {
    "30s": ("30 seconds", 1),
    "5min": ("5 minutes", 288),
    "h": ("1 hour", 24),
    "bh": ("1 hour, on business days, 8 a day", 8),
    "D": ("1 day", 7),
    "B": ("1 day, on business days", 5),
    "W-WED": ("1 week", 52),
    "2W": ("2 weeks", 26),
    "MS": ("1 month", 12),
    "ME": ("1 month, at its end", 12),
    "QS": ("1 quarter", 4),
    "QE": ("1 quarter, at its end", 4),
    "YS": ("1 year", 1),
    "YE": ("1 year, at its end", 1),
}


@pytest.mark.parametrize("frequency", STEPS)
@settings(max_examples=8)
@given(day=st.integers(-20_000, 20_000), seed=st.integers(0, 99), lost=st.sampled_from([0, 0.2]))
def test_a_step_is_found_through_gaps_and_continued(frequency, day, seed, lost):
    dates = pd.date_range(pd.Timestamp(day, unit="D"), periods=170, freq=frequency)
    times = dates.to_numpy().astype("M8[s]").astype(float)
    kept = np.flatnonzero(np.random.default_rng(seed).random(150) >= lost)
    step = Step.of(times[kept], np.diff(times[kept]), are_dates=True)
    assert (step.describe(), step.season) == STEPS[frequency]
    np.testing.assert_allclose(np.diff(step.places(times)), 1, atol=1e-6)
    assert step.after(times[149:150], np.arange(1, 21)).tolist() == times[150:].tolist()


@pytest.mark.parametrize("size", [1, 5, 0.25, 1 / 12])
def test_plain_numbers_may_be_rounded(size):
    times = np.round(1990 + size * np.arange(100), 3)
    step = Step.of(times, np.diff(times), are_dates=False)
    assert step.after(times[-1], 12) == pytest.approx(1990 + 111 * size, abs=2e-3)
