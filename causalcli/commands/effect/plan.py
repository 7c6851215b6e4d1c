"""The cases to be estimated, by name, and how a graph gives them."""

from bisect import bisect_left
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np

import causalcli
from causalcli.commands.effect import EffectOptions
from causalcli.commands.effect.results import Case, Effect, Point, overall
from causalcli.errors import InputError, Note, listed
from causalcli.graph.adjustment import Branch, Query, ambiguous_triples, branches, side_door
from causalcli.graph.mixed import CIRCLE, HEAD, TAIL, MixedGraph, ordered
from causalcli.graph.walks import ancestors, descendants, reach, topological_order
from causalcli.limits import EFFECT_CASE_WORK, EFFECT_CASES, FEWEST_EFFECT_CASES
from causalcli.results import Edge, Graph
from causalcli.stats.regression import Estimates

NO_EFFECT = Case(estimate=0.0, interval=(0.0, 0.0), adjustment=())

_MARKS = {"-": TAIL, "<": HEAD, ">": HEAD, "o": CIRCLE}
_UNCONFOUNDED = "non-gaussian"
"""The evidence of an arrow that leaves independent noise, which a hidden cause would not."""


def points(places: Iterable[str | float], estimates: Estimates) -> tuple[Point, ...]:
    rows = zip(places, estimates.values.tolist(), estimates.intervals().tolist(), strict=True)
    return tuple(Point(at, value, (low, high)) for at, value, (low, high) in rows)


@dataclass(frozen=True)
class Plan:
    cases: Sequence[Case]
    open_edges: tuple[str, ...] = ()
    unbounded: Note | None = None
    """Why the effect may be none of those of the cases."""
    why: Note | None = None
    """Otherwise the reason for the answer, if the cases do not show it."""
    if_alike: Note | None = None
    """The reason for the one answer that the cases make, if all estimates lie within the interval of the first."""

    def answer(self, options: EffectOptions, meaning: str) -> Effect:
        """The effect is identified if the cases are all there are, and all the same."""
        if self.if_alike and len(found := [overall(case) for case in self.cases]) > 1 and None not in found:
            estimates, low, high = np.array([(point.estimate, *point.interval) for point in found if point]).T
            if low[0] <= estimates.min() and estimates.max() <= high[0]:
                case = replace(self.cases[0], interval=(float(low.min()), float(high.max())))
                return Plan([case], why=self.if_alike).answer(options, meaning)
        (cause, outcome), first = options.question, replace(next(iter(self.cases), Case()), assuming=None)
        possible = tuple(sorted({case.estimate for case in self.cases if case.estimate is not None}))
        effect = partial(Effect, command="effect", cause=cause, outcome=outcome, meaning=meaning, possible=possible)
        if not self.unbounded and all(replace(case, assuming=None) == first for case in self.cases):
            return effect(identifiable=True, why=self.why or _identified(first, cause, outcome), **vars(first))
        text = f"It depends on the direction of {listed(self.open_edges, 4)}. Set that in the graph, or use --tiers."
        why = self.unbounded or self.why or Note("undirected", text, edges=self.open_edges)
        cases, exhaustive = tuple(replace(c, assuming=c.assuming or ()) for c in self.cases), not self.unbounded
        return effect(identifiable=False, why=why, exhaustive=exhaustive, open_edges=self.open_edges, cases=cases)


def was_found(graph: Graph) -> bool:
    """Whether it comes from a search, in which a missing link is no evidence of a missing effect."""
    return graph.command in causalcli.COMMANDS


def may_hide_a_cause(edges: Sequence[str]) -> Note:
    text = f"A hidden common cause may lie behind {listed(edges, 3)}, so the effect may have any value."
    return Note("hidden-cause", text, edges=edges)


def _identified(case: Case, cause: str, outcome: str) -> Note:
    if case == NO_EFFECT:
        return Note("no-path", f"The graph has no directed path from {cause!r} to {outcome!r}.", [cause, outcome])
    given = f" given {listed(case.adjustment)}" if case.adjustment else ""
    if case.instruments:
        text = f"It rests on {listed(case.instruments)} being an instrument{given}: tied to {outcome!r} only by way of "
        return Note("instrument", f"{text}{cause!r}.", case.instruments)
    if case.mediators:
        text = f"All of it passes through {listed(case.mediators)}, which is a front door{given}."
        return Note("front-door", text, case.mediators)
    if case.response:
        return Note("refitted", "The graph's edges were refitted, and the change was followed along them.")
    if case.adjustment:
        return Note("adjusted", f"Adjusting for {listed(case.adjustment)} leaves no back door open.", case.adjustment)
    return Note("no-back-door", "The graph has no open back door, so nothing needs adjusting for.")


