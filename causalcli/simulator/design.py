"""What a user asks of the simulator, and what it gives back."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import TypeAlias

import numpy as np
from numpy.random import Generator

from causalcli import progress
from causalcli.arrays import Floats, Indices
from causalcli.errors import InputError
from causalcli.results import Graph
from causalcli.spill import BATCH_CELLS
from causalcli.table import Column, Table

MOST_VARIABLES = 10_000
MOST_EDGES = 200_000
USUAL_DEGREE = 2.0

DECIMALS = 4
PILOT_ROWS = 1000

Draw: TypeAlias = Callable[[Generator], Iterator[Floats]]


@dataclass(frozen=True)
class Design:
    """The size and shape of a simulation."""

    variables: int = 10
    rows: int = 1000
    degree: float | None = None
    """The mean number of links at a variable."""
    gaps: float = 0.0
    """The share of cells left empty, at random."""

    def __post_init__(self) -> None:
        if not 2 <= self.variables <= MOST_VARIABLES:
            raise InputError(f"--variables must lie between 2 and {MOST_VARIABLES:,}, not {self.variables}.")
        if self.rows < 1:
            raise InputError(f"--rows must be 1 or more, not {self.rows}.")
        densest = min(self.variables - 1, 2 * MOST_EDGES / self.variables)
        if self.degree is not None and not 0 <= self.degree <= densest:
            raise InputError(
                f"--degree must lie between 0 and {densest:g} with {self.variables} variables, not {self.degree:g}."
            )
        if not 0 <= self.gaps < 1:
            raise InputError(f"--gaps is a share of the cells, from 0 up to but not including 1, not {self.gaps:g}.")

    @property
    def edges(self) -> int:
        degree = min(USUAL_DEGREE, self.variables - 1) if self.degree is None else self.degree
        return round(degree * self.variables / 2)


@dataclass(frozen=True)
class Simulation:
    """Rows, drawn afresh but identically each time that they are read, and the graph behind them."""

    table: Table
    truth: Graph


def random_dag(size: int, edges: int, rng: Generator) -> list[Indices]:
    """Exactly `edges` edges, with every pair of nodes as likely as any other."""
    # Pairs are numbered child by child, so a sparse graph never needs a (p, p) mask.
    first_pair = np.arange(size + 1) * (np.arange(size + 1) - 1) // 2
    pairs = np.sort(rng.choice(first_pair[-1], size=edges, replace=False))
    bounds = pairwise(np.searchsorted(pairs, first_pair))
    return [pairs[start:stop] - first_pair[child] for child, (start, stop) in enumerate(bounds)]


def with_common_causes(parents: list[Indices], count: int, rng: Generator) -> list[Indices]:
    """Put `count` new roots first, each a cause of two or three of the old nodes."""
    causes: list[list[int]] = [[] for _ in parents]
    for cause in range(count):
        for child in rng.choice(len(parents), size=min(int(rng.integers(2, 4)), len(parents)), replace=False):
            causes[child].append(cause)
    roots = [np.empty(0, dtype=np.intp)] * count
    return roots + [np.array([*new, *(old + count)], dtype=np.intp) for new, old in zip(causes, parents, strict=True)]


def drawn_table(columns: Sequence[Column], draw: Draw, design: Design, rng: Generator, *, keys: int = 0) -> Table:
    """The first `keys` columns say where a row belongs, and get no gaps."""
    return Table(tuple(columns), design.rows, partial(_batches, draw, design, keys, int(rng.integers(2**63))))


def spans(rows: int, width: int) -> Iterator[range]:
    """The rows of each batch, where drawing a row takes `width` cells."""
    step = BATCH_CELLS // width
    return (range(start, min(start + step, rows)) for start in range(0, rows, step))


def _batches(draw: Draw, design: Design, keys: int, seed: int) -> Iterator[Floats]:
    # Gaps have a stream of their own, so that they leave the other cells as they were.
    rng, gap_rng = np.random.default_rng(seed).spawn(2)
    done = 0
    for exact in draw(rng):
        batch = exact.round(DECIMALS)
        if design.gaps:
            cells = batch[:, keys:]
            cells[gap_rng.random(cells.shape) < design.gaps] = np.nan
        done += len(batch)
        progress.report("drawing rows", done / design.rows)
        yield batch
