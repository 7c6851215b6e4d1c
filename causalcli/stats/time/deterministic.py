"""Deterministic terms (trends, seasonality and level shifts), and which series have a unit root beside them."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import log, sqrt

import numpy as np

from causalcli.arrays import Floats, Indices, Mask
from causalcli.limits import CYCLE_SEARCHES, LEVEL_SHIFTS, SEASONAL_FREQUENCIES, TREND_DEGREE
from causalcli.stats.algebra import whitener
from causalcli.stats.diagnostics import standardized
from causalcli.stats.time.periodogram import cycles, waves
from causalcli.stats.time.series import Series

_ROWS_PER_TERM_OF_A_UNIT = 28
_LEAST_ROOT = 0.7


@dataclass(frozen=True, eq=False)
class DeterministicTerms:
    """A polynomial in time, some sinusoids, and shifts of level.

    A lag of any is again of its kind. So taking the same ones out of every series is as good as putting them
    into every equation, and leaves the effects among the series as they were.
    """

    ticks: Indices
    unit_root: Mask
    """Shape (p,): the series for which a unit root cannot be ruled out."""
    degree: int = 0
    frequencies: tuple[float, ...] = ()
    periods: tuple[float, ...] = ()
    """The length of each cycle in steps, harmonics aside."""
    shifts: tuple[int, ...] = ()
    """The first tick at each new level."""
    units: Indices | None = None
    """Each row's unit, where every unit also has a line and cycles of its own."""

    @property
    def fitted(self) -> int:
        """The degrees of freedom that it costs each series."""
        each = 0 if self.units is None else int(self.units[-1]) * (1 + 2 * len(self.frequencies))
        return len(self._products) - 1 + each

    @cached_property
    def basis(self) -> Floats:
        """Orthonormal columns, shape (steps, k). The last `degree` of them rise in degree, if there are no cycles."""
        basis: Floats = self._columns @ whitener(self._products).T
        return basis

    @cached_property
    def _columns(self) -> Floats:
        polynomials = np.polynomial.legendre.legvander(2 * self.ticks / max(self.ticks.max(), 1) - 1, self.degree)
        steps = self.ticks[:, None] >= np.array(self.shifts)
        return np.hstack([polynomials[:, :1], steps, polynomials[:, 1:], waves(self.ticks, self.frequencies)])

    @cached_property
    def _products(self) -> Floats:
        """With a ridge, so that a column which repeats earlier ones does no harm."""
        return self._columns.T @ self._columns + 1e-11 * len(self.ticks) * np.eye(self._columns.shape[1])

    def removed(self, values: Floats) -> Floats:
        """The residuals of each column of (steps, k). One that the terms explain entirely becomes 0."""
        if self.units is not None:
            cuts = np.flatnonzero(np.diff(self.units)) + 1
            each = (
                DeterministicTerms(at - at[0], self.unit_root, 1, self.frequencies) for at in np.split(self.ticks, cuts)
            )
            parts = np.split(replace(self, units=None).removed(values), cuts)
            return np.vstack(list(map(DeterministicTerms.removed, each, parts)))
        if not (self.degree or self.frequencies or self.shifts):
            return values
        missing, columns = np.isnan(values), self._columns
        centred, _, sd, _ = standardized(values)
        weights = np.linalg.solve(self._products, cross := columns.T @ centred)
        for k in np.flatnonzero(missing.any(axis=0)).tolist():
            lacking = columns[missing[:, k]]
            weights[:, k] = np.linalg.solve(self._products - lacking.T @ lacking, cross[:, k])
        centred -= columns @ weights
        centred[missing] = np.nan
        centred *= sd * (np.fmax.reduce(np.abs(centred)) > 1e-7)
        return centred

    def explains(self, values: Floats) -> Mask:
        """Shape (k,): the columns of (steps, k) that these terms explain entirely."""
        explained: Mask = np.nanstd(self.removed(values), axis=0) == 0
        return explained


