"""Whatever is done to a file, it is refused with a message or read into something usable."""

import copy
import json
import random
from contextlib import suppress

import numpy as np
import pytest

from causalcli.errors import InputError
from causalcli.io.formats import encode, read_graphs
from causalcli.io.side_files import read_clusters, read_knowledge, read_variances
from causalcli.io.tables import ReadOptions, read_table
from tests.example_graphs import detailed

ROUNDS = 25
PATCHES = [
    *(bytes([byte]) for byte in b"\"'\n\r\t ,;|{}[]<>\\#`=-+.:*~_0\x00\xff"),
    *(word.encode() for word in ["", "null", "1e999", "nan", "-inf", "9" * 400, "[" * 2000, "\n\n", "\u2028", "٣²"]),
]
WRONG_VALUES = [None, True, -1, 0.5, 10**400, "", "\ud800", [], [None], [[]], {}, {"id": {}}]
TABLES = [
    "a,b,c\n" + "".join(f"{k}.5,{k * 37 % 11},-{k}e-2\n" for k in range(14)),
    "Title\n\nday;site;x\n" + "".join(f'{k + 9}/01/24 9:{k}0;"{"ab"[k % 2]} c";1.{k}00,5\n' for k in range(6)),
    "a    b   c\n" + "".join(f"{k}   NA   {'yn'[k % 2]}\n" for k in range(9)),
]
SIDE_FILES = [
    (read_knowledge, 'tiers = [["a"], ["b", "c"]]\nforbidden = [["c", "b"]]\n'),
    (read_knowledge, '/knowledge\naddtemporal\n1* a "b c"\n2- d\nforbiddengroup\na d\ne\nrequiredirect\na d\n'),
    (read_clusters, '{"f": ["a", "b"], "g": ["c"]}'),
    (read_clusters, "m <- '\n f =~ NA*a +\n `b c` # note\n g =~ d; g ~ f'\n"),
    (read_variances, '{"a": 0.5, "b": null, "c": 2}'),
]


@pytest.fixture
def damaged(tmp_path):
    """Yields one path again and again: first with the whole content, then with it cut, patched or repeated."""

    def damaged(whole):
        rng, path = random.Random(1), tmp_path / "file"
        for number in range(ROUNDS):
            content = whole
            for _ in range(number and rng.randint(1, 2)):
                start, other = (rng.randrange(len(content) + 1) for _ in range(2))
                patch = rng.choice([*PATCHES, content[other : other + 20]])
                content = content[:start] + patch + content[start + rng.choice([0, 0, 1, 1, 2, 5, 9, 10**6]) :]
            path.write_bytes(content)
            yield path

    return damaged


def outcome(read, *arguments):
    with suppress(InputError):
        return read(*arguments)


def assert_can_be_rendered(graphs, path):
    path.write_bytes(encode(graphs, "json"))
    assert read_graphs(path) == graphs
    assert encode(graphs, "table") and encode(graphs, "dot")
    for format in ("csv", "graphml", "tetrad", "dagitty"):
        outcome(encode, graphs, format)


@pytest.mark.parametrize("options", [ReadOptions(), ReadOptions(keys=("a",), categorical=("b",), missing=("3",))])
@pytest.mark.parametrize("text", TABLES, ids=["numbers", "mixed", "aligned"])
def test_a_damaged_table_reads_alike_whether_small_or_large(damaged, monkeypatch, text, options):
    for path in damaged(text.encode()):
        small = outcome(read_table, path, options)
        with monkeypatch.context() as patch:
            patch.setattr("causalcli.io.tables.delimited.CSV_MODULE_CHARACTERS", 0)
            patch.setattr("causalcli.io.tables.series.PYTHON_CELLS", 0)
            large = outcome(read_table, path, options)
        assert (small and small.columns) == (large and large.columns), path.read_bytes()
        if small:
            np.testing.assert_array_equal(small.values(), large.values(), repr(path.read_bytes()))
            assert not np.isinf(small.values()).any()


@pytest.mark.parametrize(("read", "text"), SIDE_FILES)
def test_a_damaged_side_file_is_read_or_refused(damaged, read, text):
    refused = [outcome(read, path) is None for path in damaged(text.encode())]
    assert any(refused) and not all(refused)


@pytest.mark.parametrize("format", ["json", "csv", "graphml", "tetrad", "dagitty", "dot"])
def test_a_damaged_graph_is_refused_or_can_be_rendered(damaged, tmp_path, format):
    found = [outcome(read_graphs, path) for path in damaged(encode([detailed()], format))]
    assert any(found) and not all(found)
    for graphs in filter(None, found):
        assert_can_be_rendered(graphs, tmp_path / "again")


def places(value, path=()):
    """The path to each value inside a JSON document. Of a list, the first item stands for all."""
    inside = value.items() if isinstance(value, dict) else enumerate(value[:1] if isinstance(value, list) else ())
    for key, each in inside:
        yield (*path, key)
        yield from places(each, (*path, key))


def test_a_wrong_type_at_any_key_is_refused_or_can_be_rendered(tmp_path):
    whole, rng = json.loads(encode([detailed()], "json")), random.Random(2)
    for *parents, key in places(whole):
        for value in rng.sample(WRONG_VALUES, 2):
            document = holder = copy.deepcopy(whole)
            for parent in parents:
                holder = holder[parent]
            holder[key] = value
            (tmp_path / "g").write_text(json.dumps(document))
            if graphs := outcome(read_graphs, tmp_path / "g"):
                assert_can_be_rendered(graphs, tmp_path / "again")
