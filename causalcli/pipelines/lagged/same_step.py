"""`granger --instantaneous`: effects within a step, from what the lags leave over."""

from dataclasses import dataclass
from math import log

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Floats, Mask
from causalcli.errors import InputError
from causalcli.graph.constraints import Constraints
from causalcli.graph.equivalence import extension
from causalcli.graph.mixed import MixedGraph, ordered, pairs_in
from causalcli.graph.walks import topological_order
from causalcli.methods.functional.lingam_graph import model_of_order, precedence
from causalcli.methods.functional.lingam_model import LEVEL
from causalcli.methods.functional.lingam_order import causal_order
from causalcli.methods.functional.lingam_sample import LEAST_ROWS, LEAST_ROWS_PER_COLUMN, Sample, non_gaussian
from causalcli.methods.functional.lingam_score import LingamScore
from causalcli.methods.temporal.same_step import orient_by_lags
from causalcli.methods.temporal.selection import Selection
from causalcli.stats.chi_square import chi_square_tail
from causalcli.stats.elimination import sinks_last
from causalcli.stats.series import standardized

_MOST_ROWS = 20_000
_MOST_FOR_DIRECT_ORDER = 150


@dataclass(frozen=True, eq=False)
class SameStep:
    graph: MixedGraph
    guess: Mask
    """One DAG with the graph's links and arrows, indexed [cause, effect]. The lags are corrected by it."""
    misfits: Mask
    """The links that fit neither way."""


def same_step(
    residuals: Floats, constraints: Constraints, alpha: float | None, rng: Generator, lags: Selection | None = None
) -> SameStep:
    """LiNGAM on the residuals (n, p). Where they are Gaussian, only colliders orient, with the `lags` or without."""
    sample = _sample(residuals, rng)
    if sample.size <= _MOST_FOR_DIRECT_ORDER and non_gaussian(sample.standard, LEVEL).any():
        order = causal_order(sample.standard, precedence(constraints))
    else:
        order = _allowed(sinks_last(sample.correlation + 1e-9 * np.eye(sample.size), sample.rows), constraints)
    model = model_of_order(LingamScore(sample, alpha or _level(sample)), order, constraints, rng, None)
    graph, misfits = MixedGraph.from_links(model.arrows | model.arrows.T | model.undirected), model.undirected.copy()
    for a, b in pairs_in(model.arrows):
        graph.orient(a, b, model.oriented_by[a, b])
    graph.conflicts |= {ordered(*pair) for pair, judged in model.judgements.items() if judged.verdict == "neither"}
    for pair in pairs_in(misfits):
        misfits[pair] = ordered(*pair) in graph.conflicts
    if lags is not None:
        orient_by_lags(graph, lags, constraints)
    guess = model.weights != 0
    return SameStep(graph, extension(graph) if (graph.arrows & ~guess).any() else guess, misfits)


def _sample(residuals: Floats, rng: Generator) -> Sample:
    """Where few rows are complete, a missing residual is drawn from the others of its series."""
    size = residuals.shape[1]
    residuals, needed = standardized(residuals[:_MOST_ROWS])[0], max(LEAST_ROWS, LEAST_ROWS_PER_COLUMN * size)
    if len(residuals) < needed:
        raise InputError(
            f"--instantaneous needs at least {needed:,} steps with all their lags for {size} series, and there are "
            f"{len(residuals):,}. Choose fewer series with --columns, or leave it out."
        )
    missing = np.isnan(residuals)
    if (complete := ~missing.any(axis=1)).sum() >= max(needed, 0.6 * len(residuals)):
        return Sample.of(residuals[complete])
    for column, lacking in zip(residuals.T, missing.T, strict=True):
        column[lacking] = rng.choice(column[~lacking], lacking.sum()) if not lacking.all() else rng.random(len(column))
    return Sample.of(residuals)


def _level(sample: Sample) -> float:
    """That of BIC's price for a link, and lower where there are so many pairs that some would pay it by chance."""
    bic = float(chi_square_tail(np.array([log(sample.rows)]), 1)[0])
    return min(bic, 0.2 / sample.size**2 * (1 + sample.size * 25 / sample.rows))


def _allowed(order: list[int], constraints: Constraints) -> list[int]:
    return order if constraints.empty else topological_order(precedence(constraints))
