"""How often each command finds something in tables that hold nothing. Every table is seeded.

Run: python benchmarks/false_findings.py [RUNS] [COMMAND...]
A cell is the number of runs with a false finding, and in brackets the number that were refused.
"""

import sys
from datetime import date, timedelta

import numpy as np
import polars as pl

import causalcli

ROWS, COLUMNS = 600, 6
STEPS = np.arange(ROWS)[:, None]


def frame(values, **more):
    return pl.DataFrame({f"x{k}": column for k, column in enumerate(np.asarray(values, float).T)} | more).fill_nan(None)


def noise(rng, rows=ROWS, columns=COLUMNS):
    return rng.normal(size=(rows, columns))


def memory(rng, rows, columns, carried):
    values = noise(rng, rows, columns)
    for step in range(1, rows):
        values[step] += carried * values[step - 1]
    return values


def days(numbers):
    return [date(2020, 1, 1) + timedelta(int(number)) for number in numbers]


def grouped(rng, units, name, spell=list):
    unit = rng.permutation(np.arange(ROWS) % units)
    return frame(noise(rng, units)[unit] + noise(rng), **{name: spell(unit)})


def joined(rng, **ids):
    customer = np.repeat(np.arange(100), rng.integers(1, 12, 100))
    values = np.c_[noise(rng, 100, 4)[customer].round(3), noise(rng, len(customer), 2)]
    return frame(values, **dict.fromkeys(ids, customer))


def panel(rng):
    values = np.vstack([memory(rng, 30, COLUMNS, 0.9) for _ in range(20)]) + np.tile(noise(rng, 30), (20, 1))
    return frame(values, firm=[f"f{row // 30}" for row in range(ROWS)], year=1990 + np.arange(ROWS) % 30)


def dated(rng, shape):
    return frame(shape * rng.uniform(1, 3, COLUMNS) + noise(rng), date=days(range(ROWS)))


TABLES = {
    "independent rows": lambda rng: frame(noise(rng)),
    "each row five times": lambda rng: frame(noise(rng, ROWS // 5).repeat(5, axis=0)),
    "twenty rows a patient": lambda rng: grouped(rng, 30, "patient_id"),
    "twelve sites": lambda rng: grouped(rng, 12, "site"),
    "batches by date": lambda rng: grouped(rng, 20, "date", days),
    "a join, with its id": lambda rng: joined(rng, customer_id=True),
    "a join, without": joined,
    "firms by year": panel,
    "a shared trend": lambda rng: dated(rng, STEPS / ROWS),
    "a shared season": lambda rng: dated(rng, np.sin(STEPS / 29)),
    "a shared step": lambda rng: dated(rng, STEPS > 220),
    "random walks": lambda rng: frame(memory(rng, ROWS, COLUMNS, 1)),
    "prices": lambda rng: frame(np.exp(0.05 * memory(rng, ROWS, COLUMNS, 1))),
    "running totals": lambda rng: frame(rng.exponential(size=(ROWS, COLUMNS)).cumsum(axis=0)),
    "mostly zeros": lambda rng: frame(np.exp(noise(rng)) * (rng.random((ROWS, COLUMNS)) < 0.03)),
    "sparse counts": lambda rng: frame(rng.negative_binomial(0.05, 0.1, (ROWS, COLUMNS))),
    "long tails": lambda rng: frame(np.exp(2 * noise(rng))),
    "a few rows of zeros": lambda rng: frame((10 + noise(rng)) * (rng.random((ROWS, 1)) > 0.015)),
    "a few wild rows": lambda rng: frame(noise(rng) * np.where(rng.random((ROWS, 1)) < 0.02, 20, 1)),
    "a fifth of cells missing": lambda rng: frame(np.where(rng.random((ROWS, COLUMNS)) < 0.2, np.nan, noise(rng))),
    "more columns than rows": lambda rng: frame(noise(rng, 20, 50)),
}


def linked(graph):
    """Whether two different measured columns are linked, directly or through a node that was added."""
    added = {node.id for node in graph.nodes if node.role != "observed"}
    ends = [(edge.source, edge.target) for edge in graph.edges if edge.source != edge.target]
    return any(all(end[0] == "x" or end in added for end in pair) for pair in ends)


def misses_zero(effect):
    low, high = effect.interval or (0, 0)
    return not low <= 0 <= high


def with_context(table, rng):
    """Sites that were dealt at random, to whole units where the table has them."""
    key = next((name for name in ("patient_id", "customer_id", "firm") if name in table.columns), None)
    unit = np.arange(len(table)) if key is None else table[key].rank("dense").to_numpy()
    return table.with_columns(c=np.array(list("abcd"))[rng.integers(4, size=unit.max() + 1)][unit])


def first_three(table):
    """The commands that fit mixtures take long on more series."""
    return table.select(name for name in table.columns if name[0] != "x" or int(name[1:]) < 3)


COMMANDS = {
    "orient": lambda table, _: linked(causalcli.orient(table)),
    "orient --latent": lambda table, _: linked(causalcli.orient(table, latent=True)),
    "lingam": lambda table, _: linked(causalcli.orient(table, method="lingam")),
    "test": lambda table, _: causalcli.test(table, "x0", "x1").p_value < 0.01,
    "check": lambda table, _: not causalcli.check(table, graph=NO_LINKS).fits,
    "effect": lambda table, _: misses_zero(causalcli.effect(table, cause="x0", outcome="x1")),
    "changes": lambda table, rng: bool(causalcli.changes(with_context(table, rng), context="c").mechanisms),
    "granger": lambda table, _: linked(causalcli.granger(table)),
    "rank-factor": lambda table, _: linked(causalcli.rank_factor(table)),
    "measurement-error": lambda table, _: linked(causalcli.measurement_error(table)),
    "selection": lambda table, _: linked(causalcli.selection(first_three(table))),
    "subsample": lambda table, _: linked(causalcli.subsample(first_three(table))),
    "confounded-var": lambda table, _: linked(causalcli.confounded_var(first_three(table))),
}
NO_LINKS = causalcli.Graph(
    command="", kind="dag", nodes=tuple(causalcli.Node(f"x{k}") for k in range(COLUMNS)), edges=()
)


def cell(command, kind, runs):
    found = refused = 0
    for seed in range(runs):
        rng = np.random.default_rng([17, seed])
        try:
            found += COMMANDS[command](TABLES[kind](rng), rng)
        except causalcli.InputError:
            refused += 1
    return f"{found} ({refused})" if refused else str(found)


def main(runs, commands):
    print(f"| False findings in {runs} runs |", " | ".join(f"`{command}`" for command in commands), "|")
    print("|---|" + "--:|" * len(commands))
    for kind in TABLES:
        print(f"| {kind} |", " | ".join(cell(command, kind, runs) for command in commands), "|", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10, sys.argv[2:] or list(COMMANDS))
