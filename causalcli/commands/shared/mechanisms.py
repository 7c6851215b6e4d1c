"""What the form of the mechanisms says of a table: the directions of an estimate's edges, or a whole LiNGAM."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Floats, Indices
from causalcli.commands.orient import OrientOptions
from causalcli.commands.shared.estimate import Estimate, overruled_warning, sign_of, to_graph
from causalcli.commands.shared.structure import gram_test
from causalcli.errors import InputError, Note, listed, listed_pairs
from causalcli.graph.equivalence import Pdag, extension, guess_the_rest
from causalcli.graph.mixed import SURE, MixedGraph, Pair, pairs_in
from causalcli.limits.functional import LINGAM_CELLS, LINGAM_ROWS
from causalcli.methods.functional.direction import (
    LINEAR,
    NO_EVIDENCE,
    UNFITTED,
    DirectionResult,
    EdgeTest,
    direction_tests_of_open_edges,
)
from causalcli.methods.structure.edges import edge_statistics
from causalcli.prepare.prepared import Prepared, missing_warnings
from causalcli.results import Edge, Graph, Kind
from causalcli.search.confidence import MISFIT_TRUST, diluted
from causalcli.stats.dataset import Dataset
from causalcli.table import complete_rows_of

if TYPE_CHECKING:
    from causalcli.methods.functional.lingam import LinearModel


MOST_COUNTED = 20
SEARCH_LOG_ODDS = 0.1
"""The log-odds that a guess grants the search's own choice, so that it settles what nothing else does."""


class WeightedEdge(TypedDict):
    source: str
    target: str
    weight: float


class Alternative(TypedDict):
    stable: bool
    edges: list[WeightedEdge]


class FeedbackModel(TypedDict):
    """`Graph.model` of a graph with loops."""

    stable: bool
    alternatives: list[Alternative]
    all_listed: bool


def with_directions(prepared: Prepared, estimate: Estimate, method: str, rng: Generator) -> Estimate:
    """The estimate with a direction test of each undirected edge."""
    graph = estimate.graph
    dag = extension(graph) if estimate.favoured is None else estimate.favoured > 0
    directions = direction_tests_of_open_edges(graph, dag, _edge_test(prepared.data, method))
    unfitted = sorted(edge for edge, result in directions.items() if result is UNFITTED)
    if method != "auto" and unfitted:
        text = (
            f"--method {method} has no model for these links of a category, and did not judge their direction: "
            f"{listed_pairs(unfitted, prepared.names)}. If its values have an order, give it with --levels."
        )
        columns = dict.fromkeys(prepared.names[end] for edge in unfitted for end in edge)
        estimate = replace(estimate, warnings=(*estimate.warnings, Note("unfitted", text, columns, method=method)))
    return replace(estimate, directions=directions)


def with_verdicts(prepared: Prepared, estimate: Estimate) -> Estimate:
    """The estimate with the arrows that its direction tests make sure enough."""
    graph, before = estimate.graph, estimate.graph.arrows
    for edge, found in estimate.directions.items():
        if found.verdict in ("forward", "backward"):
            # A test that has decided is sure enough, unless the table as a whole is in doubt.
            tail, head = edge if found.verdict == "forward" else edge[::-1]
            log_odds = _lend_support(graph, (tail, head), found.model, max(abs(found.log_odds), 1.01 * SURE))
            if before[head, tail] and log_odds >= SURE:
                graph.overruled.add(edge)
    Pdag(graph, prepared.constraints).close(together=False)
    return replace(estimate, kind="mpdag") if (graph.arrows != before).any() else estimate


def with_guesses(prepared: Prepared, estimate: Estimate) -> Estimate:
    """The estimate as one DAG."""
    for edge, found in estimate.directions.items():
        _lend_support(estimate.graph, edge if found.log_odds >= 0 else edge[::-1], found.model, abs(found.log_odds))
    favoured = [] if estimate.favoured is None else pairs_in(estimate.favoured > 0)
    guess_the_rest(estimate.graph, dict.fromkeys(favoured, SEARCH_LOG_ODDS), prepared.constraints)
    return replace(estimate, kind="dag")


def _lend_support(graph: MixedGraph, arrow: Pair, model: str, log_odds: float) -> float:
    """A hidden cause or a wrong parent can make a mechanism look very sure, so the table's trust bounds it."""
    graph.support.setdefault(arrow, {})[model] = left = float(diluted(log_odds, graph.trust))
    return left


