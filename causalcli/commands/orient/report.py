"""What a terminal adds to a graph: its changes, if it has a context, and the facts that would settle its open edges."""

import shlex
from collections import Counter
from collections.abc import Iterator

from causalcli.commands.changes.report import graph_lines
from causalcli.errors import counted
from causalcli.io.formats import View
from causalcli.io.formats.screen import paragraph
from causalcli.options import spelt_tiers
from causalcli.results import OTHERS, Graph

MOST_FACTS = 2


def lines(graph: Graph, view: View) -> Iterator[str]:
    yield from (changes := list(graph_lines(graph, view)))
    edges = [(e.source, e.target) for e in graph.edges if e.type in ("---", "o-o") or e.oriented_by == "guess"]
    if edges:
        yield from [""] * bool(changes)
        yield from _advice(edges, view)


def most_settling(open_edges: list[tuple[str, str]]) -> Iterator[tuple[str, int]]:
    """The columns whose place in time would orient the most of these edges, in turn, with how many each adds."""
    for _ in range(MOST_FACTS):
        for name, count in Counter(end for edge in open_edges for end in edge).most_common(1):
            yield name, count
            open_edges = [edge for edge in open_edges if name not in edge]


def _advice(edges: list[tuple[str, str]], view: View) -> Iterator[str]:
    """It counts only what a tier settles by itself, whichever way it falls. Meek's rules may add more."""
    (name, count), *others = most_settling(edges)
    share = "it" if len(edges) == 1 else "them all" if count == len(edges) else f"{count} of them"
    further = "".join(f", and the same for {other} {more} more" for other, more in others)
    opening = f"The data leaves {counted(len(edges), 'direction')} open."
    yield from paragraph(f"{opening} Saying what comes before and after {name} would settle {share}{further}.", view)
    for place, tiers in (("first", ((name,), (OTHERS,))), ("last", ((OTHERS,), (name,)))):
        yield from paragraph(f"If it comes {place}: --tiers {shlex.quote(spelt_tiers(tiers))}", view, "dim", "  ")
