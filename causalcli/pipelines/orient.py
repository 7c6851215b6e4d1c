"""`orient`: the links and their directions."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from causalcli.errors import InputError
from causalcli.pipelines import mechanisms, structure
from causalcli.pipelines.finding import described
from causalcli.pipelines.study import Study, prepare
from causalcli.results import Edge, EdgeType, Graph
from causalcli.settings import Settings
from causalcli.table import Table

Method = Callable[[Study, Settings, Generator], Graph]


def orient(table: Table, settings: Settings, rng: Generator) -> Graph:
    if settings.latent and settings.best_guess:
        raise InputError("--best-guess gives a DAG, which has no hidden causes. Leave it or --latent out.")
    if settings.context is not None:
        from causalcli.pipelines.context import with_context

        return with_context("orient", table, settings, rng)
    settings = settings.resolved()
    method, options = settings.method_among(METHODS)
    tested = ("test", "depth") if settings.latent and "latent" in options else ()
    settings.allow_only("alpha", "knowledge", "graph", "plot", *options, *tested)
    study = prepare(table, settings)
    if study.blocks and not settings.plot:
        return _with_blocks_as_causes(method, study, settings, rng)
    if not settings.plot:
        return method(study, settings, rng)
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


def _two_steps(study: Study, settings: Settings, rng: Generator) -> Graph:
    """The equivalence class, and then the mechanisms of what it leaves open."""
    if settings.latent:
        finding = structure.by_order_with_hidden_causes(study, settings, rng)
        return described("orient", study, mechanisms.with_circles_resolved(study, finding, rng))
    finding = mechanisms.judged(study, structure.by_order(study, settings, rng), settings.method, rng)
    finding = mechanisms.with_verdicts(study, finding)
    return described("orient", study, mechanisms.with_guesses(study, finding) if settings.best_guess else finding)


def _class_alone(study: Study, settings: Settings, rng: Generator) -> Graph:
    """What independence decides, and no more unless a guess is asked for."""
    scored = structure.by_order_with_hidden_causes if settings.latent else structure.by_order
    finding = {"order": scored, "pc": structure.by_pc, "fci": structure.by_fci}[settings.method](study, settings, rng)
    if settings.best_guess:
        finding = mechanisms.with_guesses(study, mechanisms.judged(study, finding, "auto", rng))
    return described("orient", study, finding)


def _linear(study: Study, settings: Settings, rng: Generator) -> Graph:
    from causalcli.pipelines.linear_non_gaussian import linear_non_gaussian

    return linear_non_gaussian(study, settings, rng)


METHODS: dict[str, tuple[Method, tuple[str, ...]]] = {
    "auto": (_two_steps, ("latent", "best_guess")),
    "order": (_class_alone, ("latent", "best_guess")),
    "pc": (_class_alone, ("test", "depth", "best_guess")),
    "fci": (_class_alone, ("test", "depth", "latent")),
    "lingam": (_linear, ("best_guess",)),
    "ica-lingam": (_linear, ("best_guess",)),
    "cyclic": (_linear, ("best_guess",)),
    "anm": (_two_steps, ("best_guess",)),
    "pnl": (_two_steps, ("best_guess",)),
    "igci": (_two_steps, ("best_guess",)),
}
"""Each with the options that it can use beyond those that all can."""
