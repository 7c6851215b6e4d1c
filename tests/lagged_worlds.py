"""Time series with a known answer, and a short way to run `granger` on them."""

import numpy as np

from causalcli.commands.granger import GrangerOptions
from causalcli.commands.granger.pipeline import granger
from causalcli.table import Table

CHAIN = {(0, 1, 1): 0.4, (1, 2, 2): -0.35, (3, 2, 1): 0.3}


def simulated(effects, size, steps, seed=0, memory=0.5, noise=None, curve=None):
    """`effects` maps (source, target, lag) to a weight. Within a step, sources come before their targets."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(steps + 100, size)) if noise is None else noise(rng, (steps + 100, size))
    ordered = sorted(effects.items(), key=lambda item: (item[0][2] == 0, item[0][1]))
    for t in range(5, len(values)):
        values[t] += memory * values[t - 1]
        for (source, target, lag), weight in ordered:
            cause = values[t - lag, source]
            values[t, target] += weight * (cause if curve is None else curve(cause))
    return values[100:]


def run(values, **settings):
    table = values if isinstance(values, Table) else Table.of(values)
    return granger(table, GrangerOptions(**settings), np.random.default_rng(0))


def edges(graph):
    """By (source, target, lag), for columns named x0, x1 and so on."""
    return {(int(e.source[1:]), int(e.target[1:]), e.lag): e for e in graph.edges if e.source[0] == "x"}


def between(graph):
    return {key for key in edges(graph) if key[0] != key[1]}
