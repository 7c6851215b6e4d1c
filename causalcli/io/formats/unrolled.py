"""A lagged graph with one node for each series and step, laid out as a grid for DOT."""

from dataclasses import replace

from causalcli.results import Graph

_COLUMN_INCHES, _INCHES_PER_LETTER, _ROW_INCHES = 1.7, 0.09, 0.7


def unrolled(graph: Graph) -> Graph:
    """The edges into the present, which repeat at every step. A node's `extra["pos"]` is its place."""
    lags = max((edge.lag or 0 for edge in graph.edges), default=0)
    width = _COLUMN_INCHES + _INCHES_PER_LETTER * min(max((len(node.id) for node in graph.nodes), default=0), 28)
    nodes = [
        replace(
            node, id=_at(node.id, lag), extra={**node.extra, "pos": f"{-lag * width:.2f},{-row * _ROW_INCHES:.2f}!"}
        )
        for row, node in enumerate(graph.nodes)
        for lag in range(lags if node.role != "context" else 0, -1, -1)
    ]
    edges = (replace(e, source=_at(e.source, e.lag or 0), target=_at(e.target, 0), lag=None) for e in graph.edges)
    return replace(graph, nodes=tuple(nodes), edges=tuple(edges))


def _at(name: str, lag: int) -> str:
    return f"{name}[t-{lag}]" if lag else f"{name}[t]"