def plan_of(graph: Graph, cause: str, outcome: str, hidden: Collection[str], constant: Collection[str]) -> Plan:
    """`hidden` nodes cannot be adjusted for. `constant` ones pass nothing on."""
    names = sorted(node.id for node in graph.nodes)
    selected = {node.id for node in graph.nodes if node.extra.get("selected")}
    idle = set(constant) - selected
    edges = [as_evidence(edge) for edge in graph.edges if edge.source not in idle and edge.target not in idle]
    unseen, chosen = ({names.index(name) for name in some} for some in ({*hidden, *constant}, selected))
    asked = _Question(names, names.index(cause), names.index(outcome), unseen, chosen, was_found(graph))
    if graph.kind == "cyclic":
        return asked.with_feedback(edges)
    by_marks = any(edge.type not in ("-->", "---") or (edge.oriented_by or "").startswith("zhang") for edge in edges)
    if (graph.kind == "pag" or by_marks) and not asked.draws_hidden_causes(edges, graph.kind):
        return asked.in_pag(edges)
    return asked.in_dags(edges, skeleton=graph.kind == "skeleton")


def as_evidence(edge: Edge) -> Edge:
    """A guessed arrow says no more than a line."""
    return replace(edge, type="---") if edge.oriented_by == "guess" else edge


def spelt(edge: Edge) -> str:
    return f"{edge.source} {edge.type} {edge.target}"


