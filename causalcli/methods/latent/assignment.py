"""Which items measure which factor: by rank tests where the one-factor model holds, and by rotation elsewhere.

Two items measure one factor if their covariances with all other items have rank 1 (Silva et al. 2003). That test has
little power on few rows, so it only makes a start and says which changes are worth a fit. In most real questionnaires
the model holds only roughly, and the test links nothing. Principal axes with a promax rotation still find the scales.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain
from math import lgamma, log, sqrt
from typing import Literal, TypeAlias

import numpy as np
from numpy.random import Generator

from causalcli import progress
from causalcli.arrays import Floats, Indices
from causalcli.graph.constraints import Constraints
from causalcli.limits import CLUSTERING_WORK, REFITTED_ITEMS, ROTATION_STEPS
from causalcli.methods.latent.factor_model import Clusters, FactorModel, Items, LikelihoodRatio, fit_factors
from causalcli.search.order import order_search
from causalcli.stats.distributions import as_z
from causalcli.stats.noisy_covariance import NoisyCovariance

Cluster: TypeAlias = tuple[int, ...]
Change: TypeAlias = tuple[Clusters, Clusters]
"""Some clusters, and what is to replace them."""

LINKED, PLAUSIBLE = 2.5, 4.0
"""Rank-test z-scores below which items start out together, and may be tried together."""
PARAMETER_PENALTY, FACTOR_PENALTY, LONE_PENALTY = 1.5, 5.0, 36.0

CLEAR_GAP = 0.6
"""A gap between eigenvalues counts if it is this share of the widest, on a log scale."""
PROMAX_POWER = 3

MOST_LONE = 0.2
"""The share of items that may fit no factor before the exact model is given up."""
MISFIT_RATIO = 8
FINER_MISFIT = 0.7
"""The share of the misfit that further rotated factors may leave."""
FAINT, SALIENT = 0.12, 0.3
"""Loadings: the least that counts where the model is exact, and the customary one where it is not."""


def fit_links(items: Items, rng: Generator) -> tuple[LikelihoodRatio, int]:
    """The fit of the DAG that is best at 2 ln(rows) an edge, and its number of edges."""
    size, correlation = items.size, items.correlation
    score = NoisyCovariance.known(correlation, np.zeros(size), items.rows).score(2 * log(items.rows))
    dag = order_search(score, Constraints.none(size), rng, effort="quick")
    families = (np.append(np.flatnonzero(dag[:, child]), child) for child in range(size))
    left = sum(2 * log(np.linalg.cholesky(correlation[np.ix_(family, family)])[-1, -1]) for family in families)
    rows, edges = items.rows - 1 - (2 * size + 5) / 6, int(dag.sum())
    return LikelihoodRatio(rows * (left - items.log_determinant), size * (size - 1) // 2 - edges, rows), edges


def links_explain_better(items: Items, factors: LikelihoodRatio, parameters: int, rng: Generator) -> bool:
    """Whether a DAG with about as few edges as the factors have `parameters` fits where they do not."""
    direct, edges = fit_links(items, rng)
    # On many rows a DAG fits a real questionnaire too, but only by linking most items of each scale.
    sparse = edges < min(2.25 * parameters, 3 * direct.df)
    lead = factors.dispersion / direct.dispersion
    if (lead > 10 and sparse and not items.rated) or (lead > 2 and edges < 1.5 * parameters and factors.rmsea > 0.11):
        return True
    return edges < parameters and (lead > 3 or direct.p_value > 0.01)


@dataclass(frozen=True)
class Assignment:
    """Each cluster has two items or more. Every other item is unassigned."""

    clusters: Clusters
    route: Literal["ranks", "rotation", "given"]
    unassigned: Mapping[int, tuple[int, ...]] = field(default_factory=dict)
    """For each, the factors that it loads on: none, two, or one where it is left without a partner that fits."""

    @property
    def kept(self) -> Indices:
        return np.array(list(chain(*self.clusters)), dtype=np.intp)

    def fitted(self, items: Items) -> FactorModel:
        """The model of the items in `kept`, in that order."""
        place = {item: k for k, item in enumerate(self.kept.tolist())}
        clusters = tuple(tuple(place[item] for item in cluster) for cluster in self.clusters)
        return fit_factors(items.select(self.kept), clusters)


def assign(items: Items, rng: Generator) -> Assignment | None:
    """None where the items show no factors, or where direct links among them explain them better."""
    related = _related(items)
    if len(related) < 3:
        return None
    shown = items.select(related)
    if (found := _better_sorting(shown)) is None:
        return None
    fit, count = found.fitted(shown).fit, len(found.clusters)
    parameters = shown.size + count * (count - 1) // 2 + len(found.unassigned)
    doubtful = found.route == "rotation" or found.unassigned or fit.dispersion > 3
    if doubtful and links_explain_better(shown, fit, parameters, rng):
        return None
    unassigned = dict.fromkeys(set(range(items.size)).difference(related.tolist()), ())
    return Assignment(
        tuple(tuple(related[list(cluster)].tolist()) for cluster in found.clusters),
        found.route,
        {**unassigned, **{int(related[item]): factors for item, factors in found.unassigned.items()}},
    )


def _better_sorting(items: Items) -> Assignment | None:
    """By ranks, if that fits or leaves far less misfit. Misfit that is spread thinly only cuts scales into pieces."""
    exact = _by_ranks(items)
    fit = exact and exact.fitted(items).fit
    if fit and fit.p_value > 0.05:
        return exact
    rough = _by_rotation(items)
    if len(rough.kept) < max(3, items.size / 2) or (exact and set(exact.clusters) == set(rough.clusters)):
        return exact
    return exact if fit and MISFIT_RATIO * (fit.dispersion - 1) < rough.fitted(items).fit.dispersion - 1 else rough


def _related(items: Items) -> Indices:
    """The items that go with some other one, or with all together. Where most plainly do, a hint is enough."""
    strongest = np.abs(items.correlation - np.eye(items.size)).max(axis=1)
    together = as_z((items.rows - items.size / 2 - 1) * np.log(items.precision.diagonal()), items.size - 1)
    alone = items.rows * strongest**2 - 2 * log(items.size)
    plain = (alone > 8) | (together > 3)
    hinted = ((alone > 1.5) | (together > 1.3)) & (plain.mean() > 0.6)
    return np.flatnonzero((plain | hinted) & (strongest > FAINT / 2))


def _by_ranks(items: Items) -> Assignment | None:
    """None if most items go with no other, or the best partition misfits."""
    clusters = _linked(rank_z := rank_z_scores(items))
    if sum(len(cluster) == 1 for cluster in clusters) > 0.4 * items.size:
        return None
    clusters, model = _polished(items, clusters, rank_z)
    if model.fit.p_value < 1e-4 and model.fit.rmsea > 0.02:
        return None
    loads = np.abs(model.loadings) > max(FAINT, 3 / sqrt(items.rows))
    clusters = tuple(tuple(item for item in cluster if loads[item]) for cluster in clusters)
    factors = [k for k, cluster in enumerate(clusters) if len(cluster) > 1 and model.reliability[k] > 0]
    kept = tuple(clusters[k] for k in factors)
    if np.count_nonzero(loads) - (count := sum(map(len, kept))) > MOST_LONE * items.size or count < max(
        3, items.size / 2
    ):
        return None
    # An item that is left alone loads on the two factors that weigh most in its regression on all.
    scores, sd = model.scores[np.ix_(factors, factors)], np.sqrt(model.scores.diagonal()[factors])
    weights = np.abs(np.linalg.solve(scores / sd / sd[:, None], model.correlations[:, factors].T).T) * loads[:, None]
    lone = {item: np.argsort(-weights[item])[:2].tolist() for item in set(range(items.size)).difference(*kept)}
    return Assignment(kept, "ranks", {i: tuple(k for k in two if weights[i, k] > FAINT) for i, two in lone.items()})


def _by_rotation(items: Items) -> Assignment:
    """Factors that are closely related have small eigenvalues, so more are taken wherever they remove much misfit."""
    best = _rotated(items, count := factor_count(items))
    while len(best.kept) > 2 and items.size <= REFITTED_ITEMS and (fit := best.fitted(items).fit).p_value < 1e-3:
        finer = _rotated(items, count := count + 1)
        # Two items that are worded alike are no factor.
        sound = len(finer.kept) >= 0.95 * len(best.kept) and min(map(len, finer.clusters)) > 2
        if not (sound and finer.fitted(items).fit.dispersion - 1 < FINER_MISFIT * (fit.dispersion - 1)):
            break
        best = finer
    return best


def _rotated(items: Items, count: int) -> Assignment:
    """An item is set aside only if its loadings are clearly too small or too divided."""
    pattern = _promax(_varimax(_principal_axes(items, count))) if count else np.zeros((items.size, 0))
    loadings = np.pad(np.abs(pattern), ((0, 0), (0, 2)))
    ranked = np.argsort(-loadings, axis=1, kind="stable")[:, :2]
    first, second = np.take_along_axis(loadings, ranked, axis=1).T
    margin = 2 / sqrt(items.rows)
    loads = first > max(SALIENT - margin, margin, 0.2)
    pure = loads & (second < SALIENT + margin)
    groups = {k: tuple(np.flatnonzero(pure & (ranked[:, 0] == k)).tolist()) for k in range(loadings.shape[1])}
    number = {k: place for place, k in enumerate(k for k, group in groups.items() if len(group) > 1)}
    clusters = tuple(groups[k] for k in number)
    unassigned = {
        item: tuple(number[k] for k in ranked[item].tolist() if k in number and loads[item] and not pure[item])
        for item in set(range(items.size)).difference(*clusters)
    }
    return Assignment(clusters, "rotation", unassigned)


def rank_z_scores(items: Items) -> Floats:
    """Shape (p, p): Bartlett's rank test, as a z-score, that two items measure one factor.

    With r the pair's second canonical correlation with the rest, 1 / (1 - r²) is the smaller eigenvalue of the product
    of their blocks of the correlation matrix and of its inverse. So one inverse serves every pair.
    """
    correlation, precision, size = items.correlation, items.precision, items.size
    own = precision.diagonal()
    half_trace = (own + own[:, None]) / 2 + correlation * precision
    determinant = (1 - correlation**2) * (np.outer(own, own) - precision**2)
    larger = half_trace + np.sqrt(np.maximum(half_trace**2 - determinant, 0))
    statistic = (items.rows - (size + 3) / 2) * np.log(np.maximum(determinant / larger, 1))
    rank_z = as_z(statistic, size - 3) if size > 3 else np.zeros_like(statistic)
    # An item that is related to little has rank 1 beside any other.
    return np.where(np.abs(correlation) * np.sqrt(items.rows) > 2.5, rank_z, np.maximum(rank_z, LINKED + 0.5))


def _linked(rank_z: Floats) -> Clusters:
    """Average linkage: join the two clusters with the least mean z, while it is small."""
    clusters: list[Cluster] = [(item,) for item in range(len(rank_z))]
    mean = rank_z + np.diag(np.full(len(rank_z), np.inf))
    while mean.min() < LINKED:
        a, b = divmod(int(mean.argmin()), len(mean))
        mean[a] = mean[:, a] = np.average(mean[[a, b]], axis=0, weights=[len(clusters[a]), len(clusters[b])])
        mean[b] = mean[:, b] = np.inf
        clusters[a], clusters[b] = clusters[a] + clusters[b], ()
    return _tidy(*clusters)


def _tidy(*clusters: Cluster) -> Clusters:
    return tuple(sorted(tuple(sorted(cluster)) for cluster in clusters if cluster))


def _polished(items: Items, clusters: Clusters, rank_z: Floats) -> tuple[Clusters, FactorModel]:
    """Make each change that lowers the cost. A change is fitted once, since it hardly depends on other clusters."""
    model, most = fit_factors(items, clusters), CLUSTERING_WORK / max(items.size, 130) ** 3
    tried: set[Change] = set()
    while len(tried) < most:
        progress.report("Sorting items into factors", len(tried) / most)
        changes = (change for change in _changes(clusters, model, rank_z) if change not in tried)
        if (first := next(changes, None)) is None:
            break
        # Alternative changes to the same clusters are all fitted, so that the best one wins and not the first.
        alternatives = list(dict.fromkeys([first, *(change for change in changes if first[0][0] in change[0])]))[:8]
        tried.update(alternatives)
        trials = [_tidy(*(cluster for cluster in clusters if cluster not in old), *new) for old, new in alternatives]
        fitted = [(clusters, model), *((trial, fit_factors(items, trial, near=model)) for trial in trials)]
        clusters, model = min(fitted, key=lambda pair: _cost(*pair))
    return clusters, model


def _cost(clusters: Clusters, model: FactorModel) -> float:
    lone, hollow = sum(len(cluster) == 1 for cluster in clusters), int((model.reliability <= 0).sum())
    # A large cluster can be cut in many ways, and one of them will gain by chance.
    choices = -2 * sum(lgamma(len(cluster) + 1) for cluster in clusters)
    penalties = choices + (FACTOR_PENALTY + log(model.items.rows)) * len(clusters) + LONE_PENALTY * (lone + 3 * hollow)
    return model.fit.chi_square - PARAMETER_PENALTY * model.fit.df + penalties


def _changes(clusters: Clusters, model: FactorModel, rank_z: Floats) -> Iterator[Change]:
    """Splits of clusters, then mergers of those whose items have about rank 1. A lone item may try the nearest two."""
    for cluster in clusters:
        if len(cluster) > 3:
            yield from _splits(cluster, model)
    means = model.members / model.members.sum(axis=0)
    between = means.T @ rank_z @ means + np.diag(np.full(len(clusters), np.inf))
    for own, cluster in enumerate(clusters):
        plausible = np.flatnonzero(between[own] < (PLAUSIBLE if len(cluster) == 1 else LINKED + 0.4))
        for other in sorted(plausible, key=lambda k: -abs(model.correlations[cluster[0], k]))[:2]:
            yield _tidy(cluster, clusters[other]), _tidy(cluster + clusters[other])


def _splits(cluster: Cluster, model: FactorModel) -> Iterator[Change]:
    """Cut where the residuals within the cluster turn from one sign to the other."""
    members, units = np.array(cluster), (np.sign(model.slopes) * np.sqrt(model.noise))[list(cluster)]
    axis = np.linalg.eigh(model.residuals[np.ix_(members, members)] / units / units[:, None])[1][:, -1]
    order = members[np.argsort(axis)].tolist()
    for cut in {int(np.clip((axis < 0).sum(), 2, len(cluster) - 2)), 2, len(cluster) - 2}:
        yield (cluster,), _tidy(tuple(order[:cut]), tuple(order[cut:]))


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
    drops = np.log(sizes[1:most] / sizes[2 : most + 1])
    return 2 + int(np.flatnonzero(drops >= CLEAR_GAP * drops.max())[-1])


def _principal_axes(items: Items, count: int) -> Floats:
    reduced, communalities = items.correlation.copy(), 1 - 1 / items.precision.diagonal()
    for _ in range(ROTATION_STEPS // 5):
        np.fill_diagonal(reduced, communalities)
        sizes, axes = np.linalg.eigh(reduced)
        loadings: Floats = axes[:, -count:] * np.sqrt(np.maximum(sizes[-count:], 1e-3))
        communalities, before = np.minimum((loadings**2).sum(axis=1), 0.99), communalities
        if np.abs(communalities - before).max() < 2e-3:
            break
    return loadings


def _varimax(loadings: Floats) -> Floats:
    """Kaiser's varimax rotation. Items count alike, but for those that share almost nothing and so point anywhere."""
    unit = loadings / np.sqrt(np.maximum((loadings**2).sum(axis=1, keepdims=True), 0.1))
    rotation = np.eye(loadings.shape[1])
    for _ in range(ROTATION_STEPS):
        rotated = unit @ rotation
        left, _, right = np.linalg.svd(unit.T @ (rotated * (rotated**2 - (rotated**2).mean(axis=0))) + rotation)
        rotation, before = left @ right, rotation
        if np.abs(rotation - before).max() < 1e-5:
            break
    return loadings @ rotation


def _promax(loadings: Floats) -> Floats:
    """Promax: an oblique rotation towards a power of the loadings, in which the small ones vanish."""
    rotation = np.linalg.lstsq(loadings, np.sign(loadings) * np.abs(loadings) ** PROMAX_POWER)[0]
    pattern: Floats = loadings @ rotation * np.sqrt(np.linalg.pinv(rotation.T @ rotation).diagonal())
    return pattern
