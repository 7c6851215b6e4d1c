"""Parquet text that is read word by word gives the table that reading it cell by cell does."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from causalcli.errors import InputError
from causalcli.io.tables import ReadOptions, read_table


@pytest.mark.parametrize("keys", [(), ("a",)])
@pytest.mark.parametrize("kind", [pl.String, pl.Categorical])
@pytest.mark.parametrize(
    "words",
    [["red", "Red ", "blue", None], ["1", "2", "3+"], ["1.5", "NA", "2"], ["2020-01-31", "2021-03-04", None], [None]],
)
def test_a_file_reads_like_its_frame(tmp_path, words, kind, keys):
    frame = pl.DataFrame({"a": pl.Series(words * 300, dtype=kind)}).with_row_index()
    frame.write_parquet(tmp_path / "t.parquet", row_group_size=250)
    found, expected = (read_table(source, ReadOptions(keys=keys)) for source in (tmp_path / "t.parquet", frame))
    assert found.columns == expected.columns
    assert np.array_equal(found.values(), expected.values(), equal_nan=True)


def test_a_level_that_no_row_has_is_no_level(tmp_path):
    pd.DataFrame({"a": pd.Categorical(["x", "z"] * 99, ["x", "y", "z"])}).to_parquet(tmp_path / "t.pq")
    assert read_table(tmp_path / "t.pq").columns[0].levels == ("x", "z")


def test_a_stray_word_is_reported_at_its_own_row(tmp_path):
    pl.DataFrame({"a": ["1", "2", "3"] * 200 + ["oops"]}).write_parquet(tmp_path / "t.parquet")
    with pytest.raises(InputError, match="Row 601, column 'a'"):
        read_table(tmp_path / "t.parquet")


def test_an_unknown_column_names_no_option_that_the_command_may_lack():
    with pytest.raises(InputError, match=r"no column 'z'\. "):
        read_table(np.eye(2), ReadOptions(columns=("z",)))
