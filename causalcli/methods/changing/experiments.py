"""Experiments with known targets: what each one moved, and the DAG that agrees with that and with the rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from causalcli.arrays import Floats, Indices, Mask
from causalcli.graph.mixed import pairs_in
from causalcli.graph.walks import reachable
from causalcli.stats.distributions import two_sided_tail
from causalcli.stats.groups import Groups

REPLICATES = 10
"""With so many rows, a condition has a spread of its own, and controls have a mean."""
FALSE_MOVES = 0.02
"""The false discovery rate among the moves."""
DECISIVE = 3.0
"""The log odds at which experiments decide whether one variable lies above another."""
LEAST_DRIFT, DRIFT_PER_CELL = 0.03, 0.03
LOWER_QUARTILE = 0.3186
"""Of the absolute value of a standard normal variable."""
LOG_GAIN = 0.1
"""In nats a row."""


@dataclass(frozen=True, eq=False)
class Experiments:
    """The `values` (p, n) are sorted by condition, and `targets` (conditions, p) says what each one acted on."""

    values: Floats
    conditions: Groups
    targets: Mask
    controls: Mask

    @cached_property
    def counts(self) -> Floats:
        """Of the cells that are present: (p, conditions)."""
        return self.conditions.sums(1.0 - np.isnan(self.values))

    @cached_property
    def usual(self) -> Mask:
        """The cells (p, n) of variables left alone: the controls' or, if they are few, all untargeted ones."""
        seen = ~np.isnan(self.values)
        controls = seen & np.repeat(self.controls, self.conditions.counts)
        others = seen & ~np.repeat(self.targets.T, self.conditions.counts, axis=1)
        found: Mask = np.where(controls.sum(axis=1, keepdims=True) >= REPLICATES, controls, others)
        return found | seen & ~found.any(axis=1, keepdims=True)

    @cached_property
    def scaled(self) -> Floats:
        """In standard deviations from the usual level. Both are winsorized, since some usual cells were moved."""
        usual = np.where(self.usual, self.values, np.nan)
        middle = np.nanmedian(usual, axis=1, keepdims=True)
        reach = 3 * np.nanquantile(np.abs(usual - middle), 0.8, axis=1, keepdims=True)
        usual = np.where(reach > 0, usual.clip(middle - reach, middle + reach), usual)
        scales = np.maximum(np.nanstd(usual, axis=1), 1e-3 * np.nanstd(self.values, axis=1))
        found: Floats = (self.values - np.nanmean(usual, axis=1, keepdims=True)) / scales[:, None]
        return found

    @cached_property
    def shifts(self) -> Floats:
        """Of each variable's mean in each condition: (p, conditions)."""
        return self.conditions.means(self.scaled)

    @cached_property
    def errors(self) -> Floats:
        """The variance of each shift: by chance, and by the drift from run to run that the quiet shifts show."""
        chance: Floats = 1 / np.maximum(self.counts, 1e-9) + 1 / self.usual.sum(axis=1, keepdims=True)
        quiet = ~self.targets.T & ~self.controls & (self.counts > 0)
        drift = 0.0
        if quiet.any():
            drift = (np.quantile(np.abs(self.shifts[quiet]), 0.25) / LOWER_QUARTILE) ** 2 - np.median(chance[quiet])
        # A few shifts may all be effects, so they can show only a little drift.
        return chance + max(min(drift, DRIFT_PER_CELL**2 * int(quiet.sum())), LEAST_DRIFT**2)

    def within(self, features: Floats) -> Floats:
        """Features (f, n) less each condition's mean. A lone row keeps its own, cut off where it has clearly moved."""
        counts = np.repeat(self.conditions.counts, self.conditions.counts)
        middle = np.nanmedian(features, axis=1, keepdims=True) if counts.min() == 1 else np.zeros((len(features), 1))
        reach = 3 * np.nanmean(np.abs(features - middle), axis=1, keepdims=True)
        return np.where(counts > 1, self.conditions.centred(features), (features - middle).clip(-reach, reach))

    @cached_property
    def _centred(self) -> Floats:
        return np.nan_to_num(self.within(self.scaled))

    @cached_property
    def _covariance(self) -> Floats:
        """Of the controls, if they are enough."""
        rows = np.repeat(self.controls, self.conditions.counts)
        centred = self._centred[:, rows] if rows.sum() >= REPLICATES else self._centred
        found: Floats = centred @ centred.T / centred.shape[1] + 1e-6 * np.eye(len(centred))
        return found

    @cached_property
    def _kurtosis(self) -> Floats:
        squares = self._centred**2 * self.usual
        found: Floats = self.usual.sum(axis=1) * (squares**2).sum(axis=1) / (squares.sum(axis=1) ** 2 + 1e-300)
        return np.maximum(found, 3)

    def change(self, condition: int, given: Indices) -> Floats:
        """Squared standard scores, (2, p), of the mean and the spread of each variable's residual on the `given`."""
        covariance, rows = self._covariance, self.conditions.counts[condition]
        slopes = np.linalg.solve(covariance[np.ix_(given, given)], covariance[given]).T
        shifts = self.shifts[:, condition] - slopes @ self.shifts[given, condition]
        errors, spreads = self.errors[:, condition], np.zeros(len(covariance))
        if rows >= REPLICATES:
            own = self._centred[:, self.conditions.starts[condition] :][:, :rows]
            usual = covariance.diagonal() - (slopes * covariance[given].T).sum(axis=1)
            variances = ((own - slopes @ own[given]) ** 2).sum(axis=1) / np.maximum(self.counts[:, condition] - 1, 1)
            spreads = np.log((variances + 1e-3) / (usual + 1e-3)) ** 2 / ((self._kurtosis - 1) * errors)
        return np.array([shifts**2 / errors, spreads])


