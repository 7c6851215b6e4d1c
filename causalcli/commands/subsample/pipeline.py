"""`subsample`: the dynamics behind series that were sampled too slowly, or averaged."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import TypedDict

import numpy as np
from numpy.random import Generator

from causalcli import limits
from causalcli.arrays import Floats
from causalcli.commands.orient import OrientOptions
from causalcli.commands.shared.estimate import Estimate, to_graph
from causalcli.commands.shared.hidden_time import (
    Consensus,
    DynamicsPicture,
    FitRow,
    StandardSeries,
    TransitionModel,
    fit_row,
    significant,
)
from causalcli.commands.shared.lingam import linear_non_gaussian
from causalcli.commands.shared.structure import suitable_test
from causalcli.commands.subsample import SubsampleOptions
from causalcli.errors import InputError, Note
from causalcli.graph.mixed import entries, pairs_in
from causalcli.methods.hidden_time.models import Aggregated, Subsampled
from causalcli.methods.hidden_time.moments import Moments
from causalcli.methods.hidden_time.structure import CausalRateGraphs, causal_rate_graphs
from causalcli.methods.hidden_time.subsampling import MOST_IN_TURN, Subsampling, other_models, subsampling
from causalcli.prepare.prepared import prepare
from causalcli.results import Edge, Graph
from causalcli.stats.dataset import Dataset
from causalcli.stats.time.var import choose_lags
from causalcli.table import Table

_USUAL_FACTORS = (1, 2, 3, 4)
_FAINT, _FORGETFUL = 0.08, 0.4
"""Autocorrelations: one that says next to nothing, and one below which means span most of a disturbance's life."""


class LinearModel(TransitionModel):
    factor: int
    measured: list[list[float]]
    factors: list[FitRow]
    rival_factors: list[int]
    gaussian_p_value: float


class SameStepModel(TransitionModel):
    factor: int | None
    same_step: list[list[float]]
    factors: list[FitRow]


class CausalRateGraph(TypedDict):
    factor: int
    arrows: list[list[str]]


class StructureModel(TransitionModel):
    factor: int | None
    measured: dict[str, list[list[str]]]
    graphs: list[CausalRateGraph]
    all_listed: bool
    exact: bool


def subsample(table: Table, options: SubsampleOptions, rng: Generator) -> Graph:
    options.check_method()
    if options.cross_validate and (options.aggregate or options.factor):
        other = "--aggregate, which has no likelihood" if options.aggregate else "--factor, since it chooses the factor"
        raise InputError(f"--cross-validate cannot go with {other}. Leave one of them out.")
    if options.method != "structure":
        observed = StandardSeries.of(table, options, limits.SUBSAMPLED_SERIES, 25 if options.aggregate else 15)
        return to_graph("subsample", observed.series, _by_linear_model(observed, options, rng))
    if (factor := options.factor or 1) > limits.CAUSAL_RATE_FACTOR:
        raise InputError(f"--method structure takes a --factor of {limits.CAUSAL_RATE_FACTOR} at most, not {factor}.")
    observed = StandardSeries.of(table, options, limits.CAUSAL_RATE_SERIES, rows_per_series=10)
    return to_graph("subsample", observed.series, _by_structure(observed, options, rng))


