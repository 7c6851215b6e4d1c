"""`granger --instantaneous`: effects within a step, from what the lags leave over."""

from collections.abc import Callable
from dataclasses import replace
from math import log, sqrt

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Floats, Mask
from causalcli.commands.granger.prepared import PreparedSeries
from causalcli.errors import InputError
from causalcli.graph.constraints import Constraints
from causalcli.graph.equivalence import Pdag, extension
from causalcli.graph.mixed import MixedGraph, Pair, pairs_in
from causalcli.graph.walks import topological_order
from causalcli.limits.time import SAME_STEP_DIRECT_SERIES, SAME_STEP_ROWS
from causalcli.methods.functional.direction import DirectionResult
from causalcli.methods.functional.lingam import (
    LEAST_ROWS,
    LEAST_ROWS_PER_COLUMN,
    LEVEL,
    LingamScore,
    Sample,
    causal_order,
    decided_pattern,
    model_of_order,
    precedence,
)
from causalcli.methods.temporal.equation import Equation, Terms
from causalcli.methods.temporal.links import Dynamics
from causalcli.methods.temporal.sparse import HIGHEST_RATE, Selection, discovery_level, orient_by_lags
from causalcli.search.order import sinks_last
from causalcli.stats.diagnostics import standardized
from causalcli.stats.distributions import chi_square_tail
from causalcli.stats.entropy import non_gaussian
from causalcli.stats.time.series import Series, thinned

_CLEAR_LEAD = 2
"""A log-likelihood ratio that needs no second opinion, over the square root of the rows."""


def with_same_step(
    fit: Callable[[Mask], Dynamics],
    residuals: Floats,
    prepared: PreparedSeries,
    alpha: float | None,
    rng: Generator,
    lags: Selection | None = None,
) -> Dynamics:
    """LiNGAM on the residuals (n, p), after which `fit` finds the lags beside the same-step causes.

    Where the residuals are Gaussian, only colliders orient: those within the step, and those with the `lags`.
    """
    constraints, required = prepared.constraints, prepared.rules.required
    graph, guess = _lingam(residuals[thinned(len(residuals), SAME_STEP_ROWS)], constraints, alpha, rng)
    conflicts = sorted(graph.conflicts)
    if lags is not None:
        orient_by_lags(graph, lags, constraints)
    Pdag(graph, constraints).orient(dict.fromkeys(pairs_in(graph.undirected & required & ~required.T), "knowledge"))
    guess = extension(graph) if (graph.arrows & ~guess).any() else guess
    dynamics = fit(guess)
    if graph.undirected.any():
        dynamics = _needed_both_ways(dynamics, fit(guess ^ graph.undirected), required)
    return replace(dynamics, within=graph, misfits=[pair for pair in conflicts if graph.undirected[pair]])


def _needed_both_ways(found: Dynamics, other_way: Dynamics, required: Mask) -> Dynamics:
    """An open link that is guessed the wrong way round makes false lags."""
    needed = {link[:3] for link in other_way.links}
    links = [
        link
        for link in found.links
        if link[:3] in needed or not link.lag or link.source == link.target or required[link[:2]]
    ]
    return replace(found, links=links)


def _lingam(
    residuals: Floats, constraints: Constraints, alpha: float | None, rng: Generator
) -> tuple[MixedGraph, Mask]:
    """The links with the arrows that the data decides, and one DAG that has them, indexed [cause, effect]."""
    sample = _sample(residuals, rng)
    if sample.size <= SAME_STEP_DIRECT_SERIES and non_gaussian(sample.standard, LEVEL).any():
        order = causal_order(sample.standard, precedence(constraints))
    else:
        order = _allowed(sinks_last(sample.correlation + 1e-9 * np.eye(sample.size), sample.rows), constraints)
    score, terms = LingamScore(sample, alpha or _level(sample)), Terms(Series.of(residuals), 0)
    while True:
        model = model_of_order(score, order, constraints, rng, None)
        guess = model.weights != 0
        if not (weak := _unsupported(terms, guess, alpha or HIGHEST_RATE)).any():
            break
        constraints = replace(constraints, forbidden=constraints.forbidden | weak | weak.T)
    directions = {edge: _confirmed(result, edge, guess, sample, rng) for edge, result in model.directions.items()}
    return decided_pattern(score, guess, score.shown(guess), directions, constraints), guess


def _unsupported(terms: Terms, dag: Mask, rate: float) -> Mask:
    """The links that fail Benjamini and Hochberg's rule over all pairs, by a test that allows for uneven noise."""
    p_values = np.ones(dag.shape)
    for effect in np.flatnonzero(dag.any(axis=0)).tolist():
        equation = Equation(terms, effect, np.flatnonzero(dag[:, effect]).tolist())
        evidence = np.array([equation.evidence([cause]) for cause in equation.chosen])
        p_values[dag[:, effect], effect] = chi_square_tail(evidence, 1)
    level, _ = discovery_level(np.minimum(p_values, p_values.T)[np.triu_indices(len(dag), 1)], rate)
    return dag & (p_values > level)


def _confirmed(result: DirectionResult, edge: Pair, dag: Mask, sample: Sample, rng: Generator) -> DirectionResult:
    """Real residuals are never quite linear with even noise. So a narrow lead must hold among wider models too."""
    if result.verdict != "forward" or result.log_odds > _CLEAR_LEAD * sqrt(sample.rows):
        return result
    from causalcli.methods.functional.pair_rule import direction_test

    (a, b), values = edge, sample.standard.T[rng.permutation(sample.rows)]
    parents = (dag[:, a] | dag[:, b]) & (np.arange(len(dag)) != a)
    verdict = direction_test(values[:, a], values[:, b], values[:, parents]).verdict
    return result if verdict == "forward" else replace(result, verdict="both")


def _sample(residuals: Floats, rng: Generator) -> Sample:
    """Where few rows are complete, a missing residual is drawn from the others of its series."""
    size, missing = residuals.shape[1], np.isnan(residuals)
    residuals, needed = standardized(residuals).values, max(LEAST_ROWS, LEAST_ROWS_PER_COLUMN * size)
    if len(residuals) < needed:
        raise InputError(
            f"--instantaneous needs at least {needed:,} steps with all their lags for {size} series, and there are "
            f"{len(residuals):,}. Choose fewer series with --columns, or leave it out."
        )
    idle = ~residuals.any(axis=0)  # Time alone explains these, so they can have no link.
    residuals[:, idle], missing[:, idle] = rng.normal(size=(len(residuals), idle.sum())), False
    if (complete := ~missing.any(axis=1)).sum() >= max(needed, 0.6 * len(residuals)):
        return Sample.of(residuals[complete])
    for column, lacking in zip(residuals.T, missing.T, strict=True):
        column[lacking] = rng.choice(column[~lacking], lacking.sum())
    return Sample.of(residuals)


def _level(sample: Sample) -> float:
    """That of BIC's penalty for a link, and lower where there are so many pairs that some would pay it by chance."""
    bic = float(chi_square_tail(np.array([log(sample.rows)]), 1)[0])
    return min(bic, 0.2 / sample.size**2 * (1 + sample.size * 25 / sample.rows))


def _allowed(order: list[int], constraints: Constraints) -> list[int]:
    return order if constraints.empty else topological_order(precedence(constraints))
