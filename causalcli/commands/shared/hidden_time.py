"""What `subsample` and `confounded-var` share: series in standard units, and fitted solutions back in the user's."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NotRequired, Self, TypedDict

import numpy as np

from causalcli.arrays import Floats, Indices, Mask
from causalcli.commands.shared.estimate import Estimate, sign_of
from causalcli.errors import InputError, Note, counted, listed, require_rows
from causalcli.graph.constraints import Constraints
from causalcli.graph.mixed import pairs_in
from causalcli.limits import LISTED_SOLUTIONS, MIXTURE_ROWS
from causalcli.methods.hidden_time.gmm import MISFIT_LEVEL, Solution, SolutionSet
from causalcli.methods.hidden_time.moments import Moments, whiteness_p_value
from causalcli.options import Fitting
from causalcli.prepare.series import series_of
from causalcli.results import Edge, Node
from causalcli.stats.distributions import two_sided_tail
from causalcli.stats.robust import outliers
from causalcli.stats.time.series import Series
from causalcli.stats.time.var import Var, fit_var
from causalcli.table import Table

_WILD = 6
"""Times the 99th percentile of the residuals. The fit lives on heavy tails, so only what stands apart goes."""
_TYPICAL_WALK, _RARE_WALK = 5, 20
"""How far below 1 a random walk's largest root typically falls, and rarely falls, times the number of rows."""
_SLOWEST = 0.98
"""A root above this, and as near to 1 as that of a typical random walk, is refused."""
_UNIT_ROOT_WIDENING = 1.35
"""Dickey and Fuller's critical value over the Gaussian one, at the 1% level."""
_NICKELL_BIAS = 1.5
"""Taking out a unit's level shifts the effects by up to about this over its number of steps (Nickell 1981)."""
_FEWEST_IN_UNIT = 10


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


@dataclass(frozen=True, eq=False)
class DynamicsPicture:
    headline: str
    remark: str
    observed: "StandardSeries"
    title: str
    effects: Floats
    """In standard units, indexed [effect, cause]."""
    drawn: Mask
    level: float
    fits: Sequence[FitRow]
    chosen: FitRow | None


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
    sizes, most = np.abs(var.residuals), 3 + len(var.rows) // 100
    # In a series that mostly stands still, the rare moves are all that there is.
    moving = (series.values[var.rows] != series.values[var.rows - 1]).mean(axis=0) > 0.1
    apart = moving & (sizes > _WILD * np.partition(sizes, -most, axis=0)[-most])
    if not (apart.any() and (wild := apart & outliers(var.residuals, most=1)).any()):
        return None
    rows, columns = np.nonzero(wild)
    values = series.values.copy()
    values[var.rows[rows], columns] = np.nan
    names = [series.names[k] for k in np.unique(columns)]
    text = f"Left out {counted(len(rows), 'wild value')} in {listed(names)}, far beyond the noise of the others."
    return series.holding(values, Note("outliers", text, names, cells=len(rows)))


