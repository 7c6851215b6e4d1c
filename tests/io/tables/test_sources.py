import bz2
import gzip
import io
import lzma
import os
import pickle
import subprocess
import sys
import threading
import zipfile
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
import xlsxwriter

from causalcli.errors import InputError
from causalcli.io.tables import ReadOptions, read_table

FRAME = pl.DataFrame(
    {
        "day": [date(1970, 1, 2), date(1970, 1, 3), date(1970, 1, 4)],
        "tiny": [1.23456789123e-12, 2.5, 3.0],
        "count": [7, None, 9],
        "site": ["b", "a", None],
        "ok": [True, False, True],
    }
)
CSV = FRAME.write_csv().encode()


def assert_is_the_frame(table):
    assert table.names == FRAME.columns
    assert [column.kind for column in table.columns] == ["time", "number", "number", "category", "category"]
    expected = [[86_400, 1.23456789123e-12, 7, 1, 1], [172_800, 2.5, np.nan, 0, 0], [259_200, 3, 9, np.nan, 1]]
    np.testing.assert_array_equal(table.values(), expected)


def written(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def zipped(*names):
    def write(buffer):
        with zipfile.ZipFile(buffer, "w") as archive:
            for name in names:
                archive.writestr(name, CSV)

    return written(write)


def workbook(buffer):
    with xlsxwriter.Workbook(buffer) as book:
        book.add_worksheet("cover")
        sheet = book.add_worksheet("data")
        sheet.write(0, 0, "A title")
        FRAME.write_excel(book, sheet, position=(2, 0))


CONTENTS = {
    "gzip": gzip.compress(CSV),
    "bzip2": bz2.compress(CSV),
    "xz": lzma.compress(CSV),
    "zstd": pa.compress(CSV, "zstd", asbytes=True),
    "zip": zipped("a.csv", "__MACOSX/._a.csv"),
    "Parquet": written(FRAME.write_parquet),
    "workbook": written(workbook),
}


@pytest.mark.parametrize("form", CONTENTS)
def test_formats_are_told_by_content_in_files_and_on_stdin(read, monkeypatch, form):
    assert_is_the_frame(read(CONTENTS[form]))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CONTENTS[form])))
    assert_is_the_frame(read_table("-"))


@pytest.mark.parametrize("form", CONTENTS)
def test_a_cut_off_file_is_refused(read, form):
    with pytest.raises(InputError, match="again"):
        read(CONTENTS[form][:-25])


def test_frames_and_arrays():
    assert_is_the_frame(read_table(FRAME))
    assert_is_the_frame(read_table(FRAME.to_pandas().set_index("day")))
    assert_is_the_frame(pickle.loads(pickle.dumps(read_table(FRAME))))
    assert_is_the_frame(read_table(FRAME.to_arrow()))
    assert read_table(pd.DataFrame({"x": pd.arrays.SparseArray([0.0, 2])})).values().tolist() == [[0], [2]]
    table = read_table([[1, 2], [3, 4]])
    assert (table.names, table.values().tolist()) == (["x1", "x2"], [[1, 2], [3, 4]])
    with pytest.raises(InputError, match="Row 2, column 'x'"):
        read_table(pd.DataFrame({"x": [1, np.inf]}))


def test_nested_cells_are_text():
    assert read_table(pl.DataFrame({"tags": [[1], [2]]})).columns[0].kind == "text"


def test_a_named_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=(CSV,), daemon=True).start()
    assert_is_the_frame(read_table(pipe))


