import numpy as np
import pytest

from causalcli.methods.functional.discrete import discrete_anm

COUNTS = (True, True)


def cyclic(rng, rows=2000):
    cause = rng.integers(4, size=rows)
    return cause, (np.array([0, 2, 3, 0])[cause] + rng.choice(5, rows, p=[0.55, 0.25, 0.1, 0.07, 0.03])) % 5


def test_cyclic_noise_is_found_whatever_the_labels():
    cause, effect = cyclic(np.random.default_rng(0))
    direction_result = discrete_anm(cause, effect)
    assert direction_result.verdict == "forward"
    assert discrete_anm(effect, cause) == direction_result.mirrored()
    assert discrete_anm(9 - 2 * cause, np.array([3, 0, 1, 4, 2])[effect]).verdict == "forward"


def test_integer_noise_is_found():
    rng = np.random.default_rng(0)
    cause = rng.integers(-3, 4, 1000)
    assert discrete_anm(cause, cause**2 + rng.integers(-2, 3, 1000), COUNTS).verdict == "forward"


@pytest.mark.parametrize("rows", [60, 500, 5000])
def test_arbitrary_tables_get_no_arrow_and_raise_no_suspicion(rows):
    rng = np.random.default_rng(0)
    for _ in range(40):
        causes, effects = rng.integers(2, 5, 2)
        cause = rng.integers(causes, size=rows)
        effect = rng.multinomial(1, rng.dirichlet(np.ones(effects), causes)[cause]).argmax(axis=1)
        assert discrete_anm(cause, effect).verdict == "both"


def test_successes_are_not_taken_for_the_cause_of_their_trials():
    rng = np.random.default_rng(0)
    trials = rng.poisson(4, 10_000)
    found = discrete_anm(trials, rng.binomial(trials, 0.6), COUNTS)
    assert found.verdict == "both"
    assert found.confidence < 0.75


@pytest.mark.parametrize("counts", [(False, False), COUNTS])
@pytest.mark.parametrize("a", [np.arange(0), np.zeros(9, dtype=int), np.arange(90) % 3, np.arange(500) * 10**9])
def test_a_column_and_its_copy_fit_both_ways(a, counts):
    assert discrete_anm(a, a, counts).verdict == "both"
