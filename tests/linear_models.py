"""Linear models with noise of chosen kinds, for the tests of the non-Gaussian methods."""

from types import SimpleNamespace

import numpy as np

from causalcli.graph.constraints import Constraints
from causalcli.graph.mixed import HEAD
from causalcli.methods.functional.lingam import Lingam

NOISES = {
    "gaussian": lambda rng, rows: rng.normal(size=rows),
    "uniform": lambda rng, rows: rng.uniform(-(3**0.5), 3**0.5, rows),
    "laplace": lambda rng, rows: rng.laplace(0, 0.5**0.5, rows),
    "skewed": lambda rng, rows: rng.exponential(size=rows) - 1,
}


def noises(rng, rows, kinds):
    """(rows, p) of unit variance. `kinds` names one per column, or counts columns of random non-Gaussian kinds."""
    kinds = rng.choice(["uniform", "laplace", "skewed"], kinds) if isinstance(kinds, int) else kinds
    return np.column_stack([NOISES[kind](rng, rows) for kind in kinds])


def weights_of(size, edges):
    """(p, p), indexed [cause, effect], from {(cause, effect): weight}."""
    weights = np.zeros((size, size))
    weights[tuple(np.transpose(list(edges)))] = list(edges.values())
    return weights


def random_weights(rng, size, degree):
    """An acyclic model in shuffled order, in which every variable has the variance of its noise times a constant."""
    weights, mixing = np.zeros((size, size)), np.eye(size)
    for node in range(1, size):
        chosen = rng.random(node) < degree / (size - 1)
        slopes = chosen * rng.uniform(0.3, 1, node) * rng.choice([-1, 1], node)
        weights[:node, node] = slopes / np.linalg.norm(mixing[:, :node], axis=0)
        mixing[:, node] += mixing @ weights[:, node]
    order = rng.permutation(size)
    return weights[np.ix_(order, order)]


def equilibrium(weights, noise):
    return noise @ np.linalg.inv(np.eye(len(weights)) - weights)


def f1(found, truth):
    return 2 * (found & truth).sum() / (found.sum() + truth.sum())


def fitted(method, data, knowledge=None, **options):
    """A LiNGAM method's model, with its weights in the data's units and its marks as masks."""
    score = Lingam(data, Constraints.of(knowledge, [str(k) for k in range(data.shape[1])]), **options)
    model, units = method(score, np.random.default_rng(0)), score.sd / score.sd[:, None]
    scaled = {"weights": model.weights * units, "alternatives": [other * units for other in model.alternatives]}
    marks = {"arrows": model.graph.marks == HEAD, "undirected": model.graph.undirected}
    return SimpleNamespace(**vars(model) | scaled | marks, oriented_by=model.graph.evidence, rows=score.rows)
