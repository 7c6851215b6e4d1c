import numpy as np
import pytest

from causalcli.methods.functional.pair import fit_location_scale, fit_post_nonlinear
from causalcli.stats.entropy import GAUSSIAN_ENTROPY


def test_location_scale_recovers_the_noise_and_the_entropy():
    rng = np.random.default_rng(0)
    cause, noise = rng.normal(size=(2, 3000))
    spread = 0.5 + 0.4 * np.tanh(cause)
    fit = fit_location_scale(cause[:, None], np.sin(2 * cause) + spread * noise)
    assert np.corrcoef(fit.noise, noise)[0, 1] > 0.99
    assert fit.cost == pytest.approx(GAUSSIAN_ENTROPY + np.log(spread).mean(), abs=0.04)


def test_a_distortion_is_undone():
    rng = np.random.default_rng(0)
    cause, noise = rng.normal(size=3000), rng.uniform(-1, 1, 3000)
    effect = np.exp(np.tanh(2 * cause) + noise)
    fit = fit_post_nonlinear(cause[:, None], effect)
    assert np.corrcoef(fit.noise, noise)[0, 1] > 0.99
    assert fit.cost == pytest.approx(np.log(2) + np.log(effect).mean(), abs=0.08)
