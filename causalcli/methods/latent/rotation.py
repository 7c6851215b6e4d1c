"""Items into factors where the one-factor model holds only roughly, as in most real questionnaires.

Exact rank tests then link nothing. Principal axes, rotated so that each item loads on few, still find the scales.
"""

import numpy as np

from causalcli.arrays import Floats
from causalcli.methods.latent.factor_model import Items

CLEAR_GAP = 0.6
"""A gap between eigenvalues counts if it is this share of the widest, on a log scale."""
PROMAX_POWER = 3
MOST_STEPS = 100


def rotated_loadings(items: Items, count: int) -> Floats:
    """Shape (p, count): the weight of each factor in each item, where factors may correlate."""
    if not count:
        return np.zeros((items.size, 0))
    return _promax(_varimax(_principal_axes(items, count)))


def factor_count(items: Items) -> int:
    """Where the eigenvalues that stand above noise last take a clear step down."""
    sizes = np.linalg.eigvalsh(items.correlation)[::-1]
    after = np.arange(items.size - 1, 0, -1)
    # Marchenko and Pastur's edge: how far chance lifts the largest of the eigenvalues that remain.
    noise = np.cumsum(sizes[::-1])[-2::-1] / after * (1 + np.sqrt(after / items.rows)) ** 2
    most = int(np.argmin(np.append(sizes[:-1] > np.maximum(noise, 1), False)))
    if most < 2:
        return most
    # The first gap is wide whenever the factors correlate, however many they are.
    gaps = np.log(sizes[1:most] / sizes[2 : most + 1])
    return 2 + int(np.flatnonzero(gaps >= CLEAR_GAP * gaps.max())[-1])


def _principal_axes(items: Items, count: int) -> Floats:
    reduced, shared = items.correlation.copy(), 1 - 1 / items.precision.diagonal()
    for _ in range(MOST_STEPS // 5):
        np.fill_diagonal(reduced, shared)
        sizes, axes = np.linalg.eigh(reduced)
        loadings: Floats = axes[:, -count:] * np.sqrt(np.maximum(sizes[-count:], 1e-3))
        shared, before = np.minimum((loadings**2).sum(axis=1), 0.99), shared
        if np.abs(shared - before).max() < 2e-3:
            break
    return loadings


def _varimax(loadings: Floats) -> Floats:
    """Kaiser's rotation. Items count alike, but for those that share almost nothing and so point anywhere."""
    unit = loadings / np.sqrt(np.maximum((loadings**2).sum(axis=1, keepdims=True), 0.1))
    # Principal axes of equally strong factors can sit on a saddle, so start from the items that lie furthest apart.
    turn = _polar(_far_apart(loadings).T)
    for _ in range(MOST_STEPS):
        turned = unit @ turn
        turn, before = _polar(unit.T @ (turned * (turned**2 - (turned**2).mean(axis=0))) + turn), turn
        if np.abs(turn - before).max() < 1e-5:
            break
    return loadings @ turn


def _far_apart(loadings: Floats) -> Floats:
    """k rows of (p, k), each the longest once those before it are projected out."""
    left, chosen = loadings, []
    for _ in range(loadings.shape[1]):
        chosen.append(int((left**2).sum(axis=1).argmax()))
        row = left[chosen[-1]]
        left = left - np.outer(left @ row, row / (row @ row))
    return loadings[chosen]


def _polar(matrix: Floats) -> Floats:
    left, _, right = np.linalg.svd(matrix)
    nearest: Floats = left @ right
    return nearest


def _promax(loadings: Floats) -> Floats:
    """Let the factors lean towards a power of the loadings, in which the small ones vanish."""
    turn = np.linalg.lstsq(loadings, np.sign(loadings) * np.abs(loadings) ** PROMAX_POWER)[0]
    leaning: Floats = loadings @ turn * np.sqrt(np.linalg.pinv(turn.T @ turn).diagonal())
    return leaning
