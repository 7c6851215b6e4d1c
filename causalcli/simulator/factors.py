"""Items that measure hidden factors, in a sample selected on those factors, as in Dai et al. (2025)."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from math import ceil

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Floats, Indices, Mask
from causalcli.errors import InputError
from causalcli.graph.constraints import Constraints
from causalcli.graph.equivalence import Triples, unshielded_triples
from causalcli.graph.mixed import EDGE_TYPES, HEAD, entries
from causalcli.graph.pag import orient_pag
from causalcli.graph.treks import selected_graph
from causalcli.graph.walks import ancestors
from causalcli.results import Edge, Graph, Node
from causalcli.simulator.design import Design, Simulation, drawn_table, random_dag, spans
from causalcli.table import Column

MOST_FACTORS = 100
BAND = 0.2533
"""A row is kept if each response lies between its 40th and 60th percentiles, which are this many sd from its mean."""
GIBBS_SWEEPS = 12


@dataclass(frozen=True)
class _System:
    mixing: Floats
    """From the disturbances to the factors, and then to the selection's responses."""
    owner: Indices
    loadings: Floats
    noise: Floats


def factors(design: Design, rng: Generator) -> Simulation:
    """`design.variables` factors with two or three items each, and one response for every five factors."""
    size = design.variables
    if size > MOST_FACTORS:
        raise InputError(f"--variables counts the factors here, and may be at most {MOST_FACTORS}, not {size}.")
    dag = _selected_dag(design, rng)
    mixing = np.linalg.inv(np.eye(len(dag)) - (dag * _weights(rng, dag.shape)).T) * rng.uniform(0.7, 1.3, len(dag))
    counts = rng.integers(2, 4, size)
    owner = np.repeat(np.arange(size), counts)
    system = _System(mixing, owner, _weights(rng, owner.shape), rng.uniform(0.7, 1.3, len(owner)))
    items = {f"F{k + 1}": [f"F{k + 1}_{item + 1}" for item in range(count)] for k, count in enumerate(counts)}
    columns = tuple(Column(name) for names in items.values() for name in names)
    table = drawn_table(columns, partial(_draw, system, design), design, rng)
    return Simulation(table, _truth(dag, items))


def _weights(rng: Generator, shape: tuple[int, ...]) -> Floats:
    return np.asarray(rng.choice([-1.0, 1.0], shape) * rng.uniform(0.5, 2, shape))


def _selected_dag(design: Design, rng: Generator) -> Mask:
    size, order = design.variables, rng.permutation(design.variables)
    dag = np.zeros((size + size // 5,) * 2, dtype=bool)
    for child, parents in enumerate(random_dag(size, design.edges, rng)):
        dag[order[parents], order[child]] = True
    for response in range(size, len(dag)):
        dag[rng.choice(size, ceil(0.3 * size), replace=False), response] = True
    return dag


def _draw(system: _System, design: Design, rng: Generator) -> Iterator[Floats]:
    """Hardly any row would pass all the bands, so rows are drawn given responses that do, which is the same law."""
    to_factors, responses = np.split(system.mixing, [design.variables])
    covariance = responses @ responses.T
    for span in spans(design.rows, len(system.owner)):
        disturbances = rng.normal(size=(len(span), len(system.mixing)))
        missed = _in_bands(covariance, len(disturbances), rng) - disturbances @ responses.T
        disturbances += missed @ np.linalg.solve(covariance, responses)
        signal = (disturbances @ to_factors.T)[:, system.owner] * system.loadings
        yield signal + system.noise * rng.normal(size=signal.shape)


def _in_bands(covariance: Floats, rows: int, rng: Generator) -> Floats:
    """Draws from a normal law, given that each coordinate is in its band, by Gibbs sampling."""
    from scipy.special import ndtr, ndtri

    half, precision = BAND * np.sqrt(covariance.diagonal()), np.linalg.inv(covariance)
    draws = np.zeros((rows, len(half)))
    for k in np.tile(np.arange(len(half)), GIBBS_SWEEPS):
        mean, sd = draws[:, k] - draws @ precision[k] / precision[k, k], precision[k, k] ** -0.5
        low, high = ndtr((-half[k] - mean) / sd), ndtr((half[k] - mean) / sd)
        draws[:, k] = (mean + sd * ndtri(low + (high - low) * rng.random(rows))).clip(-half[k], half[k])
    return draws


def _truth(dag: Mask, items: dict[str, list[str]]) -> Graph:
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
    return Graph(
        command="simulate",
        kind="pag",
        nodes=tuple(
            Node(name, "latent", {"indicators": items[name], "selected": k in above}) for k, name in enumerate(names)
        ),
        edges=tuple(Edge(names[a], names[b], EDGE_TYPES[marks[b, a], marks[a, b]]) for a, b in sorted(ends)),
        model={
            "effects": [[names[a], names[b]] for a, b in entries(dag[:size, :size]).tolist()],
            "selection": [[names[k] for k in np.flatnonzero(causes)] for causes in dag.T[size:]],
        },
    )
