"""`granger --instantaneous`: effects within a step, from what the lags leave over."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import log, sqrt

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Floats, Mask
from causalcli.errors import InputError
from causalcli.graph.constraints import Constraints
from causalcli.graph.equivalence import extension
from causalcli.graph.meek import Pdag
from causalcli.graph.mixed import MixedGraph, Pair, ordered, pairs_in
from causalcli.graph.walks import topological_order
from causalcli.methods.functional.judgement import Judgement
from causalcli.methods.functional.lingam_graph import decided_pattern, model_of_order, precedence
from causalcli.methods.functional.lingam_model import LEVEL
from causalcli.methods.functional.lingam_order import causal_order
from causalcli.methods.functional.lingam_sample import LEAST_ROWS, LEAST_ROWS_PER_COLUMN, Sample, non_gaussian
from causalcli.methods.functional.lingam_score import LingamScore
from causalcli.methods.temporal.equation import Equation
from causalcli.methods.temporal.links import Dynamics
from causalcli.methods.temporal.same_step import orient_by_lags
from causalcli.methods.temporal.selection import Selection
from causalcli.methods.temporal.sparse import HIGHEST_RATE, discovery_level
from causalcli.methods.temporal.terms import Terms
from causalcli.pipelines.lagged.study import TimeStudy
from causalcli.stats.chi_square import chi_square_tail
from causalcli.stats.elimination import sinks_last
from causalcli.stats.series import Series, standardized

_MOST_ROWS = 20_000
_MOST_FOR_DIRECT_ORDER = 150
_CLEAR_LEAD = 2
"""A log-likelihood ratio that needs no second opinion, over the square root of the rows."""


@dataclass(frozen=True, eq=False)
class SameStep:
    graph: MixedGraph
    guess: Mask
    """One DAG with the graph's links and arrows, indexed [cause, effect]. The lags are corrected by it."""
    misfits: Mask
    """The links that fit neither way."""

    def dynamics(self, fit: Callable[[Mask], Dynamics], required: Mask) -> Dynamics:
        """`fit` finds the lags beside given same-step causes. An open link that is guessed the wrong way round makes
        false lags, so only those are kept that both ways need."""
        found, undirected = fit(self.guess), self.graph.undirected
        if not undirected.any():
            return found
        needed = {link[:3] for link in fit(self.guess ^ undirected).links}
        links = [
            link
            for link in found.links
            if link[:3] in needed or not link.lag or link.source == link.target or required[link[:2]]
        ]
        return replace(found, links=links)


def same_step(
    residuals: Floats, study: TimeStudy, alpha: float | None, rng: Generator, lags: Selection | None = None
) -> SameStep:
    """LiNGAM on the residuals (n, p). Where they are Gaussian, only colliders orient, with the `lags` or without."""
    sample, constraints, required = _sample(residuals, rng), study.constraints, study.rules.required
    if sample.size <= _MOST_FOR_DIRECT_ORDER and non_gaussian(sample.standard, LEVEL).any():
        order = causal_order(sample.standard, precedence(constraints))
    else:
        order = _allowed(sinks_last(sample.correlation + 1e-9 * np.eye(sample.size), sample.rows), constraints)
    score, terms = LingamScore(sample, alpha or _level(sample)), Terms(Series.of(residuals[:_MOST_ROWS]), 0)
    while True:
        model = model_of_order(score, order, constraints, rng, None)
        guess = model.weights != 0
        if not (weak := _unsupported(terms, guess, alpha or HIGHEST_RATE)).any():
            break
        constraints = replace(constraints, forbidden=constraints.forbidden | weak | weak.T)
    judgements = {edge: _confirmed(judged, edge, guess, sample, rng) for edge, judged in model.judgements.items()}
    graph = decided_pattern(score, guess, score.shown(guess), judgements, constraints)
    misfits = graph.undirected.copy()
    for pair in pairs_in(misfits):
        misfits[pair] = ordered(*pair) in graph.conflicts
    if lags is not None:
        orient_by_lags(graph, lags, constraints)
    Pdag(graph, constraints).orient(dict.fromkeys(pairs_in(graph.undirected & required & ~required.T), "knowledge"))
    return SameStep(graph, extension(graph) if (graph.arrows & ~guess).any() else guess, misfits & graph.undirected)


def _unsupported(terms: Terms, dag: Mask, rate: float) -> Mask:
    """The links that fail Benjamini and Hochberg's rule over all pairs, by a test that allows for uneven noise."""
    p_values = np.ones(dag.shape)
    for effect in np.flatnonzero(dag.any(axis=0)).tolist():
        equation = Equation(terms, effect, np.flatnonzero(dag[:, effect]).tolist())
        evidence = np.array([equation.evidence([cause]) for cause in equation.chosen])
        p_values[dag[:, effect], effect] = chi_square_tail(evidence, 1)
    level, _ = discovery_level(np.minimum(p_values, p_values.T)[np.triu_indices(len(dag), 1)], rate)
    return dag & (p_values > level)


def _confirmed(judged: Judgement, edge: Pair, dag: Mask, sample: Sample, rng: Generator) -> Judgement:
    """Real residuals are never quite linear with even noise. So a narrow lead must hold among wider models too."""
    if judged.verdict != "forward" or judged.leaning > _CLEAR_LEAD * sqrt(sample.rows):
        return judged
    from causalcli.methods.functional.judges import JUDGES

    (a, b), values = edge, sample.standard.T[rng.permutation(sample.rows)]
    others = dag[:, b] & (np.arange(len(dag)) != a)
    verdict = JUDGES["auto"](values[:, a], values[:, b], values[:, dag[:, a]], values[:, others], rng).verdict
    return judged if verdict == "forward" else replace(judged, verdict="both")


def _sample(residuals: Floats, rng: Generator) -> Sample:
    """Where few rows are complete, a missing residual is drawn from the others of its series."""
    size = residuals.shape[1]
    residuals, needed = standardized(residuals[:_MOST_ROWS])[0], max(LEAST_ROWS, LEAST_ROWS_PER_COLUMN * size)
    if len(residuals) < needed:
        raise InputError(
            f"--instantaneous needs at least {needed:,} steps with all their lags for {size} series, and there are "
            f"{len(residuals):,}. Choose fewer series with --columns, or leave it out."
        )
    idle = ~(np.fmax.reduce(np.abs(residuals)) > 0)  # Time alone explains these, so they can have no link.
    residuals[:, idle] = rng.normal(size=(len(residuals), idle.sum()))
    missing = np.isnan(residuals)
    if (complete := ~missing.any(axis=1)).sum() >= max(needed, 0.6 * len(residuals)):
        return Sample.of(residuals[complete])
    for column, lacking in zip(residuals.T, missing.T, strict=True):
        column[lacking] = rng.choice(column[~lacking], lacking.sum())
    return Sample.of(residuals)


def _level(sample: Sample) -> float:
    """That of BIC's price for a link, and lower where there are so many pairs that some would pay it by chance."""
    bic = float(chi_square_tail(np.array([log(sample.rows)]), 1)[0])
    return min(bic, 0.2 / sample.size**2 * (1 + sample.size * 25 / sample.rows))


def _allowed(order: list[int], constraints: Constraints) -> list[int]:
    return order if constraints.empty else topological_order(precedence(constraints))