def _refuse_degenerate(series: Series, naive: Var) -> None:
    spread, names = np.nanstd(series.values, axis=0), np.array(series.names)
    values, vectors = np.linalg.eigh(naive.covariance / spread / spread[:, None])
    if values[0] < 1e-9 * values[-1]:
        raise InputError(
            f"{listed(names[np.abs(vectors[:, 0]) > 0.01].tolist())} follows exactly from the other series and the row "
            "before, so it has no noise of its own. Leave it out with --exclude."
        )
    roots, vectors = map(np.abs, np.linalg.eig(naive.weights[0] * spread / spread[:, None]))
    if roots.max() >= min(max(_SLOWEST, 1 - _TYPICAL_WALK / len(naive.rows)), 0.9999):
        moved = names[vectors[:, roots.argmax()] > vectors[:, roots.argmax()].max() / 2].tolist()
        raise InputError(
            f"The system is not stable: there is drift or growth in {listed(moved)} (the largest root is "
            f"{roots.max():.3f}). Give changes or growth rates in place of levels, or use `causalcli granger`."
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
            fix = "Choose some with --columns, or use `causalcli granger`."
            raise InputError(f"There are {series.size} series and the limit here is {most_series}. {fix}")
        _refuse_few_rows(series, 1, rows_per_series)
        naive = fit_var(series, 1)
        if len(naive.rows) < (steps := len(series.rows(1))):
            usable = f"Only {len(naive.rows):,} of the {steps:,} steps have no gap in them or in the one before."
            series = series.holding(series.values, Note("incomplete-steps", f"{usable} The others were left out."))
        if cleaned := _without_outliers(series, naive):
            series, naive = cleaned, fit_var(cleaned, 1)
        _refuse_degenerate(series, naive)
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

    def failed_checks(self, fit: SolutionSet, lags: int, suspects: str) -> Iterator[Note]:
        """Each is a reason to draw no arrow. `lags` were fitted, and `suspects` says what else to try."""
        residuals, end = fit_var(self.series, lags).residuals, " `causalcli granger` assumes less."
        # Taking out the levels of short units makes residuals depend on one another.
        squares, short = residuals**2, any(note.code == "short-units" for note in self.widening[1])
        if not fit.fits:
            suspects += " The knowledge may be at fault." * (not self.free.all())
            yield Note("misfit", f"The model does not fit the data, so it sets no arrow. {suspects}{end}")
        elif not short and whiteness_p_value(residuals[-MIXTURE_ROWS:], lags) < MISFIT_LEVEL:
            text = "The noise depends on its past, by a season, a long lag or a changing variance, so no arrow is set."
            yield Note("dependent-noise", f"{text} {suspects}{end}")
        if (squares.max(axis=0) > (0.2 + 20 / len(squares)) * squares.sum(axis=0)).any():
            text = "A few rows hold most of the noise, so its moments set no arrow. Try logarithms of the series."
            yield Note("heavy-tails", text)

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
            raise InputError(f"This model needs stretches of over {lags + 1} steps without a gap, and there are few.")
        return Moments.of(np.hstack(list(self.standard(var.weights))), covariance, residuals, following)

    def steps(self) -> Floats:
        """(rows, 2, d): rows spread over the series, each with the one before it, centred and in standard units."""
        rows = self.naive.rows
        steps = self.series.lagged(1, rows[np.linspace(0, len(rows) - 1, min(len(rows), MIXTURE_ROWS), dtype=int)])
        centred: Floats = (steps - steps.mean(axis=0)) / self.units
        return centred

    def filed(self, standard: Floats) -> list[list[float]]:
        """The effects among the observed series, in the data's units and the order of the file."""
        units = self.units[self.order]
        matrix: list[list[float]] = (standard[np.ix_(self.order, self.order)] * units[:, None] / units).tolist()
        return matrix

    def named(self, links: Mask) -> list[list[str]]:
        """The true entries of a (d, d) mask, by name and in the order of the file."""
        return [[self.series.as_filed[k] for k in pair] for pair in pairs_in(links[np.ix_(self.order, self.order)])]

    def naive_links(self, level: float) -> Mask:
        """The effects that a plain VAR(1) finds, indexed [effect, cause]."""
        errors = np.sqrt(self.naive.precision.diagonal()) * self.units * self.widening[0]
        return significant(two_sided_tail(self.measured / errors), level)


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
    def stacked(self) -> Floats:
        """(2, solutions, *shape): their matrices and errors. Other models share only observed effects at lag 1."""
        d, own = self.observed.series.size, [[s.matrix, s.errors] for s in self.fit.solutions]
        padding = [(0, 0), *((0, size - d) for size in self.fit.best.matrix.shape)]
        others = [np.pad([s.matrix[:d, :d], s.errors[:d, :d]], padding) for s in self.alternatives]
        return np.array([*own, *others]).swapaxes(0, 1)

    @cached_property
    def p_values(self) -> Floats:
        """For each entry, the largest of its Wald tests over the solutions."""
        scores = (np.abs(self.stacked[0]) / np.maximum(self.stacked[1], 1e-12)).min(axis=0)
        return two_sided_tail(scores * self.trusted / self.observed.widening[0])

    @cached_property
    def drawn(self) -> Mask:
        drawn, d = significant(self.p_values, self.level), self.observed.series.size
        drawn[:d, :d] |= self.observed.constraints.required.T
        return drawn

    def edges(self) -> Iterator[Edge]:
        """An edge has a weight only if all solutions give it one sign."""
        best, names = self.fit.best, [*self.observed.series.names, *self.hidden]
        units, scales = (np.r_[x, np.ones(len(self.hidden))] for x in (self.observed.units, best.scales))
        agreed = (np.ptp(np.sign(self.stacked[0]), axis=0) == 0) & self.trusted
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

    def warnings(self) -> Iterator[Note]:
        if self.trusted and not self.fit.sharp:
            text = "The data leaves some effects wide open, so a missing arrow need not be absent."
            yield Note("imprecise", f"{text} More rows would help.")

    def estimate(self, settings: Mapping[str, Any], model: TransitionModel, warnings: Iterable[Note]) -> Estimate:
        warnings = (*self.observed.widening[1], *warnings)
        nodes, edges = [Node(name, "latent") for name in self.hidden], list(self.edges())
        return Estimate(kind="lagged", nodes=nodes, edges=edges, settings=settings, model=model, warnings=warnings)

    def picture(self, headline: str, remark: str, fits: Sequence[FitRow], chosen: int) -> DynamicsPicture:
        effects = "Corrected", self.fit.best.matrix, self.drawn, self.level
        return DynamicsPicture(headline, remark, self.observed, *effects, fits, fits[chosen])


def significant(p_values: Floats, level: float) -> Mask:
    """Holm's step-down test: the chance of any false finding is at most `level`."""
    ranked = np.sort(p_values, axis=None)
    passed = np.logical_and.accumulate(ranked < level / np.arange(ranked.size, 0, -1))
    found: Mask = p_values <= ranked[passed].max(initial=-1)
    return found


def fit_row(fit: SolutionSet) -> FitRow:
    best = min(fit.solutions, key=lambda solution: solution.cost)
    return {"misfit": best.cost, "freedom": max(best.df, 0), "p_value": best.p_value}
