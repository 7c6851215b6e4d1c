"""What a stability means: half-samples against drawing rows with replacement.

Each system gives one table to resample and some fresh ones. Run: python benchmarks/stability.py [SYSTEMS]
"""

import sys
from collections import Counter
from itertools import pairwise

import numpy as np

import causalcli

VARIABLES, ROWS, DEGREE, RESAMPLES, FRESH = 20, 200, 4, 30, 6
BANDS = (0.2, 0.5, 0.8, 0.9, 1.01)


def links(graph):
    return {frozenset((edge.source, edge.target)) for edge in graph.edges}


def shares(tables):
    counts = Counter(link for table in tables for link in links(causalcli.skeleton(table)))
    return {link: count / len(tables) for link, count in counts.items()}


def main(systems):
    seen, false = {"half-samples": [], "with replacement": []}, Counter()
    for seed in range(systems):
        data, truth = causalcli.simulate(
            "linear", variables=VARIABLES, rows=ROWS * (1 + FRESH), degree=DEGREE, seed=seed
        )
        table, *fresh = data.iter_slices(ROWS)
        again, true, rng = shares(fresh), links(truth), np.random.default_rng(seed)
        candidates = causalcli.skeleton(table, bootstrap=RESAMPLES, jobs=1).model["candidates"]
        halves = {frozenset((link["source"], link["target"])): link["stability"] for link in candidates}
        plain = shares([table[rng.integers(ROWS, size=ROWS)] for _ in range(RESAMPLES)])
        for name, stability in zip(seen, (halves, plain), strict=True):
            seen[name] += [(share, link in true, again.get(link, 0)) for link, share in stability.items()]
            false[name] += sum(share for link, share in stability.items() if link not in true) / systems
    for name, rows in seen.items():
        print(f"{name}: {false[name]:.1f} false links per resample")
        share, is_true, found = np.array(rows).T
        for low, high in pairwise(BANDS):
            band = (share >= low) & (share < high)
            figures = f"{band.sum()} links, {is_true[band].mean():.3f} true, {found[band].mean():.2f} found afresh"
            print(f"  {low} to {min(high, 1)}: {figures}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 4)
