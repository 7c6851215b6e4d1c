import numpy as np
import pytest

from causalcli.methods.functional.pair import prepared
from causalcli.methods.functional.pair_rule import RULES, direction_test


def judged(a, b, method="auto", parents=None):
    parents = np.empty((len(a), 0)) if parents is None else parents
    return direction_test(a, b, parents, method)


def verdicts(make, count, rows=1000, method="auto"):
    pairs = (make(np.random.default_rng(seed), rows) for seed in range(count))
    return [judged(a, b, method).verdict for a, b in pairs]


def arrows(found):
    return found.count("forward") + found.count("backward")


def gaussian(rng, rows):
    cause = rng.normal(size=rows)
    return cause, 0.7 * cause + 0.7 * rng.normal(size=rows)


def straight(rng, rows):
    cause = rng.uniform(-1, 1, rows)
    return cause, cause + rng.uniform(-1, 1, rows)


def curved(rng, rows):
    cause = rng.uniform(-2, 2, rows)
    return cause, np.abs(cause) + 0.5 * rng.normal(size=rows)


def fanning(rng, rows):
    cause = rng.normal(size=rows)
    return cause, np.sin(1.5 * cause) + (0.6 + 0.5 * np.tanh(cause)) * rng.normal(size=rows)


def distorted(rng, rows):
    cause = rng.normal(size=rows)
    return cause, np.tanh(1.5 * np.abs(cause) - 1 + rng.uniform(-1, 1, rows))


def noise_free(rng, rows):
    cause = rng.uniform(-1, 1, rows)
    return cause, cause**3 + 0.1 * cause


def confounded(rng, rows):
    hidden, first, second = rng.exponential(size=(3, rows))
    return hidden + 0.8 * first, hidden + 0.8 * second


@pytest.mark.parametrize(
    ("method", "make", "model"),
    [
        ("auto", straight, "non-gaussian"),
        ("auto", curved, "additive-noise"),
        ("auto", fanning, "location-scale"),
        ("auto", distorted, "post-nonlinear"),
        ("anm", curved, "additive-noise"),
        ("pnl", distorted, "post-nonlinear"),
        ("igci", noise_free, "igci"),
    ],
)
def test_each_kind_of_mechanism_is_oriented_and_named(method, make, model):
    direction_result = judged(*make(np.random.default_rng(1), 1000), method)
    assert (direction_result.verdict, direction_result.model) == ("forward", model)
    assert direction_result.log_odds > 0
    assert 0.9 < direction_result.confidence < 1


@pytest.mark.parametrize("method", RULES)
def test_swapping_mirrors_exactly_and_units_do_not_matter(method):
    rng = np.random.default_rng(0)
    a, b = (column.round(1) for column in fanning(rng, 300))
    parents = rng.normal(size=(300, 2))
    direction_result = judged(a, b, method, parents)
    assert judged(b, a, method, parents) == direction_result.mirrored()
    rescaled = judged(5 - 1e6 * a, 1e-7 * b, method, 100 - 3 * parents[:, ::-1])
    assert (rescaled.verdict, rescaled.log_odds) == (
        direction_result.verdict,
        pytest.approx(direction_result.log_odds, abs=1e-4),
    )


