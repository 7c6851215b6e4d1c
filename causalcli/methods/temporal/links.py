"""The links that a method finds in time series, by position, and those of the textbook VAR."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from causalcli.arrays import Floats, Indices, Mask
from causalcli.graph.mixed import MixedGraph
from causalcli.methods.temporal.equation import CHANGE, Equation, Terms
from causalcli.stats.distributions import f_tail
from causalcli.stats.time.series import Series
from causalcli.stats.time.var import fit_var


class Link(NamedTuple):
    source: int
    target: int
    lag: int
    weight: float | None
    """None where the link is too nonlinear to have one."""
    strength: float
    """A partial correlation. It has a sign where there is a weight."""
    p_value: float
    on_change: float = 0.0
    """The part of the weight that belongs to the source's change, and so is taken back one step later."""
    required: bool = False
    """Whether only the knowledge put it there."""


@dataclass(frozen=True, eq=False)
class Dynamics:
    """Matrices are indexed [source, target]."""

    lags: int
    links: Sequence[Link]
    statistics: Floats
    """Shape (p, p): the test of whether any lag of the source matters."""
    p_values: Floats
    strengths: Floats
    """Shape (lags + 1, p, p): the partial correlation at every lag, whether it made a link or not."""
    rows: Indices
    residuals: Floats
    """Shape (rows, p), with NaN where an equation lacks a cell."""
    metadata: Mapping[str, Any]
    """What was run, for the result's settings."""
    overruled: Mask
    """Shape (p, p): the forbidden pairs that the data would link."""
    within: MixedGraph | None = None
    """The effects within a step, if they were sought."""


class Rules(NamedTuple):
    """What the knowledge binds. Each is (p, p), indexed [source, target]."""

    forbidden: Mask
    required: Mask
    """At some lag."""


def link_of(equation: Equation, terms: Sequence[int], p_value: float) -> Link:
    """The link that these terms of an equation make, which are all of one series at one lag."""
    every, explained = equation.terms, equation.explained(terms)
    linear = {term: equation.weight(term) for term in terms if every.basis[term] <= CHANGE}
    nonlinear = [term for term in terms if term not in linear]
    is_linear = bool(linear) and (not nonlinear or equation.explained(nonlinear) < explained / 4)
    weight = sum(linear.values()) if is_linear else None
    strength = float(np.copysign(np.sqrt(explained / (1 + explained)), weight or 1))
    on_change = sum(slope for term, slope in linear.items() if every.basis[term] == CHANGE and is_linear)
    source, lag = int(every.variable[terms[0]]), int(every.lag[terms[0]])
    return Link(source, equation.target, lag, weight, strength, p_value, on_change)


def strongest_lags(statistics: Floats, p_values: Floats, tries: int) -> tuple[Floats, Floats]:
    """Of the tests along the first axis, the best one, with Šidák's correction for the number of tries."""
    best = np.lexsort((-np.abs(statistics), p_values), axis=0)[:1]
    least = np.take_along_axis(p_values, best, axis=0)[0]
    return np.take_along_axis(statistics, best, axis=0)[0], -np.expm1(tries * np.log1p(-np.minimum(least, 1 - 1e-16)))


def textbook(series: Series, lags: int, rules: Rules, alpha: float, within: Mask) -> Dynamics:
    """Conditional Granger F tests in the full VAR, given any effects within a step, `within` (p, p)."""
    fit, size = fit_var(series, lags), series.size
    weights, squares = np.zeros((2, lags + 1, size, size))
    weights[1:], squares[1:] = fit.weights.mT, (fit.weights / fit.errors).mT ** 2
    statistics, df, residuals = fit.granger_statistics(), np.full(size, fit.df), fit.residuals.copy()
    p_values = f_tail(statistics, lags, df)
    overruled = (p_values <= alpha) & rules.forbidden
    complete = np.where(np.isnan(series.values).any(axis=1, keepdims=True), np.nan, series.values)
    terms = Terms(series.holding(complete), lags)
    # Only equations that differ from the textbook's are fitted again.
    for target in np.flatnonzero(rules.forbidden.any(axis=0) | within.any(axis=0)).tolist():
        chosen = np.where(terms.lag > 0, ~rules.forbidden[terms.variable, target], within[terms.variable, target])
        equation = Equation(terms, target, np.flatnonzero(chosen).tolist())
        df[target], weights[..., target], squares[..., target] = max(equation.df, 1), 0, 0
        residuals[:, target] = equation.residuals[np.isin(terms.rows, fit.rows)]
        for term in equation.chosen:
            place = terms.lag[term], terms.variable[term], target
            weights[place] = equation.weight(term)
            squares[place] = equation.explained([term]) * df[target]
        for source in np.flatnonzero(~rules.forbidden[:, target]).tolist():
            explained = equation.explained([terms.term(source, lag) for lag in range(1, lags + 1)])
            statistics[source, target] = explained * df[target] / lags
            p_values[source, target] = f_tail(statistics[source, target], lags, df[target])
    strengths = np.sign(weights) * np.sqrt(squares / (squares + df))
    each, shown = f_tail(squares, 1, df), (p_values <= alpha) & ~rules.forbidden
    forced = rules.required & ~shown & ~within
    # A pair is linked at the lags that its t tests show, and always at its strongest.
    strongest = np.arange(lags + 1)[:, None, None] == 1 + np.abs(strengths[1:]).argmax(axis=0)
    linked = shown & (each <= alpha) | (shown | forced) & strongest
    linked[0] = within
    links = []
    for lag, source, target in np.argwhere(linked).tolist():
        weight, strength, p_value = (float(of[lag, source, target]) for of in (weights, strengths, each))
        links.append(
            Link(source, target, lag, weight, strength, p_value, required=bool(lag and forced[source, target]))
        )
    metadata = {"method": "var", "alpha": alpha}
    return Dynamics(lags, links, statistics, p_values, strengths, fit.rows, residuals, metadata, overruled)
