"""The search for the matrices that fit one factor. Each root of A^k has a minimum of its own, so it has to hop."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Floats
from causalcli.methods.hidden_time.descent import Minima, levenberg_marquardt, distinct
from causalcli.methods.hidden_time.matching import Matching
from causalcli.methods.hidden_time.models import Aggregated, Subsampled
from causalcli.methods.hidden_time.moments import Moments
from causalcli.methods.hidden_time.roots import hops, real_roots

MANY_SERIES = 6
"""From here on, second moments alone, which are far cheaper, can sift the starts."""
_REDRAWS = 20
_STARTS = 12
_KEPT = 8
_MOST_HOPS = 8
_CHANCES = 2
"""Rounds of fresh starts that may come to nothing while the fit is plainly bad."""


def started(model: Subsampled, moments: Moments, rng: Generator) -> Minima:
    """The minima nearest to the roots of the VAR's matrix, and to some guesses."""
    rough, d = Matching(model, moments.informative), moments.series
    if model.factor == 1:
        return levenberg_marquardt(rough, rough.points(moments.coefficients[None, :, :d]))
    return _settled(rough, np.concatenate([_best_roots(model, moments, rng), _guesses(d, rng)]), _KEPT, 6)


def hopped(minima: Minima, factor: int, rng: Generator) -> Minima:
    """With those that hops from the best lead to, for as long as they gain."""
    d, moved = minima.matching.moments.series, True
    chances = _CHANCES * (d >= MANY_SERIES)
    for _ in range(_MOST_HOPS * (factor > 1)):
        starts, worthwhile = [hops(minima.matrices[0], factor)] if moved else [], 1.0
        if _lost(minima):
            starts, worthwhile = [*starts, _guesses(d, rng)], max(0.01 * minima.cost, 1)
        found = _settled(minima.matching, np.concatenate(starts), _KEPT // 2, 4)
        moved, minima = found.cost <= minima.cost - worthwhile, minima.joined(found)
        if not moved:
            if not (chances and _lost(minima)):
                break
            chances -= 1
    return minima


def _lost(minima: Minima) -> bool:
    """Whether even the best fit is plainly bad."""
    moments = minima.matching.moments
    return bool(minima.cost > 1.5 * (moments.series**2 + len(moments.cumulants) - minima.points.shape[1]))


def few_roots(model: Subsampled, moments: Moments, rng: Generator) -> bool:
    """Whether the covariances can single out a few roots of A^k.

    Two equal eigenvalues give the roots two dimensions, and each pair of series gives one equation. Sampling noise
    alone parts equal eigenvalues a little.
    """
    values = np.linalg.eigvals(_powers(model, moments, 200, rng))
    first, second = np.triu_indices(moments.series, 1)
    gaps = np.sort(np.abs(values[:, first] - values[:, second]), axis=1)
    return 2 * int(np.count_nonzero(gaps[0] < 4 * gaps.std(axis=0))) <= len(first)


def _settled(matching: Matching, matrices: Floats, kept: int, steps: int) -> Minima:
    """A few steps from every start, and then all the way from the best."""
    points = matching.points(_held_to(1.0, matrices * matching.model.free))
    if matching.moments.series >= MANY_SERIES:
        begun = levenberg_marquardt(replace(matching, moments=matching.moments.second_order), points, 3 * steps, 0.5)
    else:
        begun = levenberg_marquardt(matching, points, steps)
    return levenberg_marquardt(matching, begun.points[distinct(begun.matrices, kept)])


def _best_roots(model: Subsampled, moments: Moments, rng: Generator) -> Floats:
    """Roots of the VAR's matrix, and of redraws of it, since noise merges and splits eigenvalues."""
    roots = np.concatenate([real_roots(power, model.factor, rng) for power in _powers(model, moments, _REDRAWS, rng)])
    roots, second = _held_to(1.0, roots * model.free), Matching(model, moments.second_order)
    roots = roots[np.argsort(second.costs(second.points(roots)), kind="stable")]
    return roots[distinct(roots, _STARTS, 0.2)]


def _guesses(d: int, rng: Generator) -> Floats:
    """Starts that owe nothing to the eigenvectors, which are poorly known when the eigenvalues are crowded."""
    count = max(_STARTS, 2 * d)
    own = 0.6 * rng.choice([-1, 1], (count, 1, d)) * np.eye(d)
    return _held_to(0.8, own + rng.standard_normal((count, d, d)) * (0.05 if d >= MANY_SERIES else 0.5))


def _held_to(radius: float, matrices: Floats) -> Floats:
    """The matrices, shrunk until no eigenvalue exceeds the radius and no entry is huge."""
    sizes = np.maximum(np.abs(np.linalg.eigvals(matrices)).max(axis=1), np.abs(matrices).max(axis=(1, 2)) / 20)
    held: Floats = matrices / np.maximum(sizes / radius, 1)[:, None, None]
    return held


def _powers(model: Subsampled, moments: Moments, count: int, rng: Generator) -> Floats:
    """(count, d, d): an estimate of A^k and redraws of it."""
    coefficients = moments.redrawn(count, rng)
    if not isinstance(model, Aggregated):
        return coefficients
    # In a VAR of means, each response to an innovation after the first is A^k times the one before.
    first, second, third = np.split(coefficients, moments.lags, axis=2)[:3]
    then = first @ first + second
    last = first @ then + second @ first + third
    powers: Floats = np.concatenate([then, last], axis=2) @ np.linalg.pinv(np.concatenate([first, then], axis=2))
    return powers
