"""Linear systems with known matrices, indexed [effect, cause], and the ways of recording them badly."""

import numpy as np

from causalcli.commands.shared.hidden_time import StandardSeries
from causalcli.options import Fitting
from causalcli.table import Table

# The worked examples of Spirtes and Zhang (2016) and of Gong et al. (2015).
HIDDEN_LINK = np.array([[0.8, 0.5], [0, -0.8]])
HIDDEN_LOOP = np.array([[0.6, 0.6], [0.6, -0.6]])
SHARED_DRIVER = np.array([[0.9, 0, 0.5], [0.1, 0.1, 0.8], [0, 0, 0.9]])
CHAIN = np.array([[0.8, 0, 0], [0.5, 0.6, 0], [0, -0.5, -0.5]])

NOISES = {
    "gaussian": lambda rng, shape: rng.standard_normal(shape),
    "peaked": lambda rng, shape: rng.standard_normal(shape) * np.where(rng.random(shape) < 0.2, 5, 1) / 5.8**0.5,
    "humped": lambda rng, shape: 0.95 * rng.choice([-1, 1], shape) + 0.3 * rng.standard_normal(shape),
    "skewed": lambda rng, shape: rng.exponential(1, shape) - 1,
}


def run(matrix, steps, noise, seed=0, scales=1.0):
    values = NOISES[noise](np.random.default_rng(seed), (steps + 100, len(matrix))) * scales
    # Each pass doubles how far back a row has heard from.
    for span in 2 ** np.arange(9):
        values[span:] += values[:-span] @ np.linalg.matrix_power(matrix, span).T
    return values[100:]


def sampled(matrix, factor, rows, noise, seed=0, scales=1.0):
    return run(matrix, rows * factor, noise, seed, scales)[::factor].copy()


def averaged(matrix, factor, rows, noise, seed=0):
    return run(matrix, rows * factor, noise, seed).reshape(rows, factor, -1).mean(axis=1)


def recorded(values):
    return StandardSeries.of(Table.of(values), Fitting(), 12, 10)


def arrows(graph):
    """Those between two different observed series."""
    observed = {node.id for node in graph.nodes if node.role == "observed"}
    return {(e.source, e.target) for e in graph.edges if e.source != e.target and {e.source, e.target} <= observed}
