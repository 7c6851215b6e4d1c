"""Graphs for the tests of formats and distances."""

from causalcli.results import Edge, Graph, Node

AWKWARD = [
    *['say "hi"', "back\\", "C:\\new", "\\N", "a:b", "<b>x</b>", "R&D spend", "&lt;", "node", "Graph", "%1", "6/4.5"],
    *["=1+1", "-x", "@x", "'=1", "'", " padded ", "a,b;c", "a -> b", "[red]x", "(x)", "größe", "温度", "007", "NA"],
    *["two\nlines", "tab\there", "source", "1e-3", "{}"],
]
HOSTILE = ["\x1b[2Jwiped", "bell\x07", "c1\x9b31m", "over\rwritten", "flip\u202e", "nul\x00", "half\ud800"]


def graph_of(*edges, nodes=(), kind="pag", **about):
    """Each edge is an Edge, or text such as "a o-> b". Each of `nodes` is a Node or a name."""
    edges = tuple(_parsed(edge) if isinstance(edge, str) else edge for edge in edges)
    known = {name: Node(name) for edge in edges for name in (edge.source, edge.target)}
    known |= {node.id: node for node in (Node(each) if isinstance(each, str) else each for each in nodes)}
    return Graph(command="orient", kind=kind, nodes=tuple(known.values()), edges=edges, **about)


def _parsed(text):
    source, marks, target = text.split()
    return Edge(source, target, marks)


def detailed():
    """Every mark and every field."""
    return graph_of(
        Edge("a", "b", oriented_by="collider", weight=2.0, strength=0.5, sign=1, p_value=1e-9),
        Edge("b", "c", "---", strength=-0.9, sign=-1, verdict="neither", extra={"stability": 0.75}),
        Edge("c", "d", oriented_by="guess", verdict="both", confidence=0.6, strength=0.25),
        *["d <-> e", "e o-> f", "f o-o g", "g --o h"],
        nodes=["alone", Node("h", "latent"), Node("g", "context"), Node("f", extra={"changing": True})],
        rows=1200,
        settings={"method": "order", "reason": "The data looks linear."},
        warnings=("Something is odd.",),
        model={"transition": [[0.5, 0.0], [0.25, 1.0]]},
    )
