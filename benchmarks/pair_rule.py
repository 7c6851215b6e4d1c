"""Choose and calibrate the default rule for a pair, leaving out one suite of known pairs at a time.

Run: python benchmarks/pair_rule.py PAIRS [TIERED]

PAIRS holds SUITE.parquet (pair, a, b) and SUITE.truth.csv (pair, cause, weight). TIERED holds real tables and a
cases.json of {"data": file, "tiers": [[columns], ...]}; their correlated columns from different tiers make one more
suite. Each variant's scale is fitted on all suites but one and scored on that one, every suite counting alike.
"""

import json
import sys
from itertools import combinations, product
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl

from causalcli.limits import PAIR_FIRST_ROWS
from causalcli.methods.functional import pair, pair_rule
from causalcli.methods.functional.direction import ADDITIVE, LINEAR, LOCATION_SCALE, POST_NONLINEAR

PAIRS_PER_TABLE = 8
SCALES = np.arange(0.5, 3, 0.05)
FITS = {
    "all classes at once": (pair_rule, "STAGES", ((LINEAR, ADDITIVE, LOCATION_SCALE, POST_NONLINEAR),)),
    "additive before location-scale": (pair_rule, "STAGES", tuple((model,) for model in pair.MODELS)),
    "location-scale alone": (pair_rule, "STAGES", ((LOCATION_SCALE,),)),
    "no post-nonlinear class": (pair_rule, "STAGES", pair_rule.STAGES[:2]),
    "half the penalty on distortion": (pair_rule, "DISTORTION", pair_rule.DISTORTION / 2),
    "point masses kept": (pair, "at_point_mass", lambda columns: np.zeros(len(columns), dtype=bool)),
    "outliers cut at 5": (pair, "_OUTLYING", 5),
    "repeats kept": (pair, "_without_repeats", lambda points: slice(None)),
}
TERMS = {"no copula": {"advantage": np.inf}, "ties not counted": {"ties": 0}, "dependence not counted": {"excess": 0}}


def published(folder):
    for file in sorted(folder.glob("*.parquet")):
        tables = pl.read_parquet(file).partition_by("pair", as_dict=True, include_key=False)
        truth = pl.read_csv(file.with_suffix(".truth.csv")).select("pair", "cause", "weight")
        for name, cause, weight in truth.iter_rows():
            yield file.stem, weight, tables[name,].select(cause, pl.exclude(cause)).drop_nulls().to_numpy()


def tiered(folder):
    for case in json.loads((folder / "cases.json").read_text()):
        table = pl.read_parquet(folder / case["data"])
        numbers = {column.name for column in table if column.dtype.is_numeric() and column.n_unique() > 2}
        tiers = [[name for name in tier if name in numbers] for tier in case["tiers"]]
        pairs = (table.select(ends).drop_nulls().to_numpy() for two in combinations(tiers, 2) for ends in product(*two))
        linked = [
            x for x in pairs if len(x) > 30 and np.ptp(x, axis=0).all() and len(x) * np.corrcoef(x.T)[0, 1] ** 2 > 11
        ]
        chosen = np.random.default_rng(0).permutation(len(linked))[:PAIRS_PER_TABLE]
        yield from (("tiered", len(chosen) ** -0.5, linked[k]) for k in chosen)


def measured(cases):
    """What the rule weighs in each pair. A positive lead is right, and a pair that cannot be fitted has none."""
    rows = []
    for _, _, points in cases:
        points = np.random.default_rng(0).permutation(points.astype(float))[:PAIR_FIRST_ROWS]
        columns, swapped = pair.canonical(*points.T, points[:, :0])
        if (ready := pair.prepared(columns)) is None:
            rows.append((0, 0, 0, 0, 1))
            continue
        lead, advantage, _, left = pair_rule.compare(ready)
        rows.append((-lead if swapped else lead, advantage, ready.ties, left.excess, len(ready.a)))
    return dict(zip(("lead", "advantage", "ties", "excess", "rows"), np.transpose(rows), strict=True))


def log_odds(scale, lead, advantage, ties, excess, rows):
    """As `log_odds_of`. Its terms for sampling are set by Gaussian pairs, which must get next to no arrows."""
    blur = 0.3 / np.sqrt(rows) + 4 / rows + ties + excess
    whole, beyond = scale * np.arcsinh(np.abs(lead) / blur), scale * np.arcsinh(advantage / blur)
    return np.sign(lead) * np.minimum(whole, np.maximum(beyond, pair_rule.GUESS))


def cross_validated(figures, suites, weights):
    """The scale for all suites, and each pair's log odds under the scale of the other suites."""

    def fitted(shares):
        return min(SCALES, key=lambda scale: shares @ np.logaddexp(0, -log_odds(scale, **figures)))

    held_out = sum((suites == name) * log_odds(fitted(weights * (suites != name)), **figures) for name in set(suites))
    return fitted(weights), held_out


def arrows_on_gaussian_pairs(rows, draws=100):
    pairs = np.random.default_rng(0).normal(size=(draws, 2, rows)).cumsum(axis=1)
    verdicts = [pair_rule.direction_test(a, b, np.empty((rows, 0))).verdict for a, b in pairs]
    return np.isin(verdicts, ["forward", "backward"]).mean()


def main(folders):
    cases = [case for source, folder in zip((published, tiered), folders, strict=False) for case in source(folder)]
    suites, weights = (np.array([case[k] for case in cases]) for k in (0, 1))
    names, suite = np.unique(suites, return_inverse=True)
    weights = weights / np.bincount(suite, weights)[suite]

    def report(variant, figures):
        scale, odds = cross_validated(figures, suites, weights)
        loss = weights @ np.logaddexp(0, -odds) / len(names)
        print(f"{variant}: log loss {loss:.3f}, scale {scale:.2f}")
        for title, values in (("right", (1 + np.sign(odds)) / 2), ("Brier", (1 + np.exp(odds)) ** -2.0)):
            print(f"  {title}", *(f"{value:9.3f}" for value in np.bincount(suite, weights * values)), flush=True)
        return odds

    print("Arrows on Gaussian pairs, by rows:", {n: float(arrows_on_gaussian_pairs(n)) for n in (15, 50, 300, 3000)})
    print(" " * 7, *(f"{name:>9}" for name in names))
    figures = measured(cases)
    odds = report("the rule", figures)
    bands = np.digitize(chances := 1 / (1 + np.exp(-np.abs(odds))), [0.6, 0.75, 0.9, 0.97])
    for group, members in (("all", suites != ""), ("real", np.isin(suites, ["tuebingen", "tiered"]))):
        for inside in (members & (bands == band) for band in np.unique(bands[members])):
            print(
                f"  {group}: {inside.sum()} claim {chances[inside].mean():.2f}, {np.mean(odds[inside] > 0):.2f} right"
            )
    for variant, changed in TERMS.items():
        report(variant, figures | changed)
    for variant, change in FITS.items():
        with patch.object(*change):
            report(variant, measured(cases))


if __name__ == "__main__":
    main([Path(folder) for folder in sys.argv[1:]] or sys.exit(__doc__))
