"""The two ways in which a search may ask about data."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol, TypeAlias

from causalcli.arrays import Floats, Indices
from causalcli.limits import WIDEST_POOL

Strength: TypeAlias = tuple[float, Literal[-1, 1] | None]
"""Like a partial correlation, and its sign if the link has one."""


class Outcome(NamedTuple):
    """One entry per query. A query that the data cannot answer has p-value 1, never NaN."""

    statistics: Floats
    p_values: Floats


class IndependenceTest(Protocol):
    """Many questions per call, so that numpy owns the loop. An oracle fits the same shape."""

    size: int
    """The number of variables."""
    most_given: int
    """The largest conditioning set that the rows can support."""
    widest_pool: int = WIDEST_POOL
    """Of how many variables PC can afford to try every subset."""

    def run(self, pairs: Indices, given: Indices) -> Outcome:
        """Test pairs[t] conditional on given[t]. Shapes: (m, 2) and (m, k), where m and k may be 0."""

    def rows_used(self, first: int, second: int, given: Sequence[int]) -> int | None:
        """By a test that chooses rows for each query. None where it uses all the data alike."""
        return None

    def strength(self, a: int, b: int, given: Sequence[int]) -> Strength | None:
        """The test's own measure of a link. None where a regression should measure it."""
        return None


class Family(NamedTuple):
    """A node with one set of parents. The proposals may be approximate: a search checks each against its cost."""

    cost: float
    """Minus twice the log-likelihood, plus the penalty for the parents. Lower is better."""
    additions: Sequence[int]
    """The variables that promise a lower cost as one more parent, best first."""
    removals: Sequence[int]
    """The parents without which the cost promises to be lower, best first."""
    negentropy_gain: float = 0.0
    """Taken off the cost when orders are compared, but never a reason to add a parent."""


class Score(Protocol):
    """A score that adds up over the nodes of a DAG."""

    @property
    def size(self) -> int:
        """The number of variables."""

    @property
    def penalty(self) -> float:
        """About what one more edge costs."""

    @property
    def effort(self) -> float:
        """About how many microseconds a call of `family` takes, from the shape of the data and never from a clock."""

    def family(self, node: int, parents: Sequence[int]) -> Family:
        """Score `node` given `parents`, which are sorted."""
