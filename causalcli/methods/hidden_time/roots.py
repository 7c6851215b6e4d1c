"""Where to start looking for a matrix whose k-th power is known, and where to hop from a local minimum."""

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Floats

_MOST_ROOTS = 32
"""Of one matrix."""


def real_roots(power: Floats, factor: int, rng: Generator) -> Floats:
    """(r, d, d): real matrices whose `factor`-th power is `power`; some drawn at random, if there are many.

    A negative eigenvalue has no even root. It is taken for a small positive one that noise has pushed over.
    """
    values, vectors = np.linalg.eig(power)
    real = values.imag == 0
    options = np.where(real, 2 - factor % 2, np.where(values.imag > 0, factor, 1))
    if options.prod(dtype=float) <= _MOST_ROOTS:
        branches = np.indices(options.tolist()).reshape(len(values), -1).T
    else:
        branches = rng.integers(options, size=(_MOST_ROOTS, len(values))) * (np.arange(_MOST_ROOTS) > 0)[:, None]
    turns = np.exp(1j * (np.angle(values) + 2 * np.pi * branches) / factor)
    signs = np.sign(values.real) * (1 - 2 * branches)
    return _composed(values, vectors, np.abs(values) ** (1 / factor) * np.where(real, signs, turns))


def hops(matrix: Floats, factor: int) -> Floats:
    """(h, d, d): the matrix with some columns, a diagonal entry or an eigenvalue negated, or an eigenvalue turned."""
    d = len(matrix)
    flips = 1 - 2 * np.eye(d)
    values, vectors = np.linalg.eig(matrix)
    turns = np.exp(2j * np.pi / factor * np.array([1, -1])) if factor > 2 else ()
    changed = [values * np.where(flips < 0, turn, 1)[values.imag > 0] for turn in turns]
    changed.append(values * flips[values.imag >= 0])
    diagonals = matrix * (1 - 2 * np.eye(d)[:, None] * np.eye(d))
    turned = _composed(values, vectors, np.concatenate(changed))
    return np.concatenate([matrix * np.r_[flips, 1 - 2 * _clusters(matrix)][:, None], diagonals, turned])


def _clusters(matrix: Floats) -> Floats:
    """(d - 1, d), of 0 and 1: the groups that form as series are joined by their links, the strongest first."""
    strengths, group, clusters = np.abs(matrix) + np.abs(matrix.T), np.arange(len(matrix)), []
    for a, b in zip(*np.divmod(np.argsort(-strengths, axis=None, kind="stable"), len(matrix)), strict=True):
        if group[a] != group[b]:
            group[group == group[b]] = group[a]
            clusters.append(group == group[a])
    return np.array(clusters, dtype=np.float64)


def _composed(values: Floats, vectors: Floats, changed: Floats) -> Floats:
    """Real matrices with other eigenvalues (r, d). Of a conjugate pair, only the upper one is read."""
    composed: Floats = ((vectors * (changed * (1 + np.sign(values.imag)))[:, None]) @ np.linalg.pinv(vectors)).real
    return composed
