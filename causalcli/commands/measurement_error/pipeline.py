"""`measurement-error`: the graph among the variables behind noisy readings."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from math import log, sqrt
from numbers import Real
from typing import Any

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Floats, Mask
from causalcli.commands.measurement_error import MeasurementErrorOptions
from causalcli.commands.shared import mechanisms
from causalcli.commands.shared.estimate import Finding, described
from causalcli.errors import InputError, listed, refuse_unknown
from causalcli.graph.constraints import Constraints
from causalcli.graph.equivalence import extension
from causalcli.graph.mixed import MixedGraph, Pair, pairs_in
from causalcli.graph.walks import topological_order
from causalcli.methods.functional.direction import DirectionResult, tested
from causalcli.methods.measurement.checks import CumulantTest, explaining, unexplained, with_cancelled_links
from causalcli.methods.measurement.errors import (
    Errors,
    Instruments,
    error_bounds,
    error_covariance,
    leave_open,
    ordered_groups,
    twins,
)
from causalcli.methods.measurement.search import Candidate, around, contested, likeliest_dags
from causalcli.prepare.prepared import Study, named_pairs, prepare
from causalcli.prepare.screening import refuse_categories
from causalcli.results import Edge, Graph, Node
from causalcli.search.colliders import orient_dag
from causalcli.search.order import order_search
from causalcli.stats.dataset import Dataset
from causalcli.stats.distributions import critical_value
from causalcli.stats.noisy_covariance import CorrectedTest, GraphFit, NoisyCovariance, fit_graph
from causalcli.stats.scores import GaussianScore
from causalcli.table import Table

CLEAR_BEND = 1.5
"""In the units of `Dataset.nonlinearity`, in which chance seldom reaches 1."""
STRONG_BEND = 0.004
"""The same for one row: about 7% of the variance. Like a missed link, such a bend misleads at both its variables."""

MOST_VARIABLES = 200
ROWS_PER_VARIABLE = 5
FEWEST_SHARED_ROWS = 10


@dataclass(frozen=True)
class Inferred:
    finding: Finding
    fit: GraphFit
    """Of one DAG that has the finding's arrows."""
    twins: Mask
    nonlinear: Mask
    """The pairs whose bend the fit cannot explain."""


def infer(study: Study, instruments: Instruments, penalty: float, rng: Generator) -> Inferred:
    """Knowledge binds, and where the graph found without it says otherwise, that is noted."""
    found = _bound(study, instruments, penalty, rng)
    if not study.constraints.empty:
        free = _bound(replace(study, constraints=Constraints.none(study.data.size)), instruments, penalty, rng)
        graph, unbound = found.finding.graph, free.finding.graph
        # A link may as well be drawn at another member of a group, so links count only if they cost fit.
        costly = found.fit.cost(penalty) > free.fit.cost(penalty) + penalty / 2
        denied = study.constraints.denied_by(unbound)
        graph.overruled |= {pair for pair in denied if costly or (graph.links & unbound.links)[pair]}
    return found


def _bound(study: Study, instruments: Instruments, penalty: float, rng: Generator) -> Inferred:
    data, constraints = study.data, study.constraints
    candidates, nonlinear, misfit = _checked(likeliest_dags(instruments, constraints, penalty, rng), study, penalty)
    fit = candidates[0].fit
    test = CorrectedTest(NoisyCovariance.known(instruments.correlation, fit.errors.clip(0), instruments.rows))
    graph = orient_dag(fit.arrows, fit.adjacent, test, constraints, rivalled=misfit)
    finding = Finding(graph, study.class_kind, test, {})
    if data.non_gaussian.any():
        moments = CumulantTest(_rows(data), fit.errors, error_covariance(fit))
        directions = _judgements(moments, graph, graph.undirected & (nonlinear | ~misfit))
        finding = mechanisms.with_verdicts(study, replace(finding, directions=directions))
    if (graph.arrows & ~fit.arrows).any():
        fit = fit_graph(fit.readings, extension(graph))
    alike = twins(graph, instruments.free, constraints)
    doubtful = (contested(candidates) | misfit & graph.arrows) & ~constraints.required & ~constraints.forbidden.T
    leave_open(graph, alike | doubtful)
    return Inferred(replace(finding, kind="mpdag") if (alike | doubtful).any() else finding, fit, alike, nonlinear)


def _rows(data: Dataset) -> Floats:
    return data.straight.standardized()[: data.independent_table().rows]


