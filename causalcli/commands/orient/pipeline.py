"""`orient` and `skeleton`: the links, and their directions."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from causalcli.commands.orient import OrientOptions
from causalcli.commands.shared import mechanisms, structure
from causalcli.commands.shared.estimate import to_graph
from causalcli.commands.skeleton import SkeletonOptions
from causalcli.errors import InputError
from causalcli.prepare.prepared import Prepared, prepare
from causalcli.results import Edge, EdgeType, Graph
from causalcli.table import Table


def orient(table: Table, options: OrientOptions, rng: Generator) -> Graph:
    options = options.checked()
    if options.context is not None:
        from causalcli.commands.shared.context import graph_with_context

        return graph_with_context(table, options, rng)
    prepared = prepare(table, options.knowledge, options.graph, options.cluster, searching=True)
    if not options.plot:
        return (_with_blocks_as_causes if prepared.blocks else _oriented)(prepared, options, rng)
    if prepared.data.size > 2 or len(prepared.data.numbers) < 2:
        raise InputError(
            "--plot shows a pair of numbers. Choose two with --columns, or draw the graph with -o FILE.svg."
        )
    graph = _oriented(prepared, options, rng)
    return replace(graph, picture=mechanisms.picture_of_pair(prepared, graph, options.method, rng))


def _with_blocks_as_causes(prepared: Prepared, options: OrientOptions, rng: Generator) -> Graph:
    """A file may as well be sorted by an outcome, so an arrow into a block is withdrawn, not turned round."""
    if options.best_guess:
        blocks, known = np.isin(prepared.names, prepared.blocks), prepared.constraints
        barred = ~blocks[:, None] & blocks & ~known.required & ~known.forbidden.T
        prepared = replace(prepared, constraints=replace(known, forbidden=known.forbidden | barred))
    graph = _oriented(prepared, options, rng)

    def withdrawn(edge: Edge) -> Edge:
        if edge.target not in prepared.blocks or edge.type not in ("-->", "o->") or edge.oriented_by == "knowledge":
            return edge
        kind: EdgeType = "o-o" if graph.kind == "pag" else "---"
        return replace(edge, type=kind, oriented_by=None, weight=None, verdict=None, confidence=None)

    return graph if options.best_guess else replace(graph, edges=tuple(map(withdrawn, graph.edges)))


def _oriented(prepared: Prepared, options: OrientOptions, rng: Generator) -> Graph:
    """The equivalence class and then, unless the method is a search alone, the mechanisms of what it leaves open."""
    method = options.method
    if method in ("lingam", "ica-lingam", "cyclic"):
        from causalcli.commands.shared.lingam import linear_non_gaussian

        return linear_non_gaussian(prepared, options, rng)
    if method == "fci":
        return to_graph("orient", prepared, structure.by_fci(prepared, options, rng), weighed=True)
    if options.latent:
        pag = structure.by_order_with_hidden_causes(prepared, options, rng)
        pag = pag if method == "order" else mechanisms.with_circles_resolved(prepared, pag)
        return to_graph("orient", prepared, pag, weighed=True)
    estimate = (structure.by_pc if method == "pc" else structure.by_order)(prepared, options, rng)
    if method not in ("auto", "order", "pc"):
        estimate.graph.trust = 1.0  # The user vouches for the class of mechanism that the method names.
    if method not in ("order", "pc"):
        estimate = mechanisms.with_verdicts(prepared, mechanisms.with_directions(prepared, estimate, method))
    elif options.best_guess:
        estimate = mechanisms.with_directions(prepared, estimate, "auto")
    estimate = mechanisms.with_guesses(prepared, estimate) if options.best_guess else estimate
    return to_graph("orient", prepared, estimate, weighed=True)


def skeleton(table: Table, asked: SkeletonOptions, rng: Generator) -> Graph:
    asked.resolved().check_method()
    options = asked.to(OrientOptions).resolved()
    if options.context is not None:
        from causalcli.commands.shared.context import graph_with_context

        return graph_with_context(table, options, rng, directed=False)
    prepared = prepare(table, options.knowledge, cluster=options.cluster, searching=True)
    estimate = (structure.by_pc if options.method == "pc" else structure.by_order)(prepared, options, rng)
    return to_graph("skeleton", prepared, replace(estimate, kind="skeleton"))
