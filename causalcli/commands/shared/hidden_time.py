"""What `subsample` and `confounded-var` share: series in standard units, and fitted solutions back in the user's."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, NotRequired, Self, TypedDict

import numpy as np

from causalcli.arrays import Floats, Indices, Mask
from causalcli.commands.shared.estimate import Estimate, sign_of
from causalcli.errors import InputError, Note, counted, listed, require_rows
from causalcli.graph.constraints import Constraints
from causalcli.graph.mixed import pairs_in
from causalcli.limits.hidden import LISTED_SOLUTIONS
from causalcli.methods.hidden_time.gmm import Solution, SolutionSet
from causalcli.methods.hidden_time.moments import Moments
from causalcli.options import Fitting
from causalcli.prepare.series import series_of
from causalcli.results import Edge, Node
from causalcli.stats.distributions import two_sided_tail
from causalcli.stats.robust import beyond, fences
from causalcli.stats.time.series import Series
from causalcli.stats.time.var import Var, fit_var
from causalcli.table import Table

_OUTLIER_CUTOFF = 25
"""In robust standard deviations. The fit lives on heavy tails, so only what is no draw of the noise may go."""
_TYPICAL_WALK, _RARE_WALK = 5, 20
"""How far below 1 a random walk's largest root typically falls, and rarely falls, times the number of rows."""
_SLOWEST = 0.98
"""A root above this, and as near to 1 as that of a typical random walk, is refused."""
_UNIT_ROOT_WIDENING = 1.35
"""Dickey and Fuller's critical value over the Gaussian one, at the 1% level."""
_NICKELL_BIAS = 1.5
"""Taking out a unit's level shifts the effects by up to about this over its number of steps (Nickell 1981)."""
_FEWEST_IN_UNIT = 10
_PRECISE = 0.1
"""A standard error, in standard units. Beyond it, an entry can well be off by the size of a clear effect."""


class FitRow(TypedDict):
    """The test of one candidate model's overidentifying restrictions."""

    factor: NotRequired[int]
    hidden: NotRequired[int]
    lags: NotRequired[int]
    misfit: float
    freedom: int
    p_value: float
    held_out: NotRequired[float]


class TransitionModel(TypedDict):
    """Matrices are in the data's units and the order of the file, indexed [effect][cause]."""

    transition: list[list[float]] | None
    errors: NotRequired[list[list[float]]]
    alternatives: list[list[list[float]]]
    identifiable: bool


class Effects(NamedTuple):
    """Each array is (d, d), indexed [effect, cause]."""

    title: str
    weights: Floats
    """In the data's units."""
    shades: Floats
    """In standard units."""
    drawn: Mask


@dataclass(frozen=True, eq=False)
class DynamicsPicture:
    headline: str
    remark: str
    names: tuple[str, ...]
    before: Effects
    after: Effects
    choice: str
    """What the candidate models differ in."""
    misfits: Mapping[str, float]
    """By each candidate's label, on the scale of χ²."""
    chosen: str | None = None
    measure: str = "Misfit (χ²)"


def _refuse_few_rows(series: Series, lags: int, rows_per_series: int) -> None:
    rows, purpose = len(series.complete_rows(lags)), f"a model of {series.size} series"
    fix = f"Only rows with no gap in them or in the {lags} before count. Add rows, or choose fewer with --columns."
    require_rows(rows, 20 + rows_per_series * series.size, purpose, fix)
    if rows < _FEWEST_IN_UNIT * series.unit_count:
        raise InputError(
            f"The units are too short: on average, {rows / series.unit_count:.1f} of their steps have the {lags} "
            f"before them, and {_FEWEST_IN_UNIT} are needed. Use `causalcli granger`."
        )


