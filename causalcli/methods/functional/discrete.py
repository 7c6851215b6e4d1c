"""The discrete additive-noise model, for two columns of categories or of small integers."""

import math
from dataclasses import replace
from itertools import permutations
from typing import NamedTuple

import numpy as np

from causalcli.arrays import Indices
from causalcli.limits import DISCRETE_ANM_LEVELS, DISCRETE_ANM_PERMUTED_LEVELS
from causalcli.methods.functional.direction import NO_EVIDENCE, UNFITTED, DirectionResult, arrow, tested
from causalcli.stats.contingency import Tables, pearson

DISCRETE = "discrete-additive-noise"
_LEAST_LOG_ODDS = math.log(1000)
_CONCENTRATIONS = (0.1, 0.3, 1, 3, 10, 30)
_log_gamma = np.vectorize(math.lgamma, otypes=[float])


class _DiscreteFit(NamedTuple):
    p_value: float
    """Of the test that the noise is independent of the cause."""
    log_odds: float
    """For the model, against a table of conditional probabilities that has no structure."""


def discrete_anm(a: Indices, b: Indices, counts: tuple[bool, bool] = (False, False)) -> DirectionResult:
    """Peters, Janzing and Schölkopf (2010): `effect = f(cause) + noise`, for two columns of integer codes, (n,).

    The sum is the ordinary one for the columns that are `counts`, and cyclic for unordered categories.
    A small table often passes the test by luck, so an arrow also needs odds of 1,000 to 1 over an arbitrary table.
    """
    codes = [
        column - column.min(initial=np.iinfo(column.dtype).max)
        if is_count
        else np.unique(column, return_inverse=True)[1]
        for column, is_count in zip((a, b), counts, strict=True)
    ]
    shape = [int(column.max(initial=0)) + 1 for column in codes]
    if min(shape) < 2 or max(shape) > DISCRETE_ANM_LEVELS:
        return NO_EVIDENCE
    table = np.zeros(shape, dtype=np.intp)
    np.add.at(table, tuple(codes), 1)
    forward, backward = _fit_discrete(table, cyclic=not counts[1]), _fit_discrete(table.T, cyclic=not counts[0])
    # Where neither model is likely, the odds say nothing; the last term still tells which is the closer.
    log_odds = float(np.logaddexp(0, forward.log_odds) - np.logaddexp(0, backward.log_odds))
    log_odds = 1.5 * math.asinh(log_odds / 1.5) + 0.1 * math.tanh((forward.log_odds - backward.log_odds) / len(a))
    verdict = tested(log_odds, forward.p_value, backward.p_value)
    if verdict == "neither" and not any(counts):
        # Most tables of categories have no such form, so a misfit is no sign of a hidden cause.
        return replace(UNFITTED, log_odds=log_odds)
    supported = max(forward.log_odds, backward.log_odds) > _LEAST_LOG_ODDS
    if supported and verdict == arrow(log_odds):
        return DirectionResult(verdict, log_odds, DISCRETE)
    # The odds favour the more compact table even where both directions hold, so alone they are only a hint.
    return DirectionResult("neither" if verdict == "neither" else "both", math.tanh(log_odds), DISCRETE)


def _fit_discrete(table: Indices, *, cyclic: bool) -> _DiscreteFit:
    """Fit the model to counts indexed [cause, effect]."""
    table = table[table.any(axis=1)]
    causes, levels = table.shape
    # On a circle twice as long as the range, no sum wraps around.
    layouts = [table[:, order] for order in _circles(levels)] if cyclic else [np.pad(table, ((0, 0), (0, levels)))]
    noise = max((_aligned(layout) for layout in layouts), key=lambda aligned: _log_likelihood(aligned.sum(axis=0)))
    pooled = noise.sum(axis=0)
    support = pooled if cyclic else np.pad(pooled[pooled > 0], (0, max(levels - np.count_nonzero(pooled), 0)))
    structured = _log_evidence(support[None]) - (causes - 1) * math.log(levels) - math.log(len(layouts))
    return _DiscreteFit(float(pearson(Tables.of_joints([noise])).p_values[0]), structured - _log_evidence(table))


def _circles(levels: int) -> list[tuple[int, ...]]:
    """The orders of the levels that differ by more than a turn or a reflection."""
    if levels > DISCRETE_ANM_PERMUTED_LEVELS:
        return [tuple(range(levels))]
    return [(0, *rest) for rest in permutations(range(1, levels)) if rest[0] <= rest[-1]]


def _aligned(table: Indices) -> Indices:
    """Turn each row, largest first, to where the other rows make it likeliest. What results is the noise's table."""
    places = np.arange(table.shape[1])
    turns = (places[:, None] + places) % len(places)
    aligned = np.zeros_like(table)
    for row in np.tile(np.argsort(-table.sum(axis=1), kind="stable"), 3):
        others = aligned.sum(axis=0) - aligned[row]
        candidates = table[row, turns]
        aligned[row] = candidates[np.argmax(candidates @ np.log(others + 0.5))]
    return aligned


def _log_likelihood(counts: Indices) -> float:
    return float(counts @ np.log(np.maximum(counts, 1)))


def _log_evidence(table: Indices) -> float:
    """The chance of the rows' counts, if each row has probabilities drawn from the likeliest symmetric Dirichlet."""
    cells, totals, levels = table[table > 0], table.sum(axis=1), table.shape[1]
    return max(
        float(
            np.sum(_log_gamma(cells + prior) - math.lgamma(prior))
            - np.sum(_log_gamma(totals + levels * prior) - math.lgamma(levels * prior))
        )
        for prior in _CONCENTRATIONS
    )
