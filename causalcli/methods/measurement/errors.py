"""What is assumed of the error variances before a fit, and what the fit can say of them.

Variables that can trade places when their errors are unknown: the ordered groups of Zhang et al. (2018).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from causalcli.arrays import Floats, Mask
from causalcli.graph.constraints import Constraints
from causalcli.graph.mixed import TAIL, MixedGraph, pairs_in
from causalcli.graph.walks import descendants, topological_order
from causalcli.stats.noisy_covariance import GraphFit, NoisyCovariance

USUAL_SHARE = 0.9
"""Of the least eigenvalue of the correlations, which errors cannot exceed if they are alike."""
SPREAD = 0.2
"""The prior standard deviation of an unknown error variance, as a share of its column's variance."""
VAGUE = 30.0
"""A prior standard deviation that says nothing."""
WIDEST = 0.25
"""A variance whose standard error is above this share of its column's is not identified."""


@dataclass(frozen=True, eq=False)
class Instruments:
    """Standardized readings of p variables, and what the user knows of their errors."""

    correlation: Floats
    rows: float
    stated: Floats
    """The share of each column's variance that is error, or NaN where it is not known."""
    equal: Floats | None = None
    """Where the other errors have one variance: the share of each column that a unit of it makes."""

    @property
    def unknown(self) -> Mask:
        return np.isnan(self.stated)

    @property
    def free(self) -> Mask:
        """The variances that nothing ties down."""
        return self.unknown & (self.equal is None)

    @property
    def ceilings(self) -> Floats:
        """No error is larger than what the other columns leave unexplained."""
        return 1 / np.linalg.inv(self.correlation).diagonal()

    def readings(self) -> NoisyCovariance:
        """With a weak prior on the unknown variances."""
        known, pattern = np.nan_to_num(self.stated), self.unknown * (1 if self.equal is None else self.equal)
        if not pattern.any():
            return NoisyCovariance.known(self.correlation, known, self.rows)
        root = np.ones(len(known)) if self.equal is None else np.sqrt(pattern)
        most = pattern / np.linalg.eigvalsh(np.linalg.inv(self.correlation) * root * root[:, None])[-1]
        doubt = SPREAD * np.eye(len(known))[:, self.unknown] if self.equal is None else most[:, None]
        return NoisyCovariance(self.correlation, known + USUAL_SHARE * most, self.rows, doubt)


def error_covariance(fit: GraphFit) -> Floats:
    """The covariance (p, p) of the fitted error variances by the data alone. It is vast where none is identified."""
    doubt = fit.readings.doubt
    if not doubt.size:
        return np.zeros(fit.arrows.shape)
    information, own = fit.quadratic(fit.arrows, fit.links).information, doubt.shape[1]
    information[-own:, -own:] -= (1 - (SPREAD / VAGUE) ** 2) * np.eye(own)
    covariance: Floats = doubt @ np.linalg.inv(information)[-own:, -own:] @ doubt.T
    return covariance


class Errors(NamedTuple):
    """Shares of each column's variance, shape (p,): the estimate, or NaN where there is none, and 95% bounds."""

    estimates: Floats
    low: Floats
    high: Floats


def error_bounds(fit: GraphFit, instruments: Instruments, may_be_leaf: Mask) -> Errors:
    """A leaf's error merges with its own disturbance, so it may be anything from 0 up to their sum."""
    errors, ceilings = fit.errors, instruments.ceilings
    margins = 1.96 * np.sqrt(np.abs(error_covariance(fit).diagonal()))
    lost = instruments.unknown & (margins > 1.96 * WIDEST)
    own = np.where(fit.arrows.any(axis=1), ceilings, np.minimum(errors + 1 / fit.precision.diagonal(), ceilings))
    ceilings = np.minimum(own * (1 + 1.96 * np.sqrt(2 / instruments.rows)), 1)
    low, high = np.clip(errors - margins, 0, ceilings), np.clip(errors + margins, 0, ceilings)
    low[lost | may_be_leaf], high[lost] = 0, ceilings[lost]
    estimates = np.where(lost, np.nan, np.clip(errors, 0, ceilings))
    stated = instruments.stated
    return Errors(*(np.where(instruments.unknown, found, stated) for found in (estimates, low, high)))


def twins(graph: MixedGraph, free: Mask, constraints: Constraints) -> Mask:
    """The pairs [parent, leaf] that fit as well, and with as few edges, in each other's place.

    A leaf's disturbance passes for error, so a leaf of one parent is just a second reading of that parent. One of
    several parents is too, if the others are also parents of that one, and of all its other children.
    """
    links, arrows, undirected = graph.links, graph.arrows, graph.undirected
    open_to_doubt = ~constraints.required & ~constraints.forbidden.T & np.outer(free, free)
    found = np.zeros_like(links)
    for parent, leaf in pairs_in(links & ~arrows.any(axis=1) & open_to_doubt):
        others = links[leaf] & (np.arange(graph.size) != parent)
        siblings = arrows[parent] & (np.arange(graph.size) != leaf)
        above = (arrows | undirected)[others]
        found[parent, leaf] = above[:, parent].all() and above[:, siblings].all()
    return found


def leave_open(graph: MixedGraph, pairs: Mask) -> None:
    """Take the arrows off these edges, in place."""
    for a, b in pairs_in(pairs | pairs.T):
        graph.marks[a, b] = TAIL
        graph.evidence.pop((a, b), None)


def ordered_groups(dag: Mask, pairs: Mask) -> list[list[int]]:
    """The sets that `pairs` joins, each led by its first member in the DAG, in the causal order of the leaders."""
    joined, order = pairs | pairs.T, topological_order(dag)
    groups: list[list[int]] = []
    placed: set[int] = set()
    for node in order:
        if node not in placed:
            members = descendants(joined, [node])
            groups.append(sorted(members, key=order.index))
            placed |= members
    return groups
