"""`--tiers` and `--randomized`, on a Gaussian chain whose directions no data can tell."""

import numpy as np
import polars as pl
import pytest

import causalcli
from causalcli.options import spelt_tiers, split_tiers

CHAIN = pl.DataFrame(np.cumsum(np.random.default_rng(0).normal(size=(1000, 4)), axis=1), schema=list("abcd"))


def arrows(**options):
    return {edge.source + edge.target for edge in causalcli.orient(CHAIN, **options).edges if edge.type == "-->"}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, set()),
        ({"tiers": "a < *"}, {"ab", "bc", "cd"}),
        ({"tiers": [["d"], "*"]}, {"dc", "cb", "ba"}),
        ({"tiers": "* < d"}, {"cd"}),
        ({"tiers": ["b < a", "c < d"]}, {"ba", "cd"}),
        ({"randomized": "b"}, {"ba", "bc", "cd"}),
        ({"tiers": "* < d", "knowledge": causalcli.Knowledge(required=(("b", "a"),))}, {"ba", "cd"}),
    ],
)
def test_what_follows(options, expected):
    assert arrows(**options) == expected


@pytest.mark.parametrize("method", [{}, {"method": "pc"}, {"method": "lingam"}, {"latent": True}])
@pytest.mark.parametrize("known", [{"randomized": ["age", "drug"]}, {"tiers": "age < *", "randomized": "drug"}])
def test_a_trial_with_two_factors_or_a_baseline(method, known):
    age, drug, noise = np.random.default_rng(0).laplace(size=(3, 1000))
    graph = causalcli.orient(pl.DataFrame({"age": age, "drug": drug, "y": age + drug + noise}), **known, **method)
    assert {(edge.source, edge.type[-1], edge.target) for edge in graph.edges} == {
        ("age", ">", "y"),
        ("drug", ">", "y"),
    }


def test_quotes_protect_names():
    assert split_tiers('"age<30, men" , b<*< c') == (("age<30, men", "b"), ("*",), ("c",))
    tiers = (('say "a<b"', "x,y"), ("z",))
    assert split_tiers(spelt_tiers(tiers)) == tiers


@pytest.mark.parametrize(
    ("options", "naming"),
    [
        ({"tiers": "a,b"}, "orders nothing"),
        ({"tiers": "a <"}, "orders nothing"),
        ({"tiers": "* < a < *"}, "two tiers"),
        ({"tiers": "A < *"}, "Did you mean 'a'"),
        ({"randomized": "z"}, "'z'"),
        ({"randomized": "*"}, "no column"),
        ({"tiers": ["a < b", "b < c", "c < a"]}, "'a', 'b', 'c' both before and after"),
        ({"tiers": "a < b", "knowledge": causalcli.Knowledge(tiers=(("b",), ("a",)))}, "both before and after"),
        ({"randomized": "b", "knowledge": causalcli.Knowledge(required=(("a", "b"),))}, "randomized"),
    ],
)
def test_refusals(options, naming):
    with pytest.raises(causalcli.InputError, match=naming):
        arrows(**options)


def test_a_single_tier_is_pointed_out():
    graph = causalcli.orient(CHAIN, knowledge=causalcli.Knowledge(tiers=(("a",),)))
    assert [warning.code for warning in graph.warnings] == ["single-tier"]
