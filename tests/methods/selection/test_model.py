from dataclasses import replace

import numpy as np
import pytest

from causalcli.methods.selection.candidates import mechanism
from causalcli.methods.selection.model import Grid, SelectionModel, Splines, steepened
from tests.distorted import band, curve, pair


def splines_of(rows):
    return Splines(Grid.of(rows, np.ones(len(rows), bool), len(rows)))


def some_model(*parts):
    rng, splines = np.random.default_rng(0), splines_of(pair(band, rows=1000))
    return SelectionModel(splines, 0.8, {part: rng.normal(0, 0.1, len(splines.penalties[part])) for part in parts})


@pytest.mark.parametrize("more", [("spread",), ("distortion",), ("selection", "distortion")])
def test_the_score_is_the_slope_of_the_likelihood(more):
    model = some_model("curve", "noise", "scale", *more)
    slopes = []
    for part, values in model.coefficients.items():
        for nudge in 1e-7 * np.eye(len(values)):
            nudged = replace(model, coefficients={**model.coefficients, part: values + nudge})
            slopes.append((model.deviance - nudged.deviance) / 2e-7)
    assert model.score_and_information[0] == pytest.approx(slopes, rel=0.04, abs=1.5)


def test_a_matched_model_has_the_margin_of_the_sample():
    model = some_model("curve", "noise").matched()
    counts = model.splines.grid.counts
    assert counts.sum(axis=1) @ model.chances[:, 1:-1] == pytest.approx(counts.sum(axis=0), rel=1e-3)


@pytest.mark.parametrize(("chance", "cuts"), [(band, 0), (lambda y: y < 0.8, 1), (lambda y: np.abs(y) < 1, 2)])
def test_each_hard_cut_is_counted(chance, cuts):
    assert steepened(splines_of(pair(chance, rows=1000))).maximized().tuned().cuts == cuts


def test_the_steeper_start_finds_a_curve_whose_noise_has_two_humps():
    rng = np.random.default_rng(0)
    causes = rng.uniform(-2, 2, 6000)
    outcomes = curve(causes) + 0.5 * rng.choice([-1, 1], 6000) + 0.3 * rng.normal(size=6000)
    kept = rng.random(6000) < band(outcomes)
    found, values = mechanism(steepened(splines_of(np.c_[causes, outcomes][kept])).maximized().tuned())
    assert np.std(values - curve(found)) < 0.1


def test_tuning_spares_a_single_sharp_bend():
    splines, places = splines_of(pair(rows=200)), np.arange(23.0)
    peak, elsewhere = -np.abs(places - 11), -np.abs(places - 5)
    penalty = splines.tuned_penalty("noise", peak, 5)
    assert peak @ penalty @ peak < elsewhere @ penalty @ elsewhere / 2