def _by_linear_model(observed: StandardSeries, options: SubsampleOptions, rng: Generator) -> Estimate:
    forgetful = options.aggregate and observed.spectral_radius < _FORGETFUL
    if forgetful and (options.factor or 1) * observed.series.size > limits.SUBSAMPLED_SHOCKS:
        return _same_step(observed, options, [], rng)
    kind = Aggregated if options.aggregate else Subsampled
    models = [kind(observed.free, factor) for factor in _factors(observed.series.size, options, forgetful)]
    moments = _moments_of_means(observed) if options.aggregate else observed.moments(1, rows_per_series=15)
    found = subsampling(models, moments, observed.steps(), options.cross_validate, rng)
    fits: list[FitRow] = [{"factor": factor, **fit_row(fit)} for factor, fit in found.tried.items()]
    for row in fits if found.held_out else ():
        row["held_out"] = found.held_out[row["factor"]]
    longest = max((found.factor, *found.alternatives))
    unbounded = options.factor is None and longest >= min(max(found.tried), MOST_IN_TURN)
    lost = found.factor > 1 and longest > max(_USUAL_FACTORS) and (unbounded or not found.fit.sharp)
    if forgetful and (lost or _contrived(found, options, moments)):
        return _same_step(observed, options, fits, rng)
    consensus, warnings = _challenged(observed, found, options, moments, rng)
    model: LinearModel = {
        "factor": found.factor,
        **consensus.matrices(identifiable=not warnings),
        "measured": observed.filed(observed.measured),
        "factors": fits,
        "rival_factors": list(found.alternatives),
        "gaussian_p_value": moments.gaussian_p_value,
    }
    method, reason = "likelihood" if found.fit.polished else "cumulants", _reason(found, options)
    settings = {"method": method, "aggregate": options.aggregate, "alpha": options.level, "reason": reason}
    spans = "Rows are means of {} causal steps" if options.aggregate else "Rows are {} causal steps apart"
    headline = "In doubt: " * bool(warnings) + (spans.format(found.factor) if found.factor > 1 else "No step is lost")
    picture = consensus.picture(headline, reason, fits, list(found.tried).index(found.factor)) if options.plot else None
    return replace(consensus.estimate(settings, model, warnings), rows=moments.rows, picture=picture)


def _moments_of_means(observed: StandardSeries) -> Moments:
    return observed.moments(4 if len(observed.naive.rows) < limits.MIXTURE_ROWS else 6, rows_per_series=15)


def _factors(series: int, options: SubsampleOptions, forgetful: bool) -> list[int]:
    most = (limits.MIXTURE_SHOCKS if options.cross_validate else limits.SUBSAMPLED_SHOCKS) // series
    if options.cross_validate and most < 2:
        raise InputError(f"--cross-validate can take {limits.MIXTURE_SHOCKS // 2} series at most. Leave it out.")
    if options.factor is None:
        # A short factor can mimic very long means, so the longest that can be fitted has to compete with it.
        return [k for k in range(1, most + 1) if k <= MOST_IN_TURN or (forgetful and k == most)]
    if options.factor > most:
        raise InputError(
            f"With {series} series, --factor can be {most} at most. Give a divisor of {options.factor}, which "
            "describes the system in longer steps, or choose fewer series with --columns."
        )
    return [options.factor]


def _contrived(found: Subsampling, options: SubsampleOptions, moments: Moments) -> bool:
    """Under a short factor, rows that are linked within but say nothing of the next would take exact cancellation."""
    carried = moments.whitening @ moments.coefficients[:, : moments.series] @ np.linalg.inv(moments.whitening)
    faint = np.linalg.norm(carried, 2) < _FAINT + 2 * np.sqrt(moments.series / moments.rows)
    return found.factor > 1 and options.factor is None and bool(faint)


def _failed_checks(
    observed: StandardSeries, found: Subsampling, options: SubsampleOptions, moments: Moments
) -> Iterator[Note]:
    fix = "Try without --aggregate" if options.aggregate else "If the rows are means or sums, add --aggregate"
    fix += "; if a driver may be unrecorded, try `causalcli confounded-var`."
    if not options.aggregate and (lags := choose_lags(observed.series)) > 1:
        text = f"The series remember {lags} rows back, so subsampling, which leaves one, sets no arrow. {fix}"
        yield Note("longer-lags", text, lags=lags)
        return
    yield from observed.failed_checks(found.fit, moments.lags, fix)
    if found.factor > 1 and moments.gaussian and not found.fit.sharp:
        text = "The noise cannot be told from Gaussian, and then a continuum of matrices fits these series."
        yield Note("gaussian-noise", f"{text} The one given is only an example, and the data sets no arrow.")
    if _contrived(found, options, moments):
        text = "The rows are linked within, but say almost nothing of the next, so time sets no arrow."
        yield Note("same-step-only", f"{text} Try `causalcli orient`, or give --factor if it is known.")


