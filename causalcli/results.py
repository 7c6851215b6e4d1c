"""What commands return: plain records, by name, in the shape of the JSON that they become."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from causalcli.errors import Note

if TYPE_CHECKING:
    import polars as pl

DEFAULT_ALPHA = 0.01
OTHERS = "*"
"""In a tier, every column that no tier names."""

Tiers: TypeAlias = tuple[tuple[str, ...], ...]
EdgeType: TypeAlias = Literal["---", "-->", "<->", "o->", "o-o", "--o"]
Kind: TypeAlias = Literal["skeleton", "dag", "cpdag", "mpdag", "pag", "cyclic", "lagged"]
Role: TypeAlias = Literal["observed", "latent", "context"]
Verdict: TypeAlias = Literal["forward", "both", "neither"]


@dataclass(frozen=True)
class Knowledge:
    """What the user knows beforehand, by column name. Pairs are (cause, effect)."""

    tiers: Tiers = ()
    """No variable causes one in an earlier tier, directly or through others. "*" stands for every other column."""
    forbidden: tuple[tuple[str, str], ...] = ()
    required: tuple[tuple[str, str], ...] = ()
    randomized: tuple[str, ...] = ()
    """Assigned by chance, so that nothing causes them, whether measured or hidden."""
    orders: tuple[Tiers, ...] = ()
    """Further sets of tiers, each of which holds by itself."""

    @property
    def names(self) -> set[str]:
        """All that it mentions."""
        tiered = set(chain(*chain(self.tiers, *self.orders))) - {OTHERS}
        return tiered.union(*self.forbidden, *self.required, self.randomized)


@dataclass(frozen=True)
class Node:
    """A variable. `extra` holds any further JSON keys."""

    id: str
    role: Role = "observed"
    extra: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Edge:
    """A link, whose `type` reads from source to target. Fields that are None are not written."""

    source: str
    target: str
    type: EdgeType = "-->"
    lag: int | None = None
    oriented_by: str | None = None
    weight: float | None = None
    """The change in the target per unit of the source, in the data's own units."""
    strength: float | None = None
    """A partial correlation, free of units. It has a sign only where `sign` does."""
    sign: Literal[-1, 1] | None = None
    """None where the link is neither rising nor falling: a category, or a curve that turns."""
    p_value: float | None = None
    verdict: Verdict | None = None
    confidence: float | None = None
    extra: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Result:
    """What every command reports beside its answer."""

    command: str
    rows: int | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    """What was run. Under "reason", one sentence on what `auto` picked and why."""
    warnings: tuple[Note, ...] = ()
    by: Mapping[str, Any] | None = None
    picture: object | None = field(default=None, compare=False, repr=False)
    """A record from a command's `results`, where a plot was asked for. It is never stored."""

    @property
    def is_news(self) -> bool:
        """Whether `--quiet` still prints it."""
        return True

    @property
    def differs(self) -> bool:
        """Whether the command found the disagreement that it looks for, and so exits with 1."""
        return False


@dataclass(frozen=True, kw_only=True)
class Graph(Result):
    """A causal graph."""

    kind: Kind
    nodes: tuple[Node, ...]
    edges: tuple[Edge, ...]
    model: Mapping[str, Any] = field(default_factory=dict)
    extra: Mapping[str, Any] = field(default_factory=dict)

    def to_networkx(self) -> Any:
        """A `DiGraph`, or with lags a `MultiDiGraph`, in which a link that is no arrow runs both ways."""
        from causalcli.io.formats.network import to_networkx

        return to_networkx(self)

    def edge_frame(self) -> "pl.DataFrame":
        """A row for each edge, with the keys of its JSON as columns."""
        from causalcli.io.rows import edge_frame

        return edge_frame(self)


@dataclass(frozen=True, kw_only=True)
class Independence(Result):
    """One test of whether `x` and `y` are independent given other columns."""

    x: str
    y: str
    given: tuple[str, ...]
    statistic: float
    p_value: float


@dataclass(frozen=True, kw_only=True)
class Comparison(Result):
    """What turns a first graph into a second."""

    added: tuple[Edge, ...] = ()
    removed: tuple[Edge, ...] = ()
    reoriented: tuple[Edge, ...] = ()
    """As in the second graph. `extra["was"]` has the old marks, read from the same source (so maybe `<--`)."""
    nodes_added: tuple[str, ...] = ()
    nodes_removed: tuple[str, ...] = ()
    shd: int = field(init=False)
    """The structural Hamming distance: edges added, removed or reoriented."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "shd", len(self.added) + len(self.removed) + len(self.reoriented))

    @property
    def differs(self) -> bool:
        return bool(self.shd or self.nodes_added or self.nodes_removed)

    is_news = differs