def deterministic_terms(series: Series) -> DeterministicTerms:
    values = np.where(np.isnan(series.values), np.nan, standardized(series.values).values)
    deterministic = _with_cycles(DeterministicTerms(series.ticks, np.zeros(series.size, dtype=bool)), values)
    widest = DeterministicTerms(
        series.ticks, deterministic.unit_root, int(np.clip((series.ticks.max() + 1) // 30, 1, TREND_DEGREE))
    )
    plain = deterministic.removed(values)
    widest = _with_shifts(widest, series, plain)
    deterministic, degree = replace(deterministic, shifts=widest.shifts), _trend_degree(widest, series, plain)
    if series.unit_count > 1:
        deterministic = _with_units(replace(deterministic, degree=degree), series, values)
        degree = deterministic.degree
    # A series with a unit root may have a drift, so the test allows for a line.
    trended = replace(deterministic, degree=max(degree, 1))
    unit_root = _has_unit_root(series, *_dickey_fuller(series, trended.removed(values))[:2], trended)
    return replace(trended if degree or unit_root.any() else deterministic, unit_root=unit_root)


def _with_cycles(deterministic: DeterministicTerms, values: Floats) -> DeterministicTerms:
    room, span = min(SEASONAL_FREQUENCIES, len(values) // 8), deterministic.ticks.max() + 1
    for _ in range(CYCLE_SEARCHES):
        frequencies, periods = list(deterministic.frequencies), list(deterministic.periods)
        for cycle in cycles(np.nan_to_num(deterministic.removed(values)), deterministic.ticks):
            if len(frequencies) < room and all(abs(cycle[0] - known) * span > 1.5 for known in frequencies):
                periods.append(1 / cycle[0])
            frequencies += [new for new in cycle if all(abs(new - known) * span > 0.01 for known in frequencies)]
        if len(frequencies[:room]) == len(deterministic.frequencies):
            break
        deterministic = replace(deterministic, frequencies=tuple(frequencies[:room]), periods=tuple(periods))
    return deterministic


def _with_units(shared: DeterministicTerms, series: Series, values: Floats) -> DeterministicTerms:
    """Let each unit of a panel have its own line and cycles, if they differ and the units are long enough."""
    left, steps = shared.removed(values), np.bincount(series.units)
    own = replace(shared, degree=max(shared.degree, 1), units=series.units)
    for unit in np.argsort(-steps, kind="stable")[:3]:
        ticks = series.ticks[series.units == unit]
        alone = DeterministicTerms(ticks - ticks[0], own.unit_root, 1, own.frequencies, own.periods)
        alone = _with_cycles(alone, left[series.units == unit])
        own = replace(own, frequencies=alone.frequencies, periods=alone.periods)
    if own.fitted > len(values) / _ROWS_PER_TERM_OF_A_UNIT:
        return shared
    rest, df = own.removed(values), own.fitted - shared.fitted
    evidence = (np.nansum(left**2, axis=0) - np.nansum(rest**2, axis=0)) / _dickey_fuller(series, rest)[2]
    # In short units, the lines take so much of the slow motion that the long-run variance comes out too low.
    allowance = 2 + 100 * df / len(values)
    return own if evidence.max() > allowance * df + 20 + 2 * log(series.size) else shared


def _with_shifts(smooth: DeterministicTerms, series: Series, values: Floats) -> DeterministicTerms:
    """Add, one by one, the sudden and lasting changes of level that no smooth trend can follow."""
    order = np.argsort(series.ticks, kind="stable")[::-1]
    ticks, later = series.ticks[order], np.arange(1, len(order) + 1)
    possible = (np.diff(ticks, append=0) < 0) & (later >= 10) & (later <= len(order) - 10)

    def shows(evidence: Floats) -> bool:
        return bool(np.max(np.cumsum(evidence - 6 - 2 * log(series.size))) >= 12 + 2 * log(len(order)))

    while len(smooth.shifts) < LEVEL_SHIFTS and possible.any():
        left = standardized(smooth.removed(values)).values
        norms = later - (np.cumsum(smooth.basis[order], axis=0) ** 2).sum(axis=1)
        scores = np.cumsum(left[order], axis=0) * np.sqrt(possible / np.maximum(norms, 1))[:, None]
        gains = scores**2
        best = int(np.einsum("ij,ij->i", gains, gains).argmax())
        moved = np.argsort(-gains[best], kind="stable")[:3]
        trial = replace(smooth, shifts=(*smooth.shifts, int(ticks[best])))
        if not shows(gains[best, moved] / _dickey_fuller(series, trial.removed(left[:, moved]))[2]):
            break
        smooth = trial
    return smooth


def _trend_degree(widest: DeterministicTerms, series: Series, values: Floats) -> int:
    """The highest degree that shows in a series which keeps close to its trend. A random walk fits any degree."""
    most, (root, rows, long_run) = widest.degree, _dickey_fuller(series, widest.removed(values))
    evidence = (widest.basis[:, -most:].T @ np.nan_to_num(values)) ** 2 / long_run
    shown = (evidence > 14 + 2 * log(series.size * most)) & ~_has_unit_root(series, root, rows, widest)
    degree = int(np.flatnonzero(shown.any(axis=1)).max(initial=-1)) + 1
    return degree if degree < 2 else min(degree + 2, most)


def _dickey_fuller(series: Series, values: Floats) -> tuple[Floats, Floats, Floats]:
    """From each series' augmented Dickey-Fuller regression: its root, its rows and its long-run variance."""
    lags = 3 if len(series.rows(3)) > max(60, len(values) / 2) else 1
    products, rows = np.empty((values.shape[1], lags + 1, lags + 1)), np.empty(values.shape[1])
    usable = series.history[lags:] >= lags
    for k, column in enumerate(np.ascontiguousarray(values.T)):
        window = np.array([column[lags - lag : len(column) - lag] for lag in range(lags + 1)])
        kept = usable & ~np.isnan(window.sum(axis=0))
        window = window if kept.all() else window[:, kept]
        products[k], rows[k] = window @ window.T, window.shape[1]
    precision = np.linalg.inv(products + 1e-13 * (1 + products[:, :1, :1]) * np.eye(lags + 1))
    weights = -precision[:, 0, 1:] / precision[:, 0, :1]
    pull, carry = 1 - weights.sum(axis=1), 1 + weights @ np.arange(lags)
    noise = 1 / precision[:, 0, 0] / np.maximum(rows - lags, 1)
    return 1 - pull / np.maximum(carry, 0.05), rows, noise / np.maximum(pull**2, 1e-12) + 1e-12


def _has_unit_root(series: Series, root: Floats, rows: Floats, removed: DeterministicTerms) -> Mask:
    """The Dickey-Fuller coefficient test: whether n (1 - root) is below about its 99% point, given such terms."""
    # A shift was put where it fits best, so it takes more from a walk than a fixed term does.
    fitted = removed.degree + 3 * len(removed.shifts) + series.unit_count * (1 if removed.units is None else 2)
    return (root > _LEAST_ROOT) & (rows * (1 - root) < 5 * fitted + 15 * sqrt(fitted))
