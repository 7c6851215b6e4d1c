"""`measurement-error`: the graph among the variables behind noisy readings."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from math import log, sqrt
from numbers import Real
from typing import NamedTuple, TypedDict

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Floats, Mask
from causalcli.commands.measurement_error import MeasurementErrorOptions
from causalcli.commands.shared.estimate import Estimate, sign_of, to_graph
from causalcli.commands.shared.mechanisms import with_verdicts
from causalcli.errors import InputError, Note, listed, refuse_unknown, require_rows
from causalcli.graph.constraints import Constraints
from causalcli.graph.equivalence import extension
from causalcli.graph.mixed import TAIL, pairs_in
from causalcli.graph.walks import topological_order
from causalcli.limits import NOISY_VARIABLES
from causalcli.methods.functional.direction import DirectionResult, tested
from causalcli.methods.latent import measurement_error as method
from causalcli.methods.latent.measurement_error import CumulantTest, ErrorBounds, ErrorModel, around
from causalcli.prepare.prepared import Prepared, named_pairs, prepare
from causalcli.prepare.screening import refuse_categories
from causalcli.results import Edge, Graph, Node
from causalcli.search.order import order_search
from causalcli.search.pc import orient_dag
from causalcli.stats.distributions import critical_value
from causalcli.stats.noisy_covariance import CorrectedTest, GraphFit, NoisyCovariance, fit_graph, partial_correlation
from causalcli.stats.scores import GaussianScore
from causalcli.table import Table

CLEAR_NONLINEARITY = 1.5
"""In the units of `Dataset.nonlinearity`, in which chance seldom reaches 1."""
ROWS_PER_VARIABLE, FEWEST_SHARED_ROWS = 5, 10


class MeasurementModel(TypedDict):
    identifiable: bool
    groups: list[list[str]]
    ordered: bool
    artefacts: list[list[str]]
    missed: list[list[str]]


class _Inferred(NamedTuple):
    estimate: Estimate
    fit: GraphFit
    """Of one DAG that has the estimate's arrows."""
    exchangeable: Mask
    nonlinear: Mask
    """The pairs whose nonlinear terms the fit cannot explain."""


def measurement_error(table: Table, options: MeasurementErrorOptions, rng: Generator) -> Graph:
    given = options.variances or {}
    refuse_unknown(given, (*table.names, *table.left_out), "--variances")
    for name, variance in given.items():
        if not isinstance(variance, Real) or not variance >= 0:
            raise InputError(f"The error variance of {name!r} must be a number, 0 or more, not {variance!r}.")
    prepared = prepare(table, options.knowledge, cluster=options.cluster)
    data, names, constraints = prepared.data, prepared.names, prepared.constraints
    _refuse_unfit(data.table)
    # Those that go with the correlations: without outliers, and with missing cells filled in.
    sd = data.gram.sd / np.abs(np.array([data.coding.per_unit(k) for k in range(data.size)], dtype=float))
    errors = _error_model(prepared, sd**2, options)
    penalty = log(errors.rows * data.size) if options.alpha is None else critical_value(options.alpha, 1)
    estimate, fit, exchangeable, nonlinear = found = _inferred(prepared, errors, penalty, rng)
    # Knowledge binds, and where the graph found without it says otherwise, that is noted.
    if not constraints.empty:
        free = _inferred(replace(prepared, constraints=Constraints.none(data.size)), errors, penalty, rng)
        # A link may as well be drawn at another member of a group, so links count only if they cost fit.
        costly = fit.cost(penalty) > free.fit.cost(penalty) + penalty / 2
        shared, denied = estimate.graph.links & free.estimate.graph.links, constraints.denied_by(free.estimate.graph)
        estimate.graph.overruled |= {pair for pair in denied if costly or shared[pair]}
    bounds = method.error_bounds(fit, errors, np.any(exchangeable | exchangeable.T, axis=0))
    estimate = replace(
        estimate,
        settings=_settings(prepared, options, errors, penalty),
        warnings=tuple(_warnings(prepared, errors, nonlinear)),
        nodes=[_node(name, k, bounds, sd) for k, name in enumerate(names)],
        model=_model(prepared, found, bounds, options, rng),
    )
    graph = to_graph("measurement-error", prepared, estimate)
    return replace(graph, edges=tuple(_edge(names, edge, fit, bounds, sd) for edge in graph.edges))


def _refuse_unfit(table: Table) -> None:
    size = len(table.columns)
    refuse_categories(table, "A model of measurement error", "Leave them out with --exclude")
    if size > NOISY_VARIABLES:
        raise InputError(f"The table has {size:,} variables and the limit is {NOISY_VARIABLES}. Choose with --columns.")
    fix = "Choose fewer with --columns, or run `causalcli orient`."
    require_rows(table.rows, ROWS_PER_VARIABLE * size, f"telling error from signal in {size} columns", fix)


