"""What every method of `granger` starts from: series without exact lagged copies and on a scale that suits it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from causalcli.arrays import Floats
from causalcli.commands.granger import GrangerOptions
from causalcli.errors import Note, listed
from causalcli.graph.constraints import Constraints
from causalcli.limits import COPY_LAGS, COPY_PROBE_ROWS
from causalcli.methods.temporal.links import Link, Rules
from causalcli.methods.temporal.scales import rescaled, too_smooth
from causalcli.results import Knowledge
from causalcli.stats.diagnostics import standardized
from causalcli.stats.gram import TOLERANCE
from causalcli.stats.time.deterministic import DeterministicTerms, deterministic_terms
from causalcli.stats.time.series import Series
from causalcli.stats.time.var import own_innovations

_FEWEST_CHANGES = 10
_NOISELESS = 1e-3
"""Innovations this much smaller than a series' changes are only rounding."""


@dataclass(frozen=True, eq=False)
class PreparedSeries:
    whole: Series
    copies: Sequence[Link]
    """Among `whole`, the links to series that only repeat another."""
    series: Series
    """The others, which are searched."""
    knowledge: Knowledge | None

    @cached_property
    def deterministic(self) -> DeterministicTerms:
        return deterministic_terms(self.series)

    @cached_property
    def rules(self) -> Rules:
        return rules_of(self.knowledge, self.series)

    @cached_property
    def constraints(self) -> Constraints:
        """What binds within a step. A required effect may come at any lag, so none is required here."""
        knowledge = self.knowledge and replace(self.knowledge, required=())
        return Constraints.of(knowledge, self.series.names, self.series.unused)


def prepare(whole: Series, options: GrangerOptions) -> PreparedSeries:
    reach = min(max(len(whole.values) // 8, options.lags or 1), COPY_LAGS)
    rules = rules_of(options.knowledge, whole)
    copies = [link for link in lagged_copies(whole, reach) if _may_stand_alone(link, rules)]
    copied = {link.target for link in copies}
    series = whole.select([k for k in range(whole.size) if k not in copied]) if copies else whole
    prepared = PreparedSeries(
        whole, copies, rescaled(series) if options.method == "auto" else series, options.knowledge
    )
    return prepared if options.method == "var" else _prewhitened(prepared)


def _prewhitened(prepared: PreparedSeries) -> PreparedSeries:
    """The tests allow for a random walk, so a series that is smoother still is replaced by its innovations."""
    series = prepared.series
    smooth = too_smooth(series, prepared.deterministic)
    if not smooth.any():
        return prepared
    innovations = own_innovations(series)
    innovations *= np.nanstd(innovations, axis=0) > _NOISELESS * np.nanstd(series.changes(), axis=0)
    names, values = list(compress(series.names, smooth)), np.where(smooth, innovations, series.values)
    text = (
        f"The own past of {listed(names)} predicts nearly all of the motion, as in a smooth curve. "
        "Links and weights are those of the small part that it does not predict."
    )
    whole = prepared.whole.holding(prepared.whole.values, Note("smooth", text, names), prewhitened=names)
    return replace(prepared, whole=whole, series=series.holding(values))


def _may_stand_alone(copy: Link, rules: Rules) -> bool:
    """Whether the knowledge lets a copy have this link and no other. If not, it is searched like any series."""
    required = np.flatnonzero(rules.required[:, copy.target]).tolist()
    return not (rules.forbidden[copy[:2]] or rules.required[copy.target].any() or set(required) - {copy.source})


def rules_of(knowledge: Knowledge | None, series: Series) -> Rules:
    """Over time, effects may go round in a loop. So the required ones are checked in two halves that have none."""
    none = np.zeros((series.size, series.size), dtype=bool)
    if knowledge is None:
        return Rules(none, none)
    halves = (tuple(pair for pair in knowledge.required if sign(*pair)) for sign in (str.__lt__, str.__gt__))
    up, down = (Constraints.of(replace(knowledge, required=half), series.names, series.unused) for half in halves)
    return Rules(up.forbidden, up.required | down.required)


def lagged_copies(series: Series, lags: int) -> list[Link]:
    """Each copy's link from its nearest original. Changes are compared, since any two steep trends look alike."""
    changes, found = series.changes(), dict[int, Link]()
    first = series.rows(1)[:COPY_PROBE_ROWS]
    probed = standardized(changes[: first[-1] + 1]).values.astype(np.float32)
    for lag in range(1, lags + 1):
        rows = first[series.history[first] > lag]
        then, now = probed[rows - lag], probed[rows]
        alike = np.abs(then.T @ now) / (np.outer(np.linalg.norm(then, axis=0), np.linalg.norm(now, axis=0)) + 1e-9)
        np.fill_diagonal(alike, 0)
        rows = series.rows(lag + 1)
        for target in np.flatnonzero(alike.max(axis=0) > 0.7).tolist():
            source = int(alike[:, target].argmax())
            slope = _exact_slope(changes[rows - lag, source], changes[rows, target])
            if slope and target not in found and _origin(found, source) != target:
                found[target] = Link(source, target, lag, slope, float(np.sign(slope)), 0.0)
    # Two clocks that go round together say nothing of which one leads.
    return [link for link in found.values() if not _repeats_itself(series, changes[:, link.target], 2 * lags)]


def _exact_slope(cause: Floats, effect: Floats) -> float:
    """0 unless the effect is a multiple of the cause."""
    both = ~np.isnan(cause + effect)
    cause, effect = cause[both], effect[both]
    if np.count_nonzero(cause) < _FEWEST_CHANGES:
        return 0.0
    slope = float(cause @ effect / (cause @ cause))
    return slope if (effect - slope * cause).var() < TOLERANCE * effect.var() else 0.0


def _origin(found: dict[int, Link], series: int) -> int:
    return _origin(found, found[series].source) if series in found else series


def _repeats_itself(series: Series, changes: Floats, lags: int) -> bool:
    return any(_exact_slope(changes[series.rows(lag) - lag], changes[series.rows(lag)]) for lag in range(1, lags + 1))