def _challenged(
    observed: StandardSeries, found: Subsampling, options: SubsampleOptions, moments: Moments, rng: Generator
) -> tuple[Consensus, list[Note]]:
    """An arrow must also hold under each other factor or model that fits. Any warning denies identifiability."""
    warnings = list(_failed_checks(observed, found, options, moments))
    consensus = Consensus(observed, found.fit, options.level, trusted=not warnings)
    if warnings:
        return consensus, warnings
    others = {f"a factor of {factor}": found.tried[factor] for factor in found.alternatives}
    if found.factor == 1:  # It needs nothing to have been lost, so its arrows stand until the data speaks against it.
        text = f"The arrows are those from row to row. Steps may be lost, since {' or '.join(others)} fits as well."
        return consensus, [*consensus.warnings(), *[Note("steps-may-be-lost", text)] * bool(others)]
    # With many series the search is dear, and with many rows too, means would have shown as a second lag.
    cheap = moments.series < limits.MANY_SERIES or moments.rows < 300 * moments.series
    if cheap and not (options.aggregate or options.factor):
        with suppress(InputError):  # Gaps can leave no stretch that is long enough.
            others |= other_models(found.fit, _moments_of_means(observed), rng)
    text = f"The rows are explained about as well by {' or '.join(others)}. Only the arrows that all share are drawn."
    warnings = [*consensus.warnings(), *[Note("other-models-fit", text, factors=found.alternatives)] * bool(others)]
    return replace(consensus, alternatives=[each for fit in others.values() for each in fit.solutions]), warnings


def _reason(found: Subsampling, options: SubsampleOptions) -> Note:
    if options.factor is not None:
        return Note("given", f"The factor of {found.factor} was given.")
    judged = "predicts held-out rows" if options.cross_validate else "fits"
    lost = ", so nothing seems lost between rows" if found.factor == 1 else ""
    text = f"Of the {len(found.tried)} factors tried, {found.factor} is the least that {judged} as well as any{lost}."
    return Note("least-factor", text)


def _same_step(observed: StandardSeries, options: SubsampleOptions, fits: list[FitRow], rng: Generator) -> Estimate:
    """Means of very many steps obey x = A x + e within a row, which gives the weights A[i, j] / (1 - A[i, i])."""
    series = observed.series
    table = replace(Table.of(series.values, series.columns), left_out=series.unused).select(observed.order.tolist())
    asked = OrientOptions(method="cyclic", alpha=options.alpha, knowledge=options.knowledge)
    within = linear_non_gaussian(prepare(table, asked.knowledge), asked, rng)
    weights = np.zeros((series.size,) * 2)
    for edge in within.edges:
        weights[series.names.index(edge.target), series.names.index(edge.source)] = edge.weight or 0
    standard = observed.standard(weights)
    model: SameStepModel = {
        "factor": options.factor,
        "transition": None,
        "alternatives": [],
        "identifiable": False,
        "same_step": observed.filed(standard),
        "factors": fits,
    }
    reason = Note("long-means", "Each row is the mean of so many steps that effects seem to happen within it.")
    lost = (
        "The transition matrix cannot be recovered from means this long. The graph is the same-step model: its weights "
        "are the effects over one minus the target's effect on itself."
    )
    effects = "Within a row", standard, weights != 0, options.level
    picture = DynamicsPicture("Only the same-step model is left", reason, observed, *effects, fits, None)
    return Estimate(
        kind="lagged",
        edges=[replace(edge, lag=0) for edge in within.edges],
        settings={"method": "same-step", "aggregate": True, "reason": reason},
        warnings=(Note("transition-lost", lost), *within.warnings),
        model=model,
        rows=within.rows,
        picture=picture if options.plot else None,
    )