def _error_model(prepared: Prepared, variances: Floats, options: MeasurementErrorOptions) -> ErrorModel:
    """A column of two categories is taken as free of error, since an additive one would leave it neither."""
    names, gram, given = prepared.names, prepared.data.gram, options.variances or {}
    exact = [0.0 if column.kind == "category" else np.nan for column in prepared.data.table.columns]
    stated = np.array([given.get(name, default) for name, default in zip(names, exact, strict=True)]) / variances
    for k in np.flatnonzero(stated >= 1):
        raise InputError(
            f"The error variance of {names[k]!r} is given as {given[names[k]]:.4g}, but the whole column's variance "
            f"is only {variances[k]:.4g}. Give a variance, not a standard deviation, in the column's own units."
        )
    if options.equal and not np.isnan(stated).any():
        raise InputError("--equal is for the columns that --variances leaves out, and there is none. Leave one out.")
    equal = variances[np.isnan(stated)].min() / variances if options.equal else None
    if gram.pair_rows is None:
        return ErrorModel(gram.correlation, gram.rows, stated, equal)
    shared = gram.pair_rows + np.diag(np.full(len(names), np.inf))
    if shared.min() < FEWEST_SHARED_ROWS:
        raise InputError(
            f"Every two columns must share {FEWEST_SHARED_ROWS} independent rows, and these do not: "
            f"{named_pairs(np.triu(shared < FEWEST_SHARED_ROWS), names)}. Leave some out with --exclude."
        )
    # One fit weighs all correlations alike, so to count more rows than the weakest has would draw its noise.
    return ErrorModel(gram.correlation, float(shared.min()), stated, equal)


def _inferred(prepared: Prepared, errors: ErrorModel, penalty: float, rng: Generator) -> _Inferred:
    constraints = prepared.constraints
    fit, *others = method.likeliest_dags(errors, constraints, penalty, rng)
    contested = method.contested(fit, others)
    nonlinear = _unexplained(fit, prepared)
    # Paths that cancel can hide a link from the covariances, but not from the nonlinear terms.
    for other in method.with_shortcuts(fit, nonlinear, constraints.forbidden):
        if not _unexplained(other, prepared).any():
            fit, nonlinear = other, np.zeros_like(nonlinear)
            break
    misfit = nonlinear | around(nonlinear & ~fit.adjacent)
    test = CorrectedTest(NoisyCovariance.known(errors.correlation, fit.errors.clip(0), errors.rows))
    graph = orient_dag(fit.arrows, fit.adjacent, test, constraints, agreement=np.where(misfit | misfit.T, 0.0, 1.0))
    estimate = Estimate(graph, prepared.class_kind, test)
    if prepared.data.non_gaussian.any():
        cumulants, directions = CumulantTest(_rows(prepared), fit.errors, method.error_covariance(fit)), {}
        for a, b in pairs_in(np.triu(graph.undirected & (nonlinear | ~misfit))):
            forward, backward = cumulants.allows(graph, a, b), cumulants.allows(graph, b, a)
            log_odds = float(np.arcsinh(log((forward + 1e-300) / (backward + 1e-300))))
            directions[a, b] = DirectionResult(tested(log_odds, forward, backward), log_odds, "higher-moments")
        estimate = with_verdicts(prepared, replace(estimate, directions=directions))
    if (graph.arrows & ~fit.arrows).any():
        fit = fit_graph(fit.readings, extension(graph))
    exchangeable = method.exchangeable_pairs(graph, errors.free, constraints)
    unsure = (contested | misfit & graph.arrows) & ~constraints.required & ~constraints.forbidden.T
    withheld = exchangeable | unsure
    for a, b in pairs_in(withheld | withheld.T):
        graph.marks[a, b] = TAIL
        graph.evidence.pop((a, b), None)
    return _Inferred(replace(estimate, kind="mpdag") if withheld.any() else estimate, fit, exchangeable, nonlinear)


def _rows(prepared: Prepared) -> Floats:
    return prepared.data.straight.standardized()[: prepared.data.independent_table().rows]


def _unexplained(fit: GraphFit, prepared: Prepared) -> Mask:
    """The pairs whose nonlinear terms the fit cannot explain."""
    data = prepared.data
    if data.linear_gaussian:
        return np.zeros_like(fit.arrows)
    clear = (data.nonlinearity(data.filled) > CLEAR_NONLINEARITY) & np.isin(np.arange(data.size), data.numbers)[:, None]
    return method.unexplained(_rows(prepared), clear | clear.T, fit)


