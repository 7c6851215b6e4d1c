"""The default method of `subsample`: which linear models are fitted, and which other accounts they must beat.

What is left to know when each row is the mean of very many steps.
Such means obey x = A x + e within a row. Solved for each series, that gives the weights A[i, j] / (1 - A[i, i]).
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from causalcli.commands.orient import OrientOptions
from causalcli.commands.shared.hidden_time import Findings, Recording, fit_of
from causalcli.commands.shared.lingam import linear_non_gaussian
from causalcli.commands.shared.results import Candidate, DynamicsPicture
from causalcli.commands.subsample import SubsampleOptions
from causalcli.errors import InputError
from causalcli.methods.hidden_time.likelihood import MOST_ROWS, MOST_SHOCKS
from causalcli.methods.hidden_time.models import Aggregated, Subsampled
from causalcli.methods.hidden_time.moments import Moments
from causalcli.methods.hidden_time.solutions import Answer
from causalcli.methods.hidden_time.subsampling import MOST_IN_TURN, Subsampling, as_means, subsampling
from causalcli.prepare.prepared import prepare
from causalcli.results import Graph
from causalcli.stats.time.var import choose_lags
from causalcli.table import Table

MOST_SERIES = 12
MOST_STEPS = 60
"""Series times the factor."""
_FAINT = 0.08
_USUAL_MEAN = 3
"""Steps. Means of two and of many look much like it."""
_FORGETFUL = 0.4
"""Means that keep less than this of a disturbance from one to the next span most of the system's memory."""

REASON = "Each row is the mean of so many steps that effects seem to happen within it."
LOST = (
    "The transition matrix cannot be recovered from means this long. The graph is the same-step model: its weights are "
    "the effects over one minus the target's effect on itself."
)


class Outcome(NamedTuple):
    found: Subsampling
    findings: Findings
    moments: Moments
    lags: int
    """How many rows back the series remember."""
    means_fit: bool
    """Whether means of several steps explain the rows as well, where they were taken for samples."""
    contrived: bool


def reported(outcome: Outcome, options: SubsampleOptions) -> Graph:
    found, findings, moments = outcome.found, outcome.findings, outcome.moments
    recording, doubts = findings.recording, list(_doubts(outcome, options))
    model = {
        "factor": found.factor,
        **findings.matrices(),
        "identifiable": not doubts,
        "measured": recording.filed(recording.measured),
        "factors": fits_of(found),
        "rival_factors": list(found.rivals),
        "gaussian_p_value": moments.gaussian_p_value,
    }
    told = {
        "method": "likelihood" if found.answer.polished else "cumulants",
        "aggregate": options.aggregate,
        "alpha": options.level,
        "reason": _reason(found, options),
    }
    graph = replace(recording.graph("subsample", findings.edges(), told, model, doubts), rows=moments.rows)
    return replace(graph, picture=_picture(findings, found, graph, options)) if options.plot else graph


def fits_of(found: Subsampling) -> list[dict[str, Any]]:
    return [
        {"factor": factor, **fit_of(answer), **({"held_out": found.held_out[factor]} if found.held_out else {})}
        for factor, answer in found.tried.items()
    ]


def _reason(found: Subsampling, options: SubsampleOptions) -> str:
    if options.factor is not None:
        return f"The factor of {found.factor} was given."
    judged = "predicts held-out rows" if options.cross_validate else "fits"
    lost = ", so nothing seems lost between rows" if found.factor == 1 else ""
    return f"Of the {len(found.tried)} factors tried, {found.factor} is the least that {judged} as well as any{lost}."


