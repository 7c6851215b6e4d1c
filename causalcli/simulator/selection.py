"""Samples under selection: a pair kept by its outcome, a system by two variables, or items by their hidden factors."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from graphlib import TopologicalSorter
from math import ceil

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Floats, Mask
from causalcli.errors import InputError
from causalcli.graph.constraints import Constraints
from causalcli.graph.equivalence import Triples, unshielded_triples
from causalcli.graph.mixed import EDGE_TYPES, HEAD, entries
from causalcli.graph.pag import orient_pag
from causalcli.graph.treks import selected_graph
from causalcli.graph.walks import ancestors, reach
from causalcli.limits import SIMULATED_FACTORS
from causalcli.results import Edge, Graph, Node
from causalcli.simulator import Scenario
from causalcli.simulator.sampling import Simulation, drawn_table, random_dag, random_noise, spans, true_graph
from causalcli.simulator.sem import linear, pilot_run
from causalcli.spill import Source
from causalcli.table import Column

ENDLESS = 2**62
PAIR_BATCH = 20_000
Chance = Callable[[Floats], Floats]
"""Of being kept, for each row: (n, p) -> (n,)."""

BAND = 0.2533
"""A row is kept if each response lies between its 40th and 60th percentiles, which are this many sd from its mean."""
GIBBS_SWEEPS = 12


def selection(scenario: Scenario, rng: Generator) -> Simulation:
    """The truth is the graph before selection. Nodes that affect it are `selected`."""
    population, chance, truth = (_pair if scenario.variables == 2 else _system)(scenario, rng)

    def kept(rng: Generator) -> Iterator[Floats]:
        left, batches = scenario.rows, population()
        while left:
            drawn = next(batches)
            if len(batch := drawn[rng.random(len(drawn)) < chance(drawn)][:left]):
                left -= len(batch)
                yield batch

    return Simulation(drawn_table((Column(node.id) for node in truth.nodes), kept, scenario, rng), truth)


def _pair(scenario: Scenario, rng: Generator) -> tuple[Source, Chance, Graph]:
    """A curve with noise that is not Gaussian, of which mostly the middle outcomes are kept."""
    if not scenario.edges:
        raise InputError("A selected pair has one link. Leave out --degree.")
    noise, sign, offset = random_noise(rng), rng.choice([-1, 1]), rng.uniform(-0.5, 0.5)
    effect, seed = int(rng.integers(2)), int(rng.integers(2**63))

    def curve(causes: Floats) -> Floats:
        return np.asarray(sign * (0.4 * causes + 0.8 * np.tanh(2 * (causes - offset))))

    def band(outcomes: Floats) -> Floats:
        return 0.03 + 0.97 / (1 + (outcomes / 0.9) ** 6)

    def population() -> Iterator[Floats]:
        rng = np.random.default_rng(seed)
        while True:
            causes = rng.uniform(-2, 2, PAIR_BATCH)
            yield np.column_stack([curve(causes) + 0.5 * noise(rng, PAIR_BATCH), causes])[:, [effect, 1 - effect]]

    x, y = np.linspace(-2, 2, 41), np.linspace(-3, 3, 61)
    model = {
        "curve": {"x": x.tolist(), "y": curve(x).tolist()},
        "selection": {"y": y.tolist(), "weight": band(y).tolist()},
    }
    nodes = [Node(f"x{k}", extra={"selected": True}) for k in range(2)]
    truth = true_graph("dag", nodes, [Edge(f"x{1 - effect}", f"x{effect}")], selected=True, **model)
    return population, lambda rows: band(rows[:, effect]), truth


def _system(scenario: Scenario, rng: Generator) -> tuple[Source, Chance, Graph]:
    """A linear Gaussian system, kept by a Gaussian window on the sum of two variables, which leaves it Gaussian."""
    pilot = pilot_run(linear, scenario, rng).values()
    table, truth = linear(replace(scenario, rows=ENDLESS, gaps=0), rng)
    parents = {name: list[str]() for name in table.names}
    for edge in truth.edges:
        parents[edge.target].append(edge.source)
    drivers = _far_apart(parents)
    weights = np.isin(table.names, drivers) / pilot.std(axis=0)
    centre, above = float(pilot.mean(axis=0) @ weights), reach(drivers, parents.__getitem__)
    nodes = [Node(name, extra={"selected": name in above}) for name in table.names]
    truth = true_graph("dag", nodes, truth.edges, selected_on=drivers)
    return table.batches, lambda rows: np.exp(-((rows @ weights - centre) ** 2)), truth


def _far_apart(parents: dict[str, list[str]]) -> list[str]:
    """The ends of a longest path, or any two variables if there is no edge."""
    paths: dict[str, tuple[int, str]] = {}
    for name in TopologicalSorter(parents).static_order():
        paths[name] = max(((paths[cause][0] + 1, paths[cause][1]) for cause in parents[name]), default=(0, name))
    last = max(paths, key=paths.__getitem__)
    return [paths[last][1], last] if paths[last][0] else list(parents)[:2]


def factors(scenario: Scenario, rng: Generator) -> Simulation:
    """The factor model of Dai et al. (2025): two or three items a factor, and a response for every five factors."""
    size = scenario.variables
    if size > SIMULATED_FACTORS:
        raise InputError(f"--variables counts the factors here, and may be at most {SIMULATED_FACTORS}, not {size}.")

    def weights(shape: tuple[int, ...]) -> Floats:
        return np.asarray(rng.choice([-1.0, 1.0], shape) * rng.uniform(0.5, 2, shape))

    dag = _selected_dag(scenario, rng)
    mixing = np.linalg.inv(np.eye(len(dag)) - (dag * weights(dag.shape)).T) * rng.uniform(0.7, 1.3, len(dag))
    to_factors, to_responses = np.split(mixing, [size])
    counts = rng.integers(2, 4, size)
    owner = np.repeat(np.arange(size), counts)
    loadings, noise = weights(owner.shape), rng.uniform(0.7, 1.3, len(owner))

    def draw(rng: Generator) -> Iterator[Floats]:
        """Hardly any row would pass all the bands, so rows are drawn given responses that do: the law is the same."""
        covariance = to_responses @ to_responses.T
        for span in spans(scenario.rows, len(owner)):
            disturbances = rng.normal(size=(len(span), len(mixing)))
            missed = _in_bands(covariance, len(span), rng) - disturbances @ to_responses.T
            disturbances += missed @ np.linalg.solve(covariance, to_responses)
            signal = (disturbances @ to_factors.T)[:, owner] * loadings
            yield signal + noise * rng.normal(size=signal.shape)

    items = {f"F{k + 1}": [f"F{k + 1}_{item + 1}" for item in range(count)] for k, count in enumerate(counts)}
    columns = (Column(name) for names in items.values() for name in names)
    return Simulation(drawn_table(columns, draw, scenario, rng), _factor_pag(dag, items))


def _selected_dag(scenario: Scenario, rng: Generator) -> Mask:
    size, order = scenario.variables, rng.permutation(scenario.variables)
    dag = np.zeros((size + size // 5,) * 2, dtype=bool)
    for child, parents in enumerate(random_dag(size, scenario.edges, rng)):
        dag[order[parents], order[child]] = True
    for response in range(size, len(dag)):
        dag[rng.choice(size, ceil(0.3 * size), replace=False), response] = True
    return dag


def _in_bands(covariance: Floats, rows: int, rng: Generator) -> Floats:
    """Gibbs sampling of a truncated normal law, in which each coordinate lies in its band."""
    from scipy.special import ndtr, ndtri

    half, precision = BAND * np.sqrt(covariance.diagonal()), np.linalg.inv(covariance)
    draws = np.zeros((rows, len(half)))
    for k in np.tile(np.arange(len(half)), GIBBS_SWEEPS):
        mean, sd = draws[:, k] - draws @ precision[k] / precision[k, k], precision[k, k] ** -0.5
        low, high = ndtr((-half[k] - mean) / sd), ndtr((half[k] - mean) / sd)
        draws[:, k] = (mean + sd * ndtri(low + (high - low) * rng.random(rows))).clip(-half[k], half[k])
    return draws


def _factor_pag(dag: Mask, items: dict[str, list[str]]) -> Graph:
    """The PAG, which is all that can be found. The effects themselves and the selection are in the model."""
    names, size = list(items), len(items)
    mag, above = selected_graph(dag, size), ancestors(dag, range(size, len(dag)))
    nodes = unshielded_triples(mag.links)
    collider = (mag.marks[nodes[:, 0], nodes[:, 1]] == HEAD) & (mag.marks[nodes[:, 2], nodes[:, 1]] == HEAD)
    marks = orient_pag(
        mag.links,
        Triples(nodes, collider, ~collider),
        lambda a, middle, b: middle in above or middle in ancestors(dag, [a, b]),
        Constraints.none(size),
        selection=True,
    ).marks
    ends = [
        (a, b) if (marks[b, a], marks[a, b]) in EDGE_TYPES else (b, a) for a, b in entries(np.triu(mag.links)).tolist()
    ]
    return true_graph(
        "pag",
        [Node(name, "latent", {"indicators": items[name], "selected": k in above}) for k, name in enumerate(names)],
        (Edge(names[a], names[b], EDGE_TYPES[marks[b, a], marks[a, b]]) for a, b in ends),
        effects=[[names[a], names[b]] for a, b in entries(dag[:size, :size]).tolist()],
        selection=[[names[k] for k in np.flatnonzero(causes)] for causes in dag.T[size:]],
    )
