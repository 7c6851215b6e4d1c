"""`measurement-error`: the graph among the variables behind noisy readings."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from math import log, sqrt
from numbers import Real
from typing import Any

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Floats, Mask
from causalcli.errors import InputError, listed
from causalcli.graph.equivalence import extension
from causalcli.graph.mixed import MixedGraph, pairs_in
from causalcli.methods.functional.judgement import Judgement, tested
from causalcli.methods.measurement.cumulants import CumulantTest
from causalcli.methods.measurement.errors import Errors, Instruments, error_bounds, error_covariance
from causalcli.methods.measurement.groups import leave_open, ordered_groups, twins
from causalcli.methods.measurement.search import likeliest_dag
from causalcli.pipelines import mechanisms, structure
from causalcli.pipelines.finding import Finding, described
from causalcli.pipelines.study import Study, named_pairs, prepare
from causalcli.results import Edge, Graph, Kind, Node
from causalcli.search.colliders import orient_dag
from causalcli.settings import Settings
from causalcli.stats.chi_square import critical_value
from causalcli.stats.corrected import CorrectedTest, Readings
from causalcli.stats.corrected_fit import GraphFit, fit_graph
from causalcli.table import Table

MOST_VARIABLES = 200
ROWS_PER_VARIABLE = 5
FEWEST_SHARED_ROWS = 10


def measurement_error(table: Table, settings: Settings, rng: Generator) -> Graph:
    settings.allow_only("alpha", "knowledge", "variances", "equal")
    _refuse_unknown(settings.variances or {}, table)
    study = prepare(table, settings)
    instruments = _instruments(study, settings)
    size, rows = study.data.size, instruments.rows
    penalty = log(rows * size) if settings.alpha is None else critical_value(settings.alpha, 1)
    fit, contested = likeliest_dag(instruments, study.constraints, penalty, rng)
    test = CorrectedTest(Readings(instruments.correlation, fit.errors.clip(0), rows, np.empty((size, 0))))
    graph = orient_dag(fit.arrows, fit.arrows | fit.arrows.T, test, study.constraints)
    kind: Kind = "cpdag" if study.constraints.empty else "mpdag"
    finding = Finding(graph, kind, test, _told(study, settings, instruments, penalty))
    if study.data.non_gaussian.any():
        finding = mechanisms.with_verdicts(study, replace(finding, judgements=_judgements(study, graph, fit)))
    fit = _member(fit, graph)
    alike = twins(graph, instruments.free, study.constraints)
    known = study.constraints.required | study.constraints.forbidden.T
    leave_open(graph, alike | contested & ~known)
    errors = error_bounds(fit, instruments, (alike | alike.T).sum(axis=0) > 0)
    spreads = _spreads(study)
    result = described("measurement-error", study, replace(finding, warnings=tuple(_doubts(study, instruments))))
    return replace(
        result,
        kind="mpdag" if (alike | contested).any() else result.kind,
        nodes=tuple(_node(study, node.id, errors, spreads) for node in result.nodes),
        edges=tuple(_edge(study, edge, fit, errors, spreads) for edge in result.edges),
        model=_groups(study, graph, fit, alike, errors) | _against_plain(study, graph, settings, rng),
    )


def _refuse_unknown(variances: Mapping[str, float], table: Table) -> None:
    if unknown := [name for name in variances if name not in (*table.names, *table.left_out)]:
        raise InputError(f"--variances names {listed(unknown)}, but the columns are {listed(table.names)}.")
    for name, variance in variances.items():
        if not isinstance(variance, Real) or not variance >= 0:
            raise InputError(f"The error variance of {name!r} must be a number, 0 or more, not {variance!r}.")


def _instruments(study: Study, settings: Settings) -> Instruments:
    """A column of two categories is taken as free of error, since an additive one would leave it neither."""
    table = study.data.table
    _refuse_unfit(table)
    own, given = _spreads(study) ** 2, settings.variances or {}
    exact = [0.0 if column.kind == "category" else np.nan for column in table.columns]
    stated = np.array([given.get(name, default) for name, default in zip(study.names, exact, strict=True)]) / own
    for k in np.flatnonzero(stated >= 1):
        raise InputError(
            f"The error variance of {study.names[k]!r} is given as {stated[k] * own[k]:.4g}, but the whole column's "
            f"variance is only {own[k]:.4g}. Give a variance, not a standard deviation, in the column's own units."
        )
    if settings.equal and not np.isnan(stated).any():
        raise InputError("--equal is for the columns that --variances leaves out, and there is none. Leave one out.")
    equal = own[np.isnan(stated)].min() / own if settings.equal else None
    return Instruments(study.data.gram.correlation, _rows_of_every_pair(study), stated, equal)


def _spreads(study: Study) -> Floats:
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
    if many := [column.name for column in table.columns if column.kind == "category" and len(column.levels) > 2]:
        raise InputError(
            f"Measurement error adds to numbers, and these are categories: {listed(many)}. Leave them out with "
            "--exclude, put their words in order with --levels, or read codes as numbers with --categorical ''."
        )
    if size > MOST_VARIABLES:
        raise InputError(f"The table has {size:,} variables and the limit is {MOST_VARIABLES}. Choose with --columns.")
    if table.rows < ROWS_PER_VARIABLE * size:
        raise InputError(
            f"To tell error from signal in {size} columns takes {ROWS_PER_VARIABLE * size} rows or more, and there "
            f"are {table.rows}. Choose fewer with --columns, or run `causalcli orient`."
        )


def _told(study: Study, settings: Settings, instruments: Instruments, penalty: float) -> dict[str, Any]:
    rest = "equal" if settings.equal else "unknown" if instruments.unknown.any() else "known"
    known = sum(name in (settings.variances or ()) for name in study.names)
    how = f"known for {known} of the columns and otherwise {rest}" if known and rest != "known" else rest
    moments = "; higher moments judged the open edges" if study.data.non_gaussian.any() else ""
    reason = f"Order search behind the errors, whose variances are {how}{moments}."
    return {"method": "order", "errors": rest, "penalty": round(penalty, 2), "reason": reason}


def _judgements(study: Study, graph: MixedGraph, fit: GraphFit) -> dict[tuple[int, int], Judgement]:
    readings = study.data.straight.standardized()[: study.data.independent_table().rows]
    test, found = CumulantTest(readings, fit.errors, error_covariance(fit)), {}
    for a, b in pairs_in(np.triu(graph.undirected)):
        forward, backward = test.allows(graph, a, b), test.allows(graph, b, a)
        leaning = float(np.arcsinh(log((forward + 1e-300) / (backward + 1e-300))))
        found[a, b] = Judgement(tested(leaning, forward, backward), leaning, "higher-moments")
    return found


def _member(fit: GraphFit, graph: MixedGraph) -> GraphFit:
    """The fit of a DAG that has the graph's arrows."""
    return fit_graph(fit.readings, extension(graph)) if (graph.arrows & ~fit.arrows).any() else fit


def _doubts(study: Study, instruments: Instruments) -> Iterator[str]:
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


def _groups(study: Study, graph: MixedGraph, fit: GraphFit, alike: Mask, errors: Errors) -> dict[str, Any]:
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


def _against_plain(study: Study, graph: MixedGraph, settings: Settings, rng: Generator) -> dict[str, Any]:
    """The links on which `orient`, which takes the readings for the variables, differs."""
    plain = structure.by_order(study, settings, rng).graph.links
    differences = {"artefacts": plain & ~graph.links, "missed": graph.links & ~plain}
    names = study.names
    return {key: [[names[a], names[b]] for a, b in pairs_in(np.triu(mask))] for key, mask in differences.items()}
