"""How often arrows are right, and the choice of the constants in causalcli/search/confidence.py.

Run: python benchmarks/arrows.py FOLDER [SEEDS]

FOLDER has a cases.json that lists tables as {"data": file, "tiers": [[names], ...]}, where no column causes one in an
earlier tier. Only links between tiers can be checked. Each table is searched once for each seed, on all its rows for
the first and on a random three quarters for the others. The mechanisms are left out.
"""

import json
import sys
from itertools import product
from pathlib import Path

import numpy as np

from causalcli.commands.shared.structure import distinct_values, matching_test
from causalcli.graph.equivalence import guess_the_rest
from causalcli.graph.mixed import pairs_in
from causalcli.io.tables import read_table
from causalcli.methods.structure.scored import best_dag
from causalcli.prepare.prepared import prepare
from causalcli.search import confidence
from causalcli.search.pc import orient_dag
from causalcli.table import Table

GRID = list(product((0.3, 0.6, 0.8, 1.0), (0.0, 0.7, 1.0, 1.3)))
"""MISFIT_TRUST and COARSE_LOG_ODDS."""
FOLDS = 6


def figures(table, tiers, seed):
    """For each point of the grid: the links between tiers, the arrows forward and backward, and the squared error."""
    rng = np.random.default_rng(seed)
    if seed:
        table = Table.of(table.values()[rng.random(table.rows) < 0.75], table.columns)
    prepared = prepare(table)
    found = best_dag(prepared.data, None, rng)
    test, distinct = matching_test(found, prepared, rng), distinct_values(prepared.data, not found.approximate)
    tier = np.array([next(k for k, names in enumerate(tiers) if name in names) for name in prepared.names])
    forward = tier[:, None] < tier
    for confidence.MISFIT_TRUST, confidence.COARSE_LOG_ODDS in GRID:
        graph = orient_dag(found.dag, found.links, test, prepared.constraints, found.agreement, distinct)
        drawn = graph.arrows
        guess_the_rest(graph, {}, prepared.constraints)
        checked = pairs_in(graph.arrows & (forward | forward.T))
        error = sum((1 / (1 + np.exp(-graph.log_odds[arrow])) - forward[arrow]) ** 2 for arrow in checked)
        yield len(checked), (drawn & forward).sum(), (drawn & forward.T).sum(), error


def line(label, sums):
    links, forward, backward, error = sums
    return f"{label:>16} {links:6.0f} {forward:8.1f} {backward:9.1f} {error / links:6.3f}"


def main(folder, seeds):
    cases = json.loads((folder / "cases.json").read_text())
    tables = [(read_table(folder / case["data"]), case["tiers"]) for case in cases]
    results = np.mean([[list(figures(*table, seed)) for table in tables] for seed in range(seeds)], axis=0)
    print(f"{'trust, coarse':>16} {'links':>6} {'forward':>8} {'backward':>9} {'Brier':>6}")
    for point, sums in zip(GRID, results.sum(axis=0), strict=True):
        print(line(str(point), sums))
    # An arrow is drawn at odds of 4 to 1; with a margin for the choice, a backward one costs three forward ones.
    fold, gains = np.arange(len(cases)) % FOLDS, results[..., 1] - 3 * results[..., 2]
    held_out = sum(results[fold == k, gains[fold != k].sum(axis=0).argmax()].sum(axis=0) for k in range(FOLDS))
    print(line("cross-validated", held_out))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 3)
