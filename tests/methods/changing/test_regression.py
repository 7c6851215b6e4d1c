import numpy as np
import pytest

from causalcli.methods.changing.design import Segments
from causalcli.methods.changing.regression import LEVEL, NOISE, NonlinearTerm, Penalties, changing_regression
from tests.drifting import lingering

ROWS = 800
TIMES = np.arange(float(ROWS))
WAVE = np.sin(TIMES / 50)
DOMAINS = TIMES // 100
PENALTIES = Penalties.usual(ROWS, 5)
IN_TIME, AMONG_DOMAINS = Segments.in_time(TIMES), Segments.of_domains(DOMAINS)


def fitted(y, x, segments=IN_TIME, **options):
    return changing_regression(y[None], [x[None]], segments, PENALTIES, **options)


@pytest.mark.parametrize("part", [LEVEL, 0, NOISE])
def test_the_part_that_changes_is_named_with_its_course_and_size(part):
    x, noise = np.random.default_rng(0).normal(size=(2, ROWS))
    y = x * (1 + WAVE * (part == 0)) + WAVE * (part == LEVEL) + noise * np.exp(0.7 * WAVE * (part == NOISE))
    fit = fitted(y, x)
    assert list(fit.changes) == [part]
    assert np.corrcoef(fit.changes[part].curve[0, 0], IN_TIME.means(WAVE))[0, 1] > 0.93
    assert fit.size == pytest.approx(0.7, abs=0.17)


def test_slopes_by_domain_are_those_of_plain_least_squares():
    rng = np.random.default_rng(1)
    x = rng.normal(size=ROWS)
    y = x * DOMAINS + rng.normal(size=ROWS)
    fit = fitted(y, x, AMONG_DOMAINS)
    plain = np.linalg.lstsq(np.column_stack([np.ones(ROWS), *(x * (d == DOMAINS) for d in range(8))]), y)[0]
    assert fit.slopes[0][0, 0] + fit.changes[0].curve[0, 0] == pytest.approx(plain[1:], abs=1e-3)


@pytest.mark.parametrize("noise", ["gaussian", "heavy", "uneven"])
def test_p_values_are_calibrated_where_nothing_changes(noise):
    rng, p_values = np.random.default_rng(2), []
    for _ in range(100):
        x = rng.normal(size=ROWS)
        errors = (
            rng.standard_t(4, ROWS)
            if noise == "heavy"
            else rng.normal(size=ROWS) * (1 + x**2) ** (0.5 * (noise == "uneven"))
        )
        fit = fitted(x + errors, x, AMONG_DOMAINS)
        assert not fit.changes
        p_values += [trial.p_value for trial in fit.change_tests]
    assert 0.01 < np.mean(np.less(p_values, 0.05)) < 0.09


def test_a_curve_seen_over_a_shifting_range_is_no_change():
    rng = np.random.default_rng(3)
    x = rng.normal(size=ROWS) + 2 * WAVE
    y = 0.3 * x**2 + rng.normal(size=ROWS)
    assert fitted(y, x).changes
    fit = fitted(y, x, nonlinear_terms=[NonlinearTerm(x[None] ** 2, (0,))])
    assert not fit.changes
    assert fit.nonlinear == {0}


def test_a_slow_series_on_its_own_past_is_steady():
    rng = np.random.default_rng(4)
    assert not any(fitted(y[1:], y[:-1]).changes for y in (lingering(ROWS + 1, 0.97, rng) for _ in range(15)))
