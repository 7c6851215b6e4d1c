import json
from pathlib import Path

import polars as pl
import pytest

import causalcli
from tests.commands import call


@pytest.fixture
def sites():
    frames = {site: causalcli.simulate("linear", variables=6, rows=300, seed=k)[0] for k, site in enumerate("NS")}
    for site, frame in frames.items():
        frame.write_csv(f"only-{site}.csv")
    stacked = pl.concat(frame.with_columns(site=pl.lit(site)) for site, frame in frames.items())
    stacked.write_csv("sites.csv")
    return stacked


@pytest.mark.parametrize("words", [["skeleton"], ["orient"], ["test", "x0", "x1", "--given", "x2"]])
def test_a_group_gives_what_it_would_alone(words, sites):
    command, *rest = words
    for site, result in zip("NS", call(command, "sites.csv", *rest, "--by", "site").lines, strict=True):
        assert result.get("graph", result).pop("by") == {"site": site}
        assert result == call(command, f"only-{site}.csv", *rest).json


def test_a_bad_group_is_named_and_the_others_are_written(sites):
    pl.concat([sites, sites.head(1).with_columns(site=pl.lit("O"))]).write_csv("sites.csv")
    done = call("orient", "sites.csv", "--by", "site", "-o", "site-{group}.json", "-o", "-")
    assert done.status == 2
    assert "site = 'O'" in done.err
    assert [line["graph"]["by"]["site"] for line in done.lines] == ["N", "S"]
    assert [json.loads(path.read_text()) for path in sorted(Path().glob("site-*"))] == done.lines


def test_old_output_survives_when_no_group_can_be_used(sites):
    sites.group_by("site").head(1).write_csv("sites.csv")
    Path("old.json").write_text("yesterday")
    assert call("orient", "sites.csv", "--by", "site", "-o", "old.json").refuses("site")
    assert Path("old.json").read_text() == "yesterday"


def test_groups_pass_through_render_and_compare(sites):
    call("skeleton", "sites.csv", "--by", "site", "-o", "all.jsonl")
    assert call("render", "all.jsonl", "-o", "{group}.json").status == 0
    assert call("compare", "all.jsonl", "all.jsonl", "-q") == (0, b"", "")
    differing = call("compare", "all.jsonl", "-", "-q", stdin=call("skeleton", "only-N.csv").out)
    assert (differing.status, differing.json["by"]) == (1, {"site": "S"})
    assert call("render", "N.json", "-f", "graphml").status == 0
