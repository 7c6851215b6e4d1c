"""`subsample`: the dynamics behind series that were sampled too slowly, or averaged."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Floats
from causalcli.commands.shared.hidden_time import Recording
from causalcli.commands.shared.structure import suitable_test
from causalcli.commands.subsample import SubsampleOptions
from causalcli.errors import InputError
from causalcli.graph.mixed import entries, pairs_in
from causalcli.methods.hidden_time.solutions import MOST_LISTED
from causalcli.methods.hidden_time.structure import Explanations, explanations
from causalcli.methods.temporal.sparse import discovery_level
from causalcli.results import Edge, Graph
from causalcli.stats.dataset import Dataset
from causalcli.table import Table

MOST_SERIES = 16
MOST_FACTOR = 8
USUAL_FACTORS = (1, 2, 3, 4)


def subsample(table: Table, options: SubsampleOptions, rng: Generator) -> Graph:
    from causalcli.commands.subsample.linear import by_linear_model

    options.check_method()
    return (by_structure if options.method == "structure" else by_linear_model)(table, options, rng)


def by_structure(table: Table, options: SubsampleOptions, rng: Generator) -> Graph:
    if (options.factor or 1) > MOST_FACTOR:
        raise InputError(f"--method structure takes a --factor of {MOST_FACTOR} at most, not {options.factor}.")
    recording = Recording.of(table, options, MOST_SERIES, rows_per_series=10)
    p_values, test = _tested(recording, rng)
    # One false finding among all the tests is enough to leave no exact match.
    level, _ = discovery_level(
        np.r_[p_values[0].ravel(), p_values[1][~np.tri(len(p_values[1]), dtype=bool)]], options.level
    )
    measured, constraints = p_values <= level, recording.constraints
    # A walk that is there can be too weak to see, so a clear dependence outweighs any other finding.
    weights = np.where(p_values < min(level, options.level**2), 3.0, 1.0)
    factors = USUAL_FACTORS if options.factor is None else (options.factor,)
    found = explanations(measured, weights, factors, constraints.required, ~constraints.forbidden)
    names, order = recording.series.names, recording.order
    fitting = sorted({factor for factor, _ in found.graphs})
    doubts = list(_doubts(found))
    links = measured[1] | measured[1].T
    model = {
        "factor": min(fitting, default=options.factor),
        "transition": None,
        "alternatives": [],
        "identifiable": not doubts and len(found.graphs) <= MOST_LISTED,
        "measured": {
            "arrows": recording.named(measured[0]),
            "links": recording.named(links & (order.argsort()[:, None] < order.argsort())),
        },
        "graphs": [{"factor": factor, "arrows": recording.named(arrows)} for factor, arrows in found.graphs],
        "all_listed": found.complete and not found.unsettled,
        "exact": bool(found.graphs) and not found.conflict,
    }
    edges = (
        Edge(names[a], names[b], lag=1, oriented_by="knowledge" if constraints.required[a, b] else "structure")
        for a, b in pairs_in(found.shared)
    )
    reason = "The arrows are those of every graph at the causal rate that explains what the tests found between rows."
    told = {"method": "structure", "test": test, "alpha": options.level, "reason": reason}
    return recording.graph("subsample", edges, told, model, doubts)


def _tested(recording: Recording, rng: Generator) -> tuple[Floats, str]:
    """The p-values (2, d, d) of each arrow and each link within a row, given the row before; and the test's name."""
    d = recording.series.size
    test, name, _ = suitable_test(Dataset(Table.of(recording.series.lagged(1).reshape(-1, 2 * d))), rng)
    past, p_values = np.arange(d, 2 * d), np.ones((2, d, d))
    for cause in range(d):
        pairs = np.c_[np.full(d, past[cause]), np.arange(d)]
        p_values[0, cause] = test.run(pairs, np.tile(np.delete(past, cause), (d, 1))).p_values
    above = ~np.tri(d, dtype=bool)
    p_values[1][above] = test.run(entries(above), np.tile(past, (above.sum(), 1))).p_values
    return p_values, name


def _doubts(found: Explanations) -> Iterator[str]:
    if not found.graphs:
        yield (
            "No graph at the causal rate gives what the tests found, and the search for the nearest ran out of work. "
            "Give --factor, choose fewer series with --columns, or use --method auto."
        )
        return
    if found.conflict:
        yield "No graph at the causal rate gives exactly what the tests found. Those listed contradict it least."
    if not found.complete:
        yield f"Only {len(found.graphs)} of the graphs are listed. Each arrow drawn is in all of them, listed or not."
    if found.unsettled:
        yield f"The search ran out of work at a factor of {' or '.join(map(str, found.unsettled))}, which may fit too."