def _settings(
    prepared: Prepared, options: MeasurementErrorOptions, errors: ErrorModel, penalty: float
) -> Mapping[str, object]:
    rest = "equal" if options.equal else "unknown" if errors.unknown.any() else "known"
    known = sum(name in (options.variances or ()) for name in prepared.names)
    how = f"known for {known} of the columns and otherwise {rest}" if known and rest != "known" else rest
    moments = "; higher moments judged the open edges" if prepared.data.non_gaussian.any() else ""
    reason = Note("measurement-error", f"Order search behind the errors, whose variances are {how}{moments}.")
    return {"method": "order", "errors": rest, "penalty": round(penalty, 2), "reason": reason}


def _warnings(prepared: Prepared, errors: ErrorModel, nonlinear: Mask) -> Iterator[Note]:
    names = prepared.names
    if cells := prepared.data.outliers():
        yield Note("outliers", f"Cells that lie far outside their columns were taken as missing: {cells:,}.")
    if errors.rows < prepared.data.table.rows / 2:
        text = f"Some columns share only {errors.rows:,.0f} independent rows, and every link is judged on so few."
        yield Note("few-shared-rows", text, rows=errors.rows)
    room = errors.ceilings * (1 + 4 * sqrt(2 / errors.rows))
    if excessive := [names[k] for k in np.flatnonzero(errors.stated > room)]:
        text = (
            f"The error variances given for {listed(excessive)} are more than the other columns leave unexplained. "
            "They are too large, or the errors are not independent, and links at those columns may be false."
        )
        yield Note("excessive-variances", text, excessive)
    if nonlinear.any():
        text = (
            f"The graph cannot explain how these pairs bend: {named_pairs(np.triu(nonlinear), names)}. "
            "An effect there is curved, or the links are wrong, so arrows there are withheld. "
            "Transform them, or run `causalcli orient`, which fits curves."
        )
        yield Note("unexplained-nonlinearity", text, (names[k] for k in np.flatnonzero(nonlinear.any(axis=0))))


def _node(name: str, k: int, bounds: ErrorBounds, sd: Floats) -> Node:
    estimate, low, high = (float(shares[k] * sd[k] ** 2) for shares in bounds)
    variance, reliability = (None, None) if np.isnan(estimate) else (estimate, 1 - float(bounds.estimates[k]))
    return Node(name, extra={"error_variance": variance, "error_bounds": [low, high], "reliability": reliability})


def _edge(names: list[str], edge: Edge, fit: GraphFit, bounds: ErrorBounds, sd: Floats) -> Edge:
    """With the statistics of the error-free variables. An error that is not identified stays in, and weakens a link."""
    a, b, unidentified = names.index(edge.source), names.index(edge.target), np.isnan(bounds.estimates)
    parent, child = (a, b) if fit.arrows[a, b] else (b, a)
    family = [child, parent, *(k for k in np.flatnonzero(fit.arrows[:, child]).tolist() if k != parent)]
    strength = partial_correlation(fit.covariance + np.diag(fit.errors.clip(0) * unidentified), family)
    weighed = edge.type == "-->" and parent == a and not unidentified[a]
    weight = float(fit.weights[a, b] * sd[b] / sd[a]) if weighed else None
    return replace(edge, weight=weight, strength=strength, sign=sign_of(strength))


def _model(
    prepared: Prepared, found: _Inferred, bounds: ErrorBounds, options: MeasurementErrorOptions, rng: Generator
) -> MeasurementModel:
    """The groups, and the links on which `orient`'s linear search, which takes readings for variables, differs."""
    graph, dag, names = found.estimate.graph, found.fit.arrows, prepared.names
    groups = method.ordered_groups(dag, found.exchangeable)
    group_of = np.empty(graph.size, dtype=np.intp)
    for number, members in enumerate(groups):
        group_of[members] = number
    vague_causes = np.isnan(bounds.estimates) & (dag.sum(axis=1) > 1)
    score = GaussianScore(prepared.data.gram, options.alpha)
    plain = order_search(score, prepared.constraints, rng, topological_order(dag), "quick")
    plain = plain | plain.T
    return {
        "identifiable": not (found.exchangeable.any() or vague_causes.any()),
        "groups": [[names[k] for k in members] for members in groups],
        "ordered": not (graph.undirected & (group_of != group_of[:, None])).any(),
        "artefacts": [[names[a], names[b]] for a, b in pairs_in(np.triu(plain & ~graph.links))],
        "missed": [[names[a], names[b]] for a, b in pairs_in(np.triu(graph.links & ~plain))],
    }
