"""`orient` and `skeleton`: the links, and their directions."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from causalcli.commands.orient import OrientOptions
from causalcli.commands.shared import mechanisms, structure
from causalcli.commands.shared.estimate import Finding, described
from causalcli.commands.skeleton import SkeletonOptions
from causalcli.errors import InputError
from causalcli.prepare.prepared import Study, prepare
from causalcli.results import Edge, EdgeType, Graph
from causalcli.table import Table

Method = Callable[[Study, OrientOptions, Generator], Graph]


def orient(table: Table, options: OrientOptions, rng: Generator) -> Graph:
    options = options.checked()
    if options.context is not None:
        from causalcli.commands.shared.context import graph_with_context

        return graph_with_context(table, options, rng)
    method, study = METHODS[options.method], prepare(table, options.knowledge, options.graph)
    if not options.plot:
        return _with_blocks_as_causes(method, study, options, rng) if study.blocks else method(study, options, rng)
    if study.data.size > 2 or len(study.data.numbers) < 2:
        raise InputError(
            "--plot shows a pair of numbers. Choose two with --columns, or draw the graph with -o FILE.svg."
        )
    graph = method(study, options, rng)
    return replace(graph, picture=mechanisms.picture_of_pair(study, graph, options.method, rng))


def _with_blocks_as_causes(method: Method, study: Study, options: OrientOptions, rng: Generator) -> Graph:
    """A file may as well be sorted by an outcome, so an arrow into a block is withdrawn, not turned round."""
    if options.best_guess:
        blocks, known = np.isin(study.names, study.blocks), study.constraints
        barred = ~blocks[:, None] & blocks & ~known.required & ~known.forbidden.T
        study = replace(study, constraints=replace(known, forbidden=known.forbidden | barred))
    graph = method(study, options, rng)

    def withdrawn(edge: Edge) -> Edge:
        if edge.target not in study.blocks or edge.type not in ("-->", "o->") or edge.oriented_by == "knowledge":
            return edge
        kind: EdgeType = "o-o" if graph.kind == "pag" else "---"
        return replace(edge, type=kind, oriented_by=None, weight=None, verdict=None, confidence=None)

    return graph if options.best_guess else replace(graph, edges=tuple(map(withdrawn, graph.edges)))


def class_and_mechanisms(study: Study, options: OrientOptions, rng: Generator) -> Graph:
    """The equivalence class, and then the mechanisms of what it leaves open."""
    if options.latent:
        finding = structure.by_order_with_hidden_causes(study, options, rng)
        return described("orient", study, mechanisms.with_circles_resolved(study, finding))
    finding = mechanisms.judged(study, structure.by_order(study, options, rng), options.method, rng)
    finding = mechanisms.with_verdicts(study, finding)
    return described("orient", study, mechanisms.with_guesses(study, finding) if options.best_guess else finding)


def class_by_order(study: Study, options: OrientOptions, rng: Generator) -> Graph:
    search = structure.by_order_with_hidden_causes if options.latent else structure.by_order
    return _class_alone(study, search(study, options, rng), options, rng)


def class_by_pc(study: Study, options: OrientOptions, rng: Generator) -> Graph:
    return _class_alone(study, structure.by_pc(study, options, rng), options, rng)


def class_by_fci(study: Study, options: OrientOptions, rng: Generator) -> Graph:
    return described("orient", study, structure.by_fci(study, options, rng))


def _class_alone(study: Study, finding: Finding, options: OrientOptions, rng: Generator) -> Graph:
    """What independence decides, and no more unless a guess is asked for."""
    if options.best_guess:
        finding = mechanisms.with_guesses(study, mechanisms.judged(study, finding, "auto", rng))
    return described("orient", study, finding)


def by_linear_model(study: Study, options: OrientOptions, rng: Generator) -> Graph:
    from causalcli.commands.shared.lingam import linear_non_gaussian

    return linear_non_gaussian(study, options, rng)


METHODS: dict[str, Method] = {
    **dict.fromkeys(("auto", "anm", "pnl", "igci"), class_and_mechanisms),
    **dict.fromkeys(("lingam", "ica-lingam", "cyclic"), by_linear_model),
    "order": class_by_order,
    "pc": class_by_pc,
    "fci": class_by_fci,
}


def skeleton(table: Table, asked: SkeletonOptions, rng: Generator) -> Graph:
    asked.resolved().check_method()
    options = asked.to(OrientOptions).resolved()
    if options.context is not None:
        from causalcli.commands.shared.context import graph_with_context

        return graph_with_context(table, options, rng, directed=False)
    study = prepare(table, options.knowledge)
    finding = (structure.by_pc if options.method == "pc" else structure.by_order)(study, options, rng)
    finding.graph.conflicts.clear()
    return described("skeleton", study, replace(finding, kind="skeleton"))
