import pytest

from causalcli.errors import InputError
from causalcli.io.side_files import read_knowledge
from causalcli.results import Knowledge

TOML = '# Known\ntiers = [["âge"], ["b", "c"]]\nforbidden = [["c", "b"]]\nrequired = [["âge", "c"]]\n'
TETRAD = "// Known\n/knowledge\naddtemporal\n\n7  b\tc\n0 âge\n\nforbiddirect\nc b\n\nRequireDirect\nâge c"


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "k").write_bytes(text.encode(encoding))
        return read_knowledge(tmp_path / "k")

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text", [f"```toml\n{TOML}```\n", TOML, TETRAD, TOML.replace("\n", "\r\n"), TETRAD.replace("/knowledge\n", "")]
)
def test_both_formats_say_the_same(read, text, encoding):
    assert read(text, encoding) == Knowledge((("âge",), ("b", "c")), (("c", "b"),), (("âge", "c"),))


@pytest.mark.parametrize(
    ("text", "forbidden"),
    [
        ("addtemporal\n1* a b\n2 c d", {"ab", "ba"}),
        ("addtemporal\n1- a\n2 b\n3 c\n4 d", {"ac", "ad"}),
        ("addtemporal\n1*- a b\n2 c\n3 d", {"ab", "ba", "ad", "bd"}),
        ("forbiddengroup\na b\nb c\nd\na", {"ab", "ac", "bc", "da"}),
        ("tierstructure space\n1 a\n2* b c\ntierstructure\n1 d\n2 a", {"ba", "ca", "bc", "cb", "ad"}),
    ],
)
def test_tetrads_shorthands_become_forbidden_edges(read, text, forbidden):
    assert {a + b for a, b in read("/knowledge\n" + text).forbidden} == forbidden


def test_commas_let_names_hold_spaces(read):
    found = read('/knowledge comma\naddtemporal\n1 R&D spend, "a, b"\nrequiredgroup\nR&D spend\nx y, z')
    assert found == Knowledge((("R&D spend", "a, b"),), (), (("R&D spend", "x y"), ("R&D spend", "z")))


def test_a_name_that_resembles_a_section_is_a_name(read):
    assert read("/knowledge\nforbiddirect\nforbid direct").forbidden == (("forbid", "direct"),)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("# nothing\n", "states nothing"),
        ('forbiden = [["a", "b"]]', "'forbiden'. Did you mean 'forbidden'"),
        ("[tiers]\na = 1", "takes lists"),
        ('tiers = ["ab", "c"]', "takes lists"),
        ("tiers = [[1], [2]]", "quoted names"),
        ('required = [["a", "b", "c"]]', "takes pairs"),
        ("tiers = [[a]]", "not valid TOML.*line 1"),
        ("/knowledge\nforbiddirect\na b\nrequireddirect\nb c", "line 4.*Did you mean 'requiredirect'"),
        ("/knowledge\n1 a b", "line 2.*addtemporal"),
        ("/knowledge\naddtemporal\na b", "line 3 must start with the tier's number"),
        ("/knowledge\nforbiddirect\na b c", "line 3 must name one cause"),
        ("/knowledge\nrequiredgroup\na b", "line 3 need a line of effects"),
    ],
)
def test_mistakes_are_named(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_randomized_columns_are_a_flat_list(tmp_path):
    path = tmp_path / "knowledge.toml"
    path.write_text('randomized = ["a", "b", "c"]')
    assert read_knowledge(path) == Knowledge(randomized=("a", "b", "c"))
    for wrong in ('"a"', '[["a"]]', "[1]"):
        path.write_text(f"randomized = {wrong}")
        with pytest.raises(InputError, match="takes a list of quoted names"):
            read_knowledge(path)
