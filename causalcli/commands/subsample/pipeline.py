"""`subsample`: the dynamics behind series that were sampled too slowly, or averaged."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import TypedDict

import numpy as np
from numpy.random import Generator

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
)
from causalcli.commands.shared.mechanisms import linear_non_gaussian
from causalcli.commands.shared.structure import suitable_test
from causalcli.commands.subsample import SubsampleOptions
from causalcli.errors import InputError, Note
from causalcli.graph.mixed import entries, pairs_in
from causalcli.limits.hidden import (
    CAUSAL_RATE_FACTOR,
    CAUSAL_RATE_SERIES,
    LISTED_SOLUTIONS,
    MIXTURE_ROWS,
    MIXTURE_SHOCKS,
    SUBSAMPLED_SERIES,
    SUBSAMPLED_SHOCKS,
)
from causalcli.methods.hidden_time.gmm import SolutionSet
from causalcli.methods.hidden_time.models import Aggregated, Subsampled
from causalcli.methods.hidden_time.moments import Moments
from causalcli.methods.hidden_time.structure import CausalRateGraphs, causal_rate_graphs
from causalcli.methods.hidden_time.subsampling import MOST_IN_TURN, Subsampling, as_means, subsampling
from causalcli.methods.temporal.sparse import discovery_level
from causalcli.prepare.prepared import prepare
from causalcli.results import Edge, Graph
from causalcli.stats.dataset import Dataset
from causalcli.stats.time.var import choose_lags
from causalcli.table import Table

_USUAL_FACTORS = (1, 2, 3, 4)
_USUAL_MEAN = 3
"""Steps. Means of two and of many look much like it."""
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
        observed = StandardSeries.of(table, options, SUBSAMPLED_SERIES, 25 if options.aggregate else 15)
        return to_graph("subsample", observed.series, _by_linear_model(observed, options, rng))
    if (factor := options.factor or 1) > CAUSAL_RATE_FACTOR:
        raise InputError(f"--method structure takes a --factor of {CAUSAL_RATE_FACTOR} at most, not {factor}.")
    observed = StandardSeries.of(table, options, CAUSAL_RATE_SERIES, rows_per_series=10)
    return to_graph("subsample", observed.series, _by_structure(observed, options, rng))


def _by_linear_model(observed: StandardSeries, options: SubsampleOptions, rng: Generator) -> Estimate:
    forgetful = options.aggregate and observed.spectral_radius < _FORGETFUL
    if forgetful and (options.factor or 1) * observed.series.size > SUBSAMPLED_SHOCKS:
        return _same_step(observed, options, [], rng)
    kind = Aggregated if options.aggregate else Subsampled
    models = [kind(observed.free, factor) for factor in _factors(observed.series.size, options, forgetful)]
    moments = _moments_of_means(observed) if options.aggregate else observed.moments(1, rows_per_series=15)
    found = subsampling(models, moments, observed.steps(MIXTURE_ROWS), options.cross_validate, rng)
    fits: list[FitRow] = [{"factor": factor, **fit_row(fit)} for factor, fit in found.tried.items()]
    for row in fits if found.held_out else ():
        row["held_out"] = found.held_out[row["factor"]]
    if forgetful and _too_long(found, options, moments):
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
    estimate = consensus.estimate(settings, model, warnings, moments.rows)
    return replace(estimate, picture=_picture(consensus, found, model, options)) if options.plot else estimate


def _moments_of_means(observed: StandardSeries) -> Moments:
    return observed.moments(4 if len(observed.naive.rows) < MIXTURE_ROWS else 6, rows_per_series=15)


def _factors(series: int, options: SubsampleOptions, forgetful: bool) -> list[int]:
    most = (MIXTURE_SHOCKS if options.cross_validate else SUBSAMPLED_SHOCKS) // series
    if options.cross_validate and most < 2:
        raise InputError(
            f"--cross-validate can take {MIXTURE_SHOCKS // 2} series at most, and there are {series}. Leave it out: "
            "the factor is then chosen by the fit of the moments."
        )
    if options.factor is None:
        # A short factor can mimic very long means, so the longest that can be fitted has to compete with it.
        return [k for k in range(1, most + 1) if k <= MOST_IN_TURN or (forgetful and k == most)]
    if options.factor > most:
        raise InputError(
            f"With {series} series, --factor can be {most} at most. Give a divisor of {options.factor}, which "
            "describes the system in longer steps, or choose fewer series with --columns."
        )
    return [options.factor]


def _too_long(found: Subsampling, options: SubsampleOptions, moments: Moments) -> bool:
    """Whether the means span so many steps that the steps themselves are lost."""
    longest = max((found.factor, *found.alternatives))
    unbounded = options.factor is None and longest >= min(max(found.tried), MOST_IN_TURN)
    vague = longest > 4 and (unbounded or not (found.fit.sharp and found.determined))
    return (found.factor > 1 and vague) or _contrived(found, options, moments)


def _contrived(found: Subsampling, options: SubsampleOptions, moments: Moments) -> bool:
    """Under a short factor, rows that are linked within but say nothing of the next would take exact cancellation."""
    carried = moments.whitening @ moments.coefficients[:, : moments.series] @ np.linalg.inv(moments.whitening)
    faint = np.linalg.norm(carried, 2) < _FAINT + 2 * np.sqrt(moments.series / moments.rows)
    return found.factor > 1 and options.factor is None and bool(faint)


def _means(
    observed: StandardSeries, found: Subsampling, options: SubsampleOptions, refuted: bool, rng: Generator
) -> SolutionSet | None:
    """What --aggregate would find, where it explains the rows as well. It is asked only if there is cause to."""
    size = observed.series.size
    # With many series the search is dear, and with many rows too, means would have shown as a second lag.
    plausible = found.factor > 1 and not options.factor and (size < 6 or len(observed.naive.rows) < 300 * size)
    if not options.aggregate and options.factor != 1 and (refuted or plausible):
        with suppress(InputError):  # Gaps can leave no stretch that is long enough.
            return as_means(found.fit, options.factor or _USUAL_MEAN, _moments_of_means(observed), rng)
    return None


def _challenged(
    observed: StandardSeries, found: Subsampling, options: SubsampleOptions, moments: Moments, rng: Generator
) -> tuple[Consensus, list[Note]]:
    """An arrow must also hold under each other factor or model that fits. Any warning denies identifiability."""
    lags = 1 if options.aggregate else choose_lags(observed.series)
    refuted = lags > 1 or not found.fit.fits
    contrived = not options.aggregate and _contrived(found, options, moments)
    trusted = found.determined and not contrived and not observed.dominated
    means = _means(observed, found, options, refuted, rng) if trusted else None
    # A factor of 1 needs nothing to have been lost, so it stands until the data speaks against it.
    factors = found.alternatives if found.factor > 1 else ()
    others = [solution for factor in factors for solution in found.tried[factor].solutions]
    others += means.solutions if means else ()
    consensus = Consensus(observed, found.fit, options.level, others, (), trusted and bool(means or not refuted))

    fix = "Try without --aggregate" if options.aggregate else "If the rows are means or sums, add --aggregate"
    fix += "; if a driver may be unrecorded, try `causalcli confounded-var`. `causalcli granger` assumes less."
    warnings = list(consensus.warnings(fix if lags == 1 else "Suspect the same cause."))
    if lags > 1:
        text = f"The series remember {lags} rows back, so subsampling, which leaves one, sets no arrow alone. {fix}"
        warnings.insert(0, Note("longer-lags", text, lags=lags))
    if not found.determined:
        text = "The noise cannot be told from Gaussian, and then a continuum of matrices fits these series."
        warnings.append(Note("gaussian-noise", f"{text} The one given is only an example, and the data sets no arrow."))
    if factors and consensus.trusted:
        spelt = " or ".join(", ".join(map(str, factors)).rsplit(", ", 1))
        text = f"A factor of {spelt} fits about as well as {found.factor}. Only the arrows that they share are drawn."
        warnings.append(Note("other-factors-fit", text, factors=factors))
    if means:
        text = "Means of several steps (--aggregate) fit at least as well."
        warnings.append(Note("means-fit", f"{text} Only the arrows that both models share are drawn."))
    if contrived:
        text = "The rows are linked within, but say almost nothing of the next, so time sets no arrow."
        warnings.append(Note("same-step-only", f"{text} Try `causalcli orient`, or give --factor if it is known."))
    return consensus, warnings


def _reason(found: Subsampling, options: SubsampleOptions) -> Note:
    if options.factor is not None:
        return Note("given", f"The factor of {found.factor} was given.")
    judged = "predicts held-out rows" if options.cross_validate else "fits"
    lost = ", so nothing seems lost between rows" if found.factor == 1 else ""
    text = f"Of the {len(found.tried)} factors tried, {found.factor} is the least that {judged} as well as any{lost}."
    return Note("least-factor", text)


def _picture(
    consensus: Consensus, found: Subsampling, model: LinearModel, options: SubsampleOptions
) -> DynamicsPicture:
    factor, others = found.factor, len(model["alternatives"])
    deviances = {str(k): 2 * (max(found.held_out.values()) - score) for k, score in found.held_out.items()}
    headline = f"{'Each row is the mean of' if options.aggregate else 'Rows are'} {factor} causal steps"
    headline = "Each row is one causal step" if factor == 1 else headline + " apart" * (not options.aggregate)
    remark = f" {others} other {'matrix fits' if others == 1 else 'matrices fit'} as well." * bool(others)
    return DynamicsPicture(
        headline if model["identifiable"] else f"In doubt: {headline.lower()}",
        _reason(found, options) + remark,
        consensus.observed.series.as_filed,
        *consensus.panels("From row to row", "In one causal step"),
        "factor",
        deviances or {str(k): fit.cost for k, fit in found.tried.items()},
        str(factor),
        "Held-out deviance above the best" if deviances else DynamicsPicture.measure,
    )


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
    picture = DynamicsPicture(
        "Only the same-step model is left",
        reason,
        series.as_filed,
        observed.effects("From row to row", observed.measured, observed.naive_links(options.level)),
        observed.effects("Within a row", standard, weights != 0),
        "factor",
        {str(fit["factor"]): fit["misfit"] for fit in fits},
    )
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
    level, _ = discovery_level(tested, options.level)
    measured, constraints = p_values <= level, observed.constraints
    # A walk that is there can be too weak to see, so a clear dependence outweighs any other finding.
    weights = np.where(p_values < min(level, options.level**2), 3.0, 1.0)
    factors = _USUAL_FACTORS if options.factor is None else (options.factor,)
    found = causal_rate_graphs(measured, weights, factors, constraints.required, ~constraints.forbidden)
    names, order = observed.series.names, observed.order
    warnings = tuple(_structure_warnings(found))
    links = measured[1] | measured[1].T
    model: StructureModel = {
        "factor": min((factor for factor, _ in found.graphs), default=options.factor),
        "transition": None,
        "alternatives": [],
        "identifiable": not warnings and len(found.graphs) <= LISTED_SOLUTIONS,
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
        yield Note(
            "out-of-work",
            "No graph at the causal rate gives what the tests found, and the search for the nearest ran out of work. "
            "Give --factor, choose fewer series with --columns, or use --method auto.",
        )
        return
    if found.conflict:
        text = "No graph at the causal rate gives exactly what the tests found. Those listed contradict it least."
        yield Note("inexact", text)
    if not found.complete:
        text = f"Only {len(found.graphs)} of the graphs are listed. Each arrow drawn is in all of them, listed or not."
        yield Note("not-all-listed", text)
    if factors := " or ".join(map(str, found.unsettled)):
        yield Note("unsettled-factors", f"The search ran out of work at a factor of {factors}, which may fit too.")