def _doubts(outcome: Outcome, options: SubsampleOptions) -> Iterator[str]:
    """Each is a reason why the answer is not identifiable."""
    found, findings, lags = outcome.found, outcome.findings, outcome.lags
    other = "Try without --aggregate" if options.aggregate else "If the rows are means or sums, add --aggregate"
    suspects = f"{other}; if a driver may be unrecorded, try `causalcli confounded-var`."
    suspects += " `causalcli granger` assumes less."
    if lags > 1:
        yield f"The series remember {lags} rows back, so subsampling, which leaves one, sets no arrow alone. {suspects}"
        suspects = "Suspect the same cause."
    yield from findings.doubts(suspects)
    if not found.determined:
        yield (
            "The noise cannot be told from Gaussian, and then a continuum of matrices fits these series. The one "
            "given is only an example, and the data sets no arrow."
        )
    if found.factor > 1 and found.rivals and findings.trusted:
        others = " or ".join(", ".join(map(str, found.rivals)).rsplit(", ", 1))
        yield f"A factor of {others} fits about as well as {found.factor}. Only the arrows that they share are drawn."
    if outcome.means_fit:
        yield (
            "Means of several steps (--aggregate) fit at least as well. Only the arrows that both models "
            "share are drawn."
        )
    if outcome.contrived:
        yield (
            "The rows are linked within, but say almost nothing of the next, so time sets no arrow. Try `causalcli "
            "orient`, or give --factor if it is known."
        )


def _picture(findings: Findings, found: Subsampling, graph: Graph, options: SubsampleOptions) -> DynamicsPicture:
    recording, factor = findings.recording, found.factor
    costs = {k: 2 * (max(found.held_out.values()) - score) for k, score in found.held_out.items()}
    costs = costs or {k: answer.cost for k, answer in found.tried.items()}
    headline = f"{'Each row is the mean of' if options.aggregate else 'Rows are'} {factor} causal steps"
    headline = "Each row is one causal step" if factor == 1 else headline + " apart" * (not options.aggregate)
    others = len(graph.model["alternatives"])
    remark = f" {others} other {'matrix fits' if others == 1 else 'matrices fit'} as well." * bool(others)
    return DynamicsPicture(
        headline if graph.model["identifiable"] else f"In doubt: {headline.lower()}",
        graph.settings["reason"] + remark,
        recording.series.as_filed,
        recording.naive_effects("From row to row", options.level),
        recording.effects("In one causal step", found.answer.best.matrix, findings.drawn),
        "factor",
        "Held-out deviance above the best" if found.held_out else "Misfit (χ²)",
        tuple(Candidate(str(k), cost, k == factor) for k, cost in costs.items()),
    )


def by_linear_model(table: Table, options: SubsampleOptions, rng: Generator) -> Graph:
    if options.cross_validate and (options.aggregate or options.factor):
        other = "--aggregate, which has no likelihood" if options.aggregate else "--factor, since it chooses the factor"
        raise InputError(f"--cross-validate cannot go with {other}. Leave one of them out.")
    rows_per_series = 25 if options.aggregate else 15
    recording = Recording.of(table, options, MOST_SERIES, rows_per_series)
    forgetful = options.aggregate and recording.memory < _FORGETFUL
    if forgetful and (options.factor or 1) * recording.series.size > MOST_STEPS:
        return _same_step(recording, options, [], rng)
    kind = Aggregated if options.aggregate else Subsampled
    models = [kind(recording.free, factor) for factor in _factors(recording.series.size, options, forgetful)]
    moments = _moments_of_means(recording) if options.aggregate else recording.moments(1, rows_per_series)
    found = subsampling(models, moments, recording.steps(MOST_ROWS), options.cross_validate, rng)
    if forgetful and _too_long(found, options, moments):
        return _same_step(recording, options, fits_of(found), rng)
    return reported(_challenged(recording, found, options, moments, rng), options)


def _moments_of_means(recording: Recording) -> Moments:
    return recording.moments(4 if len(recording.naive.rows) < MOST_ROWS else 6, rows_per_series=15)