@dataclass(frozen=True)
class Moves:
    """What acting on each variable did to each other one. All are (p, p), indexed [target, other]."""

    scores: Floats
    """The standard score of the other's shift in the direction of the target's, where that was the only target."""
    slopes: Floats
    """The ratio of the two shifts."""
    clear: Mask
    log_odds: Floats
    """That the target lies above the other: its law changed, and not its law given the target."""
    doubted: Mask
    """The target moved clearly, and the other did not."""
    refuted: Mask
    """The other moved, but not as it goes with the target among the rows."""

    @classmethod
    def of(cls, experiments: Experiments) -> "Moves":
        size = len(experiments.values)
        along, lengths, marginal, conditional = np.zeros((4, size, size))
        replicated = np.zeros(size, dtype=bool)
        for condition, target in pairs_in(experiments.targets):
            acted = np.flatnonzero(experiments.targets[condition])
            free = ~experiments.targets[condition]
            # Less the two degrees of freedom that chance gives, or one without a spread.
            chance = 1 + (enough := experiments.conditions.counts[condition] >= REPLICATES)
            without, beside = (
                np.min([experiments.change(condition, np.array(given, dtype=np.intp)).sum(axis=0) for given in sets], 0)
                for sets in ({(), tuple(acted[acted != target])}, {(target,), tuple(acted)})
            )
            # Among several targets, only an invariance tells which one a variable follows.
            telling = free & ((len(acted) == 1) | (np.minimum(without, beside) < 2 * DECISIVE))
            marginal[target] += telling * (without - chance)
            conditional[target] += telling * (beside - chance)
            replicated[target] |= enough
            if len(acted) == 1:
                shifts, weights = experiments.shifts[:, condition], free / experiments.errors[:, condition]
                along[target] += weights * shifts * shifts[target]
                lengths[target] += weights * shifts[target] ** 2
        scores = along / np.sqrt(lengths + 1e-300)
        clear = np.abs(scores) >= _discovery_bar(np.abs(scores[lengths > 0]))
        moved = clear | (marginal > 4 * DECISIVE + 2 * np.log(size))
        log_odds = np.where(moved, np.maximum(marginal, scores**2), np.minimum(marginal - conditional, DECISIVE)) / 2
        refuted = clear & replicated[:, None] & (conditional > marginal / 2)
        return cls(scores, along / (lengths + 1e-300), clear, log_odds, ~moved & (lengths > DECISIVE**2), refuted)

    @property
    def forbidden(self) -> Mask:
        """No a -> b if acting on a left b alone, or if acting on b moved a, and by more than the reverse."""
        odds = self.log_odds
        found: Mask = (odds < -DECISIVE) | ((odds.T > DECISIVE) & (odds < odds.T))
        return found

    def paths(self, dag: Mask, allowed: Mask) -> Mask:
        """The arrows that `dag` lacks for a path to carry each clear move. They are taken from the clearest down."""
        above, found = reachable(dag) | np.eye(len(dag), dtype=bool), np.zeros_like(dag)
        for a, b in sorted(pairs_in(self.clear & allowed & ~above), key=lambda pair: -abs(self.scores[pair])):
            if not (above[a, b] or above[b, a]):
                above[above[:, a].copy()] |= above[b]
                found[a, b] = True
        return found

    def reconciled(self, dag: Mask, allowed: Mask) -> tuple[Mask, Mask]:
        """The arrows to keep of a DAG that was found within the conditions, and those to add.

        If it explains most moves, one that the rows refute is a side effect. If not, the rows are mostly noise, and a
        link goes that an experiment on its cause speaks against.
        """
        if (self.clear & ~reachable(dag)).sum() < max(self.clear.sum() / 2, REPLICATES):
            return dag, self.paths(dag, allowed & ~self.refuted)
        dag = dag & ~self.doubted
        return dag, self.paths(dag, allowed)


def _discovery_bar(scores: Floats) -> float:
    """Benjamini and Hochberg's, for absolute standard scores."""
    ranked = -np.sort(-scores)
    passing = two_sided_tail(ranked) <= FALSE_MOVES * np.arange(1, len(ranked) + 1) / len(ranked)
    return max(float(ranked[passing].min(initial=np.inf)), DECISIVE)


def better_in_logs(values: Floats, conditions: Groups) -> Mask:
    """The variables (p, n) whose noise is clearly likelier to multiply than to add, by Box and Cox's likelihood."""
    positive = np.nanmin(values, axis=1) > 0
    logs = np.log(np.where(positive[:, None], values, 1))
    groups = (
        conditions
        if np.median(conditions.counts) >= REPLICATES
        else Groups(conditions.counts.sum(keepdims=True), False)
    )
    plain, logged = (np.log(groups.means(groups.centred(each) ** 2) + 1e-300) / 2 for each in (values, logs))
    gains = np.median(plain - logged - groups.means(logs), axis=1)
    found: Mask = positive & (gains > LOG_GAIN)
    return found