def with_circles_resolved(prepared: Prepared, estimate: Estimate) -> Estimate:
    """The PAG with the marks that non-Gaussian noise decides."""
    data = prepared.data
    if len(data.numbers) < data.size or data.linear_gaussian or estimate.graph.trust <= MISFIT_TRUST:
        return estimate
    from causalcli.methods.functional.confounding import refine_pag

    rows = complete_rows_of(independent_rows(data))
    return replace(estimate, graph=refine_pag(estimate.graph, rows, prepared.constraints))


def picture_of_pair(prepared: Prepared, graph: Graph, method: str, rng: Generator) -> object:
    """Both fits of a two-column table, under the verdict that the graph reports."""
    from causalcli.commands.orient.plot import pair_picture

    first, second = prepared.as_filed
    rows = complete_rows_of(prepared.data.raw)[:, [prepared.names.index(first), prepared.names.index(second)]]
    return pair_picture(rows, (first, second), next(iter(graph.edges), None), method, rng)


def independent_rows(data: Dataset) -> Floats:
    """The sample, or as much of it as counts as independent rows."""
    return data.sample[: data.independent_table().rows]


def _edge_test(data: Dataset, method: str) -> EdgeTest:
    if method == "auto" and data.size > 2 and data.linear_gaussian:
        return lambda a, b, parents: NO_EVIDENCE
    from causalcli.methods.functional.discrete import discrete_anm
    from causalcli.methods.functional.pair_rule import direction_test

    # A lone pair is judged as it stands, as were the real pairs, many of them series, that calibrate the rule.
    rows, layout = data.raw if data.size == 2 else independent_rows(data), data.coding.layout
    categories = set(range(data.size)).difference(data.numbers)

    def test(a: int, b: int, parents: list[int]) -> DirectionResult:
        one_hot = [k for parent in parents if parent in categories for k in layout.features[parent]]
        numbers = [a, b, *(parent for parent in parents if parent not in categories)]
        values = complete_rows_of(np.hstack([rows[:, numbers], data.straight.features[: len(rows), one_hot]]))
        if method == "anm" and not parents and all(_few_integers(data, k) for k in (a, b)):
            return discrete_anm(_integers(data, a, values[:, 0]), _integers(data, b, values[:, 1]), (True, True))
        if categories.isdisjoint((a, b)):
            return direction_test(values[:, 0], values[:, 1], values[:, 2:], method)
        if categories.issuperset((a, b)) and not parents and method in ("auto", "anm"):
            return discrete_anm(*values.astype(np.intp).T)
        return UNFITTED

    return test


def _few_integers(data: Dataset, k: int) -> bool:
    """Whether a column counts something, over so short a range that its noise is no smooth density."""
    column = data.table.columns[k]
    if column.kind == "category":
        return not column.declared and all(level.removeprefix("-").isdecimal() for level in column.levels)
    values = complete_rows_of(data.sample[:, [k]])
    return bool((values == values.round()).all() and np.ptp(values) < MOST_COUNTED)


def _integers(data: Dataset, k: int, values: Floats) -> Indices:
    column, codes = data.table.columns[k], values.astype(np.intp)
    return np.array(column.levels).astype(np.intp)[codes] if column.kind == "category" else codes


def linear_non_gaussian(prepared: Prepared, options: OrientOptions, rng: Generator) -> Graph:
    """`orient --method lingam`, `ica-lingam` and `cyclic`, on which `subsample` also falls back."""
    from causalcli.methods.functional.ica import cyclic, ica_lingam
    from causalcli.methods.functional.lingam import lingam

    fit = {"lingam": lingam, "ica-lingam": ica_lingam, "cyclic": cyclic}[options.method]
    sampled = _sampled(prepared, options.method)
    complete = complete_rows_of(sampled)
    model = fit(complete, prepared.constraints, rng, options.alpha, prepared.links)
    settings: dict[str, Any] = {"method": options.method}
    if options.alpha is not None:
        settings["alpha"] = options.alpha
    if len(sampled) < prepared.data.table.rows:
        settings["rows_sampled"] = len(sampled)
    if model.rows < len(complete):
        settings["outlying_rows"] = len(complete) - model.rows
    warnings = list(_warnings(model, prepared.names))
    if len(complete) < len(sampled):
        # The preparation's note on missing values is for the methods that can use incomplete rows.
        notes = set(missing_warnings(prepared.data))
        prepared = replace(prepared, warnings=tuple(warning for warning in prepared.warnings if warning not in notes))
        text = f"Only the {len(complete):,} of {len(sampled):,} rows that have no gap were used."
        warnings.insert(0, Note("complete_rows", text, used=len(complete), rows=len(sampled)))
    estimate = Estimate(
        kind=_kind(model, options.best_guess),
        settings=settings,
        warnings=tuple(warnings),
        edges=list(_edges(prepared, model, options.best_guess)),
        model=_feedback(model, prepared.names) if model.feedback else {},
        rows=model.rows,
    )
    return to_graph("orient", prepared, estimate)