def _factors(series: int, options: SubsampleOptions, forgetful: bool) -> list[int]:
    most = (MOST_SHOCKS if options.cross_validate else MOST_STEPS) // series
    if options.cross_validate and most < 2:
        raise InputError(
            f"--cross-validate can take {MOST_SHOCKS // 2} series at most, and there are {series}. Leave it out: the "
            "factor is then chosen by the fit of the moments."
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
    longest = max((found.factor, *found.rivals))
    unbounded = options.factor is None and longest >= min(max(found.tried), MOST_IN_TURN)
    vague = longest > 4 and (unbounded or not (found.answer.sharp and found.determined))
    return (found.factor > 1 and vague) or _contrived(found, options, moments)


def _contrived(found: Subsampling, options: SubsampleOptions, moments: Moments) -> bool:
    """Under a short factor, rows that are linked within but say nothing of the next would take exact cancellation."""
    carried = moments.whitening @ moments.coefficients[:, : moments.series] @ np.linalg.inv(moments.whitening)
    faint = np.linalg.norm(carried, 2) < _FAINT + 2 * np.sqrt(moments.series / moments.rows)
    return found.factor > 1 and options.factor is None and bool(faint)


def _same_step(recording: Recording, options: SubsampleOptions, fits: list[dict[str, Any]], rng: Generator) -> Graph:

    return same_step(recording, options, fits, rng)


def _means(
    recording: Recording, found: Subsampling, options: SubsampleOptions, refuted: bool, rng: Generator
) -> Answer | None:
    """What --aggregate would find, where it explains the rows as well. It is asked only if there is cause to."""
    size = recording.series.size
    # With many series the search is dear, and with many rows too, means would have shown as a second lag.
    plausible = found.factor > 1 and not options.factor and (size < 6 or len(recording.naive.rows) < 300 * size)
    if not options.aggregate and options.factor != 1 and (refuted or plausible):
        with suppress(InputError):  # Gaps can leave no stretch that is long enough.
            return as_means(found.answer, options.factor or _USUAL_MEAN, _moments_of_means(recording), rng)
    return None


def _challenged(
    recording: Recording, found: Subsampling, options: SubsampleOptions, moments: Moments, rng: Generator
) -> Outcome:
    """An arrow must also hold under each other factor or model that explains the rows."""
    lags = 1 if options.aggregate else choose_lags(recording.series)
    refuted = lags > 1 or not found.answer.fits
    contrived = not options.aggregate and _contrived(found, options, moments)
    trusted = found.determined and not contrived and not recording.dominated
    means = _means(recording, found, options, refuted, rng) if trusted else None
    # A factor of 1 needs nothing to have been lost, so it stands until the data speaks against it.
    rivals = found.rivals if found.factor > 1 else ()
    solutions = [solution for factor in rivals for solution in found.tried[factor].solutions]
    solutions += means.solutions if means else ()
    findings = Findings(recording, found.answer, options.level, solutions, (), trusted and bool(means or not refuted))
    return Outcome(found, findings, moments, lags, bool(means), contrived)


def same_step(recording: Recording, options: SubsampleOptions, fits: list[dict[str, Any]], rng: Generator) -> Graph:
    series = recording.series
    table = replace(Table.of(series.values, series.columns), left_out=series.unused).select(recording.order.tolist())
    asked = OrientOptions(method="cyclic", alpha=options.alpha, knowledge=options.knowledge)
    within = linear_non_gaussian(prepare(table, asked.knowledge), asked, rng)
    weights = np.zeros((series.size,) * 2)
    for edge in within.edges:
        weights[series.names.index(edge.target), series.names.index(edge.source)] = edge.weight or 0
    standard = recording.standard(weights)
    model = {
        "factor": options.factor,
        "transition": None,
        "alternatives": [],
        "identifiable": False,
        "same_step": recording.filed(standard),
        "factors": fits,
    }
    told = {"method": "same-step", "aggregate": True, "reason": REASON}
    edges = (replace(edge, lag=0) for edge in within.edges)
    graph = replace(recording.graph("subsample", edges, told, model, (LOST, *within.warnings)), rows=within.rows)
    if not options.plot:
        return graph
    picture = DynamicsPicture(
        "Only the same-step model is left",
        REASON,
        series.as_filed,
        recording.naive_effects("From row to row", options.level),
        recording.effects("Within a row", standard, weights != 0),
        "factor",
        "Misfit (χ²)",
        tuple(Candidate(str(fit["factor"]), fit["misfit"], False) for fit in fits),
    )
    return replace(graph, picture=picture)
