"""The commands that read no table."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from causalcli.io.formats import encode
from causalcli.options import Graphs, graphs_from
from causalcli.results import Comparison, Graph, Result

if TYPE_CHECKING:
    import polars as pl


def simulate(
    kind: str,
    *,
    variables: int | None = None,
    rows: int | None = None,
    degree: float | None = None,
    gaps: float | None = None,
    seed: int | None = None,
) -> "tuple[pl.DataFrame, Graph]":
    """Make up data, and return it with its true graph."""
    from causalcli.io.rows import frame_of
    from causalcli.simulator import Scenario
    from causalcli.simulator import simulate as simulation

    made = simulation(kind, Scenario(variables=variables, rows=rows, degree=degree, gaps=gaps, seed=seed))
    return frame_of(made.table), made.truth


def compare(a: Graphs, b: Graphs, *, stable: bool = False) -> Comparison | list[Comparison]:
    """What turns graph `a` into graph `b`: a list, with an item per group, where either has groups.

    With `stable`, both must come from runs with `bootstrap`, and only clear moves in stability count.
    """
    from causalcli.graph.distance import compare, compare_all, compare_stable

    comparisons = compare_all(graphs_from(a), graphs_from(b), compare_stable if stable else compare)
    return comparisons if comparisons[0].by else comparisons[0]


def render(graph: Graphs | Result | Sequence[Result], format: str = "json") -> bytes:
    """A stored graph, or any result, as a file in this format."""
    results = graph if isinstance(graph, list | tuple) else [graph]
    return encode(results if all(isinstance(each, Result) for each in results) else graphs_from(graph), format)  # type: ignore[arg-type]
