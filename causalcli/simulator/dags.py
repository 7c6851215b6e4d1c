"""Random DAGs, as the parents of each node. Nodes are numbered in causal order."""

from itertools import pairwise

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Indices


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
