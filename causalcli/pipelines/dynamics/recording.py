"""From a table to series that are fit to be modelled, and from matrices in standard units back to the user's."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from causalcli.arrays import Floats, Indices, Mask
from causalcli.errors import InputError, listed
from causalcli.graph.constraints import Constraints
from causalcli.methods.hidden_time.moments import Moments
from causalcli.pictures.dynamics import Effects
from causalcli.pipelines.timeline import series_of
from causalcli.results import Edge, Graph, Node
from causalcli.settings import Settings
from causalcli.stats.fisherz import two_sided_tail
from causalcli.stats.series import Series
from causalcli.stats.var import Var, fit_var
from causalcli.table import Table

_WILD = 15
"""A residual so many times the 90th percentile of its series is no draw of the noise."""
_WALK = 20
"""A random walk's largest root rarely falls further below 1 than this over the number of rows."""
_TYPICAL_WALK = 5
_SLOWEST = 0.98
"""A root above this, and as near to 1 as that of a typical random walk, is refused."""
_WALK_WIDENING = 1.35
"""Dickey and Fuller's critical value over the Gaussian one, at the 1% level."""
_FEWEST_IN_UNIT = 10
_LEVEL_BIAS = 1.5
"""Taking out a unit's level shifts the effects by up to about this over its number of steps (Nickell 1981)."""


@dataclass(frozen=True, eq=False)
class Recording:
    """Series are numbered in the order of their names. In standard units, each has a VAR(1) residual of variance 1."""

    series: Series
    constraints: Constraints
    naive: Var
    """The plain VAR(1)."""

    @classmethod
    def of(cls, table: Table, settings: Settings, most_series: int, rows_per_series: int) -> Self:
        series = series_of(table, settings)
        if series.size > most_series:
            raise InputError(
                f"There are {series.size} series and the limit here is {most_series}. Choose some with --columns, or "
                "use `causalcli granger`."
            )
        _refuse_few_rows(series, 1, rows_per_series)
        series = _without_wild_cells(series)
        recording = cls(series, Constraints.of(settings.knowledge, series.names, series.unused), fit_var(series, 1))
        recording._refuse_noiseless()
        recording._refuse_unstable()
        return recording

    @property
    def units(self) -> Floats:
        return np.sqrt(self.naive.covariance.diagonal())

    @property
    def free(self) -> Mask:
        """The effects that the knowledge allows, indexed [effect, cause]."""
        return ~self.constraints.forbidden.T

    @property
    def memory(self) -> float:
        """The share of a disturbance that is left after a recorded step, in the slowest direction."""
        return float(np.abs(np.linalg.eigvals(self.standard(self.naive.weights[0]))).max())

    @property
    def widening(self) -> float:
        """Of standard errors: where a random walk cannot be ruled out, and for the bias of short units."""
        return (_WALK_WIDENING if self._slow else 1.0) * float(np.hypot(1, self._level_bias))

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

    def naive_links(self, level: float) -> Mask:
        """The effects that a plain VAR(1) finds, indexed [effect, cause]."""
        errors = np.sqrt(self.naive.precision.diagonal()) * self.units * self.widening
        return two_sided_tail(self.standard(self.naive.weights[0]) / errors) < level

    def effects(self, title: str, standard: Floats, drawn: Mask) -> Effects:
        return Effects(title, np.array(self.filed(standard)), standard[self._square], drawn[self._square])

    def graph(
        self,
        command: str,
        edges: Iterable[Edge],
        told: Mapping[str, Any],
        model: Mapping[str, Any],
        warnings: Iterable[str],
        hidden: Iterable[str] = (),
    ) -> Graph:
        nodes = (*map(Node, self.series.as_filed), *(Node(name, "latent") for name in hidden))
        place = {node.id: k for k, node in enumerate(nodes)}
        causes = {
            "The series are so slow that a random walk cannot be ruled out": self._slow,
            "The units are so short that taking out their levels biases the effects": self._level_bias > 0.5,
        }
        widened = (
            f"{why}, so the standard errors were widened." for why in causes if causes[why] and "errors" in model
        )
        return Graph(
            command=command,
            kind="lagged",
            rows=len(self.naive.rows),
            nodes=nodes,
            edges=tuple(sorted(edges, key=lambda edge: (place[edge.source], place[edge.target], edge.lag))),
            settings={**told, **self.series.notes},
            model=model,
            warnings=(*self.series.warnings, *widened, *warnings),
        )

    @property
    def _slow(self) -> bool:
        return self.memory > max(1 - _WALK / len(self.naive.rows), 0.8)

    @property
    def _level_bias(self) -> float:
        """In standard errors."""
        return _LEVEL_BIAS * (self.series.unit_count - 1) / float(np.sqrt(len(self.naive.rows)))

    @property
    def _square(self) -> tuple[Indices, ...]:
        return np.ix_(self.order, self.order)

    def _refuse_noiseless(self) -> None:
        spread = np.nanstd(self.series.values, axis=0)
        values, vectors = np.linalg.eigh(self.naive.covariance / spread / spread[:, None])
        if values[0] < 1e-9 * values[-1]:
            names = np.array(self.series.names)[np.abs(vectors[:, 0]) > 0.01].tolist()
            raise InputError(
                f"{listed(names)} follows exactly from the other series and the row before, so it has no noise of its "
                "own. Leave it out with --exclude."
            )

    def _refuse_unstable(self) -> None:
        if self.memory < min(max(_SLOWEST, 1 - _TYPICAL_WALK / len(self.naive.rows)), 0.9999):
            return
        values, vectors = np.linalg.eig(self.standard(self.naive.weights[0]))
        slowest = np.abs(vectors[:, np.abs(values).argmax()])
        names = np.array(self.series.names)[slowest > slowest.max() / 2].tolist()
        raise InputError(
            f"The system is not stable: {listed(names)} drifts or grows (the largest root is {self.memory:.3f}). "
            "Take out the trend, give changes or growth rates in place of levels, or use `causalcli granger`."
        )


def _refuse_few_rows(series: Series, lags: int, rows_per_series: int) -> None:
    rows, needed = len(series.complete_rows(lags)), 20 + rows_per_series * series.size
    if rows < needed:
        raise InputError(
            f"Too few rows: {rows:,} have no gap in them or in the {lags} before, and {series.size} series need "
            f"{needed}. Add rows, or choose fewer series with --columns."
        )
    if rows < _FEWEST_IN_UNIT * series.unit_count:
        raise InputError(
            f"The units are too short: on average, {rows / series.unit_count:.1f} of their steps have the {lags} "
            f"before them, and {_FEWEST_IN_UNIT} are needed. Use `causalcli granger`."
        )


def _without_wild_cells(series: Series) -> Series:
    """A single mistyped value would outweigh all others in a fourth power."""
    var = fit_var(series, 1)
    sizes = np.abs(var.residuals)
    some = slice(None, None, len(sizes) // 20_000 + 1)
    # In a series that mostly stands still, the rare moves are all that there is.
    moving = (series.values[var.rows[some]] != series.values[var.rows[some] - 1]).mean(axis=0) > 0.1
    rows, columns = np.nonzero((sizes > _WILD * np.quantile(sizes[some], 0.9, axis=0)) & moving)
    if not 0 < len(set(rows)) <= 2 + len(sizes) / 100:
        return series
    values = series.values.copy()
    values[var.rows[rows], columns] = np.nan
    names = listed(series.names[k] for k in np.unique(columns))
    return series.holding(values, f"Left out {len(rows):,} wild values in {names}, far beyond the noise of the others.")
