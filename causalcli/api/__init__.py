"""One function per command: read, run, return. Each loads only what it uses."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar, Unpack, overload

from causalcli.api.inputs import graphs_from, invocation, names_from
from causalcli.api.options import (
    Acting,
    Changing,
    Columns,
    Confounding,
    Data,
    Factoring,
    Graphs,
    Lagging,
    Measuring,
    Orienting,
    Sampling,
    Searching,
    Selecting,
    Simulating,
    Subsampling,
    Testing,
    given_options,
)
from causalcli.catalogue import Entry
from causalcli.errors import InputError
from causalcli.io.formats import encode
from causalcli.results import Comparison, Graph, Independence, Result

if TYPE_CHECKING:
    import polars as pl

    from causalcli.reports.changes import Changes
    from causalcli.reports.effect import Effect
    from causalcli.reports.inspect import Inspection

R = TypeVar("R", bound=Result)


def _run(pipeline: str, data: Data, by: str | None, options: Mapping[str, Any]) -> R | list[R]:
    from causalcli.api.running import run

    return run(Entry(pipeline).load(), data, by, options)


@overload
def skeleton(data: Data, *, by: None = None, **options: Unpack[Searching]) -> Graph: ...
@overload
def skeleton(data: Data, *, by: str, **options: Unpack[Searching]) -> list[Graph]: ...
def skeleton(data: Data, *, by: str | None = None, **options: Unpack[Searching]) -> Graph | list[Graph]:
    """Find which variables are directly linked."""
    return _run("commands.orient.pipeline:skeleton", data, by, given_options(options, Searching))


@overload
def orient(data: Data, *, by: None = None, **options: Unpack[Orienting]) -> Graph: ...
@overload
def orient(data: Data, *, by: str, **options: Unpack[Orienting]) -> list[Graph]: ...
def orient(data: Data, *, by: str | None = None, **options: Unpack[Orienting]) -> Graph | list[Graph]:
    """Find the links, and which way each one points."""
    return _run("commands.orient.pipeline:orient", data, by, given_options(options, Orienting))


@overload
def granger(data: Data, *, by: None = None, **options: Unpack[Lagging]) -> Graph: ...
@overload
def granger(data: Data, *, by: str, **options: Unpack[Lagging]) -> list[Graph]: ...
def granger(data: Data, *, by: str | None = None, **options: Unpack[Lagging]) -> Graph | list[Graph]:
    """Find what drives what in a time series."""
    return _run("commands.granger.pipeline:granger", data, by, given_options(options, Lagging))


@overload
def subsample(data: Data, *, by: None = None, **options: Unpack[Subsampling]) -> Graph: ...
@overload
def subsample(data: Data, *, by: str, **options: Unpack[Subsampling]) -> list[Graph]: ...
def subsample(data: Data, *, by: str | None = None, **options: Unpack[Subsampling]) -> Graph | list[Graph]:
    """Find the dynamics behind a series that was sampled too slowly."""
    return _run("commands.subsample.pipeline:subsample", data, by, given_options(options, Subsampling))


@overload
def confounded_var(data: Data, *, by: None = None, **options: Unpack[Confounding]) -> Graph: ...
@overload
def confounded_var(data: Data, *, by: str, **options: Unpack[Confounding]) -> list[Graph]: ...
def confounded_var(data: Data, *, by: str | None = None, **options: Unpack[Confounding]) -> Graph | list[Graph]:
    """Find the dynamics of series that hidden ones drive."""
    return _run("commands.confounded_var.pipeline:confounded_var", data, by, given_options(options, Confounding))


@overload
def changes(data: Data, *, by: None = None, **options: Unpack[Changing]) -> "Changes": ...
@overload
def changes(data: Data, *, by: str, **options: Unpack[Changing]) -> list["Changes"]: ...
def changes(data: Data, *, by: str | None = None, **options: Unpack[Changing]) -> "Changes | list[Changes]":
    """Follow each changing mechanism along the context."""
    return _run("commands.changes.pipeline:changes", data, by, given_options(options, Changing))


@overload
def rank_factor(data: Data, *, by: None = None, **options: Unpack[Factoring]) -> Graph: ...
@overload
def rank_factor(data: Data, *, by: str, **options: Unpack[Factoring]) -> list[Graph]: ...
def rank_factor(data: Data, *, by: str | None = None, **options: Unpack[Factoring]) -> Graph | list[Graph]:
    """Find causes among the factors behind a questionnaire."""
    return _run("commands.rank_factor.pipeline:rank_factor", data, by, given_options(options, Factoring))


@overload
def measurement_error(data: Data, *, by: None = None, **options: Unpack[Measuring]) -> Graph: ...
@overload
def measurement_error(data: Data, *, by: str, **options: Unpack[Measuring]) -> list[Graph]: ...
def measurement_error(data: Data, *, by: str | None = None, **options: Unpack[Measuring]) -> Graph | list[Graph]:
    """Find the graph among variables that were measured with noise."""
    return _run("commands.measurement_error.pipeline:measurement_error", data, by, given_options(options, Measuring))


@overload
def selection(data: Data, *, by: None = None, **options: Unpack[Sampling]) -> Graph: ...
@overload
def selection(data: Data, *, by: str, **options: Unpack[Sampling]) -> list[Graph]: ...
def selection(data: Data, *, by: str | None = None, **options: Unpack[Sampling]) -> Graph | list[Graph]:
    """Find cause and effect in a sample that was kept according to its outcome."""
    return _run("commands.selection.pipeline:selection", data, by, given_options(options, Sampling))


@overload
def effect(data: Data, *, by: None = None, **options: Unpack[Acting]) -> "Effect": ...
@overload
def effect(data: Data, *, by: str, **options: Unpack[Acting]) -> list["Effect"]: ...
def effect(data: Data, *, by: str | None = None, **options: Unpack[Acting]) -> "Effect | list[Effect]":
    """Estimate what setting `cause` does to `outcome`."""
    return _run("commands.effect.pipeline:effect", data, by, given_options(options, Acting))


@overload
def inspect(data: Data, *, by: None = None, **options: Unpack[Selecting]) -> "Inspection": ...
@overload
def inspect(data: Data, *, by: str, **options: Unpack[Selecting]) -> list["Inspection"]: ...
def inspect(data: Data, *, by: str | None = None, **options: Unpack[Selecting]) -> "Inspection | list[Inspection]":
    """Check what the methods assume, and suggest the command to run."""
    from causalcli.api.running import run
    from causalcli.commands.inspect.pipeline import inspect

    return run(partial(inspect, invocation=invocation(data, by, options)), data, by, given_options(options, Selecting))


@overload
def test(
    data: Data, x: Columns, y: Columns, *, given: Sequence[str] = (), by: None = None, **options: Unpack[Testing]
) -> Independence: ...
@overload
def test(
    data: Data, x: Columns, y: Columns, *, given: Sequence[str] = (), by: str, **options: Unpack[Testing]
) -> list[Independence]: ...
def test(
    data: Data, x: Columns, y: Columns, *, given: Sequence[str] = (), by: str | None = None, **options: Unpack[Testing]
) -> Independence | list[Independence]:
    """Test whether columns `x` and `y` are independent given others or, with `rank`, the rank between two lists."""
    from causalcli.api.running import run

    first, second, given = names_from(x), names_from(y), names_from(given)
    asked = given_options(options, Testing) | {"columns": tuple(dict.fromkeys((*first, *second, *given)))}
    if "rank" in asked:
        from causalcli.commands.test.pipeline import rank_test

        return run(partial(rank_test, x=first, y=second, given=given), data, by, asked)
    if len(first) != 1 or len(second) != 1:
        raise InputError("A test of independence takes one column on each side. For two lists, give --rank.")
    from causalcli.commands.test.pipeline import independence

    return run(partial(independence, x=first[0], y=second[0], given=given), data, by, asked)


vars(test)["__test__"] = False  # Or pytest would collect it from any module that imports it.


def simulate(kind: str, **options: Unpack[Simulating]) -> "tuple[pl.DataFrame, Graph]":
    """Make up data, and return it with its true graph."""
    from causalcli.api.simulating import simulation
    from causalcli.io.rows import frame_of

    made = simulation(kind, **given_options(options, Simulating))
    return frame_of(made.table), made.truth


def compare(a: Graphs, b: Graphs, *, stable: bool = False) -> Comparison | list[Comparison]:
    """What turns graph `a` into graph `b`: a list, with an item per group, where either has groups.

    With `stable`, both must come from runs with `bootstrap`, and only clear moves in stability count.
    """
    from causalcli.graph.distance import compare, compare_all
    from causalcli.graph.stability import compare_stable

    comparisons = compare_all(graphs_from(a), graphs_from(b), compare_stable if stable else compare)
    return comparisons if comparisons[0].by else comparisons[0]


def render(graph: Graphs | Result | Sequence[Result], format: str = "json") -> bytes:
    """A stored graph, or any result, as a file in this format."""
    if isinstance(graph, Result):
        return encode([graph], format)
    return encode(graph if isinstance(graph, Sequence) and not isinstance(graph, str) else graphs_from(graph), format)
