"""Tables for the benchmarks. They share no code with `simulate`, on whose data the methods were developed.

Graphs grow by preferential attachment, so a few hubs have many children.
Usage: python worlds.py KIND VARIABLES ROWS SEED FOLDER, which writes data.csv, data.parquet and truth.csv there.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl


def hubs(size, rng):
    """Each node's one or two parents, drawn in proportion to the links that they have already."""
    parents, ends = [[]], [0]
    for child in range(1, size):
        parents.append(sorted(set(rng.choice(ends, 2).tolist())))
        ends += [*parents[-1], child]
    return parents


def standard(values):
    return (values - values.mean(axis=0)) / values.std(axis=0)


def weights(count, rng, low=0.4, high=0.9):
    return rng.uniform(low, high, count) * rng.choice([-1, 1], count)


def gaussian(rows, rng):
    return rng.normal(size=rows)


def lopsided(rows, rng):
    shapes = partial(rng.gamma, 2), partial(rng.beta, 0.7, 1.5), partial(rng.lognormal, 0, 0.5)
    return standard(shapes[rng.integers(len(shapes))](size=rows)) * rng.choice([-1, 1])


def line(causes, rng):
    return causes @ weights(causes.shape[1], rng)


def curves(causes, rng):
    nonlinear = np.arctan(2 * causes) + 0.7 * np.cos(causes + rng.uniform(-1, 1, causes.shape[1]))
    return 1.5 * line(nonlinear, rng)


def system(size, rows, rng, effect=line, noise=gaussian, cut_share=0.0, shift=None):
    """Columns by name, and the true links. A `cut_share` of the columns is cut into three ordered words."""
    parents, values, columns = hubs(size, rng), np.empty((rows, size), order="F"), {}
    for k, causes in enumerate(parents):
        drawn = standard(effect(values[:, causes], rng) + noise(rows, rng) + (shift(k) if shift else 0))
        if rng.random() < cut_share:
            codes = np.digitize(drawn, [-0.5, 0.4])
            drawn, columns[k] = standard(codes), np.array(["fig", "lime", "date"])[codes]
        else:
            columns[k] = (rng.uniform(-50, 50) + rng.lognormal(1, 1) * drawn).round(5)
        values[:, k] = drawn
    names = [f"v{k}" for k in rng.permutation(size)]
    links = [(names[cause], names[k]) for k, causes in enumerate(parents) for cause in causes]
    return dict(sorted(zip(names, columns.values(), strict=True))), links


def hidden(size, rows, rng):
    columns, links = system(size + size // 10, rows, rng)
    kept = list(columns)[:size]
    return {name: columns[name] for name in kept}, [link for link in links if set(kept).issuperset(link)]


def sites(size, rows, rng):
    site = rng.integers(8, size=rows)
    columns, links = system(size, rows, rng, shift=lambda k: rng.normal(size=8)[site] * (k % 4 == 1))
    return {"site": np.char.add("site ", site.astype(str)), **columns}, links


def drifting(size, rows, rng):
    time = np.arange(rows)
    columns, links = system(size, rows, rng, shift=lambda k: np.sin(rng.uniform(4, 12) * time / rows) * (k % 4 == 1))
    return {"time": time, **columns}, links


def noisy(size, rows, rng):
    columns, links = system(size, rows, rng, noise=lopsided)
    return {name: (exact + rng.normal(0, exact.std() / 2, rows)).round(5) for name, exact in columns.items()}, links


def selected(size, rows, rng):
    columns, links = system(size, 2 * rows, rng, curves if size == 2 else line, lopsided if size == 2 else gaussian)
    kept = np.argsort(np.abs(standard(columns[links[-1][1]])) + rng.normal(0, 0.3, 2 * rows))[:rows]
    return {name: values[np.sort(kept)] for name, values in columns.items()}, links


def questionnaire(size, rows, rng):
    """Four five-point items for each of `size` factors."""
    factors, links = system(size, rows, rng)
    return {
        f"{name}_{item}": 1 + np.digitize(weights(1, rng, 1, 1.8) * standard(factor) + gaussian(rows, rng), cuts)
        for name, factor in factors.items()
        for item, cuts in enumerate(np.array([-2, -0.7, 0.7, 2]) + rng.normal(0, 0.4, (4, 1)))
    }, links


def series(size, rows, rng, step=1, unseen=0):
    """A VAR(1), of which every `step`th row is kept. The first `unseen` series are dropped."""
    parents = hubs(size + unseen, rng)
    transition = np.diag(rng.uniform(0.5, 0.8, len(parents)))
    for k, causes in enumerate(parents):
        transition[k, causes] = weights(len(causes), rng, 0.15, 0.35)
    values = np.column_stack([lopsided(step * rows + 200, rng) for _ in parents])
    for t in range(1, len(values)):
        values[t] += transition @ values[t - 1]
    links = [(f"v{cause}", f"v{k}") for k, causes in enumerate(parents) for cause in causes if cause >= unseen]
    return {f"v{k}": values[200::step, k].round(5) for k in range(unseen, len(parents))}, links


KINDS = {
    "linear": system,
    "skewed": partial(system, noise=lopsided),
    "curved": partial(system, effect=curves),
    "categories": partial(system, cut_share=1),
    "mixed": partial(system, cut_share=0.4),
    "hidden": hidden,
    "sites": sites,
    "drifting": drifting,
    "noisy": noisy,
    "selected": selected,
    "questionnaire": questionnaire,
    "series": series,
    "slow series": partial(series, step=2),
    "partial series": partial(series, unseen=1),
}

if __name__ == "__main__":
    kind, size, rows, seed, folder = sys.argv[1:]
    columns, links = KINDS[kind](int(size), int(rows), np.random.default_rng(int(seed)))
    frame = pl.DataFrame(columns)
    frame.write_csv(Path(folder, "data.csv"))
    frame.write_parquet(Path(folder, "data.parquet"))
    pl.DataFrame(links, ["source", "target"], orient="row").write_csv(Path(folder, "truth.csv"))
