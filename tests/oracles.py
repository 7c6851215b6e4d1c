"""Known answers for searches: tests that never err, random DAGs, and equivalence classes by brute force."""

from functools import cache
from itertools import combinations, product

import numpy as np

from causalcli.graph.mixed import CIRCLE, HEAD, TAIL, MixedGraph
from causalcli.graph.walks import ancestors, reach, topological_order
from causalcli.stats.interfaces import IndependenceTest, Outcome


def connected(graph, sources, given=()):
    """The nodes that are d-connected (in a DAG) or m-connected (in an ancestral graph) to a source, given `given`.

    A walk may turn back, so it passes a collider only if that very node is given.
    """
    marks = graph.marks

    def leave(node):
        return ((other, bool(marks[node, other] == HEAD)) for other in np.flatnonzero(marks[node]).tolist())

    def step(state):
        node, by_head = state
        return (to for to in leave(node) if (by_head and marks[to[0], node] == HEAD) == (node in given))

    return {node for node, _ in reach((to for source in sources for to in leave(source)), step) if node not in given}


def separated(graph, x, y, given=()):
    return y not in connected(graph, [x], given)


class Oracle(IndependenceTest):
    """d-separation in a DAG as an independence test. The first `size` nodes are seen; `selected` ones are given."""

    def __init__(self, dag, size=None, selected=()):
        self.size = self.most_given = len(dag) if size is None else size
        self.asked = []
        graph = MixedGraph.from_arrows(dag)
        self.connected = cache(lambda x, given: connected(graph, [x], given | set(selected)))

    def run(self, pairs, given):
        queries = [(min(xy), max(xy), frozenset(z)) for xy, z in zip(pairs.tolist(), given.tolist(), strict=True)]
        assert all(len({x, y, *z}) == given.shape[1] + 2 and min([x, *z]) >= 0 for x, y, z in queries)
        self.asked += queries
        linked = np.array([y in self.connected(x, z) for x, y, z in queries], dtype=float)
        return Outcome(linked, 1 - linked)


def dag_of(size, *arrows):
    dag = np.zeros((size, size), dtype=bool)
    for arrow in arrows:
        dag[arrow] = True
    return dag


def random_dag(rng, size, degree):
    """A DAG indexed [tail, head], with about `degree` neighbours a node, in a random causal order."""
    order = rng.permutation(size)
    return np.triu(rng.random((size, size)) < degree / (size - 1), 1)[np.ix_(order, order)]


def with_hidden(rng, dag, causes, selections=0, size=None):
    """Append common causes, then common effects, of random pairs among the first `size` nodes; list the effects."""
    wider = np.pad(dag, (0, causes + selections))
    for node in range(len(dag), len(wider)):
        pair = rng.choice(size or len(dag), 2, replace=False)
        wider[(node, pair) if node < len(dag) + causes else (pair, node)] = True
    return wider, list(range(len(dag) + causes, len(wider)))


def linear_rows(rng, dag, rows):
    """Standardized linear Gaussian data from a DAG."""
    data = rng.normal(size=(rows, len(dag)))
    for node in topological_order(dag):
        count = dag[:, node].sum()
        data[:, node] += data[:, dag[:, node]] @ (rng.uniform(0.4, 1, count) * rng.choice([-1, 1], count))
        data[:, node] /= data[:, node].std()
    return data


def is_acyclic(arrows):
    return not np.linalg.matrix_power(arrows, len(arrows)).any()


def orientations(links):
    """Every DAG with these links."""
    edges = np.argwhere(np.triu(links)).tolist()
    for flips in product((1, -1), repeat=len(edges)):
        dag = dag_of(len(links), *(tuple(edge[::flip]) for edge, flip in zip(edges, flips, strict=True)))
        if is_acyclic(dag):
            yield dag


@cache
def all_dags(size):
    pairs = list(combinations(range(size), 2))
    skeletons = (dag_of(size, *chosen) for count in range(len(pairs) + 1) for chosen in combinations(pairs, count))
    return [dag for links in skeletons for dag in orientations(links)]


def colliders(heads, links):
    """The unshielded colliders, where heads[a, b] says that the edge has a head at b."""
    return {
        (a, middle, b)
        for middle in range(len(links))
        for a, b in combinations(np.flatnonzero(heads[:, middle]).tolist(), 2)
        if not links[a, b]
    }


def true_cpdag(dag, allowed=lambda member: True):
    """The marks shared by the allowed DAGs that have the same links and colliders. For up to a dozen edges."""
    links = dag | dag.T
    same = colliders(dag, links)
    members = [member for member in orientations(links) if colliders(member, links) == same and allowed(member)]
    return np.where(np.all(members, axis=0), HEAD, links * TAIL)


def true_mag(dag, size, selected=()):
    """The marks of the maximal ancestral graph over the first `size` nodes."""
    oracle, marks = Oracle(dag, size, selected), np.zeros((size, size), dtype=np.int8)
    above = [ancestors(dag, [node, *selected]) & set(range(size)) for node in range(size)]
    for a, b in combinations(range(size), 2):
        if b in oracle.connected(a, frozenset((above[a] | above[b]) - {a, b})):
            marks[a, b], marks[b, a] = (TAIL if b in above[a] else HEAD), (TAIL if a in above[b] else HEAD)
    return marks


def _is_ancestral(marks):
    """No head at a node that has an undirected edge, or at an ancestor of the edge's other end."""
    graph, heads = MixedGraph(marks), marks == HEAD
    paths = np.linalg.matrix_power(graph.arrows | np.eye(len(marks), dtype=bool), len(marks))
    return not (heads & paths.T).any() and not (heads.any(axis=0) & graph.undirected.any(axis=0)).any()


def _connections(marks):
    graph, nodes = MixedGraph(marks), range(len(marks))
    for given in (given for count in nodes for given in combinations(nodes, count)):
        yield from (connected(graph, [x], given) - {x} for x in nodes if x not in given)


def true_pag(dag, size, selected=(), selection=True):
    """The marks shared by all ancestral graphs with the same separations. For up to about eight edges."""
    mag = true_mag(dag, size, selected)
    links, truth = mag > 0, list(_connections(mag))
    same, edges = colliders(mag == HEAD, links), np.argwhere(np.triu(links)).tolist()
    kinds = [(TAIL, HEAD), (HEAD, TAIL), (HEAD, HEAD), *[(TAIL, TAIL)] * selection]

    def members(marks, done):
        if not (_is_ancestral(marks) and colliders(marks == HEAD, links) <= same):
            return
        if done < len(edges):
            a, b = edges[done]
            for kind in kinds:
                further = marks.copy()
                further[b, a], further[a, b] = kind
                if not any(further[end, middle] == TAIL for x, middle, y in same for end in (x, y)):
                    yield from members(further, done + 1)
        elif (marks != pag)[pag != CIRCLE].any() and all(map(set.__eq__, _connections(marks), truth)):
            yield marks

    pag = mag.copy()
    for member in members(np.zeros_like(mag), 0):
        pag[member != mag] = CIRCLE
    return pag
