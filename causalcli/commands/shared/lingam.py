"""A linear non-Gaussian model of a table, as a graph."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Floats
from causalcli.commands.orient import OrientOptions
from causalcli.commands.shared.estimate import Estimate, overruled_warning, sign_of, to_graph
from causalcli.commands.shared.structure import by_order_with_hidden_causes, gram_test
from causalcli.errors import InputError, Note, listed, listed_pairs
from causalcli.graph.mixed import CIRCLE, HEAD, ordered, pairs_in
from causalcli.limits import LINGAM_CELLS, LINGAM_ROWS
from causalcli.methods.functional.confounding import CONFOUNDED, refine_pag
from causalcli.methods.functional.cyclic_pair import arrows_of_pair
from causalcli.methods.functional.direction import (
    ADDITIVE,
    LINEAR,
    NO_EVIDENCE,
    chance,
)
from causalcli.methods.functional.ica import cyclic, ica_lingam
from causalcli.methods.functional.lingam import LinearModel, Lingam, direct_lingam, has_cycle, spectral_radius
from causalcli.methods.structure.edges import edge_statistics
from causalcli.prepare.prepared import Prepared, missing_warnings
from causalcli.results import Edge, Graph, Kind
from causalcli.stats.dataset import Dataset
from causalcli.table import complete_rows_of


def linear_non_gaussian(prepared: Prepared, options: OrientOptions, rng: Generator) -> Graph:
    """`orient --method lingam`, `ica-lingam` and `cyclic`, on which `subsample` also falls back."""
    if options.latent:
        return to_graph("orient", prepared, _with_hidden_causes(prepared, options, rng), weighed=True)
    sampled, names = _sampled(prepared.data, options.method), prepared.names
    complete = complete_rows_of(sampled)
    score = Lingam(complete, prepared.constraints, options.alpha, prepared.links)
    model = {"lingam": direct_lingam, "ica-lingam": ica_lingam, "cyclic": cyclic}[options.method](score, rng)
    feedback, units = has_cycle(model.weights != 0), score.sd / score.sd[:, None]
    settings = {
        "method": options.method,
        "alpha": options.alpha,
        "rows_sampled": len(sampled) * (len(sampled) < prepared.data.table.rows),
        "outlying_rows": len(complete) - score.rows,
    }
    warnings = list(_warnings(model, names))
    if len(complete) < len(sampled):
        # The preparation's note on missing values is for the methods that can use incomplete rows.
        notes = set(missing_warnings(prepared.data))
        prepared = replace(prepared, warnings=tuple(warning for warning in prepared.warnings if warning not in notes))
        text = f"Only the {len(complete):,} of {len(sampled):,} rows that have no gap were used."
        warnings.insert(0, Note("complete_rows", text, used=len(complete), rows=len(sampled)))
    partial: Kind = "mpdag" if {LINEAR, "knowledge"}.intersection(model.graph.evidence.values()) else "cpdag"
    estimate = Estimate(
        kind="cyclic" if feedback else "dag" if options.best_guess or not model.graph.undirected.any() else partial,
        settings={key: value for key, value in settings.items() if value},
        warnings=tuple(warnings),
        edges=list(_edges(prepared, model, units, feedback=feedback, best_guess=options.best_guess)),
        model=_feedback(model, units, names) if feedback else {},
        rows=score.rows,
    )
    if options.method == "cyclic" and score.size == 2 and not (model.graph.marks == HEAD).any():
        estimate = _with_curves(prepared, complete, estimate)
    return to_graph("orient", prepared, estimate)


def _with_hidden_causes(prepared: Prepared, options: OrientOptions, rng: Generator) -> Estimate:
    """The links of `--latent`, with directions and shared causes from the cumulants."""
    rows, names = complete_rows_of(_sampled(prepared.data, options.method)), prepared.names
    unaided = by_order_with_hidden_causes(prepared, options, rng)
    graph, warnings = refine_pag(unaided.graph, rows, prepared.constraints, beside=True), unaided.warnings
    shared = pairs_in(np.triu(graph.edges(HEAD, HEAD)))
    shared += [edge for edge in pairs_in(graph.arrows) if graph.evidence.get(edge) == CONFOUNDED]
    if (graph.marks == CIRCLE).any() and (graph.marks == unaided.graph.marks).all():
        text = "The shape of the noise decided no mark. That takes straight links, non-Gaussian noise and many rows."
        warnings = (*warnings, Note("no_marks_from_noise", text))
    model = {"hidden_causes": [{"source": names[a], "target": names[b]} for a, b in shared]}
    settings = {**unaided.settings, "method": options.method}
    return replace(unaided, graph=graph, settings=settings, warnings=warnings, model=model)


def _with_curves(prepared: Prepared, rows: Floats, linear: Estimate) -> Estimate:
    """The additive-noise model of two columns, with feedback or without, in place of lines that gave no arrow."""
    if not prepared.constraints.empty or (prepared.links is not None and not prepared.links.any()):
        return linear
    if not (arrows := arrows_of_pair(*rows.T)):
        return linear
    names, loop = prepared.names, len(arrows) == 2
    edges = [
        Edge(names[a], names[b], oriented_by=ADDITIVE, verdict="forward", confidence=chance(log_odds))
        for (a, b), log_odds in arrows.items()
    ]
    warnings = tuple(note for note in linear.warnings if getattr(note, "code", None) == "complete_rows")
    model = {"stable": True, "alternatives": [], "all_listed": True} if loop else {}
    return replace(linear, kind="cyclic" if loop else "dag", edges=edges, warnings=warnings, model=model)


def _sampled(data: Dataset, method: str) -> Floats:
    if categories := data.table.names_of("category"):
        raise InputError(
            f"--method {method} needs numbers, and these are categories: {listed(categories)}. Leave them out with "
            "--exclude, put their words in order with --levels, or use --method auto."
        )
    limit = min(max(min(LINGAM_ROWS, LINGAM_CELLS // data.size), len(data.sample)), data.independent_table().rows)
    return data.sample[:limit] if limit <= len(data.sample) else data.table.sample(limit)


def _edges(
    prepared: Prepared, model: LinearModel, units: Floats, *, feedback: bool, best_guess: bool
) -> Iterator[Edge]:
    """An arrow that follows from others, or from knowledge, owes nothing to its own verdict and shows none."""
    graph, guess, names = model.graph, model.weights != 0, prepared.names
    # Regression gives the strength and the p-value of an edge only where there is no feedback.
    statistics = {} if feedback else edge_statistics(prepared.data, gram_test(prepared.data.gram), guess)
    once = graph.undirected & np.where(guess == guess.T, np.triu(graph.links), guess)
    for a, b in pairs_in(guess if best_guess else (graph.marks == HEAD) | once):
        result, weight = model.directions.get((a, b), NO_EVIDENCE), float(model.weights[a, b] * units[a, b])
        edge = Edge(names[a], names[b], weight=weight, sign=sign_of(weight))
        if numbers := statistics.get((a, b)):
            edge = replace(edge, strength=numbers.strength, p_value=numbers.p_value)
        if graph.marks[a, b] == HEAD:
            edge = replace(edge, verdict="forward" if result.verdict == "forward" else None)
            yield replace(edge, oriented_by=graph.evidence[a, b], confidence=chance(graph.log_odds[a, b]))
            continue
        edge = replace(edge, verdict="neither" if result.verdict == "neither" else "both")
        if best_guess:
            yield replace(edge, oriented_by="guess", confidence=chance(max(result.log_odds, 0)))
        else:
            yield replace(edge, type="---", weight=None, confidence=result.confidence)


def _feedback(model: LinearModel, units: Floats, names: list[str]) -> dict[str, Any]:
    """`Graph.model` of a graph with loops."""

    def listed(weights: Floats) -> dict[str, Any]:
        edges = [(names[a], names[b], float(weights[a, b])) for a, b in pairs_in(weights != 0)]
        named = [{"source": source, "target": target, "weight": weight} for source, target, weight in edges]
        return {"stable": spectral_radius(weights) < 1, "edges": named}

    others = [listed(weights * units) for weights in model.alternatives]
    return {"stable": spectral_radius(model.weights) < 1, "alternatives": others, "all_listed": model.complete}


def _warnings(model: LinearModel, names: list[str]) -> Iterator[Note]:
    misfits = [edge for edge, result in model.directions.items() if result.verdict == "neither"]
    if pairs := sorted({ordered(*edge) for edge in misfits if model.graph.marks[edge] != HEAD}):
        text = (
            f"A straight line with independent noise does not fit {listed_pairs(pairs, names)}, so the data gives no "
            "arrow. Suspect a hidden cause (try --latent) or a curve (try --method auto)."
        )
        yield Note("linear_misfit", text, dict.fromkeys(names[end] for pair in pairs for end in pair))
    if model.graph.overruled:
        yield overruled_warning(sorted(model.graph.overruled), names)
    if spectral_radius(model.weights) >= 1:
        yield Note("unstable", "No model that fits is stable, so the data may not be at an equilibrium.")
