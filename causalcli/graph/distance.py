"""How two graphs differ, by name, marks and lag, or by the stability of their edges over repeated runs."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast, get_args

from causalcli.errors import InputError, Note
from causalcli.results import Comparison, Edge, EdgeType, Graph

Place = tuple[str, str, int]
Group = tuple[tuple[str, str], ...]
Comparer = Callable[[Graph, Graph], Comparison]

PRESENT, ABSENT = 0.8, 0.2
"""A link has moved when its stability passes from one of these to the other."""
TRACE = 0.01
"""The p-value under which the whole table still shows a link that its halves are too short to find."""


def mirrored(marks: str) -> str:
    """The same edge read from its other end: `o->` gives `<-o`."""
    return marks[::-1].translate(str.maketrans("<>", "><"))


def placed(edge: Edge) -> tuple[Place, str]:
    """Where an edge lies, and its marks, whichever end was listed first. A lag fixes which end is first."""
    if edge.lag or edge.source <= edge.target:
        return (edge.source, edge.target, edge.lag or 0), edge.type
    return (edge.target, edge.source, 0), mirrored(edge.type)


def edge_at(place: Place, marks: str, was: str | None = None) -> Edge:
    """The reverse of `placed`. `was` gives earlier marks in the same place."""
    source, target, lag = place
    if marks not in get_args(EdgeType):
        source, target, marks, was = target, source, mirrored(marks), was and mirrored(was)
    return Edge(source, target, cast(EdgeType, marks), lag or None, extra={"was": was} if was else {})


def compare(a: Graph, b: Graph) -> Comparison:
    """What turns `a` into `b`. Weights and other figures do not count."""
    before, after = _by_place(a), _by_place(b)
    added, removed, reoriented = [], [], []
    for place in sorted(before.keys() | after.keys()):
        old = [edge for marks, edge in sorted(before[place].items()) if marks not in after[place]]
        new = [edge for marks, edge in sorted(after[place].items()) if marks not in before[place]]
        reoriented += [_reoriented(was, now) for was, now in zip(old, new, strict=False)]
        removed += old[len(new) :]
        added += new[len(old) :]
    return differences(a, b, added, removed, reoriented)


def differences(a: Graph, b: Graph, added: list[Edge], removed: list[Edge], reoriented: list[Edge]) -> Comparison:
    """These changes to the edges, with those to the nodes."""
    first, second = ({node.id for node in graph.nodes} for graph in (a, b))
    return Comparison(
        command="compare",
        by=b.by or a.by,
        added=tuple(added),
        removed=tuple(removed),
        reoriented=tuple(reoriented),
        nodes_added=tuple(sorted(second - first)),
        nodes_removed=tuple(sorted(first - second)),
    )


def compare_all(a: Sequence[Graph], b: Sequence[Graph], compare: Comparer = compare) -> list[Comparison]:
    """Compare group with group. One graph without a group is compared with every group on the other side."""
    before, after = _by_group(a, "first"), _by_group(b, "second")
    if () in before or () in after:
        return [compare(old, new) for old in a for new in b]
    return [_compare_group(before.get(group), after.get(group), compare) for group in before | after]


def _by_place(graph: Graph) -> defaultdict[Place, dict[str, Edge]]:
    """Feedback puts two edges in one place, so each place holds its edges by their marks."""
    places: defaultdict[Place, dict[str, Edge]] = defaultdict(dict)
    for edge in graph.edges:
        place, marks = placed(edge)
        places[place][marks] = Edge(edge.source, edge.target, edge.type, edge.lag)
    return places


def _reoriented(was: Edge, now: Edge) -> Edge:
    return replace(now, extra={"was": was.type if was.source == now.source else mirrored(was.type)})


def _by_group(graphs: Sequence[Graph], side: str) -> dict[Group, Graph]:
    # Values are matched as text, since an edge list cannot tell 2024 from "2024".
    groups = {tuple(sorted((name, str(value)) for name, value in (graph.by or {}).items())): graph for graph in graphs}
    if len(groups) < len(graphs) or (() in groups and len(groups) > 1):
        raise InputError(
            f"The {side} file holds {len(graphs)} graphs, but not each for a group of its own, so they cannot be "
            "matched. Give one graph, or the output of one run with --by."
        )
    return groups


def _compare_group(old: Graph | None, new: Graph | None, compare: Comparer) -> Comparison:
    """A group that one side lacks counts as an empty graph there."""
    empty = Graph(command="", kind="dag", nodes=(), edges=())
    comparison = compare(old or empty, new or empty)
    if old and new:
        return comparison
    side = "first" if old else "second"
    return replace(
        comparison, warnings=(Note("unmatched-group", f"This group is only in the {side} file.", side=side),)
    )


@dataclass
class Tally:
    runs: int = 0
    links: Counter[Place] = field(default_factory=Counter)
    marks: defaultdict[Place, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))

    def add(self, edges: Iterable[tuple[Place, str]]) -> None:
        """One run's edges. Feedback is one link with two sets of marks."""
        found = set(edges)
        self.runs += 1
        self.links.update({place for place, _ in found})
        for place, marks in found:
            self.marks[place][marks] += 1

    def annotated(self, graph: Graph) -> Graph:
        """The graph with each edge's stability, and with `model.candidates`."""
        given = {(node.id, item) for node in graph.nodes for item in node.extra.get("indicators", ())}
        edges = tuple(e if (e.source, e.target) in given else self._judged(e, graph) for e in graph.edges)
        places = sorted(self.links, key=lambda place: (-self.links[place], place))
        candidates = [self._candidate(place) for place in places if given.isdisjoint((place[:2], place[1::-1]))]
        return replace(graph, edges=edges, model={**graph.model, "candidates": candidates})

    def _judged(self, edge: Edge, graph: Graph) -> Edge:
        place, marks = placed(edge)
        shares = {"stability": self.links[place] / self.runs}
        if graph.kind != "skeleton" and not edge.lag:
            shares["direction_stability"] = self.marks[place][marks] / self.runs
        return replace(edge, extra={**edge.extra, **shares})

    def _candidate(self, place: Place) -> dict[str, Any]:
        source, target, lag = place
        types = {marks: count / self.runs for marks, count in sorted(self.marks[place].items())}
        where = {"source": source, "target": target} | ({"lag": lag} if lag else {})
        return where | {"stability": self.links[place] / self.runs, "types": types}


