"""The score of a family whose mechanism may change, for the order search."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from causalcli.arrays import Floats
from causalcli.methods.changing.rows import Rows
from causalcli.search.order import SPARE_WORK
from causalcli.stats.changing import LEVEL, ChangingFit
from causalcli.stats.interfaces import Family
from causalcli.stats.shape_score import negentropy

SPARE_FAMILIES = 3
"""For each variable."""
HOPEFUL = 0.7
"""A parent is proposed if a rough test grants it this share of its price."""
CHANCE_CREDIT = 18.0
FEWEST_VALUES = 30
"""With fewer different values in a column, the shape of its noise is that of its rounding."""


class ChangingScore:
    def __init__(self, rows: Rows) -> None:
        self.rows, self.size = rows, rows.size
        self.penalty = rows.prices.of_term(1)
        # Far below the true effort: a few dear families would otherwise use up a search's whole budget.
        # Among few variables that budget is ample, and the spare restarts would fit every family that there is.
        self.effort = max(600 + rows.count / 4, SPARE_WORK / (SPARE_FAMILIES * rows.size))
        self._features = np.nan_to_num(rows.features)
        layout = rows.layout
        self._prices = {
            own: np.array([rows.prices.of_term(own * w) for w in layout.widths]) for own in {*layout.widths}
        }

    def family(self, node: int, parents: Sequence[int]) -> Family:
        fit = self.rows.fit(node, parents)
        worth = self.worth(fit)
        removals = [parents[k] for k in np.argsort(worth) if worth[k] < self.penalty]
        return Family(fit.cost, self.hopefuls(node, parents), removals, self.credit(node, parents))

    def worth(self, fit: ChangingFit) -> list[float]:
        """What each cause explains, less its price. One whose slope changes has shown its worth by that."""
        return [
            np.inf if cause in fit.changes else need.statistic - self.rows.prices.of_term(need.freedom)
            for cause, need in enumerate(fit.needs)
        ]

    def credit(self, node: int, parents: Sequence[int]) -> float:
        """For noise that is not Gaussian, as in `ShapeScore`, or that grows with a parent: what exceeds chance."""
        return max(self._shape(node, parents) - CHANCE_CREDIT, 0.0) if self._by_shape else 0.0

    def _shape(self, node: int, parents: Sequence[int]) -> float:
        fit, layout = self.rows.fit(node, parents), self.rows.layout
        residuals = fit.residuals[0, fit.used]
        plain = 2 * len(residuals) * negentropy(residuals)
        if not parents or len(residuals) < FEWEST_VALUES:
            return plain
        terms = [term for parent in parents for term in (parent, *layout.bends[parent][:1])]
        known = self._features[[k for term in terms for k in layout.features[term]]].compress(fit.used, axis=1)
        known -= known.mean(axis=1, keepdims=True)
        slopes = np.linalg.solve(known @ known.T + np.eye(len(known)), known @ np.log(np.abs(residuals) + 0.3))
        # The offset in the logarithm damps the slopes by about a third.
        evened = residuals * np.exp(-1.5 * slopes @ known)
        spread = len(evened) * (
            2 * negentropy(evened) - float(np.log(evened.var() / (residuals.var() + 1e-12) + 1e-12))
        )
        return max(plain, spread - self.rows.prices.of_term(len(known)))

    def hopefuls(self, node: int, parents: Sequence[int]) -> list[int]:
        """The variables that go with the residuals in a line, in a curve, or by a slope that changes; best first."""
        rows, layout, stretches = self.rows, self.rows.layout, self.rows.stretches
        fit = rows.fit(node, parents)
        features = self._within if LEVEL in fit.changes else self._features
        weights = stretches.per_row(1 / fit.noise)
        residuals = fit.residuals * weights
        known = features[[k for parent in parents for k in layout.features[parent]]] * weights**2
        shared = known @ features.T
        own = shared[:, [k for parent in parents for k in layout.features[parent]]]
        total = np.einsum("ij,ij,j->i", features, features, weights**2)
        room = total - (shared * np.linalg.solve(own + 1e-6 * np.eye(len(own)), shared)).sum(axis=0)
        gains = ((features @ residuals.T) ** 2).sum(axis=1) / (np.maximum(room, 1e-4 * total) + 1e-9)
        promise = np.add.reduceat(gains, layout.starts) - HOPEFUL * self._prices[len(residuals)]
        best = np.full(self.size, -np.inf)
        np.maximum.at(best, np.array(layout.owners), promise)
        if rows.may_change[node]:
            best = np.maximum(best, self._promise_of_change(residuals[0], fit))
        best[[node, *parents]] = 0
        return [k for k in np.argsort(-best).tolist() if best[k] > 0]

    def _promise_of_change(self, residuals: Floats, fit: ChangingFit) -> Floats:
        """A slope that changes sign may average out to nothing."""
        stretches = self.rows.stretches
        z = stretches.sums(self._firsts * residuals) * fit.noise / self._lengths
        if stretches.ordered:
            statistics, freedom = np.cumsum((z @ self._axes) ** 2, axis=1), stretches.sizes.astype(float)
        else:
            statistics, freedom = (z**2).sum(axis=1, keepdims=True), np.array([float(len(stretches))])
        found: Floats = (statistics - self.rows.prices.of_change(statistics, freedom)).max(axis=1) - self.penalty
        return found

    @cached_property
    def _within(self) -> Floats:
        return np.nan_to_num(self.rows.stretches.coarse(self.rows.count // 25).centred(self.rows.features))

    @cached_property
    def _firsts(self) -> Floats:
        return self._features[self.rows.layout.starts[: self.size]]

    @cached_property
    def _lengths(self) -> Floats:
        return np.sqrt(self.rows.stretches.sums(self._firsts**2)) + 1e-9

    @cached_property
    def _axes(self) -> Floats:
        basis = self.rows.stretches.basis
        axes: Floats = np.linalg.qr(np.vstack([basis, 1e-6 * np.eye(basis.shape[1])]))[0][: len(basis)]
        return axes

    @cached_property
    def _by_shape(self) -> bool:
        rounded = (len(np.unique(values[:2000].round(9))) < FEWEST_VALUES for values in self._firsts)
        return bool(self.rows.continuous.all()) and not any(rounded)
