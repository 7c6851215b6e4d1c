"""Which items measure which factor, and which measure none or several."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import chain
from math import log, sqrt
from typing import Literal

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Indices
from causalcli.graph.constraints import Constraints
from causalcli.methods.latent.clustering import exact_clusters, factor_count, rotated_loadings
from causalcli.methods.latent.factor_model import Clusters, FactorModel, Fit, Items, fit_factors
from causalcli.search.order import order_search
from causalcli.stats.distributions import as_z
from causalcli.stats.noisy_covariance import NoisyCovariance

POOR_FIT = 0.11
"""An RMSEA past which direct links need less of a lead over factors."""

MOST_LONE = 0.2
"""The share of items that may fit no factor before the exact model is given up."""
CAPPED_ROWS = 1500
"""Very many rows reject even a close model. Where they do, items are sorted as if there were only these."""
MISFIT_RATIO = 8
FINER_MISFIT, MOST_REFITTED = 0.7, 200
"""The share of the misfit that further rotated factors may leave, and the most items for which they are tried."""
FAINT, SALIENT = 0.12, 0.3
"""Loadings: the least that counts where the model is exact, and the customary one where it is not."""


def fit_links(items: Items, rng: Generator) -> tuple[Fit, int]:
    """The fit of the DAG that is best at 2 ln(rows) an edge, and its number of edges."""
    size, correlation = items.size, items.correlation
    score = NoisyCovariance.known(correlation, np.zeros(size), items.rows).score(2 * log(items.rows))
    dag = order_search(score, Constraints.none(size), rng, effort="quick")
    families = (np.append(np.flatnonzero(dag[:, child]), child) for child in range(size))
    left = sum(2 * log(np.linalg.cholesky(correlation[np.ix_(family, family)])[-1, -1]) for family in families)
    rows, edges = items.rows - 1 - (2 * size + 5) / 6, int(dag.sum())
    return Fit(rows * (left - items.log_determinant), size * (size - 1) // 2 - edges, rows), edges


def links_explain_better(items: Items, factors: Fit, parameters: int, rng: Generator) -> bool:
    """Whether a DAG with about as few edges as the factors have `parameters` fits where they do not."""
    direct, edges = fit_links(items, rng)
    # On many rows a DAG fits a real questionnaire too, but only by linking most items of each scale.
    sparse = edges < min(2.25 * parameters, 3 * direct.df)
    if sparse and not items.rated and 10 * direct.dispersion < factors.dispersion:
        return True
    if factors.rmsea > POOR_FIT and factors.p_value < 1e-3:
        return edges < 1.5 * parameters and 2 * direct.dispersion < factors.dispersion
    return edges < parameters and (direct.p_value > 0.01 or 3 * direct.dispersion < factors.dispersion)


@dataclass(frozen=True)
class Assignment:
    """Each cluster has two items or more. Every other item is a stray."""

    clusters: Clusters
    route: Literal["ranks", "rotation", "given"]
    strays: Mapping[int, tuple[int, ...]] = field(default_factory=dict)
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
    parameters = shown.size + count * (count - 1) // 2 + len(found.strays)
    doubtful = found.route == "rotation" or found.strays or fit.dispersion > 3
    if doubtful and links_explain_better(shown, fit, parameters, rng):
        return None
    strays = dict.fromkeys(set(range(items.size)).difference(related.tolist()), ())
    return Assignment(
        tuple(tuple(related[list(cluster)].tolist()) for cluster in found.clusters),
        found.route,
        {**strays, **{int(related[item]): factors for item, factors in found.strays.items()}},
    )


def _better_sorting(items: Items) -> Assignment | None:
    """By ranks, if that fits or leaves far less misfit. Misfit that is spread thinly only cuts scales into pieces."""
    attempts = (_by_ranks(items, rows) for rows in dict.fromkeys((items.rows, min(items.rows, CAPPED_ROWS))))
    exact = next(filter(None, attempts), None)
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


def _by_ranks(items: Items, rows: float) -> Assignment | None:
    if (found := exact_clusters(Items(items.correlation, rows))) is None:
        return None
    clusters, model = found
    if model.fit.p_value < 1e-4 and model.fit.rmsea > 0.02:
        return None
    loads = np.abs(model.loadings) > max(FAINT, 3 / sqrt(rows))
    clusters = tuple(tuple(item for item in cluster if loads[item]) for cluster in clusters)
    factors = [k for k, cluster in enumerate(clusters) if len(cluster) > 1 and model.reliability[k] > 0]
    kept = tuple(clusters[k] for k in factors)
    strays = sorted(set(range(items.size)).difference(*kept))
    if np.count_nonzero(loads[strays]) > MOST_LONE * items.size or sum(map(len, kept)) < max(3, items.size / 2):
        return None
    return Assignment(kept, "ranks", {item: _sources(model, factors, item) if loads[item] else () for item in strays})


def _sources(model: FactorModel, factors: list[int], item: int) -> tuple[int, ...]:
    """The two factors that a stray item leans on most, if it does."""
    among = (model.scores - np.diag(model.errors))[np.ix_(factors, factors)]
    sd = np.sqrt(among.diagonal())
    weights = np.abs(np.linalg.lstsq(among / sd / sd[:, None], model.correlations[item, factors], 1e-3)[0])
    return tuple(k for k in np.argsort(-weights)[:2].tolist() if weights[k] > FAINT)


def _by_rotation(items: Items) -> Assignment:
    """Factors that are closely related have small eigenvalues, so more are taken wherever they remove much misfit."""
    count = chosen = factor_count(items)
    best = _rotated(items, count)
    if len(best.kept) < 3 or items.size > MOST_REFITTED:
        return best
    fit = best.fitted(items).fit
    while fit.p_value < 1e-3 and (count := count + 1) <= min(chosen + 3, items.size / 3):
        finer = _rotated(items, count)
        if len(finer.kept) < 0.95 * len(best.kept) or len(finer.clusters) <= len(best.clusters):
            continue
        closer = finer.fitted(items).fit
        # Two items that are worded alike are no factor.
        if min(map(len, finer.clusters)) > 2 and closer.dispersion - 1 < FINER_MISFIT * (fit.dispersion - 1):
            best, fit, chosen = finer, closer, count
    return best


def _rotated(items: Items, count: int) -> Assignment:
    """An item is set aside only if its loadings are beyond doubt too small or too divided."""
    loadings = np.pad(np.abs(rotated_loadings(items, count)), ((0, 0), (0, 2)))
    ranked = np.argsort(-loadings, axis=1, kind="stable")[:, :2]
    first, second = np.take_along_axis(loadings, ranked, axis=1).T
    margin = 2 / sqrt(items.rows)
    loads = first > max(SALIENT - margin, margin, 0.2)
    pure = loads & (second < SALIENT + margin)
    groups = {k: tuple(np.flatnonzero(pure & (ranked[:, 0] == k)).tolist()) for k in range(loadings.shape[1])}
    number = {k: place for place, k in enumerate(k for k, group in groups.items() if len(group) > 1)}
    clusters = tuple(groups[k] for k in number)
    strays = {
        item: tuple(number[k] for k in ranked[item].tolist() if k in number and loads[item] and not pure[item])
        for item in set(range(items.size)).difference(*clusters)
    }
    return Assignment(clusters, "rotation", strays)