def _without_outliers(series: Series, var: Var) -> Series | None:
    """A single mistyped value would outweigh all others in a fourth power. None if there is no such value."""
    some = slice(None, None, len(var.rows) // 20_000 + 1)
    # In a series that mostly stands still, the rare moves are all that there is.
    moving = (series.values[var.rows[some]] != series.values[var.rows[some] - 1]).mean(axis=0) > 0.1
    rows, columns = np.nonzero(beyond(var.residuals, fences(var.residuals[some], _OUTLIER_CUTOFF, 0.01)) & moving)
    if not 0 < len(set(rows)) <= 2 + len(var.rows) / 100:
        return None
    values = series.values.copy()
    values[var.rows[rows], columns] = np.nan
    names = [series.names[k] for k in np.unique(columns)]
    text = f"Left out {counted(len(rows), 'wild value')} in {listed(names)}, far beyond the noise of the others."
    return series.holding(values, Note("outliers", text, names, cells=len(rows)))


def _refuse_noiseless(series: Series, noise: Floats) -> None:
    spread = np.nanstd(series.values, axis=0)
    values, vectors = np.linalg.eigh(noise / spread / spread[:, None])
    if values[0] < 1e-9 * values[-1]:
        names = np.array(series.names)[np.abs(vectors[:, 0]) > 0.01].tolist()
        raise InputError(
            f"{listed(names)} follows exactly from the other series and the row before, so it has no noise of its "
            "own. Leave it out with --exclude."
        )


def _refuse_unstable(series: Series, naive: Var) -> None:
    units = np.sqrt(naive.covariance.diagonal())
    values, vectors = np.linalg.eig(naive.weights[0] * units / units[:, None])
    root, direction = np.abs(values).max(), np.abs(vectors[:, np.abs(values).argmax()])
    if root >= min(max(_SLOWEST, 1 - _TYPICAL_WALK / len(naive.rows)), 0.9999):
        names = np.array(series.names)[direction > direction.max() / 2].tolist()
        raise InputError(
            f"The system is not stable: there is drift or growth in {listed(names)} (the largest root is "
            f"{root:.3f}). Take out the trend, give changes or growth rates in place of levels, or use "
            "`causalcli granger`."
        )


@dataclass(frozen=True, eq=False)
class StandardSeries:
    """Series are numbered in the order of their names. In standard units, each has a VAR(1) residual of variance 1."""

    series: Series
    constraints: Constraints
    naive: Var
    """The plain VAR(1)."""

    @classmethod
    def of(cls, table: Table, options: Fitting, most_series: int, rows_per_series: int) -> Self:
        series = series_of(table, options)
        if series.size > most_series:
            raise InputError(
                f"There are {series.size} series and the limit here is {most_series}. Choose some with --columns, or "
                "use `causalcli granger`."
            )
        _refuse_few_rows(series, 1, rows_per_series)
        naive = fit_var(series, 1)
        if len(naive.rows) < (steps := len(series.rows(1))):
            usable = f"Only {len(naive.rows):,} of the {steps:,} steps have no gap in them or in the one before."
            series = series.holding(series.values, Note("incomplete-steps", f"{usable} The others were left out."))
        if cleaned := _without_outliers(series, naive):
            series, naive = cleaned, fit_var(cleaned, 1)
        _refuse_noiseless(series, naive.covariance)
        _refuse_unstable(series, naive)
        return cls(series, Constraints.of(options.knowledge, series.names, series.unused), naive)

    @cached_property
    def units(self) -> Floats:
        return np.sqrt(self.naive.covariance.diagonal())

    @property
    def measured(self) -> Floats:
        """The plain VAR's matrix, in standard units."""
        return self.standard(self.naive.weights[0])

    @property
    def free(self) -> Mask:
        """The effects that the knowledge allows, indexed [effect, cause]."""
        return ~self.constraints.forbidden.T

    @property
    def spectral_radius(self) -> float:
        """The share of a disturbance that is left after a recorded step, in the slowest direction."""
        return float(np.abs(np.linalg.eigvals(self.measured)).max())

    @cached_property
    def widening(self) -> tuple[float, list[Note]]:
        """What standard errors are multiplied by, near a unit root and for the bias of short units; and why."""
        rows, notes, so = len(self.naive.rows), [], "so the standard errors were widened."
        if slow := self.spectral_radius > max(1 - _RARE_WALK / rows, 0.8):
            notes.append(Note("near-unit-root", f"The series are so slow that a random walk cannot be ruled out, {so}"))
        if (bias := _NICKELL_BIAS * (self.series.unit_count - 1) / np.sqrt(rows)) > 0.5:
            text = f"The units are so short that taking out their levels biases the effects, {so}"
            notes.append(Note("short-units", text))
        return (_UNIT_ROOT_WIDENING if slow else 1.0) * float(np.hypot(1, bias)), notes

    @property
    def dominated(self) -> bool:
        """Whether the tails are so heavy that one row holds much of some noise's variance."""
        squares = self.naive.residuals**2
        return bool((squares.max(axis=0) > (0.2 + 20 / len(squares)) * squares.sum(axis=0)).any())

    @property
    def order(self) -> Indices:
        """The series in the order of the file."""
        return np.array([self.series.names.index(name) for name in self.series.as_filed])

    def standard(self, weights: Floats) -> Floats:
        return weights * self.units / self.units[:, None]

    def moments(self, lags: int, rows_per_series: int) -> Moments:
        """Of a VAR of `lags` lags, or of as few as three if the rows ask for it."""
        series, d = self.series, self.series.size
        while lags > 3 and len(series.complete_rows(lags)) < max(8 * d * lags, len(self.naive.rows) / 2):
            lags -= 1
        _refuse_few_rows(series, lags, rows_per_series)
        var = fit_var(series, lags) if lags > 1 else self.naive
        scales = np.tile(self.units, lags)
        covariance = np.linalg.inv(var.precision * scales * scales[:, None]) / len(var.rows)
        residuals = var.residuals / self.units
        following = 1 + np.flatnonzero(np.diff(var.rows) == 1) if lags > 1 else None
        if following is not None and len(following) < len(var.rows) / 4:
            raise InputError(
                f"Few stretches without a gap are over {lags + 1} steps long. This model needs longer ones."
            )
        return Moments.of(np.hstack(list(self.standard(var.weights))), covariance, residuals, following)

    def steps(self, most: int) -> Floats:
        """(rows, 2, d): rows spread over the series, each with the one before it, centred and in standard units."""
        rows = self.naive.rows
        steps = self.series.lagged(1, rows[np.linspace(0, len(rows) - 1, min(len(rows), most)).astype(np.intp)])
        centred: Floats = (steps - steps.mean(axis=0)) / self.units
        return centred

    def filed(self, standard: Floats) -> list[list[float]]:
        """The effects among the observed series, in the data's units and the order of the file."""
        d = self.series.size
        matrix: list[list[float]] = (standard[:d, :d] * self.units[:, None] / self.units)[self._square].tolist()
        return matrix

    def named(self, links: Mask) -> list[list[str]]:
        """The true entries of a (d, d) mask, by name and in the order of the file."""
        return [[self.series.as_filed[a], self.series.as_filed[b]] for a, b in pairs_in(links[self._square])]

    def naive_links(self, level: float) -> Mask:
        """The effects that a plain VAR(1) finds, indexed [effect, cause]."""
        errors = np.sqrt(self.naive.precision.diagonal()) * self.units * self.widening[0]
        return two_sided_tail(self.measured / errors) < level

    def effects(self, title: str, standard: Floats, drawn: Mask) -> Effects:
        return Effects(title, np.array(self.filed(standard)), standard[self._square], drawn[self._square])

    @property
    def _square(self) -> tuple[Indices, ...]:
        return np.ix_(self.order, self.order)


@dataclass(frozen=True, eq=False)
class Consensus:
    """The effects that every solution which fits agrees on."""

    observed: StandardSeries
    fit: SolutionSet
    level: float
    alternatives: Sequence[Solution] = ()
    """Solutions of other models, which must agree too."""
    hidden: Sequence[str] = ()
    trusted: bool = True
    """If not, only the edges that the knowledge requires are drawn."""

    @cached_property
    def solutions(self) -> list[Solution]:
        """A model of another kind has only the effects among the observed series, one step later, in common."""
        d = self.observed.series.size
        padding = [(0, size - d) for size in self.fit.best.matrix.shape]
        others = [
            replace(other, matrix=np.pad(other.matrix[:d, :d], padding), errors=np.pad(other.errors[:d, :d], padding))
            for other in self.alternatives
        ]
        return [*self.fit.solutions, *others]

    @cached_property
    def p_values(self) -> Floats:
        """For each entry, the largest of its Wald tests over the solutions."""
        scores = np.min([np.abs(s.matrix) / np.maximum(s.errors, 1e-12) for s in self.solutions], axis=0)
        return two_sided_tail(scores * self.trusted / self.observed.widening[0])

    @cached_property
    def drawn(self) -> Mask:
        drawn, d = self.p_values < self.level, self.observed.series.size
        drawn[:d, :d] |= self.observed.constraints.required.T
        return drawn

    def edges(self) -> Iterator[Edge]:
        """An edge has a weight only if all solutions give it one sign."""
        best, names = self.fit.best, [*self.observed.series.names, *self.hidden]
        units, scales = (np.r_[x, np.ones(len(self.hidden))] for x in (self.observed.units, best.scales))
        rising = np.array([solution.matrix > 0 for solution in self.solutions])
        agreed = (rising == rising[0]).all(axis=0) & self.trusted
        for effect, column in pairs_in(self.drawn):
            lag, cause = divmod(column, len(names))
            entry, p_value = float(best.matrix[effect, column]), float(self.p_values[effect, column])
            unit = float(units[effect] / units[cause])
            strength = float(np.sin(np.arctan2(entry * scales[cause], scales[effect])))
            evidence = "time" if p_value < self.level else "knowledge"
            edge = Edge(names[cause], names[effect], "-->", lag + 1, evidence, strength=abs(strength), p_value=p_value)
            if agreed[effect, column]:
                error = {"standard_error": float(best.errors[effect, column]) * unit * self.observed.widening[0]}
                edge = replace(edge, weight=entry * unit, strength=strength, sign=sign_of(entry), extra=error)
            yield edge

    def matrices(self, identifiable: bool) -> TransitionModel:
        filed, (best, *others) = self.observed.filed, self.fit.solutions[:LISTED_SOLUTIONS]
        return {
            "transition": filed(best.matrix),
            "errors": filed(best.errors * self.observed.widening[0]),
            "alternatives": [filed(other.matrix) for other in others],
            "identifiable": identifiable,
        }

    def warnings(self, suspects: str) -> Iterator[Note]:
        """`suspects` says what to try if the model does not fit."""
        if not self.fit.fits:
            suspects += " The knowledge may be at fault." * (not self.observed.free.all())
            yield Note("misfit", f"The model does not fit the data, so it sets no arrow by itself. {suspects}")
        if self.observed.dominated:
            text = "A few rows hold most of the noise, so its moments set no arrow. Try logarithms of the series."
            yield Note("heavy-tails", text)
        if self.trusted and not (self.fit.sharp and self.fit.widest_error < _PRECISE):
            text = "The data leaves some effects wide open, so a missing arrow need not be absent."
            yield Note("imprecise", f"{text} More rows would help.")

    def estimate(
        self, settings: Mapping[str, Any], model: TransitionModel, warnings: Iterable[Note], rows: int
    ) -> Estimate:
        warnings = (*self.observed.widening[1], *warnings)
        nodes, edges = [Node(name, "latent") for name in self.hidden], list(self.edges())
        return Estimate(
            kind="lagged", nodes=nodes, edges=edges, settings=settings, model=model, warnings=warnings, rows=rows
        )

    def panels(self, before: str, after: str) -> tuple[Effects, Effects]:
        """The plain VAR and the best solution, under these titles."""
        observed = self.observed
        naive = observed.effects(before, observed.measured, observed.naive_links(self.level))
        return naive, observed.effects(after, self.fit.best.matrix, self.drawn)


def fit_row(fit: SolutionSet) -> FitRow:
    best = min(fit.solutions, key=lambda solution: solution.cost)
    return {"misfit": best.cost, "freedom": max(best.df, 0), "p_value": best.p_value}
