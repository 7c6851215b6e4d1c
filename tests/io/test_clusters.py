import pytest

from causalcli.errors import InputError
from causalcli.io.side_files import read_clusters


def read(tmp_path, text):
    (tmp_path / "clusters").write_bytes(text.encode())
    return read_clusters(tmp_path / "clusters")


@pytest.mark.parametrize(
    "text",
    [
        '{"f": ["a", "b"], "g": ["c", "d e"]}',
        '\ufeff// saved\r\n{"f": ["a"], "g": ["c", "d e"], "f": ["b"]}',
        "f =~ a + b\ng =~ c + d e",
        "f =~ a + b + 0*c\ng =~ 0.0 * a + c + 0.5*d e",
        "  ```{r}\nf =~ a + b\ng =~ c + d e\n``` ",
        "# it's a model\r\nf =~ NA*a +\r\n  0.5*b ! note\r\ng =~ c\r\n  + `d e`; g ~ f\r\na ~~ c",
        "model <- '\n f =~ a\n f =~ start(1)*b\n g =~\n c + `d e` '\nfit <- cfa(model, data = d)",
    ],
)
def test_every_spelling_gives_the_same_clusters(tmp_path, text):
    assert read(tmp_path, text) == {"f": ("a", "b"), "g": ("c", "d e")}


def test_backquotes_keep_operators_in_a_name(tmp_path):
    assert read(tmp_path, "f =~ `a+b` + `#2; c*d`") == {"f": ("a+b", "#2; c*d")}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "names no factor"),
        ('{"f": ["a", "b"],}', "not valid JSON"),
        ('[["a", "b"]]', "have no names"),
        ('{"f": "a"}', "'f' is not a name with a list"),
        ("f: a, b", "'f: a, b' is not a factor"),
        ("f =~ a + b\ng ~= c + d", "'g ~= c . d' is not a factor"),
        ("f =~ a + b\ng <~ c + d", "is not a factor"),
        ("f =~ a + + b", "is not a factor"),
    ],
)
def test_a_fault_is_named(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)
