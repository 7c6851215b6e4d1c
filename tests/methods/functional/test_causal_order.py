import numpy as np
import pytest

from causalcli.methods.functional.lingam import _residual_gains, causal_order, standardized
from causalcli.stats.entropy import negentropy
from tests.linear_models import equilibrium, noises, random_weights


def unpruned_order(rows, precedes):
    """Every pair in every round, in double precision, with the correlations computed afresh."""
    left, order = list(range(len(rows))), []
    while left:
        rho, own = rows @ rows.T / rows.shape[1], negentropy(rows)
        gains = np.array([negentropy(standardized(rows - np.outer(rho[i], rows[i]))) for i in range(len(rows))])
        ratios = own[:, None] + gains - own - gains.T
        against = (np.minimum(ratios, 0) ** 2).sum(axis=1)
        root = np.argmin(np.where(precedes[np.ix_(left, left)].any(axis=0), np.inf, against))
        order.append(left.pop(root))
        rows = standardized(np.delete(rows - np.outer(rho[root], rows[root]), root, axis=0))
    return order


@pytest.mark.parametrize("seed", range(8))
def test_pruning_picks_the_same_roots(seed):
    rng = np.random.default_rng(seed)
    kinds = ["gaussian"] * 14 if seed == 0 else 14
    rows = standardized(equilibrium(random_weights(rng, 14, 1 + seed), noises(rng, 400, kinds)).T)
    precedes = np.triu(rng.random((14, 14)) < 0.1 * (seed % 2), 1)
    assert causal_order(rows, precedes) == unpruned_order(rows, precedes)


def test_most_pairs_are_never_compared(monkeypatch):
    rng, compared = np.random.default_rng(0), []
    monkeypatch.setattr(
        f"{causal_order.__module__}._residual_gains",
        lambda *args: compared.extend(args[-1]) or _residual_gains(*args),
    )
    rows = standardized(equilibrium(random_weights(rng, 50, 3), noises(rng, 1000, 50)).T)
    causal_order(rows, np.zeros((50, 50), dtype=bool))
    assert 0 < len(compared) < 50**3 / 6 / 3
