"""Items that measure known factors."""

import numpy as np

from causalcli.methods.latent.factor_model import Items


def measured(rng, factors, each=3, noise=0.7):
    """Items of these factors (n, m), factor by factor. Some are reversed."""
    signal = np.repeat(factors / factors.std(axis=0), each, axis=1)
    loadings = rng.uniform(0.7, 1.2, signal.shape[1]) * np.resize([1, 1, -1], signal.shape[1])
    return signal * loadings + noise * rng.normal(size=signal.shape)


def correlated(rng, rows, size, share=0.3):
    return rng.normal(size=(rows, size)) * (1 - share) ** 0.5 + rng.normal(size=(rows, 1)) * share**0.5


def blocks(size, each=3):
    return tuple(tuple(range(k * each, (k + 1) * each)) for k in range(size))


def rated(values, shifts=0):
    """Answers from 1 to 5."""
    return 1.0 + np.digitize((values - values.mean(axis=0)) / values.std(axis=0) + shifts, [-1.3, -0.45, 0.45, 1.3])


def items_of(values):
    return Items(np.corrcoef(values.T), len(values))
