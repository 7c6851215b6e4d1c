import json

import numpy as np
import pytest

from causalcli.commands.orient.pipeline import orient, skeleton
from causalcli.errors import InputError
from causalcli.results import Knowledge
from tests.commands import call
from tests.drifting import edges, pooled, run

ACTS = {
    "set": lambda values, rng: rng.normal(2, 0.5, len(values)),
    "clamped": lambda values, rng: 0 * values + 2,
    "nudged": lambda values, rng: values + 2,
    "shaken": lambda values, rng: values + 2 * rng.normal(size=len(values)),
}
CHAIN = {"a --> b", "b --> c1", "c1 --> d"}


def chain(done, how="nudged", rows=300):
    """a -> b -> c1 -> d under a control, 0, and then under one experiment for each list of columns."""
    rng, condition = np.random.default_rng(0), np.repeat(np.arange(len(done) + 1), rows)
    columns, last = {}, 0
    for name in ("a", "b", "c1", "d"):
        values = 0.8 * last + rng.normal(size=len(condition))
        hit = np.array([False, *(name in each for each in done)])[condition]
        last = columns[name] = np.where(hit, ACTS[how](values, rng), values)
    return pooled(condition, **columns)


def targets(*stated):
    return dict(enumerate([[], *stated]))


@pytest.mark.parametrize("how", ACTS)
def test_an_experiment_directs_the_edges_of_its_target_and_is_named(how):
    graph = run(orient, chain([["b"]], how), targets=targets(["b"]))
    assert (edges(graph), graph.warnings) == (CHAIN, ())
    decided = [(edge.oriented_by, edge.extra.get("experiments")) for edge in graph.edges]
    assert decided == [("experiment", ["1"]), ("experiment", ["1"]), ("meek-1", None)]
    assert all(0.9 < edge.confidence < 1 for edge in graph.edges)
    assert graph.edges[1].weight == pytest.approx(0.8, abs=0.1)


def test_an_experiment_may_act_on_several_columns():
    assert edges(run(orient, chain([["b", "d"]]), targets=targets(["b", "d"]))) == CHAIN


def test_open_edges_come_with_the_experiment_that_settles_most():
    graph = run(orient, chain([["d"]]), targets=targets(["d"]))
    assert edges(graph) == {"a --- b", "b --- c1", "c1 --> d"}
    assert graph.model == {"next_experiment": {"target": "b", "settles": 2}}


def test_a_skeleton_has_no_arrows_and_a_best_guess_has_all():
    table, stated = chain([["d"]]), targets(["d"])
    assert {edge.type for edge in run(skeleton, table, targets=stated).edges} == {"---"}
    assert {edge.type for edge in run(orient, table, targets=stated, best_guess=True).edges} == {"-->"}


def test_knowledge_goes_before_an_experiment_and_the_clash_is_told():
    graph = run(orient, chain([["b"]]), targets=targets(["b"]), knowledge=Knowledge(required=(("b", "a"),)))
    assert "b --> a" in edges(graph)
    assert "overruled" in [warning.code for warning in graph.warnings]


def test_a_target_that_stood_still_and_a_side_effect_are_told():
    rng, condition = np.random.default_rng(1), np.repeat([0, 1], 300)
    x, y, z = rng.normal(size=(3, 600))
    graph = run(orient, pooled(condition, x=x, y=x + y, z=z + 2 * condition), targets=targets(["x"]))
    assert [(note.code, note.columns) for note in graph.warnings] == [
        ("target-unmoved", ("x",)),
        ("off-target", ("z",)),
    ]
    assert len(graph.edges) == 1


def test_knock_outs_of_one_row_each_give_the_tree_though_the_rows_are_mostly_noise():
    rng, levels = np.random.default_rng(2), np.zeros((41, 40))
    for gene in range(40):
        levels[:, gene] = 0.8 * levels[:, (gene - 1) // 3] if gene else 0
        levels[gene + 1, gene] = -14
    columns = {f"g{k}": values for k, values in enumerate((levels + rng.normal(size=levels.shape)).T)}
    found = edges(run(orient, pooled(np.arange(41), **columns), targets=targets(*([name] for name in columns))))
    truth = {f"g{(k - 1) // 3} --> g{k}" for k in range(1, 40)}
    assert 2 * len(found & truth) / (len(found) + len(truth)) > 0.75


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"targets": {0: []}}, "does not say what '1' acted on"),
        ({"targets": targets(["e"])}, "no column 'e'"),
        ({"targets": targets([])}, "needs an experiment"),
        ({"targets": {0: ["a"], 1: ["b"]}}, "needs a control"),
        ({"targets": targets(["b"]), "context": None}, "needs --context"),
        ({"targets": targets(["b"]), "method": "pc"}, "cannot go with --method pc"),
    ],
)
def test_what_cannot_work_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        run(orient, chain([["b"]]), **options)


@pytest.mark.parametrize("text", ["{", "[]", '{"control": 1}'])
def test_a_file_that_holds_no_targets_is_refused_with_their_form(text, tmp_path):
    (path := tmp_path / "targets.json").write_text(text)
    assert call("orient", "-", "--context", "c", "--targets", path, stdin=b"c,x,y\n").refuses('{"control": []')


def test_simulated_experiments_are_read_with_their_truth(tmp_path):
    made = call("simulate", "experiments", "--rows", 3000, "--truth", truth := tmp_path / "truth.json")
    found = call("orient", "-", "--context", "condition", "--targets", truth, stdin=made.out).json
    arrows, true = (
        {(e["source"], e["target"]) for e in g["edges"] if e["type"] == "-->"}
        for g in (found, json.loads(truth.read_text()))
    )
    assert arrows <= true
    assert len(arrows) >= 0.7 * len(true)


def test_an_arrow_is_no_surer_than_the_experiments_that_it_follows_from():
    first, second = run(orient, chain([["b"]], rows=3000), targets=targets(["b"])).edges[1:]
    assert (first.oriented_by, second.oriented_by) == ("experiment", "meek-1")
    assert second.confidence <= first.confidence


def test_whole_conditions_may_be_written_with_a_point_and_knowledge_may_name_their_column():
    graph = run(orient, chain([["b"]]), targets={"0.0": [], 1.0: ["b"]}, knowledge=Knowledge(randomized=("c",)))
    assert edges(graph) == CHAIN


@pytest.mark.parametrize("model", [None, [], {}])
def test_a_truth_without_targets_is_refused(tmp_path, model):
    (path := tmp_path / "truth.json").write_text(json.dumps({"graph": {"model": model}}))
    with pytest.raises(InputError, match="a list of columns"):
        run(orient, chain([["b"]]), targets=path)
