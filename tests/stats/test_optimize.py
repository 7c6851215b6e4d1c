"""Each optimizer against an answer that is known in closed form."""

import numpy as np

from causalcli.stats.optimize import bfgs, fisher_scoring, lbfgs, levenberg_marquardt

CURVATURE, TOP = np.array([[400.0, 150.0], [150.0, 100.0]]), np.array([1.5, -2.0])


def parabola(point):
    gradient = CURVATURE @ (TOP - point)
    return -gradient @ (TOP - point) / 2, gradient


def test_fisher_scoring_finds_the_rates_of_counts():
    counts = np.array([3.0, 40.0])
    rates = fisher_scoring(
        np.exp,
        np.zeros(2),
        lambda rates: 2 * float(np.sum(rates - counts * np.log(rates))),
        lambda rates: (counts - rates, np.diag(rates)),
        1e-12,
    )
    np.testing.assert_allclose(rates, counts, rtol=1e-6)


def test_levenberg_marquardt_takes_each_start_to_its_own_root():
    class SquareRoots:
        def costs(self, points):
            return ((points**2 - [2, 9]) ** 2).sum(axis=1)

        def normal_equations(self, points):
            return 4 * points[:, None] ** 2 * np.eye(2), (2 * points * (points**2 - [2, 9]))[:, :, None]

    starts = np.array([[1.0, 2.0], [-1.0, 2.0], [1.0, -2.0]])
    points, costs = levenberg_marquardt(SquareRoots(), starts, 40, 1e-14)
    assert sorted(np.sign(points).tolist()) == sorted(np.sign(starts).tolist())
    np.testing.assert_allclose(points**2, [[2, 9]] * 3, rtol=1e-6)
    assert costs.max() < 1e-10


def test_bfgs_recovers_from_a_wrong_curvature():
    _, value = bfgs(parabola, np.zeros(2), np.eye(2) / 10, 30)
    assert value > -0.05


def test_lbfgs_finds_the_top_of_a_parabola():
    def objective(point):
        value, gradient = parabola(point)
        return value, lambda: (gradient, CURVATURE.diagonal())

    point, _ = lbfgs(objective, np.zeros(2), np.add, 100, 1e-12, 5)
    np.testing.assert_allclose(point, TOP, rtol=1e-5)
