"""Additive regression by penalized cubic splines, each as smooth as the marginal likelihood asks."""

from collections.abc import Callable
from functools import cache, cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from causalcli.arrays import Floats
from causalcli.stats.basis import b_splines, spread_evenly

_PENALTIES = np.logspace(-7, 3, 41)
"""The candidates for each penalty, per unit of total weight."""
_RIDGE = 1e-9


class Curve(NamedTuple):
    """A fit: its value at each row, and the effective number of its parameters."""

    values: Floats
    df: float


class Alike(NamedTuple):
    """Several columns (m, n), all smoothed with one set of penalties."""

    unexplained: Floats
    """(m, m): the weighted mean product of each column with what the smoother leaves of each."""
    curve: Callable[[Floats], Curve]
    """The fit of a weighted sum of the columns, given its m factors."""


def can_be_nonlinear(values: Floats) -> bool:
    """Whether there are more than two distinct values, so that a curve can differ from a line. (n,)."""
    return bool(((values > values.min()) & (values < values.max())).any())


class Smoother:
    """Fits `constant + f1(x1) + ... + fk(xk)` on fixed inputs of shape (n, k), to any response. k may be 0.

    Each f is a straight line, which is free, plus a bend whose second differences are penalized. With
    `lines=False` the bend stands alone and its slope is penalized too, so that a fit without evidence is flat.
    An input with two values always gets a line alone.
    """

    def __init__(self, inputs: Floats, pieces: int = 20, *, lines: bool = True) -> None:
        varying = [column for column in inputs.T if np.ptp(column) > 0]
        straight = [
            (column - column.mean()) / column.std() for column in varying if lines or not can_be_nonlinear(column)
        ]
        whitening = _whitening(pieces)
        nonlinear_terms = [
            whitening.T @ b_splines(spread_evenly(column), pieces).T for column in varying if can_be_nonlinear(column)
        ]
        self._terms = np.vstack([np.ones(len(inputs)), *straight, *nonlinear_terms])
        self._free = 1 + len(straight)
        self._blocks = [
            slice(*ends) for ends in pairwise(range(0, (len(nonlinear_terms) + 1) * (pieces + 2), pieces + 2))
        ]

    def fit(self, response: Floats, weights: Floats | None = None) -> Curve:
        """Smooth `response`, whose rows have variances in proportion to 1 / `weights`. Shapes: (n,), (n,)."""
        return self.fit_alike(response[None], np.ones(1), weights).curve(np.ones(1))

    def fit_alike(self, columns: Floats, factors: Floats, weights: Floats | None) -> Alike:
        """Smooth each of the `columns` (m, n), with the penalties that suit the response `factors @ columns`."""
        system = self._unweighted if weights is None else _System(self._terms, weights, self._free, self._blocks)
        levels = columns @ system.shares
        centred = (columns - levels[:, None]) * system.roots
        moments, products = system.terms @ centred.T, centred @ centred.T
        penalties = system.penalties(moments @ factors, float(factors @ products @ factors))
        inverse = np.linalg.inv(system.gram + np.diag(penalties))
        coefficients, df = inverse @ moments, float(np.vdot(inverse, system.gram))
        return Alike(
            products - moments.T @ coefficients,
            lambda mix: Curve(levels @ mix + (coefficients @ mix) @ self._terms, df),
        )

    @cached_property
    def _unweighted(self) -> "_System":
        return _System(self._terms, np.ones(self._terms.shape[1]), self._free, self._blocks)


class _System:
    """All that a fit needs and that depends on the weights alone. Of the `terms` (d, n), the first are `free`."""

    def __init__(self, terms: Floats, weights: Floats, free: int, blocks: list[slice]) -> None:
        self.shares = weights / weights.sum()
        self.roots = np.sqrt(self.shares)
        self.terms = terms * self.roots
        self.gram = gram = self.terms @ self.terms.T
        self._free, self._blocks = free, blocks
        self._of_lines = np.linalg.inv(gram[:free, :free] + _RIDGE * np.eye(free))
        self._overlap = gram[free:, :free] @ self._of_lines
        self._of_bends = gram[free:, free:] - self._overlap @ gram[:free, free:]
        self._spectra = [_Spectrum.of(self._of_bends[block, block]) for block in blocks]

    def penalties(self, moments: Floats, total: float) -> Floats:
        """One penalty per term. The bends take turns to choose theirs, each on what the others leave."""
        free, gram = self._free, self._of_bends
        total -= float(moments[:free] @ self._of_lines @ moments[:free])
        moments = moments[free:] - self._overlap @ moments[:free]
        penalties, nonlinear_terms = np.zeros((2, len(moments)))
        for _ in range(1 if len(self._blocks) == 1 else 3):
            before = penalties.copy()
            for block, spectrum in zip(self._blocks, self._spectra, strict=True):
                nonlinear_terms[block] = 0
                unmet = moments - gram @ nonlinear_terms
                left = total - float(nonlinear_terms @ (moments + unmet - penalties * nonlinear_terms))
                penalties[block], nonlinear_terms[block] = spectrum.likeliest(
                    unmet[block], left, len(self.roots) - free
                )
            if (penalties == before).all():
                break
        return np.concatenate([np.full(free, _RIDGE), penalties])


class _Spectrum(NamedTuple):
    """A ridge regression in the eigenbasis of its Gram matrix, under each candidate penalty."""

    axes: Floats
    inverses: Floats
    """(candidates, axes)."""
    log_determinants: Floats

    @classmethod
    def of(cls, gram: Floats) -> "_Spectrum":
        sizes, axes = np.linalg.eigh(gram)
        inverses = 1 / (np.maximum(sizes, 0) + _PENALTIES[:, None])
        return cls(axes, inverses, -np.log(inverses * _PENALTIES[:, None]).sum(axis=1))

    def likeliest(self, moments: Floats, total: float, rows: int) -> tuple[float, Floats]:
        """The penalty that maximizes the marginal likelihood, and the coefficients under it."""
        along = moments @ self.axes
        left = np.maximum(total - self.inverses @ (along * along), 1e-12 * abs(total) + 1e-300)
        best = (rows * np.log(left) + self.log_determinants).argmin()
        return _PENALTIES[best], self.axes @ (along * self.inverses[best])


@cache
def _whitening(pieces: int) -> Floats:
    """Maps coefficients with a unit penalty to those of the B-splines, less the constant: (pieces + 3, pieces + 2)."""
    identity = np.eye(pieces + 3)
    slopes, turns = np.diff(identity, axis=0), np.diff(identity, 2, axis=0)
    sizes, axes = np.linalg.eigh(pieces**3 * turns.T @ turns + pieces * slopes.T @ slopes)
    whitening: Floats = 10 * axes[:, 1:] / np.sqrt(sizes[1:])
    return whitening