VIEWS = {
    "as they are": lambda a, b: (a, b),
    "rounded": lambda a, b: (a.round(), b.round(1)),
    "five levels": lambda a, b: (np.clip(a.round(), -1, 3), np.clip(b.round(), -2, 2)),
    "binary": lambda a, b: (a, 1.0 * (b > 0.5)),
    "censored": lambda a, b: (a, np.maximum(b, -0.5)),
    "log-normal": lambda a, b: (a, np.exp(b)),
    "outliers": lambda a, b: (a, np.where(np.arange(len(b)) < 3, 40 * np.roll(b, 9), b)),
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize(("rows", "count"), [(30, 3), (100, 3), (1000, 2)])
def test_no_arrow_on_linear_gaussian_pairs(view, rows, count):
    assert arrows(verdicts(lambda rng, rows: VIEWS[view](*gaussian(rng, rows)), count, rows)) == 0


def test_many_gaussian_rows_fit_both_ways():
    assert verdicts(gaussian, 1, 20_000) == ["both"]


@pytest.mark.parametrize("method", ["anm", "pnl", "igci"])
@pytest.mark.parametrize("view", ["as they are", "log-normal"])
def test_named_methods_abstain_on_gaussian_pairs(method, view):
    assert arrows(verdicts(lambda rng, rows: VIEWS[view](*gaussian(rng, rows)), 3, method=method)) == 0


def test_a_hidden_cause_gets_no_arrow():
    assert arrows(verdicts(confounded, 4, 3000)) == 0


def test_two_separate_regimes_fit_neither_way():
    def crossed(rng, rows):
        a = rng.normal(size=rows)
        return a, np.where(rng.random(rows) < 0.7, a, -a) + 0.2 * rng.normal(size=rows)

    assert verdicts(crossed, 3) == ["neither"] * 3


def test_the_bend_that_a_hidden_cause_makes_is_no_arrow():
    def nonlinear(rng, rows):
        return rng.exponential(size=rows) + np.array([0.6 * rng.normal(size=rows), rng.laplace(size=rows) / 2])

    assert arrows(verdicts(nonlinear, 10)) == 0


@pytest.mark.parametrize(("settings", "repeats"), [(25, 14), (150, 4)])
def test_repeating_the_same_points_is_no_evidence(settings, repeats):
    def repeated(rng, rows):
        return np.tile(gaussian(rng, settings), repeats)[:, rng.permutation(rows)]

    assert verdicts(repeated, 6, settings * repeats) == ["both"] * 6


def test_points_that_only_rounding_repeats_all_count():
    cause, effect = straight(np.random.default_rng(0), 2000)
    assert len(prepared(np.column_stack([6 * cause, 4 * effect]).round()).a) == 2000


def test_ties_lower_the_confidence_and_keep_the_guess():
    cause, effect = curved(np.random.default_rng(0), 1000)
    odds = [judged((cause / step).round(), (effect / step).round()).log_odds for step in (0.001, 0.1, 0.4)]
    assert odds[0] > odds[1] > odds[2] > 0


def test_a_censored_effect_is_not_taken_for_the_cause():
    for seed in range(3):
        cause, effect = curved(np.random.default_rng(seed), 1000)
        assert judged(cause, np.maximum(effect, 0.4)).log_odds > 0


def test_rounding_and_a_wild_row_leave_a_plain_direction():
    cause, effect = curved(np.random.default_rng(0), 1000)
    effect[0] = 1e6
    assert judged(cause.round(1), effect.round(1)).verdict == "forward"


@pytest.mark.parametrize(("make", "verdict"), [(gaussian, "both"), (straight, "forward")])
def test_a_shared_parent_is_allowed_for(make, verdict):
    rng = np.random.default_rng(0)
    parent = rng.normal(size=1000)
    a, b = make(rng, 1000)
    assert judged(a + parent**2, b + 2 * np.sin(2 * parent), parents=parent[:, None]).verdict == verdict


def test_a_parent_of_one_side_is_no_evidence():
    rng = np.random.default_rng(0)
    parent, first, second = rng.normal(size=(3, 1000))
    a = parent + first
    assert judged(a, a + second, parents=parent[:, None]).verdict == "both"


STEPS = np.random.default_rng(0).permutation(200).astype(float)
NOISE = np.random.default_rng(1).normal(size=200)


@pytest.mark.parametrize("method", RULES)
@pytest.mark.parametrize(
    ("a", "b", "parents"),
    [
        (STEPS[:0], NOISE[:0], None),
        (STEPS[:4], NOISE[:4], None),
        (STEPS[:11], NOISE[:11], None),
        (STEPS, np.full(200, 0.1), None),
        (STEPS, 3 * STEPS + 1, None),
        (STEPS, 1.0 * (STEPS == 7), None),
        (STEPS % 2, 1.0 * (STEPS % 4 == 1), None),
        (STEPS, NOISE, np.c_[STEPS, np.ones(200)]),
        (STEPS, NOISE, np.c_[STEPS + 50 * NOISE]),
    ],
)
def test_degenerate_pairs_get_no_arrow(method, a, b, parents):
    direction_result = judged(a, b, method, parents)
    assert direction_result.verdict in ("both", "neither")
    assert np.isfinite(direction_result.log_odds)


def test_a_category_with_many_levels_as_a_parent():
    rng = np.random.default_rng(0)
    one_hot = np.eye(12)[rng.integers(12, size=1000)][:, 1:]
    a, b = curved(rng, 1000)
    assert judged(a, b + one_hot @ rng.normal(size=11), parents=one_hot).verdict == "forward"


def test_igci_cannot_tell_on_a_noisy_pair():
    assert verdicts(curved, 3, method="igci") == ["both"] * 3


def test_igci_guesses_by_the_gaps_between_all_rows():
    rng = np.random.default_rng(0)
    even, with_strays = rng.normal(size=500), np.append(rng.uniform(size=498), [-40, 40])
    assert judged(even, with_strays, "igci").log_odds > 0 > judged(with_strays, even, "igci").log_odds
