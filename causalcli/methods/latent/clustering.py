"""Items into factors: by rank tests where the one-factor model holds, and by rotation where it holds only roughly.

Two items measure one factor if their covariances with all other items have rank 1 (Silva et al. 2003). That test has
little power on few rows, so it only makes a start and says which changes are worth a fit.

Items into factors where the one-factor model holds only roughly, as in most real questionnaires.
Exact rank tests then link nothing. Principal axes, rotated so that each item loads on few, still find the scales.
"""

from collections.abc import Iterator
from itertools import combinations
from math import lgamma, log
from typing import TypeAlias

import numpy as np

from causalcli import progress
from causalcli.arrays import Floats
from causalcli.methods.latent.factor_model import Clusters, FactorModel, Items, fit_factors
from causalcli.stats.algebra import whitener
from causalcli.stats.distributions import as_z

Cluster: TypeAlias = tuple[int, ...]
Change: TypeAlias = tuple[Clusters, Clusters]
"""Some clusters, and what is to replace them."""

LINKED, PLAUSIBLE = 2.5, 4.0
"""Strains below which items start out together, and may be tried together."""
PARAMETER_PRICE, FACTOR_PRICE, LONE_PRICE = 1.5, 5.0, 36.0
MOST_WORK = 1.3e9
"""In fits times items cubed."""

CLEAR_GAP = 0.6
"""A gap between eigenvalues counts if it is this share of the widest, on a log scale."""
PROMAX_POWER = 3
MOST_STEPS = 100


def exact_clusters(items: Items) -> tuple[Clusters, FactorModel] | None:
    """The best partition found, lone items included, or None if most items go with no other."""
    strain = strains(items)
    clusters = _linked(strain)
    if sum(len(cluster) == 1 for cluster in clusters) > 0.4 * items.size:
        return None
    return _polished(items, clusters, strain)


def strains(items: Items) -> Floats:
    """Shape (p, p): the evidence, as a z-score, that two items do not measure one factor.

    With r the pair's second canonical correlation with the rest, 1 / (1 - r²) is the smaller eigenvalue of the product
    of their blocks of the correlation matrix and of its inverse. So one inverse serves every pair.
    """
    correlation, precision, size = items.correlation, items.precision, items.size
    own = precision.diagonal()
    half_trace = (own + own[:, None]) / 2 + correlation * precision
    determinant = (1 - correlation**2) * (np.outer(own, own) - precision**2)
    larger = half_trace + np.sqrt(np.maximum(half_trace**2 - determinant, 0))
    statistic = (items.rows - (size + 3) / 2) * np.log(np.maximum(determinant / larger, 1))
    strain = as_z(statistic, size - 3) if size > 3 else np.zeros_like(statistic)
    # An item that is related to little has rank 1 beside any other.
    return np.where(np.abs(correlation) * np.sqrt(items.rows) > 2.5, strain, np.maximum(strain, LINKED + 0.5))


def _linked(strain: Floats) -> Clusters:
    """Join the two clusters with the least mean strain, while it is small."""
    clusters: list[Cluster] = [(item,) for item in range(len(strain))]
    mean = strain + np.diag(np.full(len(strain), np.inf))
    while mean.min() < LINKED:
        a, b = divmod(int(mean.argmin()), len(mean))
        mean[a] = mean[:, a] = np.average(mean[[a, b]], axis=0, weights=[len(clusters[a]), len(clusters[b])])
        mean[b] = mean[:, b] = np.inf
        clusters[a], clusters[b] = clusters[a] + clusters[b], ()
    return _tidy(*clusters)


def _tidy(*clusters: Cluster) -> Clusters:
    return tuple(sorted(tuple(sorted(cluster)) for cluster in clusters if cluster))


def _polished(items: Items, clusters: Clusters, strain: Floats) -> tuple[Clusters, FactorModel]:
    """Make each change that lowers the cost. A change is fitted once, since it hardly depends on other clusters."""
    model, most = fit_factors(items, clusters), MOST_WORK / max(items.size, 130) ** 3
    tried: set[Change] = set()
    while len(tried) < most:
        progress.report("Sorting items into factors", len(tried) / most)
        changes = (change for change in _changes(clusters, model, strain) if change not in tried)
        if (first := next(changes, None)) is None:
            break
        # Rival changes to the same clusters are all fitted, so that the best one wins and not the first.
        rivals = list(dict.fromkeys([first, *(change for change in changes if first[0][0] in change[0])]))[:8]
        tried.update(rivals)
        trials = [_tidy(*(cluster for cluster in clusters if cluster not in old), *new) for old, new in rivals]
        fitted = [(clusters, model), *((trial, fit_factors(items, trial, near=model)) for trial in trials)]
        clusters, model = min(fitted, key=lambda pair: _cost(*pair))
    return clusters, model


