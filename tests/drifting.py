"""Small systems with a context, and ways to read what was found in them."""

import numpy as np

import causalcli
from causalcli.table import Column, Table


def lingering(rows, memory, rng):
    """AR(1) noise of variance 1."""
    values = rng.normal(size=rows)
    for t in range(1, rows):
        values[t] = memory * values[t - 1] + np.sqrt(1 - memory**2) * values[t]
    return values


def pooled(context, levels=None, **variables):
    """A table with its context in column c. `levels` maps the names of categories to their words."""
    named = {**variables, "c": context}
    columns = [
        Column(name, "category", words) if (words := (levels or {}).get(name)) else Column(name) for name in named
    ]
    return Table.of(np.column_stack(list(named.values())).astype(float), columns)


def run(pipeline, table, **options):
    return pipeline(
        table, getattr(causalcli, pipeline.__name__).options(**{"context": "c", **options}), np.random.default_rng(0)
    )


def changing(graph):
    return {node.id for node in graph.nodes if node.extra.get("changing")}


def edges(graph):
    """Those among the variables, as text."""
    return {f"{e.source} {e.type} {e.target}" for e in graph.edges if "c" not in (e.source, e.target)}


def chain(rows=700, seed=0):
    """v1 -> v2 -> v3 -> v4, with v2 and v4 driven by one function of time."""
    time, noise = np.arange(rows), np.random.default_rng(seed).normal(size=(4, rows))
    driver = 1.5 * np.sin(time / 40)
    v2 = 0.8 * noise[0] + driver + noise[1]
    v3 = 0.8 * v2 + noise[2]
    return {"context": time, "v1": noise[0], "v2": v2, "v3": v3, "v4": 0.8 * v3 - driver + noise[3]}
