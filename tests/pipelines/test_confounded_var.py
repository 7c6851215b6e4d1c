import numpy as np
import pytest

from causalcli.commands.confounded_var import ConfoundedVarOptions
from causalcli.commands.confounded_var.pipeline import confounded_var
from causalcli.errors import InputError
from causalcli.io.plots import draw
from causalcli.results import Knowledge
from causalcli.table import Column, Table
from tests.commands import call
from tests.hidden_dynamics import CHAIN, NOISES, SHARED_DRIVER, arrows, run, sampled


def fitted(values, columns=None, **options):
    return confounded_var(Table.of(values, columns), ConfoundedVarOptions(**options), np.random.default_rng(0))


def driven(rows=20_000):
    return run(SHARED_DRIVER, rows, "peaked")[:, :2].copy()


def test_the_published_example():
    graph = fitted(driven(), plot=True)
    model = graph.model
    assert model["naive"] == pytest.approx(np.array([[0.89, 0.35], [0.08, 0.65]]), abs=0.03)
    assert model["transition"] == pytest.approx(SHARED_DRIVER[:2, :2], abs=0.03)
    assert (model["hidden"], model["feedback"], model["identifiable"]) == (1, False, True)
    assert model["spurious"] == [{"source": "x1", "target": "x0"}]
    assert arrows(graph) == {("x0", "x1")}
    assert [node.role for node in graph.nodes] == ["observed", "observed", "latent"]
    weights = {edge.target: edge.weight for edge in graph.edges if edge.source == "hidden1"}
    assert weights == pytest.approx({"x0": 0.5, "x1": 0.8, "hidden1": 0.9}, abs=0.06)
    assert b"1 hidden series, 1 spurious link" in draw(graph.picture, "svg")


def test_feedback_into_a_hidden_series():
    matrix = np.array([[0.5, 0, 0, 0.7], [0.4, -0.3, 0, 0.6], [0, 0, 0.6, -0.8], [-0.3, 0, 0.25, 0.7]])
    graph = fitted(run(matrix, 8000, "skewed")[:, :3].copy())
    assert (graph.model["hidden"], graph.model["feedback"]) == (1, True)
    assert graph.model["transition"] == pytest.approx(matrix[:3, :3], abs=0.06)
    assert {edge.source for edge in graph.edges if edge.target == "hidden1"} == {"x0", "x2", "hidden1"}


def test_two_hidden_series():
    matrix = np.diag([0.4, -0.3, 0.5, 0.2, 0.8, -0.7])
    matrix[:4, 4:], matrix[1, 0] = [[0.8, 0], [0.7, 0.6], [-0.6, 0.8], [0, 0.9]], 0.4
    graph = fitted(run(matrix, 8000, "skewed")[:, :4].copy())
    assert graph.model["hidden"] == 2
    assert graph.model["transition"] == pytest.approx(matrix[:4, :4], abs=0.08)


@pytest.mark.parametrize("noise", NOISES)
def test_a_plain_var_has_no_hidden_series(noise):
    graph = fitted(run(CHAIN, 2000, noise))
    assert (graph.model["hidden"], graph.model["lags"], graph.warnings) == (0, 1, ())
    assert arrows(graph) == {("x0", "x1"), ("x1", "x2")}


def test_a_longer_plain_var_is_not_taken_for_hidden_series():
    companion = np.array([[0.5, 0, -0.4, 0], [0, 0.3, 0.5, 0.3], [1, 0, 0, 0], [0, 1, 0, 0]])
    values = run(companion, 3000, "skewed", scales=[1, 1, 0, 0])[:, :2].copy()
    graph = fitted(values)
    assert (graph.model["hidden"], graph.model["lags"]) == (0, 2)
    assert [(e.source, e.target, e.lag) for e in graph.edges if e.source != e.target] == [("x0", "x1", 2)]
    forced = fitted(values, hidden=2)
    assert not forced.model["identifiable"]
    assert any("plain VAR of 2 lags" in warning for warning in forced.warnings)


def test_a_shared_season_is_not_passed_off_as_a_long_var():
    season = np.sin(2 * np.pi * (np.arange(1500)[:, None] / 12 + [0, 0.2]))
    graph = fitted(run(np.eye(2) / 2, 1500, "skewed") + 1.5 * season)
    assert (arrows(graph), graph.model["identifiable"]) == (set(), False)


def test_slow_sampling_is_not_passed_off_as_a_hidden_series():
    graph = fitted(sampled(CHAIN[:2, :2], 2, 3000, "peaked"))
    assert not any(edge.source.startswith("hidden") for edge in graph.edges)
    assert not graph.model["identifiable"]
    assert any("causalcli subsample" in warning for warning in graph.warnings)


def test_a_model_that_does_not_fit_says_so():
    graph = fitted(driven(3000), hidden=0)
    assert (graph.edges, graph.model["spurious"]) == ((), [])
    assert not graph.model["identifiable"]
    assert any("does not fit" in warning for warning in graph.warnings)


def test_units_and_names_change_only_the_weights():
    values, units = driven(2000), np.array([1e-3, 1e5])
    graph, other = fitted(values, hidden=1), fitted(values * units, [Column("hidden1"), Column("z")], hidden=1)
    assert [node.id for node in other.nodes] == ["hidden1", "z", "hidden2"]
    restored = np.array(other.model["transition"]) * units / units[:, None]
    assert restored == pytest.approx(np.array(graph.model["transition"]), abs=1e-4)


def test_knowledge_binds():
    assert fitted(driven(5000), knowledge=Knowledge(forbidden=(("x1", "x0"),))).model["transition"][0][1] == 0


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [(50, {}, "Too few rows"), (3000, {"hidden": 3}, "2 at most")],
)
def test_refusals(rows, options, message):
    with pytest.raises(InputError, match=message):
        fitted(driven(rows), **options)


def test_the_table_names_the_spurious_link():
    rows = "a,b\n" + "\n".join(f"{a},{b}" for a, b in driven(5000))
    assert b"Spurious in the naive VAR: b -> a" in call("confounded-var", "-", "-f", "table", stdin=rows.encode()).out