def _cost(clusters: Clusters, model: FactorModel) -> float:
    lone, hollow = sum(len(cluster) == 1 for cluster in clusters), int((model.reliability <= 0).sum())
    # A large cluster can be cut in many ways, and one of them will gain by chance.
    choices = -2 * sum(lgamma(len(cluster) + 1) for cluster in clusters)
    penalties = choices + (FACTOR_PRICE + log(model.items.rows)) * len(clusters) + LONE_PRICE * (lone + 3 * hollow)
    return model.fit.chi_square - PARAMETER_PRICE * model.fit.df + penalties


def _changes(clusters: Clusters, model: FactorModel, strain: Floats) -> Iterator[Change]:
    """Splits of clusters that misfit, then moves of the items that are alone or misfit, then mergers."""
    residuals = _within_residuals(model)
    misfit = as_z((residuals**2).sum(axis=1), max(len(clusters) - 1, 1))
    for cluster in clusters:
        if len(cluster) > 3:
            yield from _splits(cluster, model)
    tension = model.members.T @ strain / model.members.sum(axis=0)[:, None]
    closeness = np.abs(model.correlations)
    for item in np.argsort(-misfit).tolist():
        home = clusters[model.owner[item]]
        rest = tuple(other for other in home if other != item)
        nearest = [c for c in np.argsort(-closeness[item]) if c != model.owner[item] and tension[c, item] < PLAUSIBLE]
        for factor in nearest[:2]:
            if len(rest) < 1 or misfit[item] > 2 or closeness[item, factor] > 0.9 * abs(model.loadings[item]):
                yield (home, clusters[factor]), _tidy(rest, (*clusters[factor], item))
                yield from _pairings(item, home, clusters[factor], model.items)
        if rest and misfit[item] > 4:
            yield (home,), _tidy(rest, (item,))
    between = tension @ model.members / model.members.sum(axis=0)
    for a, b in combinations(range(len(clusters)), 2):
        if between[a, b] < LINKED + 0.4:
            yield (clusters[a], clusters[b]), _tidy(clusters[a] + clusters[b])


def _within_residuals(model: FactorModel) -> Floats:
    """Shape (p, m), as z-scores: how what its own factor leaves of an item goes with the whitened scores."""
    left = model.residuals @ model.weights @ whitener(model.scores).T
    variance = np.maximum(model.noise - model.slopes**2 * model.errors[model.owner], 1e-9)
    z: Floats = left * np.sqrt(model.items.rows / variance)[:, None]
    return z


def _splits(cluster: Cluster, model: FactorModel) -> Iterator[Change]:
    """Cut where the residuals within the cluster, or those with all items, turn from one sign to the other."""
    members = np.array(cluster)
    scaled = model.residuals[members] / (np.sign(model.slopes) * np.sqrt(model.noise))[members, None]
    inside = scaled[:, members] / (np.sign(model.slopes) * np.sqrt(model.noise))[members]
    for matrix in (inside, scaled @ model.items.precision @ scaled.T):
        axis = np.linalg.eigh(matrix)[1][:, -1]
        order = members[np.argsort(axis)].tolist()
        for cut in {int(np.clip((axis < 0).sum(), 2, len(cluster) - 2)), 2, len(cluster) - 2}:
            yield (cluster,), _tidy(tuple(order[:cut]), tuple(order[cut:]))


def _pairings(item: int, home: Cluster, other: Cluster, items: Items) -> Iterator[Change]:
    """A new factor for the item and its closest partner in another cluster, if both clusters can spare them."""
    if len(home) != 2 and len(other) > 2:
        partner = max(other, key=lambda k: abs(items.precision[item, k]) / np.sqrt(items.precision[k, k]))
        yield (home, other), _tidy((item, partner), *(tuple(set(c) - {item, partner}) for c in (home, other)))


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
    pattern: Floats = loadings @ turn * np.sqrt(np.linalg.pinv(turn.T @ turn).diagonal())
    return pattern