@pytest.mark.usefixtures("small_blocks")
def test_a_folder_of_parts_with_partitions(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    frame = pl.DataFrame({"x": np.arange(200.0), "y": -np.arange(200)})
    for site, part in [("north", frame), ("south", frame.select("y", "x"))]:
        (tmp_path / f"site={site}").mkdir()
        part.write_parquet(tmp_path / f"site={site}" / "0.parquet")
    groups = dict(read_table(tmp_path, ReadOptions(keys=("site",))).groups("site"))
    assert list(groups) == ["north", "south"]
    np.testing.assert_array_equal(groups["south"].values(), frame.to_numpy())
    assert len(list(tmp_path.iterdir())) == 2  # The spools have no names.
    frame.select("x").write_parquet(tmp_path / "site=south" / "1.parquet")
    with pytest.raises(InputError, match="'y' is in some"):
        read_table(tmp_path)


def test_refusals(read, tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"absent\.csv"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="too long"):
        read_table("x" * 5000)
    with pytest.raises(InputError, match="2 files"):
        read(zipped("a.csv", "b.csv"))
    with pytest.raises(InputError, match="--separator is for text"):
        read(CONTENTS["Parquet"], separator=";")
    with pytest.raises(InputError, match="--sheet is for workbooks"):
        read(CSV, sheet="data")
    monkeypatch.setitem(sys.modules, "fastexcel", None)
    monkeypatch.delitem(sys.modules, "causalcli.io.tables.workbook", raising=False)
    with pytest.raises(InputError, match=r"install .*fastexcel"):
        read(CONTENTS["workbook"])


def test_small_text_and_plain_parquet_load_neither_polars_nor_pandas(tmp_path):
    FRAME.select("tiny").write_parquet(tmp_path / "a.parquet")
    FRAME.write_csv(tmp_path / "a.csv")
    code = "import sys; from causalcli.io.tables import *; [*map(read_table, sys.argv[1:])]; print(*sys.modules)"
    line = [sys.executable, "-c", code, *tmp_path.iterdir()]
    loaded = subprocess.run(line, capture_output=True, text=True, check=True).stdout
    assert not {"polars", "pandas"} & set(loaded.split())


def test_text_in_a_workbook_keeps_its_spelling(read):
    frame = pl.DataFrame({"a": ["1,5", "2,5"], "b": ["2.500", "987"]})
    assert read(written(frame.write_excel)).values().tolist() == [[1.5, 2500], [2.5, 987]]


@pytest.mark.parametrize("kind", [pl.Date, pl.Datetime("ms"), pl.Datetime("ms", "UTC"), pl.Datetime("us")])
def test_a_key_beyond_any_calendar_is_refused_by_row(kind):
    frame = pl.DataFrame({"day": pl.Series([1, 2**31 - 1 if kind == pl.Date else 2**62]).cast(kind), "x": [1, 2]})
    with pytest.raises(InputError, match="Row 2, column 'day': the date is beyond"):
        read_table(frame, ReadOptions(keys=("day",)))
    assert read_table(frame).values()[1, 0] > 1e12


@pytest.mark.parametrize("cell", [b"\xff", "\udc80"], ids=["bytes", "surrogate"])
def test_broken_text_in_a_pandas_column_is_refused_unless_left_out(cell):
    frame = pd.DataFrame({"word": pd.Series(["a", cell], dtype=object), "x": [1, 2]})
    with pytest.raises(InputError, match="Column 'word' holds text that is not UTF-8"):
        read_table(frame)
    assert read_table(frame, ReadOptions(exclude=("word",))).names == ["x"]


def test_the_sheet_is_the_visible_one_with_data_or_the_one_named(read):
    def write(buffer):
        with xlsxwriter.Workbook(buffer) as book:
            for name, rows in [("old", 90), ("cover", 2), ("data", 60), ("more", 80)]:
                pl.DataFrame({"a": range(rows), "b": 0.5}).write_excel(book, name)
            book.get_worksheet_by_name("data").activate()
            book.get_worksheet_by_name("old").hide()

    assert [read(written(write), sheet=name).rows for name in (None, "more", "old")] == [60, 80, 90]
    with pytest.raises(InputError, match=r"no sheet 'Data'. It has 'old', 'cover'"):
        read(written(write), sheet="Data")


def test_a_sheet_of_over_a_thousand_columns(read):
    frame = pl.DataFrame(np.arange(2002.0).reshape(2, -1))
    np.testing.assert_array_equal(read(written(frame.write_excel)).values(), frame.to_numpy())


@pytest.mark.parametrize("encoding", ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_rare_types_of_parquet(tmp_path, encoding):
    arrow = pa.table(
        {
            "word": ["a"] * 200 + ["b"] * 200,
            "time": pa.array(range(400), pa.timestamp("s", tz="+05:30")),
            "price": pa.array([Decimal("1.25")] * 399 + [None], pa.decimal256(50, 2)),
        }
    )
    pq.write_table(arrow, tmp_path / "t", use_dictionary=False, column_encoding={"word": encoding})
    for source in (tmp_path / "t", arrow, arrow.to_pandas()):
        np.testing.assert_array_equal(read_table(source).values()[[0, -1]], [[0, 0, 1.25], [1, 399, np.nan]])


def test_a_list_of_long_decimals_is_text(tmp_path):
    lists = pa.array([[Decimal(1)], None, []], pa.list_(pa.decimal256(50, 2)))
    pq.write_table(pa.table({"a": [1, 2, 4], "lists": lists}), tmp_path / "t")
    table = read_table(tmp_path / "t")
    assert (table.columns[1].kind, table.summary.present[1]) == ("text", 2)


def test_stored_words_keep_their_meaning_and_their_order(tmp_path):
    sizes = pd.Categorical(["large", "small", None, "huge"], ["small", "medium", "large", "huge"], ordered=True)
    frame = pd.DataFrame({"area": ["NA", "SA", None, "NA"], "size": sizes, "kind": sizes.as_unordered()})
    frame.to_parquet(tmp_path / "t")
    enum = pl.from_pandas(frame).cast({"size": pl.Enum(list(sizes.categories)), "kind": pl.String})
    for source in (frame, tmp_path / "t", enum):
        table = read_table(source)
        assert [column.kind for column in table.columns] == ["category", "ordinal", "category"]
        np.testing.assert_array_equal(table.values()[:, :2], [[0, 2], [1, 0], [np.nan] * 2, [0, 3]])
    assert read_table(frame, ReadOptions(categorical=("size",))).columns[1].unordered


@pytest.mark.parametrize("log", ["_delta_log/0.json", "metadata/v1.metadata.json"])
@pytest.mark.parametrize("folder", ["", "lake", "lake/data"])
def test_files_that_a_log_may_have_deleted_are_not_read(tmp_path, log, folder):
    for name in (log, "data/0.parquet"):
        (path := tmp_path / "lake" / name).parent.mkdir(parents=True)
        FRAME.write_parquet(path)
    with pytest.raises(InputError, match=r"(Delta Lake|Iceberg) table"):
        read_table(tmp_path / folder)


SURVEY = pd.DataFrame(
    {"arm": [0.0, 1, 1, 0], "mood": [3.0, 1, 2, 9], "age": [31.0, 99, 45.5, 20], "trust": [1.0, 2, 3, 2]}
)
LABELS = {
    "arm": {0: "usual care", 1: "drug"},
    "mood": {1: "low", 2: "fair", 3: "good", 9: "skipped"},
    "age": {99: "Don't know"},
    "trust": {1: "none", 3: "full"},
}


def test_spss_with_labels_measures_and_missing_codes(tmp_path):
    about = {"missing_ranges": {"mood": [9]}, "variable_measure": {"mood": "ordinal"}}
    pyreadstat.write_sav(SURVEY, path := tmp_path / "t", variable_value_labels=LABELS, **about)
    table = read_table(path)
    assert [column.kind for column in table.columns] == ["category", "ordinal", "number", "number"]
    assert [column.levels for column in table.columns[:2]] == [("usual care", "drug"), ("low", "fair", "good")]
    expected = [[0, 2, 31, 1], [1, 0, np.nan, 2], [1, 1, 45.5, 3], [0, np.nan, 20, 2]]
    np.testing.assert_array_equal(table.values(), expected)
    assert "Don't know" in table.warnings[0]
    codes = read_table(path, ReadOptions(categorical=(), missing=("",))).values()
    np.testing.assert_array_equal(codes, SURVEY.replace(9, np.nan))


@pytest.mark.parametrize("version", [8, 12, 15])
def test_stata_with_labels_and_missing_codes(tmp_path, version):
    frame = SURVEY.astype(object).replace(45.5, "a")
    about = {"variable_value_labels": LABELS, "missing_user_values": {"age": ["a"]}}
    pyreadstat.write_dta(frame, path := tmp_path / "t", version=version, **about)
    table = read_table(path, ReadOptions(missing=("9", "Don't know")))
    assert table.columns[1].levels == ("low", "fair", "good")
    np.testing.assert_array_equal(table.values()[:, 1:3], [[2, 31], [0, np.nan], [1, np.nan], [np.nan, 20]])


@pytest.mark.parametrize("write", [pyreadstat.write_xport, pyreadstat.write_sas7bdat])
def test_sas_and_a_damaged_file(read, tmp_path, write):
    write(SURVEY, tmp_path / "t")
    np.testing.assert_array_equal(read_table(tmp_path / "t").values(), SURVEY)
    with pytest.raises(InputError, match="SPSS, is cut off or damaged"):
        read(b"$FL2@(#) IBM SPSS" + bytes(300))