@dataclass(frozen=True)
class _Link:
    stability: float = 0.0
    types: Mapping[str, float] = field(default_factory=dict)

    @property
    def usual(self) -> str:
        return max(sorted(self.types), key=self.types.__getitem__)


def compare_stable(a: Graph, b: Graph) -> Comparison:
    """What turns `a` into `b`, counting only links and marks that went from nearly always to hardly ever, or back."""
    (before, showed), (after, shows) = _read(a, "first"), _read(b, "second")
    changes: dict[str, list[Edge]] = {"added": [], "removed": [], "reoriented": []}
    for place in sorted(before.keys() | after.keys()):
        old, new = before.get(place, _Link()), after.get(place, _Link())
        # Among hundreds of links near the bar, chance alone carries a few from one side of it to the other.
        if not ((old.stability <= ABSENT and showed(place)) or (new.stability <= ABSENT and shows(place))):
            for change, edge in _moves(place, old, new):
                changes[change].append(edge)
    return replace(differences(a, b, **changes), settings={"stable": True})


def _moves(place: Place, old: _Link, new: _Link) -> Iterator[tuple[str, Edge]]:
    if _fell(new.stability, old.stability):
        yield "added", _shown(edge_at(place, new.usual), old.stability, new.stability)
    elif _fell(old.stability, new.stability):
        yield "removed", _shown(edge_at(place, old.usual), old.stability, new.stability)
    elif min(old.stability, new.stability) >= PRESENT:
        lost = [marks for marks, share in sorted(old.types.items()) if _fell(share, new.types.get(marks, 0))]
        won = [marks for marks, share in sorted(new.types.items()) if _fell(share, old.types.get(marks, 0))]
        if lost and won:
            yield "reoriented", _shown(edge_at(place, won[0], lost[0]), old.types.get(won[0], 0), new.types[won[0]])
        elif min(max(link.types.values()) for link in (old, new)) >= PRESENT:  # One side of a feedback loop.
            yield from (("added", _shown(edge_at(place, m), old.types.get(m, 0), new.types[m])) for m in won)
            yield from (("removed", _shown(edge_at(place, m), old.types[m], new.types.get(m, 0))) for m in lost)


def _fell(was: float, now: float) -> bool:
    return was >= PRESENT and now <= ABSENT


def _shown(edge: Edge, was: float, now: float) -> Edge:
    return replace(edge, extra={**edge.extra, "stability_was": was, "stability": now})


def _read(graph: Graph, side: str) -> tuple[dict[Place, _Link], Callable[[Place], bool]]:
    """A graph without nodes stands for a group that this side lacks."""
    if graph.nodes and "candidates" not in graph.model:
        raise InputError(
            f"--stable needs the stability of every link, and the {side} graph has none. "
            "Make both graphs with --bootstrap 100, and keep them as JSON."
        )
    try:
        return dict(map(_link, graph.model.get("candidates", ()))), _traces(graph)
    except (AttributeError, KeyError, TypeError, ValueError):
        raise InputError(f"The model of the {side} graph is damaged. Make it again with --bootstrap.") from None


def _traces(graph: Graph) -> Callable[[Place], bool]:
    """Whether the whole table shows a link: it is drawn or, with no other lag to explain that, its pair tests so."""
    drawn = {placed(edge)[0] for edge in graph.edges if edge.p_value is not None and edge.p_value < TRACE}
    pairs = {(test["source"], test["target"]) for test in graph.model.get("tests", ()) if _is_significant(test)}
    pairs -= {(edge.source, edge.target) for edge in graph.edges if edge.lag}
    return lambda place: place in drawn or (place[2] > 0 and place[:2] in pairs)


def _is_significant(test: Mapping[str, Any]) -> bool:
    return test.get("p_value") is not None and float(test["p_value"]) < TRACE


def _link(candidate: Mapping[str, Any]) -> tuple[Place, _Link]:
    place = str(candidate["source"]), str(candidate["target"]), int(candidate.get("lag", 0))
    link = _Link(float(candidate["stability"]), {marks: float(share) for marks, share in candidate["types"].items()})
    shares = link.stability, *link.types.values()
    known = all(edge_at(place, marks).type in get_args(EdgeType) for marks in link.types)
    if not (link.types and known and all(0 <= share <= 1 for share in shares)):
        raise ValueError(candidate)
    return place, link
