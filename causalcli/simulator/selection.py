"""Samples whose rows were kept according to their values: a pair by its outcome, or a system by two variables."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import replace
from functools import partial
from graphlib import TopologicalSorter

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Floats
from causalcli.errors import InputError
from causalcli.graph.walks import reach
from causalcli.results import Edge, Graph, Node
from causalcli.simulator import mechanisms
from causalcli.simulator.design import PILOT_ROWS, Design, Simulation, drawn_table
from causalcli.simulator.structural import linear
from causalcli.spill import Source
from causalcli.table import Column

ENDLESS = 2**62
PAIR_BATCH = 20_000
Chance = Callable[[Floats], Floats]
"""Of being kept, for each row: (n, p) -> (n,)."""


def selection(design: Design, rng: Generator) -> Simulation:
    """The truth is the graph before selection. Nodes that affect it are `selected`."""
    population, chance, truth = _pair(design, rng) if design.variables == 2 else _system(design, rng)
    columns = [Column(node.id) for node in truth.nodes]
    return Simulation(drawn_table(columns, partial(_kept, population, chance, design.rows), design, rng), truth)


def _kept(population: Source, chance: Chance, rows: int, rng: Generator) -> Iterator[Floats]:
    left = rows
    for drawn in population():
        batch = drawn[rng.random(len(drawn)) < chance(drawn)][:left]
        left -= len(batch)
        if len(batch):
            yield batch
        if not left:
            return


def _pair(design: Design, rng: Generator) -> tuple[Source, Chance, Graph]:
    """A curve with noise that is not Gaussian, of which mostly the middle outcomes are kept."""
    if not design.edges:
        raise InputError("A selected pair has one link. Leave out --degree.")
    noise = mechanisms.NON_GAUSSIAN_NOISES[rng.integers(len(mechanisms.NON_GAUSSIAN_NOISES))]
    shape = partial(_curve, rng.choice([-1, 1]), rng.uniform(-0.5, 0.5))
    effect = int(rng.integers(2))
    causes, outcomes = np.linspace(-2, 2, 41), np.linspace(-3, 3, 61)
    model = {
        "selected": True,
        "curve": {"x": causes.tolist(), "y": shape(causes).tolist()},
        "selection": {"y": outcomes.tolist(), "weight": _band(outcomes).tolist()},
    }
    nodes = tuple(Node(f"x{k}", extra={"selected": True}) for k in range(2))
    truth = Graph(
        command="simulate", kind="dag", nodes=nodes, edges=(Edge(f"x{1 - effect}", f"x{effect}"),), model=model
    )
    population = partial(_pairs, shape, noise, effect, int(rng.integers(2**63)))
    return population, partial(_by_outcome, effect), truth


def _curve(sign: int, offset: float, causes: Floats) -> Floats:
    return sign * (0.4 * causes + 0.8 * np.tanh(2 * (causes - offset)))


def _pairs(shape: Callable[[Floats], Floats], noise: mechanisms.Noise, effect: int, seed: int) -> Iterator[Floats]:
    rng = np.random.default_rng(seed)
    while True:
        causes = rng.uniform(-2, 2, PAIR_BATCH)
        yield np.column_stack([shape(causes) + 0.5 * noise(rng, PAIR_BATCH), causes])[:, [effect, 1 - effect]]


def _system(design: Design, rng: Generator) -> tuple[Source, Chance, Graph]:
    """A linear Gaussian system, kept by the sum of the two variables that the longest path joins."""
    pilot = linear(replace(design, rows=PILOT_ROWS, gaps=0), deepcopy(rng)).table.values()
    whole = linear(replace(design, rows=ENDLESS, gaps=0), rng)
    names, parents = whole.table.names, {name: list[str]() for name in whole.table.names}
    for edge in whole.truth.edges:
        parents[edge.target].append(edge.source)
    drivers = _far_apart(parents)
    weights = np.isin(names, drivers) / pilot.std(axis=0)
    above = reach(drivers, parents.__getitem__)
    nodes = tuple(Node(name, extra={"selected": name in above}) for name in names)
    chance = partial(_by_sum, weights, float(pilot.mean(axis=0) @ weights))
    return whole.table.batches, chance, replace(whole.truth, nodes=nodes, model={"selected_on": drivers})


def _far_apart(parents: dict[str, list[str]]) -> list[str]:
    """The ends of a longest path, or any two variables if there is no edge."""
    paths: dict[str, tuple[int, str]] = {}
    for name in TopologicalSorter(parents).static_order():
        paths[name] = max(((paths[cause][0] + 1, paths[cause][1]) for cause in parents[name]), default=(0, name))
    last = max(paths, key=paths.__getitem__)
    return [paths[last][1], last] if paths[last][0] else list(parents)[:2]


def _by_sum(weights: Floats, centre: float, rows: Floats) -> Floats:
    """A Gaussian window, which leaves the system Gaussian."""
    return np.exp(-((rows @ weights - centre) ** 2))


def _by_outcome(effect: int, rows: Floats) -> Floats:
    return _band(rows[:, effect])


def _band(values: Floats) -> Floats:
    return 0.03 + 0.97 / (1 + (values / 0.9) ** 6)
