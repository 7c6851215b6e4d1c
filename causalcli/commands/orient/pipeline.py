"""`orient` and `skeleton`: the links, and their directions."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from causalcli.catalogue import ORIENT_METHODS, SKELETON_METHODS
from causalcli.commands.shared import mechanisms, structure
from causalcli.commands.shared.estimate import Finding, described
from causalcli.errors import InputError
from causalcli.prepare.prepared import Study, prepare
from causalcli.results import Edge, EdgeType, Graph
from causalcli.settings import Settings
from causalcli.table import Table

Method = Callable[[Study, Settings, Generator], Graph]


def orient(table: Table, settings: Settings, rng: Generator) -> Graph:
    if settings.latent and settings.best_guess:
        raise InputError("--best-guess gives a DAG, which has no hidden causes. Leave it or --latent out.")
    if settings.context is not None:
        from causalcli.commands.shared.context import graph_with_context

        return graph_with_context("orient", table, settings, rng)
    settings = settings.resolved()
    entry = settings.method_among(ORIENT_METHODS)
    tested = ("test", "depth") if settings.latent and "latent" in entry.options else ()
    settings.allow_only("alpha", "knowledge", "graph", "plot", *entry.options, *tested)
    method: Method = entry.load()
    study = prepare(table, settings)
    if not settings.plot:
        return _with_blocks_as_causes(method, study, settings, rng) if study.blocks else method(study, settings, rng)
    if study.data.size > 2 or len(study.data.numbers) < 2:
        raise InputError(
            "--plot shows a pair of numbers. Choose two with --columns, or draw the graph with -o FILE.svg."
        )
    graph = method(study, settings, rng)
    return replace(graph, picture=mechanisms.picture_of_pair(study, graph, settings.method, rng))


def _with_blocks_as_causes(method: Method, study: Study, settings: Settings, rng: Generator) -> Graph:
    """A file may as well be sorted by an outcome, so an arrow into a block is withdrawn, not turned round."""
    if settings.best_guess:
        blocks, known = np.isin(study.names, study.blocks), study.constraints
        barred = ~blocks[:, None] & blocks & ~known.required & ~known.forbidden.T
        study = replace(study, constraints=replace(known, forbidden=known.forbidden | barred))
    graph = method(study, settings, rng)

    def withdrawn(edge: Edge) -> Edge:
        if edge.target not in study.blocks or edge.type not in ("-->", "o->") or edge.oriented_by == "knowledge":
            return edge
        kind: EdgeType = "o-o" if graph.kind == "pag" else "---"
        return replace(edge, type=kind, oriented_by=None, weight=None, verdict=None, confidence=None)

    return graph if settings.best_guess else replace(graph, edges=tuple(map(withdrawn, graph.edges)))


def class_and_mechanisms(study: Study, settings: Settings, rng: Generator) -> Graph:
    """The equivalence class, and then the mechanisms of what it leaves open."""
    if settings.latent:
        finding = structure.by_order_with_hidden_causes(study, settings, rng)
        return described("orient", study, mechanisms.with_circles_resolved(study, finding))
    finding = mechanisms.judged(study, structure.by_order(study, settings, rng), settings.method, rng)
    finding = mechanisms.with_verdicts(study, finding)
    return described("orient", study, mechanisms.with_guesses(study, finding) if settings.best_guess else finding)


def class_by_order(study: Study, settings: Settings, rng: Generator) -> Graph:
    search = structure.by_order_with_hidden_causes if settings.latent else structure.by_order
    return _class_alone(study, search(study, settings, rng), settings, rng)


def class_by_pc(study: Study, settings: Settings, rng: Generator) -> Graph:
    return _class_alone(study, structure.by_pc(study, settings, rng), settings, rng)


def class_by_fci(study: Study, settings: Settings, rng: Generator) -> Graph:
    return described("orient", study, structure.by_fci(study, settings, rng))


def _class_alone(study: Study, finding: Finding, settings: Settings, rng: Generator) -> Graph:
    """What independence decides, and no more unless a guess is asked for."""
    if settings.best_guess:
        finding = mechanisms.with_guesses(study, mechanisms.judged(study, finding, "auto", rng))
    return described("orient", study, finding)


def skeleton(table: Table, settings: Settings, rng: Generator) -> Graph:
    if settings.context is not None:
        from causalcli.commands.shared.context import graph_with_context

        return graph_with_context("skeleton", table, settings, rng)
    settings = settings.resolved()
    method = settings.method_among(SKELETON_METHODS)
    settings.allow_only("alpha", "knowledge", *method.options)
    study = prepare(table, settings)
    finding: Finding = method.load()(study, settings, rng)
    finding.graph.conflicts.clear()
    return described("skeleton", study, replace(finding, kind="skeleton"))
