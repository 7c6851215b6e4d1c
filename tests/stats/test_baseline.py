import numpy as np
import pytest

from causalcli.stats.time.deterministic import deterministic_terms
from causalcli.stats.time.series import Series
from tests.lagged_worlds import simulated

TIME = np.arange(1008)[:, None]
NOISE = simulated({}, 4, 1008)


def test_steady_series_have_no_baseline():
    found = [deterministic_terms(Series.of(simulated({}, 4, 400, seed))) for seed in range(10)]
    assert not any(each.degree or each.periods or each.shifts or each.unit_root.any() for each in found)


@pytest.mark.parametrize(
    ("shape", "periods"),
    [
        (2 * np.sin(2 * np.pi * (TIME + np.arange(4)) / 24), [24]),
        (3.0 * ((TIME % 24 > 8) & (TIME % 24 < 18) & (TIME % 168 < 120)), [168]),
        (50 * np.sin(TIME / 7.3), [45.9]),
        (TIME / 50, []),
        (np.exp(TIME / 250), []),
        (4.0 * (TIME >= 600), []),
    ],
    ids=["daily", "office hours", "no whole period", "line", "growth", "shift"],
)
def test_what_the_calendar_explains_is_taken_out(shape, periods):
    values = NOISE + shape
    values[::37, 1] = np.nan
    deterministic = deterministic_terms(Series.of(values))
    assert [round(period, 1) for period in deterministic.periods] == periods
    assert not deterministic.unit_root.any()
    assert np.nanstd(deterministic.removed(values) - NOISE, axis=0).max() < 0.5


def test_a_shift_is_placed():
    assert deterministic_terms(Series.of(NOISE + 4.0 * (TIME >= 600))).shifts == (600,)


def test_random_walks_drift_and_their_neighbours_do_not():
    values = np.hstack([np.cumsum(NOISE[:, :2] + 0.1, axis=0), NOISE[:, 2:]])
    assert deterministic_terms(Series.of(values)).unit_root.tolist() == [True, True, False, False]
