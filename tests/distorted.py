"""Data seen through noisy instruments, and pairs kept according to their outcome."""

import numpy as np

from causalcli.table import Column, Table

LAWS = {
    "gaussian": lambda rng, shape: rng.normal(size=shape),
    "skewed": lambda rng, shape: rng.exponential(size=shape) - 1,
    "flat": lambda rng, shape: rng.uniform(-(3**0.5), 3**0.5, shape),
    "peaked": lambda rng, shape: rng.laplace(0, 0.5**0.5, shape),
}


def mixing(dag):
    """Every weight is alike, and every variable has a variance of 1. The DAG is numbered in causal order."""
    rows = np.eye(len(dag))
    for child in range(len(dag)):
        rows[child] += dag[:, child] @ rows
        rows[child] /= np.linalg.norm(rows[child])
    return rows


def readings(dag, errors, law="gaussian", rows=10_000, seed=0):
    disturbances, noise = LAWS[law](np.random.default_rng(seed), (2, rows, len(dag)))
    return disturbances @ mixing(dag).T + noise * np.sqrt(errors)


def table(values, names):
    return Table.of(values, map(Column, names))


def curve(causes):
    return 0.3 * causes + np.tanh(2 * causes)


def band(outcomes):
    return 0.05 + 0.95 / (1 + (outcomes / 0.9) ** 6)


def pair(chance=np.ones_like, law="peaked", rows=3000, seed=0, spread=lambda causes: 0.5):
    rng = np.random.default_rng(seed)
    causes = rng.uniform(-2, 2, 6 * rows)
    outcomes = curve(causes) + spread(causes) * LAWS[law](rng, len(causes))
    return np.column_stack([causes, outcomes])[rng.random(len(causes)) < chance(outcomes)][:rows]
