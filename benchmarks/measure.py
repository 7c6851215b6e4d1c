"""What the benchmarks share: their options, a case's files, and one process's time, memory and accuracy.

This process loads no numpy, since a child's peak memory starts from its parent's.
"""

import argparse
import csv
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
CAUSALCLI = Path(sys.executable).with_name("causalcli")
TIMED_OUT = 124


class Run(NamedTuple):
    seconds: float
    megabytes: float
    printed: object


def parser(description):
    made = argparse.ArgumentParser(description=description)
    made.add_argument("words", nargs="*", help="run only the cases whose names hold one of these")
    made.add_argument("--seed", type=int, default=0)
    return made


def chosen(cases, words):
    return [case for case in cases if not words or any(word in case.name for word in words)]


def print_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


@contextmanager
def world(kind, variables, rows, seed):
    """A folder with data.csv, data.parquet and truth.csv."""
    with tempfile.TemporaryDirectory() as folder:
        words = [kind, variables, rows, seed, folder]
        subprocess.run([sys.executable, HERE / "worlds.py", *map(str, words)], check=True)
        yield Path(folder)


def run(line, folder):
    """Run a shell line that prints JSON. The memory is that of its largest process. `timeout` may stop it."""
    start = time.perf_counter()
    process = subprocess.Popen(line, shell=True, cwd=folder, stdout=subprocess.PIPE)
    printed = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if os.waitstatus_to_exitcode(status) == TIMED_OUT:
        return Run(seconds, usage.ru_maxrss / 1024, None)
    if status:
        raise SystemExit(f"Failed: {line}")
    return Run(seconds, usage.ru_maxrss / 1024, json.JSONDecoder().raw_decode(printed.decode() or "{}")[0])


def best(line, folder):
    """The fastest of up to three runs. A slow command runs once."""
    runs = []
    while len(runs) < 3 and sum(each.seconds for each in runs) < 4:
        runs.append(run(line, folder))
    return min(runs, key=lambda each: each.seconds)


def links_of(graph):
    """A factor takes the name that most of its items begin with. Links of a context or a hidden node are left out."""
    names = {node["id"]: node["id"] for node in graph["nodes"] if node["role"] == "observed"}
    for node in graph["nodes"]:
        if node.get("indicators"):
            names[node["id"]] = statistics.mode(item.partition("_")[0] for item in node["indicators"])
    ends = [(edge["source"], edge["target"]) for edge in graph["edges"]]
    return [(names[a], names[b]) for a, b in ends if a in names and b in names]


def f1(pairs, folder):
    """Of the links, whatever their direction."""
    _, *rows = csv.reader((folder / "truth.csv").read_text().splitlines())
    found, true = ({frozenset(pair) for pair in each if len(set(pair)) == 2} for each in (pairs, rows))
    return f"{2 * len(found & true) / (len(found) + len(true)):.2f}"
