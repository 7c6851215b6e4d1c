"""What each method for lags starts from, and what it hands back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from causalcli.commands.granger import GrangerOptions
from causalcli.errors import listed
from causalcli.graph.constraints import Constraints
from causalcli.graph.mixed import MixedGraph, Pair
from causalcli.methods.temporal.auto import lagged_copies
from causalcli.methods.temporal.links import Dynamics, Link, Rules
from causalcli.results import Knowledge
from causalcli.stats.time.deterministic import DeterministicTerms, deterministic_terms, integrated_twice
from causalcli.stats.time.series import Series

_MOST_COPY_LAGS = 50


@dataclass(frozen=True, eq=False)
class TimeStudy:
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


@dataclass(frozen=True, eq=False)
class Found:
    dynamics: Dynamics
    within: MixedGraph | None = None
    """The effects within a step, if they were sought."""
    misfits: Sequence[Pair] = ()
    """The open links of `within` that fit neither way, each in order."""


def prepare(whole: Series, options: GrangerOptions) -> TimeStudy:
    reach = min(max(len(whole.values) // 8, options.lags or 1), _MOST_COPY_LAGS)
    rules = rules_of(options.knowledge, whole)
    copies = [link for link in lagged_copies(whole, reach) if _may_stand_alone(link, rules)]
    copied = {link.target for link in copies}
    series = whole.select([k for k in range(whole.size) if k not in copied]) if copies else whole
    study = TimeStudy(whole, copies, series, options.knowledge)
    return study if options.method == "var" else _with_one_drift_at_most(study)


def _with_one_drift_at_most(study: TimeStudy) -> TimeStudy:
    """The tests allow for one unit root, so a series with two is replaced by its changes."""
    twice = integrated_twice(study.series, study.deterministic)
    if not twice.any():
        return study
    names = list(compress(study.series.names, twice))
    warning = f"Even the changes of {listed(names)} drift, so links and weights are those of the changes."
    whole = study.whole.holding(study.whole.values, warning, differenced=names)
    return replace(study, whole=whole, series=study.series.differenced(twice).levelled(twice))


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
