"""`granger --context`: the series whose dynamics change."""

from dataclasses import replace

import numpy as np

from causalcli import progress
from causalcli.methods.temporal.links import Dynamics
from causalcli.pipelines.context.column import context_of
from causalcli.pipelines.lagged.parents import LaggedParents, parents_in
from causalcli.pipelines.lagged.study import TimeStudy
from causalcli.results import Edge, Graph, Node
from causalcli.stats.changing import ChangingFit, Prices, changing_regression
from causalcli.stats.stretches import Stretches
from causalcli.table import Table


def with_changes(graph: Graph, study: TimeStudy, dynamics: Dynamics, table: Table, context: str) -> Graph:
    """The graph with the context as a node, which points at each series whose level, slopes or noise change."""
    has_domains = context_of(table, context)[0].has_domains
    found, names = parents_in(study, dynamics), study.series.names
    features = found.features()
    assert found.series.context is not None
    cells = found.series.context[found.rows]
    stretches = Stretches.of_domains(cells) if has_domains else Stretches.in_time(cells)
    prices, changing = Prices.usual(len(cells), len(names)), {}
    edges = {(edge.source, edge.target, edge.lag): edge for edge in graph.edges}
    for target, parents in enumerate(found.parents):
        progress.report("Looking for changes", target / len(names))
        fit = changing_regression(features[[target]], [features[[cause]] for cause in parents], stretches, prices)
        if fit.changes:
            changing[names[target]] = fit
        for place in (place for place in fit.changes if place >= 0):
            edge = _varying(found, fit, target, place)
            if (key := (edge.source, edge.target, edge.lag)) in edges or edge.lag:
                edges[key] = replace(edges.get(key, edge), extra={**edges.get(key, edge).extra, "changing": True})
    nodes = [replace(node, extra={"changing": True}) if node.id in changing else node for node in graph.nodes]
    place_of = {node.id: k for k, node in enumerate(nodes)}
    lagged = sorted(edges.values(), key=lambda edge: (place_of[edge.source], place_of[edge.target], edge.lag))
    marks = [
        Edge(context, node.id, lag=0, oriented_by="context", p_value=changing[node.id].p_value)
        for node in nodes
        if node.id in changing
    ]
    return replace(
        graph,
        nodes=(*nodes, Node(context, "context")),
        edges=(*lagged, *marks),
        settings={**graph.settings, "context": context},
    )


def _varying(found: LaggedParents, fit: ChangingFit, target: int, place: int) -> Edge:
    """A link that shows only because its weight varies has no one weight."""
    lag, source = divmod(found.parents[target][place], found.series.size)
    size, names = fit.changes[place].size, found.series.names
    strength, p_value = float(size / np.hypot(1, size)), fit.needs[place].p_value
    return Edge(names[source], names[target], lag=lag, oriented_by="time", strength=strength, p_value=p_value)
