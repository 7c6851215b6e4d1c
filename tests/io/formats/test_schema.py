"""The schema describes all that the commands write."""

import json

import pytest
from jsonschema import Draft202012Validator

from causalcli.simulator import KINDS
from tests.commands import ROOT, call


def closed(part):
    """A part of the schema, changed to refuse the keys that it does not list."""
    return part | {"additionalProperties": False} if "properties" in part else part


SCHEMA = Draft202012Validator(json.loads((ROOT / "docs/graph.schema.json").read_text(), object_hook=closed))
RUNS = [
    ("linear", 4, 200, "skeleton"),
    ("linear", 4, 200, "orient --best-guess --bootstrap 4 --jobs 1"),
    ("hidden", 5, 200, "orient --latent"),
    ("non-gaussian", 3, 300, "orient --method cyclic"),
    ("changing", 3, 600, "orient --context context"),
    ("changing", 3, 600, "granger --context context --lags 1"),
    ("var", 3, 300, "granger --instantaneous"),
    ("subsampled", 2, 1000, "subsample --factor 2"),
    ("subsampled", 2, 1000, "subsample --factor 2 --method structure"),
    ("aggregated", 2, 500, "subsample --factor 30 --aggregate"),
    ("confounded-var", 2, 1000, "confounded-var --hidden 1"),
    ("measurement-error", 4, 400, "measurement-error"),
    ("selection", 2, 150, "selection --cause x0 --outcome x1"),
    ("selection", 4, 300, "selection"),
    ("factors", 3, 400, "rank-factor --items"),
]


def test_the_schema_is_one():
    Draft202012Validator.check_schema(SCHEMA.schema)
    assert not SCHEMA.is_valid(call("render", "-", stdin=b"source,target,colour\na,b,red").json)


@pytest.mark.parametrize(("kind", "variables", "rows", "line"), RUNS)
def test_a_command_writes_only_what_the_schema_describes(kind, variables, rows, line):
    data = call("simulate", kind, "--variables", variables, "--rows", rows).out
    SCHEMA.validate(call(*line.split(), "-", stdin=data).json)


@pytest.mark.parametrize("kind", KINDS)
def test_so_does_the_simulator(tmp_path, kind):
    call("simulate", kind, "--variables", 4, "--rows", 50, "--truth", tmp_path / "truth.json")
    SCHEMA.validate(json.loads((tmp_path / "truth.json").read_text()))
