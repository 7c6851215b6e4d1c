import pytest

from causalcli.errors import InputError
from causalcli.io.side_files import read_variances


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_numbers_are_read_and_null_is_unknown(tmp_path, encoding):
    (path := tmp_path / "v.json").write_text('{"größe": 2, "b": 1e-3,\r\n"c": null, "d": 0}', encoding)
    assert read_variances(path) == {"größe": 2.0, "b": 0.001, "d": 0.0}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,0.5", "line 1 is not valid JSON"),
        ("[0.5]", "one column or more"),
        ("{}", "one column or more"),
        ('{"a": 1, "a": 2}', "gives 'a' two values"),
        *((f'{{"a": {value}}}', "variance of 'a' must be") for value in ('"1"', "-1", "NaN", "1e999", "true", "[1]")),
    ],
)
def test_anything_else_is_refused(tmp_path, text, message):
    (path := tmp_path / "v.json").write_text(text)
    with pytest.raises(InputError, match=message):
        read_variances(path)
