import numpy as np
import pytest

from causalcli.methods.functional.ica import ica, leakage
from causalcli.stats.entropy import negentropy
from tests.linear_models import noises


def standard(rows):
    return (rows - rows.mean(axis=1, keepdims=True)) / rows.std(axis=1, keepdims=True)


def test_negentropy_of_gaussian_rows_follows_its_chi_square_law():
    statistics = 2 * 500 * negentropy(standard(np.random.default_rng(0).normal(size=(2000, 500))))
    assert statistics.mean() == pytest.approx(2, abs=0.15)
    assert np.mean(statistics > 5.99) == pytest.approx(0.05, abs=0.015)


@pytest.mark.parametrize("seed", range(5))
def test_a_dense_mixture_in_any_units_is_unmixed(seed):
    rng = np.random.default_rng(seed)
    mixing = rng.normal(size=(8, 8)) * 10 ** rng.uniform(-4, 4, (8, 1))
    data = mixing @ noises(rng, 4000, 8).T + 100
    unmixing = ica(standard(data), rng)
    recovered = np.abs(unmixing / data.std(axis=1) @ mixing)
    assert sorted(recovered.argmax(axis=1)) == list(range(8))
    assert np.sort(recovered)[:, -2].max() < 0.12
    np.testing.assert_allclose(np.cov(unmixing @ standard(data), bias=True), np.eye(8), atol=1e-6)


def test_gaussian_sources_do_not_spoil_the_others():
    rng = np.random.default_rng(0)
    mixing = rng.normal(size=(5, 5))
    data = mixing @ noises(rng, 5000, ["gaussian"] * 3 + ["uniform", "skewed"]).T
    assert np.abs(ica(standard(data), rng) / data.std(axis=1) @ mixing)[:, 3:].max(axis=0).min() > 0.95


def test_leakage_is_the_sampling_variance():
    rng = np.random.default_rng(0)
    ratios = []
    for _ in range(10):
        rows = standard(noises(rng, 2000, 8).T)
        unmixing = ica(rows, rng)
        shares = unmixing[:, np.abs(unmixing).argmax(axis=1)]
        ratios.append((shares**2 / leakage(unmixing @ rows))[~np.eye(8, dtype=bool)])
    assert np.mean(ratios) == pytest.approx(1, abs=0.25)