def _by_structure(observed: StandardSeries, options: SubsampleOptions, rng: Generator) -> Estimate:
    p_values, test = _tested(observed, rng)
    # One false finding among all the tests is enough to leave no exact match.
    tested = np.r_[p_values[0].ravel(), p_values[1][~np.tri(len(p_values[1]), dtype=bool)]]
    level = tested[significant(tested, options.level)].max(initial=-1)
    measured, constraints = p_values <= level, observed.constraints
    # A walk that is there can be too weak to see, so a clear dependence outweighs any other finding.
    weights = np.where(p_values <= min(level, options.level**2), 3.0, 1.0)
    factors = _USUAL_FACTORS if options.factor is None else (options.factor,)
    found = causal_rate_graphs(measured, weights, factors, constraints.required, ~constraints.forbidden)
    names, order = observed.series.names, observed.order
    warnings = tuple(_structure_warnings(found))
    links = measured[1] | measured[1].T
    model: StructureModel = {
        "factor": min((factor for factor, _ in found.graphs), default=options.factor),
        "transition": None,
        "alternatives": [],
        "identifiable": not warnings and len(found.graphs) <= limits.LISTED_SOLUTIONS,
        "measured": {
            "arrows": observed.named(measured[0]),
            "links": observed.named(links & (order.argsort()[:, None] < order.argsort())),
        },
        "graphs": [{"factor": factor, "arrows": observed.named(arrows)} for factor, arrows in found.graphs],
        "all_listed": found.complete and not found.unsettled,
        "exact": bool(found.graphs) and not found.conflict,
    }
    edges = [
        Edge(names[a], names[b], lag=1, oriented_by="knowledge" if constraints.required[a, b] else "structure")
        for a, b in pairs_in(found.shared)
    ]
    reason = "The arrows are those of every graph at the causal rate that explains what the tests found between rows."
    settings = {"method": "structure", "test": test, "alpha": options.level, "reason": Note("structure", reason)}
    rows = len(observed.naive.rows)
    return Estimate(kind="lagged", edges=edges, settings=settings, model=model, warnings=warnings, rows=rows)


def _tested(observed: StandardSeries, rng: Generator) -> tuple[Floats, str]:
    """The p-values (2, d, d) of each arrow and each link within a row, given the row before; and the test's name."""
    d = observed.series.size
    test, name, _ = suitable_test(Dataset(Table.of(observed.series.lagged(1).reshape(-1, 2 * d))), rng)
    past, p_values = np.arange(d, 2 * d), np.ones((2, d, d))
    for cause in range(d):
        pairs = np.c_[np.full(d, past[cause]), np.arange(d)]
        p_values[0, cause] = test.run(pairs, np.tile(np.delete(past, cause), (d, 1))).p_values
    above = ~np.tri(d, dtype=bool)
    p_values[1][above] = test.run(entries(above), np.tile(past, (above.sum(), 1))).p_values
    return p_values, name


def _structure_warnings(found: CausalRateGraphs) -> Iterator[Note]:
    if not found.graphs:
        text = "No graph at the causal rate gives what the tests found, and the search for the nearest ran out of work."
        yield Note("out-of-work", f"{text} Give --factor, choose fewer series with --columns, or use --method auto.")
        return
    if found.conflict:
        text = "No graph at the causal rate gives exactly what the tests found. Those listed contradict it least."
        yield Note("inexact", text)
    if not found.complete:
        text = f"Only {len(found.graphs)} of the graphs are listed. Each arrow drawn is in all of them, listed or not."
        yield Note("not-all-listed", text)
    if factors := " or ".join(map(str, found.unsettled)):
        yield Note("unsettled-factors", f"The search ran out of work at a factor of {factors}, which may fit too.")