@dataclass(frozen=True)
class _Question:
    """Nodes are numbered as in `names`. Any beyond them are hidden causes that an edge stands for."""

    names: list[str]
    x: int
    y: int
    hidden: set[int]
    selected: set[int]
    was_found: bool

    def _case(self, branch: Branch) -> Case:
        assuming = tuple(f"{self.names[a]} --> {self.names[b]}" for a, b in branch.assumed)
        if not branch.causal or branch.adjustment is None:
            return replace(Case() if branch.causal else NO_EFFECT, assuming=assuming)
        sets = branch.adjustment, branch.instruments, branch.mediators
        given, instruments, mediators = (tuple(self.names[node] for node in nodes) for nodes in sets)
        return Case(assuming=assuming, adjustment=given, instruments=instruments or None, mediators=mediators or None)

    def _plan(self, found: Sequence[Branch], query: Query | None = None) -> Plan:
        """Selection does no harm where a `query` parts it from y, given the cause and the adjustment."""
        for given in ({self.x, *b.adjustment} for b in found if b.causal and b.adjustment is not None):
            telling = {self.y, *query.connected(self.y, given)} - given if query and self.selected else self.selected
            if names := [self.names[node] for node in sorted(self.selected & telling)]:
                text = f"The rows were selected on {listed(names)}, which biases the outcome whatever is adjusted for."
                return Plan([], unbounded=Note("selected", text, names))
        return Plan(list(map(self._case, found)))

    def _unconfounded(self, query: Query) -> Case:
        """An example, where a hidden cause is only suspected."""
        case = self._case(Branch((), True, tuple(query.best_set(self.hidden))))
        return replace(case, assuming=("no hidden cause",))

    def in_dags(self, edges: Sequence[Edge], skeleton: bool = False) -> Plan:
        """Each <-> edge, and each that no mechanism fits, gets a hidden cause of its two ends."""
        confounded = [edge for edge in edges if edge.type == "<->" or edge.verdict == "neither"]
        drawn = self._graph([edge for edge in edges if edge.type != "<->"])
        if len(topological_order(drawn.arrows)) < drawn.size:
            return self.with_feedback(edges)
        graph = self._with_hidden_causes(drawn, confounded, skeleton)
        hidden = self.hidden.union(range(drawn.size, graph.size))
        lines = {ordered(*self._ends(edge)): spelt(edge) for edge in edges if edge.type == "---"}
        most = int(np.clip(EFFECT_CASE_WORK // max(len(lines), 1), FEWEST_EFFECT_CASES, EFFECT_CASES))
        found = list(islice(branches(graph, self.x, self.y, hidden), most + 1))
        split = {lines[ordered(*arrow)]: None for branch in found for arrow in branch.assumed}
        plan = replace(self._plan(found[:most], Query(graph, self.x, self.y)), open_edges=(*split,))
        if any(branch.adjustment is None for branch in found):
            # A side door rests on links being absent, which a search cannot vouch for.
            if not (lines or self.was_found) and (door := side_door(graph.arrows, self.x, self.y, hidden)):
                return self._plan([door])
            if any(edge.verdict == "neither" for edge in confounded):
                known = [case for case in plan.cases if case.adjustment is not None]
                plan = replace(plan, cases=[*known, self._unconfounded(Query(drawn, self.x, self.y))])
            return replace(plan, unbounded=self._confounding(graph, confounded))
        if len(found) > most:
            text = f"So many edges lack a direction that only {most} cases were tried."
            return replace(plan, unbounded=Note("too-many-cases", text))
        return plan

    def _with_hidden_causes(self, drawn: MixedGraph, confounded: Sequence[Edge], skeleton: bool) -> MixedGraph:
        suspect = range(drawn.size) if skeleton else [end for edge in confounded for end in self._ends(edge)]
        graph = MixedGraph(np.pad(drawn.marks, (0, len(confounded))), ambiguous=ambiguous_triples(drawn, suspect))
        for node, edge in enumerate(confounded, drawn.size):
            for end in self._ends(edge):
                graph.orient(node, end, "hidden")
                others = np.flatnonzero(graph.marks[end]).tolist()
                graph.ambiguous.update((other, end, node) for other in others if other != node)
        return graph

    def in_pag(self, edges: Sequence[Edge]) -> Plan:
        graph = self._graph(edges)
        if len(topological_order(graph.arrows)) < graph.size:
            raise InputError("The graph has both a cycle of arrows and the marks of a PAG. Remove one of the two.")
        joined = descendants(graph.links, [self.x])
        selected = [spelt(e) for e in edges if e.type in ("---", "--o") and self._ends(e)[0] in joined]
        if selected and self.y in joined:
            text = f"In a PAG, {listed(selected, 3)} means that the sample was selected, which no adjustment undoes."
            return Plan([], tuple(selected), Note("selected", text))
        sure = {self._ends(edge) for edge in edges if edge.type == "-->" and edge.oriented_by == _UNCONFOUNDED}
        query = Query(graph, self.x, self.y, ancestral=True)
        if not query.first_steps():
            return Plan([NO_EFFECT])
        unsure = [node for node in query.unsure_steps() if (self.x, node) not in sure]
        if not (doors := unsure or query.back_doors(self.hidden)):
            return self._plan([Branch((), True, tuple(query.best_set(self.hidden)))], query)
        by_ends = {ordered(*self._ends(edge)): spelt(edge) for edge in edges}
        blamed = tuple(by_ends[ordered(self.x, node)] for node in doors)
        text = f"No set of columns closes the back door through {listed(blamed, 3)}, so no adjustment gives it."
        why = may_hide_a_cause(blamed) if unsure else Note("open-back-door", text)
        return Plan([self._unconfounded(query)], blamed, why)

    def with_feedback(self, edges: Sequence[Edge]) -> Plan:
        """Loops elsewhere do no harm: a cause that is on none is shielded by its parents."""
        leads = [self._ends(edge) for edge in edges] + [self._ends(edge)[::-1] for edge in edges if edge.type != "-->"]
        below = reach([self.x], lambda node: (b for a, b in leads if a == node))
        parents = {a for a, b in leads if b == self.x}
        if self.y not in below:
            return Plan([NO_EFFECT])
        if looping := sorted(parents & below):
            through = listed(self.names[node] for node in looping)
            why = f"The cause may lie on a feedback loop, through {through}, and no adjustment undoes feedback."
        elif parents & self.hidden or any(e.verdict == "neither" and self.x in self._ends(e) for e in edges):
            why = "The graph has feedback, and the cause may have a hidden parent, so no adjustment is safe."
        else:
            return self._plan([Branch((), True, tuple(sorted(parents)))])
        return Plan([], unbounded=Note("feedback", why))

    def draws_hidden_causes(self, edges: Sequence[Edge], kind: str) -> bool:
        """Whether it is a DAG with <-> for its hidden causes: by its kind, or as no PAG has one at an ancestor."""
        if any(edge.type not in ("-->", "<->") for edge in edges):
            return False
        arrows = self._graph([edge for edge in edges if edge.type == "-->"]).arrows
        pairs = [self._ends(edge) for edge in edges if edge.type == "<->"]
        return any(kind == "dag" or b in descendants(arrows, [a]) or a in descendants(arrows, [b]) for a, b in pairs)

    def _confounding(self, graph: MixedGraph, confounded: Sequence[Edge]) -> Note:
        """Names the hidden nodes that lead to the cause, or else to the outcome."""
        suspected, leads = dict(enumerate(map(spelt, confounded), len(self.names))), graph.arrows | graph.undirected
        unseen = self.hidden.union(suspected)
        blamed = sorted(unseen & ancestors(leads, [self.x]) or unseen & ancestors(leads, [self.y]))
        if named := [self.names[node] for node in blamed if node not in suspected]:
            text = f"No adjustment closes every back door, since there is no column for {listed(named, 3)}."
            return Note("open-back-door", text, named)
        return may_hide_a_cause([suspected[node] for node in blamed])

    def _graph(self, edges: Sequence[Edge]) -> MixedGraph:
        marks = np.zeros((len(self.names),) * 2, dtype=np.int8)
        for edge in edges:
            a, b = self._ends(edge)
            wanted = _MARKS[edge.type[0]], _MARKS[edge.type[2]]
            if marks[a, b] and (marks[b, a], marks[a, b]) != wanted:
                raise InputError(f"The graph joins {edge.source!r} and {edge.target!r} in two ways. Keep one edge.")
            marks[b, a], marks[a, b] = wanted
        return MixedGraph(marks)

    def _ends(self, edge: Edge) -> tuple[int, int]:
        return bisect_left(self.names, edge.source), bisect_left(self.names, edge.target)
