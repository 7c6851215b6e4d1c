"""What every kind of simulation draws: graphs, weights, noise, and rows in batches."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.random import Generator

from causalcli import progress
from causalcli.arrays import Floats, Indices
from causalcli.limits import BATCH_CELLS
from causalcli.results import Edge, Graph, Kind, Node
from causalcli.simulator import Scenario
from causalcli.table import Column, Table

DECIMALS = 4

Noise: TypeAlias = Callable[[Generator, int], Floats]
Draw: TypeAlias = Callable[[Generator], Iterator[Floats]]

# Each has mean 0 and variance 1.
NON_GAUSSIAN_NOISES: tuple[Noise, ...] = (
    lambda rng, rows: rng.uniform(-(3**0.5), 3**0.5, rows),
    lambda rng, rows: rng.laplace(0, 0.5**0.5, rows),
    lambda rng, rows: rng.exponential(1, rows) - 1,
    lambda rng, rows: 1 - rng.exponential(1, rows),
    lambda rng, rows: 0.8 * rng.choice([-1.0, 1.0], rows) + rng.normal(0, 0.6, rows),
)


class Simulation(NamedTuple):
    """Rows, drawn afresh but identically each time that they are read, and the graph behind them."""

    table: Table
    truth: Graph


def random_noise(rng: Generator) -> Noise:
    """Flat, peaked, skewed or two-humped."""
    return NON_GAUSSIAN_NOISES[rng.integers(len(NON_GAUSSIAN_NOISES))]


def random_weights(count: int, rng: Generator, low: float = 0.5, high: float = 1.2) -> Floats:
    """Sizes in this range, with random signs."""
    return np.asarray(rng.uniform(low, high, count) * rng.choice([-1, 1], count))


def random_dag(size: int, edges: int, rng: Generator) -> list[Indices]:
    """Each node's parents. There are exactly `edges` edges, with every pair of nodes as likely as any other."""
    # Pairs are numbered child by child, so a sparse graph never needs a (p, p) mask.
    first_pair = np.arange(size + 1) * (np.arange(size + 1) - 1) // 2
    pairs = np.sort(rng.choice(first_pair[-1], size=edges, replace=False))
    bounds = pairwise(np.searchsorted(pairs, first_pair))
    return [pairs[start:stop] - first_pair[child] for child, (start, stop) in enumerate(bounds)]


def true_graph(kind: Kind, nodes: Sequence[Node], edges: Iterable[Edge], **model: Any) -> Graph:
    """With its edges in the order of its nodes."""
    place = {node.id: k for k, node in enumerate(nodes)}
    ordered = sorted(edges, key=lambda edge: (place[edge.source], place[edge.target]))
    return Graph(command="simulate", kind=kind, nodes=tuple(nodes), edges=tuple(ordered), model=model)


def drawn_table(columns: Iterable[Column], draw: Draw, scenario: Scenario, rng: Generator, *, keys: int = 0) -> Table:
    """Cells go missing completely at random, but not in the first `keys` columns, which say where a row belongs."""
    seed = int(rng.integers(2**63))

    def batches() -> Iterator[Floats]:
        # Missing cells have a stream of their own, so that they leave the other cells as they were.
        value_rng, missing_rng = np.random.default_rng(seed).spawn(2)
        done = 0
        for exact in draw(value_rng):
            batch = exact.round(DECIMALS)
            if scenario.gaps:
                cells = batch[:, keys:]
                cells[missing_rng.random(cells.shape) < scenario.gaps] = np.nan
            done += len(batch)
            progress.report("drawing rows", done / scenario.rows)
            yield batch

    return Table(tuple(columns), scenario.rows, batches)


def spans(rows: int, width: int) -> Iterator[range]:
    """The rows of each batch, where drawing a row takes `width` cells."""
    step = BATCH_CELLS // width
    return (range(start, min(start + step, rows)) for start in range(0, rows, step))
