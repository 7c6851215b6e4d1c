"""The tiers and contexts that `inspect` reads from names."""

import shlex
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from scipy.signal import lfilter

import causalcli


def suggested(**columns):
    return shlex.split(causalcli.inspect(pl.DataFrame(columns)).suggested)[1:]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["Age", "income", "Gender"], ["Age,Gender < *"]),
        (["wage", "stage", "white", "pressure", "postcode_area"], []),
        (["age", "re78", "re74", "school"], ["age < *", "re74 < re78"]),
        (["score_pre", "score_post", "pretest", "dose"], ["score_pre,pretest < score_post"]),
        (["gdp_2010", "gdp_1990"], ["gdp_1990 < gdp_2010"]),
        (["p50", "p95", "p99", "q10", "q11", "x49", "x50"], []),
    ],
)
def test_tiers(names, expected):
    values = np.random.default_rng(0).normal(size=(len(names), 300))
    words = suggested(**dict(zip(names, values, strict=True)))
    assert words == ["orient", "-", *(word for order in expected for word in ("--tiers", order))]


@pytest.mark.parametrize(("name", "is_context"), [("school", False), ("hospital", False), ("site", True)])
def test_an_amount_is_no_context(name, is_context):
    rng = np.random.default_rng(0)
    years = rng.integers(8, 13, 600)
    words = suggested(**{name: years, "a": years + rng.normal(size=600), "b": rng.normal(size=600)})
    assert ("--context" in words) == is_context


def test_a_post_code_comes_after_nothing():
    frame = pl.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), schema=["pre_tax", "post_code", "y"])
    assert "--tiers" not in causalcli.inspect(frame).suggested


def test_time_is_never_run_backward():
    a, b = lfilter([1], [1, -0.8], np.random.default_rng(0).normal(size=(2, 400)))
    days = [date(2020, 1, 1) + timedelta(k) for k in (*range(200), *range(199, 399))]
    assert "--exclude" not in suggested(date=days[::-1], a=a, b=b)
