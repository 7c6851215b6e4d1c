"""`orient --method lingam`, `ica-lingam` and `cyclic`, on which `subsample` also falls back."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Floats, Mask
from causalcli.commands.orient import OrientOptions
from causalcli.commands.shared.estimate import OVERRULED, assembled
from causalcli.commands.shared.structure import gram_test
from causalcli.errors import InputError, listed, listed_pairs
from causalcli.graph.mixed import Pair, pairs_in
from causalcli.methods.functional.cyclic import cyclic, gain
from causalcli.methods.functional.direction import NO_EVIDENCE
from causalcli.methods.functional.linear_model import EVIDENCE, LEAST_LOG_ODDS, LinearModel
from causalcli.methods.functional.lingam import ica_lingam, lingam
from causalcli.methods.structure.figures import edge_figures
from causalcli.prepare.prepared import Study, missing_warnings, named_pairs
from causalcli.results import Edge, Graph, Kind
from causalcli.table import complete_rows_of

MOST_ROWS = 100_000
MOST_CELLS = 5_000_000

_FITS = {"lingam": lingam, "ica-lingam": ica_lingam, "cyclic": cyclic}


def linear_non_gaussian(study: Study, options: OrientOptions, rng: Generator) -> Graph:
    sampled = _sampled(study, options.method)
    complete = complete_rows_of(sampled)
    model = _FITS[options.method](complete, study.constraints, rng, options.alpha, study.links)
    told: dict[str, Any] = {"method": options.method}
    if options.alpha is not None:
        told["alpha"] = options.alpha
    if len(sampled) < study.data.table.rows:
        told["rows_sampled"] = len(sampled)
    if model.rows < len(complete):
        told["outlying_rows"] = len(complete) - model.rows
    warnings = list(_doubts(model, study.names))
    if len(complete) < len(sampled):
        # The study's own note on gaps is for the methods that can use incomplete rows.
        notes = set(missing_warnings(study.data))
        study = replace(study, warnings=tuple(warning for warning in study.warnings if warning not in notes))
        warnings.insert(0, f"Only the {len(complete):,} of {len(sampled):,} rows that have no gap were used.")
    edges = list(_edges(study, model, options.best_guess))
    kind = _kind(model, options.best_guess)
    graph = assembled("orient", study, kind, edges, told, tuple(warnings))
    return replace(graph, rows=model.rows, model=_loops(model, study))


def _sampled(study: Study, method: str) -> Floats:
    data = study.data
    if categories := data.table.names_of("category"):
        raise InputError(
            f"--method {method} needs numbers, and these are categories: {listed(categories)}. Leave them out with "
            "--exclude, put their words in order with --levels, or use --method auto."
        )
    limit = min(max(min(MOST_ROWS, MOST_CELLS // data.size), len(data.sample)), data.independent_table().rows)
    return data.sample[:limit] if limit <= len(data.sample) else data.table.sample(limit)


def _kind(model: LinearModel, best_guess: bool) -> Kind:
    if model.feedback:
        return "cyclic"
    if best_guess or not model.undirected.any():
        return "dag"
    return "mpdag" if {EVIDENCE, "knowledge"}.intersection(model.oriented_by.values()) else "cpdag"


def _edges(study: Study, model: LinearModel, best_guess: bool) -> Iterator[Edge]:
    guess = _where(model, "forward", "both", "neither")
    # Regression gives the strength and the p-value of an edge only where there is no feedback.
    figures = {} if model.feedback else edge_figures(study.data, gram_test(study.data.gram), guess)
    drawn = guess if best_guess else model.arrows | guess & model.undirected & ~np.tril(guess.T)
    place = {name: k for k, name in enumerate(study.as_filed)}
    for pair in pairs_in(drawn | np.triu(model.undirected & ~(guess | guess.T))):
        edge = _edge(model, pair, study.names, best_guess)
        if pair in figures:
            edge = replace(edge, strength=figures[pair].strength, p_value=figures[pair].p_value)
        backward = edge.type == "---" and place[edge.source] > place[edge.target]
        yield replace(edge, source=edge.target, target=edge.source) if backward else edge


def _edge(model: LinearModel, pair: Pair, names: list[str], best_guess: bool) -> Edge:
    """An arrow that follows from others, or from knowledge, owes nothing to its own verdict and shows none."""
    judged, weight = model.directions.get(pair, NO_EVIDENCE), float(model.weights[pair])
    edge = Edge(names[pair[0]], names[pair[1]], weight=weight, sign=1 if weight > 0 else -1 if weight < 0 else None)
    if model.arrows[pair]:
        edge = replace(edge, oriented_by=model.oriented_by[pair])
        return replace(edge, verdict="forward", confidence=judged.confidence) if judged.verdict == "forward" else edge
    edge = replace(edge, verdict="neither" if judged.verdict == "neither" else "both", confidence=judged.confidence)
    if not best_guess:
        return replace(edge, type="---", weight=None)
    return replace(
        edge, oriented_by="guess", confidence=judged.confidence if judged.log_odds >= 0 else 1 - judged.confidence
    )


def _loops(model: LinearModel, study: Study) -> dict[str, Any]:
    if not model.feedback:
        return {}
    names = study.names

    def named(weights: Floats) -> list[dict[str, Any]]:
        return [
            {"source": names[a], "target": names[b], "weight": float(weights[a, b])} for a, b in pairs_in(weights != 0)
        ]

    return {
        "stable": model.stable,
        "alternatives": [{"stable": gain(weights) < 1, "edges": named(weights)} for weights in model.alternatives],
        "all_listed": model.complete,
    }


def _doubts(model: LinearModel, names: list[str]) -> Iterator[str]:
    if (misfits := _where(model, "neither") & ~model.arrows).any():
        misfits &= ~np.tril(misfits.T)  # A loop of two is named once.
        yield (
            f"A straight line with independent noise does not fit {named_pairs(misfits, names)}, so the data gives no "
            "arrow. Suspect a hidden cause (try --latent) or a curve (try --method auto)."
        )
    known = [pair for pair, evidence in sorted(model.oriented_by.items()) if evidence == "knowledge"]
    if overruled := [pair for pair in known if model.directions[pair].log_odds < -2 * LEAST_LOG_ODDS]:
        yield OVERRULED.format(listed_pairs(overruled, names))
    if not model.stable:
        yield "No model that fits is stable, so the data may not be at an equilibrium."


def _where(model: LinearModel, *verdicts: str) -> Mask:
    """The edges of the best guess that have one of these verdicts."""
    mask = np.zeros_like(model.arrows)
    for pair, judged in model.directions.items():
        mask[pair] = judged.verdict in verdicts
    return mask
