"""Times whole commands on simulated Parquet files, beside the peers, and prints a Markdown table.

Usage: python benchmarks/race.py [--peers PYTHON] [--seed N] [WORD ...], where words pick cases by name.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

CAUSALCLI = [sys.executable, "-m", "causalcli"]
PEERS = Path(__file__).with_name("peers.py")


class Case(NamedTuple):
    kind: str
    variables: int
    rows: int
    command: str
    peer: str | None = None
    degree: float | None = None

    @property
    def name(self):
        return f"`{self.command}` | {self.kind}, {self.variables:,} × {self.rows:,}"


CASES = [
    Case("linear", 10, 1000, "orient", "flopsearch"),
    Case("linear", 100, 5000, "orient", "flopsearch, 50 restarts", 4),
    Case("linear", 1000, 5000, "orient", "flopsearch", 4),
    Case("linear", 100, 5000, "orient --method pc", "causal-learn PC", 4),
    Case("linear", 1000, 5000, "orient --method pc", "andrey PC", 4),
    Case("categorical", 150, 50_000, "orient --method pc --test chisq", "andrey PC, chi-squared", 3),
    Case("nonlinear", 6, 1200, "orient --method pc --test kernel", "andrey PC, kernel"),
    Case("non-gaussian", 50, 5000, "orient --method lingam", "lingam DirectLiNGAM", 3),
    Case("nonlinear", 2, 3000, "orient", "causal-learn ANM"),
    Case("var", 40, 5000, "granger --lags 3", "statsmodels VAR"),
    Case("non-gaussian", 50, 5000, "orient", degree=3),
    Case("nonlinear", 50, 5000, "orient", degree=3),
    Case("mixed", 50, 5000, "orient", degree=3),
    Case("categorical", 50, 10_000, "orient", degree=3),
    Case("hidden", 400, 5000, "orient --latent"),
    Case("linear", 20, 1_000_000, "orient"),
    Case("changing", 20, 100_000, "orient --context context"),
    Case("var", 500, 10_000, "granger"),
    Case("subsampled", 3, 2000, "subsample --factor 2"),
    Case("subsampled", 8, 10_000, "subsample --factor 2"),
    Case("confounded-var", 5, 10_000, "confounded-var --hidden 2"),
    Case("factors", 20, 10_000, "rank-factor"),
    Case("factors", 50, 10_000, "rank-factor"),
    Case("measurement-error", 20, 5000, "measurement-error"),
    Case("measurement-error", 100, 5000, "measurement-error"),
    Case("selection", 2, 100_000, "selection"),
]


def timed(line):
    """The least time of up to three runs, and the JSON that was printed. A slow command runs once."""
    seconds = []
    while len(seconds) < 3 and sum(seconds) < 4:
        start = time.perf_counter()
        printed = subprocess.run(line, capture_output=True, check=True).stdout
        seconds.append(time.perf_counter() - start)
    return min(seconds), json.loads(printed)


def links(pairs, names):
    return {frozenset(pair) for pair in pairs if len(names.intersection(pair)) == 2}


def pairs_of(graph):
    return [(edge["source"], edge["target"]) for edge in graph["edges"]]


def race(case, folder, seed, peers):
    data, truth_file = folder / "data.parquet", folder / "truth.json"
    sizes = ["--variables", case.variables, "--rows", case.rows, "--seed", seed]
    sizes += [] if case.degree is None else ["--degree", case.degree]
    subprocess.run([*CAUSALCLI, "simulate", case.kind, *map(str, sizes), "-o", data, "--truth", truth_file], check=True)
    truth = json.loads(truth_file.read_text())
    command, *options = case.command.split()
    ours, graph = timed([*CAUSALCLI, command, data, *options])
    names = {node["id"] for node in truth["nodes"] if node["role"] != "context"} & {n["id"] for n in graph["nodes"]}
    true = links(pairs_of(truth), names)

    def f1(pairs):
        found = links(pairs, names)
        return f"{2 * len(found & true) / (len(found) + len(true)):.2f}" if true else ""

    cells = [case.name, f"{ours:.2f}", f1(pairs_of(graph))]
    if not (peers and case.peer):
        return [*cells, "", "", "", ""]
    theirs, pairs = timed([peers, PEERS, case.peer, data])
    return [*cells, case.peer, f"{theirs:.2f}", f1(pairs), f"{theirs / ours:.1f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--peers", metavar="PYTHON", help="a Python that has peers.txt installed")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print("| Command | Data, variables × rows | Seconds | F1 | Peer | Seconds | F1 | Times faster |")
    print("|---|---|--:|--:|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for case in CASES:
            if not options.words or any(word in case.name for word in options.words):
                print("|", " | ".join(race(case, Path(folder), options.seed, options.peers)), "|", flush=True)


if __name__ == "__main__":
    main()