def _checked(candidates: list[Candidate], study: Study, penalty: float) -> tuple[list[Candidate], Mask, Mask]:
    """The candidates that the bends allow. If none: all, the unexplained pairs, and the pairs that are in doubt."""
    data = study.data
    nothing = np.zeros((data.size, data.size), dtype=bool)
    if data.linear_gaussian:
        return candidates, nothing, nothing
    sizes = data.nonlinearity(data.filled) * np.isin(np.arange(data.size), data.numbers)[:, None]
    rows, sizes = _rows(data), np.maximum(sizes, sizes.T)
    nonlinear = unexplained(rows, sizes > CLEAR_BEND, candidates[0].fit)
    if not nonlinear.any():
        return candidates, nothing, nothing
    fuller = with_cancelled_links(candidates[0], nonlinear, study.constraints.forbidden, penalty)
    rivals = sorted([*candidates, *fuller], key=lambda each: each.cost)
    if better := explaining(rivals, rows, (sizes > CLEAR_BEND) & around(nonlinear), penalty):
        return better, nothing, nothing
    far_reaching = nonlinear & ((sizes > STRONG_BEND * len(rows)) | ~candidates[0].fit.adjacent)
    return candidates, nonlinear, nonlinear | around(far_reaching)


def _judgements(moments: CumulantTest, graph: MixedGraph, edges: Mask) -> dict[Pair, DirectionResult]:
    found = {}
    for a, b in pairs_in(np.triu(edges)):
        forward, backward = moments.allows(graph, a, b), moments.allows(graph, b, a)
        log_odds = float(np.arcsinh(log((forward + 1e-300) / (backward + 1e-300))))
        found[a, b] = DirectionResult(tested(log_odds, forward, backward), log_odds, "higher-moments")
    return found


def check_variances(variances: Mapping[str, float], table: Table) -> None:
    refuse_unknown(variances, (*table.names, *table.left_out), "--variances")
    for name, variance in variances.items():
        if not isinstance(variance, Real) or not variance >= 0:
            raise InputError(f"The error variance of {name!r} must be a number, 0 or more, not {variance!r}.")


def instruments_of(study: Study, options: MeasurementErrorOptions) -> Instruments:
    """A column of two categories is taken as free of error, since an additive one would leave it neither."""
    table = study.data.table
    _refuse_unfit(table)
    own, given = standard_deviations(study) ** 2, options.variances or {}
    exact = [0.0 if column.kind == "category" else np.nan for column in table.columns]
    stated = np.array([given.get(name, default) for name, default in zip(study.names, exact, strict=True)]) / own
    for k in np.flatnonzero(stated >= 1):
        raise InputError(
            f"The error variance of {study.names[k]!r} is given as {stated[k] * own[k]:.4g}, but the whole column's "
            f"variance is only {own[k]:.4g}. Give a variance, not a standard deviation, in the column's own units."
        )
    if options.equal and not np.isnan(stated).any():
        raise InputError("--equal is for the columns that --variances leaves out, and there is none. Leave one out.")
    equal = own[np.isnan(stated)].min() / own if options.equal else None
    return Instruments(study.data.gram.correlation, _rows_of_every_pair(study), stated, equal)


def standard_deviations(study: Study) -> Floats:
    """The standard deviations that go with the correlations: without outliers, and with gaps filled in."""
    data = study.data
    spreads: Floats = data.gram.sd / np.abs(np.array([data.coding.per_unit(k) for k in range(data.size)], dtype=float))
    return spreads


def _rows_of_every_pair(study: Study) -> float:
    """One fit weighs all correlations alike, so to count more rows than the weakest has would draw its noise."""
    gram = study.data.gram
    if gram.pair_rows is None:
        return gram.rows
    apart = gram.pair_rows + np.diag(np.full(study.data.size, np.inf))
    if (rows := float(apart.min())) < FEWEST_SHARED_ROWS:
        raise InputError(
            f"Every two columns must share {FEWEST_SHARED_ROWS} independent rows, and these do not: "
            f"{named_pairs(np.triu(apart < FEWEST_SHARED_ROWS), study.names)}. Leave some out with --exclude."
        )
    return rows


def _refuse_unfit(table: Table) -> None:
    size = len(table.columns)
    refuse_categories(table, "A model of measurement error", "Leave them out with --exclude")
    if size > MOST_VARIABLES:
        raise InputError(f"The table has {size:,} variables and the limit is {MOST_VARIABLES}. Choose with --columns.")
    if table.rows < ROWS_PER_VARIABLE * size:
        raise InputError(
            f"To tell error from signal in {size} columns takes {ROWS_PER_VARIABLE * size} rows or more, and there "
            f"are {table.rows}. Choose fewer with --columns, or run `causalcli orient`."
        )


def cautions(study: Study, instruments: Instruments) -> Iterator[str]:
    if outliers := study.data.outliers():
        yield f"Cells that lie far outside their columns were taken as missing: {outliers:,}."
    if instruments.rows < study.data.table.rows / 2:
        yield f"Some columns share only {instruments.rows:,.0f} independent rows, and every link is judged on so few."
    room = instruments.ceilings * (1 + 4 * sqrt(2 / instruments.rows))
    if excessive := [study.names[k] for k in np.flatnonzero(instruments.stated > room)]:
        yield (
            f"The error variances given for {listed(excessive)} are more than the other columns leave unexplained. "
            "They are too large, or the errors are not independent, and links at those columns may be false."
        )


