"""One function per command: read, run, return. Each loads only what it uses."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Unpack, overload

from causalcli.api.inputs import graphs_from, names_from
from causalcli.api.options import Data, Graphs, Orienting, Searching, Simulating, Testing, given_options
from causalcli.io.formats import encode
from causalcli.results import Comparison, Graph, Independence, Result

if TYPE_CHECKING:
    import polars as pl


@overload
def skeleton(data: Data, *, by: None = None, **options: Unpack[Searching]) -> Graph: ...
@overload
def skeleton(data: Data, *, by: str, **options: Unpack[Searching]) -> list[Graph]: ...
def skeleton(data: Data, *, by: str | None = None, **options: Unpack[Searching]) -> Graph | list[Graph]:
    """Find which variables are directly linked."""
    from causalcli.api.running import run
    from causalcli.pipelines.skeleton import skeleton

    return run(skeleton, data, by, given_options(options, Searching))


@overload
def orient(data: Data, *, by: None = None, **options: Unpack[Orienting]) -> Graph: ...
@overload
def orient(data: Data, *, by: str, **options: Unpack[Orienting]) -> list[Graph]: ...
def orient(data: Data, *, by: str | None = None, **options: Unpack[Orienting]) -> Graph | list[Graph]:
    """Find the links, and which way each one points."""
    from causalcli.api.running import run
    from causalcli.pipelines.orient import orient

    return run(orient, data, by, given_options(options, Orienting))


@overload
def test(
    data: Data, x: str, y: str, *, given: Sequence[str] = (), by: None = None, **options: Unpack[Testing]
) -> Independence: ...
@overload
def test(
    data: Data, x: str, y: str, *, given: Sequence[str] = (), by: str, **options: Unpack[Testing]
) -> list[Independence]: ...
def test(
    data: Data, x: str, y: str, *, given: Sequence[str] = (), by: str | None = None, **options: Unpack[Testing]
) -> Independence | list[Independence]:
    """Test whether columns `x` and `y` are independent, given others."""
    from causalcli.api.running import run
    from causalcli.pipelines.independence import independence

    given = names_from(given)
    columns = {"columns": tuple(dict.fromkeys((x, y, *given)))}
    return run(partial(independence, x=x, y=y, given=given), data, by, given_options(options, Testing) | columns)


vars(test)["__test__"] = False  # Or pytest would collect it from any module that imports it.


def simulate(kind: str, **options: Unpack[Simulating]) -> "tuple[pl.DataFrame, Graph]":
    """Make up data, and return it with its true graph."""
    from causalcli.api.simulating import simulation
    from causalcli.io.rows import frame_of

    made = simulation(kind, **given_options(options, Simulating))
    return frame_of(made.table), made.truth


def compare(a: Graphs, b: Graphs) -> Comparison | list[Comparison]:
    """What turns graph `a` into graph `b`: a list, with an item per group, where either has groups."""
    from causalcli.graph.distance import compare_all

    comparisons = compare_all(graphs_from(a), graphs_from(b))
    return comparisons if comparisons[0].by else comparisons[0]


def render(graph: Graphs | Result | Sequence[Result], format: str = "json") -> bytes:
    """A stored graph, or any result, as a file in this format."""
    if isinstance(graph, Result):
        return encode([graph], format)
    return encode(graph if isinstance(graph, Sequence) and not isinstance(graph, str) else graphs_from(graph), format)
