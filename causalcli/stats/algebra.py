"""The linear algebra and the padded index arrays that several methods share."""

from collections.abc import Collection, Sequence

import numpy as np

from causalcli.arrays import Floats, Indices, Mask

PAD = -1
"""Fills the rows of an array that holds sets of different sizes."""


def whitener(covariance: Floats) -> Floats:
    """The lower triangle W for which W @ covariance @ W.T is the identity. Shape: (..., k, k)."""
    return np.linalg.inv(np.linalg.cholesky(covariance))


def symmetric_whitener(covariance: Floats) -> Floats:
    """The inverse square root, (k, k): of all whiteners it moves the variables least, and ignores their order."""
    sizes, axes = np.linalg.eigh(covariance)
    root: Floats = axes / np.sqrt(sizes) @ axes.T
    return root


def ridge_weights(responses: Floats, known: Floats, ridge: float = 1.0) -> Floats:
    """A regression that no collinear or empty feature can break. Shapes: (..., n), (k, n) -> (..., k)."""
    return np.linalg.solve(known @ known.T + ridge * np.eye(len(known)), known @ responses.T).T.astype(float)


def parent_weights(covariance: Floats, arrows: Mask) -> Floats:
    """The least-squares weights of each variable on its parents. All are (p, p), indexed [cause, effect]."""
    weights = np.zeros(arrows.shape)
    for child in np.flatnonzero(arrows.any(axis=0)):
        parents = np.flatnonzero(arrows[:, child])
        weights[parents, child] = np.linalg.solve(covariance[np.ix_(parents, parents)], covariance[parents, child])
    return weights


def padded(sets: Sequence[Collection[int]]) -> Indices:
    """Sets of any sizes as the rows of one array."""
    sizes = np.array([len(members) for members in sets], dtype=np.intp)
    table = np.full((len(sets), sizes.max(initial=0)), PAD)
    table[np.arange(table.shape[1]) < sizes[:, None]] = [member for members in sets for member in members]
    return table