def _sampled(prepared: Prepared, method: str) -> Floats:
    data = prepared.data
    if categories := data.table.names_of("category"):
        raise InputError(
            f"--method {method} needs numbers, and these are categories: {listed(categories)}. Leave them out with "
            "--exclude, put their words in order with --levels, or use --method auto."
        )
    limit = min(max(min(LINGAM_ROWS, LINGAM_CELLS // data.size), len(data.sample)), data.independent_table().rows)
    return data.sample[:limit] if limit <= len(data.sample) else data.table.sample(limit)


def _kind(model: LinearModel, best_guess: bool) -> Kind:
    if model.feedback:
        return "cyclic"
    if best_guess or not model.undirected.any():
        return "dag"
    return "mpdag" if {LINEAR, "knowledge"}.intersection(model.oriented_by.values()) else "cpdag"


def _edges(prepared: Prepared, model: LinearModel, best_guess: bool) -> Iterator[Edge]:
    guess = model.where("forward", "both", "neither")
    # Regression gives the strength and the p-value of an edge only where there is no feedback.
    statistics = {} if model.feedback else edge_statistics(prepared.data, gram_test(prepared.data.gram), guess)
    drawn = guess if best_guess else model.arrows | guess & model.undirected & ~np.tril(guess.T)
    for pair in pairs_in(drawn | np.triu(model.undirected & ~(guess | guess.T))):
        edge = _edge(model, pair, prepared.names, best_guess)
        if pair in statistics:
            edge = replace(edge, strength=statistics[pair].strength, p_value=statistics[pair].p_value)
        yield edge


def _edge(model: LinearModel, pair: Pair, names: list[str], best_guess: bool) -> Edge:
    """An arrow that follows from others, or from knowledge, owes nothing to its own verdict and shows none."""
    result, weight = model.directions.get(pair, NO_EVIDENCE), float(model.weights[pair])
    edge = Edge(names[pair[0]], names[pair[1]], weight=weight, sign=sign_of(weight))
    if model.arrows[pair]:
        edge = replace(edge, oriented_by=model.oriented_by[pair])
        return replace(edge, verdict="forward", confidence=result.confidence) if result.verdict == "forward" else edge
    edge = replace(edge, verdict="neither" if result.verdict == "neither" else "both", confidence=result.confidence)
    if not best_guess:
        return replace(edge, type="---", weight=None)
    return replace(
        edge, oriented_by="guess", confidence=result.confidence if result.log_odds >= 0 else 1 - result.confidence
    )


def _feedback(model: LinearModel, names: list[str]) -> FeedbackModel:
    from causalcli.methods.functional.ica import spectral_radius

    def named(weights: Floats) -> list[WeightedEdge]:
        return [
            {"source": names[a], "target": names[b], "weight": float(weights[a, b])} for a, b in pairs_in(weights != 0)
        ]

    return {
        "stable": model.stable,
        "alternatives": [
            {"stable": spectral_radius(weights) < 1, "edges": named(weights)} for weights in model.alternatives
        ],
        "all_listed": model.complete,
    }


def _warnings(model: LinearModel, names: list[str]) -> Iterator[Note]:
    if (misfits := model.where("neither") & ~model.arrows).any():
        pairs = pairs_in(misfits & ~np.tril(misfits.T))  # A loop of two is named once.
        text = (
            f"A straight line with independent noise does not fit {listed_pairs(pairs, names)}, so the data gives no "
            "arrow. Suspect a hidden cause (try --latent) or a curve (try --method auto)."
        )
        yield Note("linear_misfit", text, dict.fromkeys(names[end] for pair in pairs for end in pair))
    if model.overruled:
        yield overruled_warning(model.overruled, names)
    if not model.stable:
        yield Note("unstable", "No model that fits is stable, so the data may not be at an equilibrium.")