def measurement_error(table: Table, options: MeasurementErrorOptions, rng: Generator) -> Graph:
    check_variances(options.variances or {}, table)
    study = prepare(table, options.knowledge)
    instruments, spreads = instruments_of(study, options), standard_deviations(study)
    penalty = log(instruments.rows * study.data.size) if options.alpha is None else critical_value(options.alpha, 1)
    found = infer(study, instruments, penalty, rng)
    errors = error_bounds(found.fit, instruments, np.any(found.twins | found.twins.T, axis=0))
    told, warnings = _told(study, options, instruments, penalty), (*cautions(study, instruments), *_bent(study, found))
    result = described("measurement-error", study, replace(found.finding, settings=told, warnings=warnings))
    return replace(
        result,
        nodes=tuple(_node(study, node.id, errors, spreads) for node in result.nodes),
        edges=tuple(_edge(study, edge, found.fit, errors, spreads) for edge in result.edges),
        model=_groups(study, found, errors) | _against_plain(study, found, options, rng),
    )


def _told(study: Study, options: MeasurementErrorOptions, instruments: Instruments, penalty: float) -> dict[str, Any]:
    rest = "equal" if options.equal else "unknown" if instruments.unknown.any() else "known"
    known = sum(name in (options.variances or ()) for name in study.names)
    how = f"known for {known} of the columns and otherwise {rest}" if known and rest != "known" else rest
    moments = "; higher moments judged the open edges" if study.data.non_gaussian.any() else ""
    reason = f"Order search behind the errors, whose variances are {how}{moments}."
    return {"method": "order", "errors": rest, "penalty": round(penalty, 2), "reason": reason}


def _bent(study: Study, found: Inferred) -> Iterator[str]:
    if found.nonlinear.any():
        yield (
            f"The graph cannot explain how these pairs bend: {named_pairs(np.triu(found.nonlinear), study.names)}. "
            "An effect there is curved, or the links are wrong, so arrows there are withheld. "
            "Transform them, or run `causalcli orient`, which fits curves."
        )


def _node(study: Study, name: str, errors: Errors, spreads: Floats) -> Node:
    k = study.names.index(name)
    estimate, low, high = (float(shares[k] * spreads[k] ** 2) for shares in errors)
    known = not np.isnan(estimate)
    extra = {
        "error_variance": estimate if known else None,
        "error_bounds": [low, high],
        "reliability": 1 - float(errors.estimates[k]) if known else None,
    }
    return Node(name, extra=extra)


def _edge(study: Study, edge: Edge, fit: GraphFit, errors: Errors, spreads: Floats) -> Edge:
    """With the figures of the error-free variables. An error that is not identified stays in, and weakens the link."""
    a, b = study.names.index(edge.source), study.names.index(edge.target)
    parent, child = (a, b) if fit.arrows[a, b] else (b, a)
    family = [child, parent, *(k for k in np.flatnonzero(fit.arrows[:, child]).tolist() if k != parent)]
    lost = np.isnan(errors.estimates)
    inverse = np.linalg.pinv((fit.covariance + np.diag(fit.errors.clip(0) * lost))[np.ix_(family, family)])
    strength = float(-inverse[0, 1] / sqrt(inverse[0, 0] * inverse[1, 1]))
    weighed = edge.type == "-->" and parent == a and not lost[a]
    weight = float(fit.weights[a, b] * spreads[b] / spreads[a]) if weighed else None
    return replace(edge, weight=weight, strength=strength, sign=1 if strength > 0 else -1)


def _groups(study: Study, found: Inferred, errors: Errors) -> dict[str, Any]:
    graph, fit, alike = found.finding.graph, found.fit, found.twins
    groups = ordered_groups(fit.arrows, alike)
    group_of = np.empty(graph.size, dtype=np.intp)
    for number, members in enumerate(groups):
        group_of[members] = number
    vague_causes = np.isnan(errors.estimates) & (fit.arrows.sum(axis=1) > 1)
    return {
        "identifiable": not (alike.any() or vague_causes.any()),
        "groups": [[study.names[k] for k in members] for members in groups],
        "ordered": not (graph.undirected & (group_of != group_of[:, None])).any(),
    }


def _against_plain(study: Study, found: Inferred, options: MeasurementErrorOptions, rng: Generator) -> dict[str, Any]:
    """The links on which `orient`'s linear search, which takes the readings for the variables, differs."""
    score, start = GaussianScore(study.data.gram, options.alpha), topological_order(found.fit.arrows)
    dag = order_search(score, study.constraints, rng, start, "quick")
    plain, links, names = dag | dag.T, found.finding.graph.links, study.names
    differences = {"artefacts": plain & ~links, "missed": links & ~plain}
    return {key: [[names[a], names[b]] for a, b in pairs_in(np.triu(mask))] for key, mask in differences.items()}
