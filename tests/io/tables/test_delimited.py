import numpy as np
import polars as pl
import pytest

from causalcli.errors import InputError

VALUES = (np.random.default_rng(0).normal(size=(30, 3)) * [1, 3000, 10]).round(2)
NAMES = ["durée", "flow", "z"]


def saved(separator=",", spell=str, names=NAMES):
    rows = [names] * bool(names) + [map(spell, row) for row in VALUES.tolist()]
    return "".join(separator.join(row) + "\n" for row in rows)


def with_row(row, line):
    lines = saved().splitlines()
    return "\n".join([*lines[: line - 1], row, *lines[line - 1 :]])


FORMS = {
    "plain": saved(),
    "no final newline": saved().rstrip(),
    "BOM and CRLF": "\ufeff" + saved().replace("\n", "\r\n"),
    "CR": saved().replace("\n", "\r"),
    "Windows-1252": saved().encode("cp1252"),
    "UTF-16": saved("\t").encode("utf-16"),
    "pipes": saved("|"),
    "padded": saved(" , "),
    "quoted after a blank": saved(", ", '"{}"'.format),
    "aligned": saved(" ", "{:>12}".format),
    "tabs and blanks": saved(" \t ", names=[f"'{name}'" for name in NAMES]),
    "decimal commas": saved(";").replace(".", ","),
    "quoted decimal commas": saved(",", lambda x: f'"{x}"'.replace(".", ",")),
    "thousands commas": saved(",", '"{:,}"'.format),
    "thousands points": saved(";", lambda x: f"{x:_}".replace(".", ",").replace("_", ".")),
    "thousands blanks": saved(";", lambda x: f"{x:_}".replace(".", ",").replace("_", "\u202f")),
    "brackets": saved(spell=lambda x: f"({-x})" if x < 0 else str(x)),
    "trailing minus": saved(spell=lambda x: f"{-x}-" if x < 0 else str(x)),
    "typographic minus": saved().replace("-", "−"),
    "currency": saved(spell="${}".format),
    "title": "Plant readings, May\n\n" + saved(),
    "padded title": "Readings,,\n,,\n" + saved(),
    "metadata": "Exported,2024-01-31\nSite,7\n\n" + saved(),
    "group names": "Input,,Output\n" + saved(),
    "units": with_row("s,m3/h,-", 2),
    "totals": saved() + "Total,12,13\n",
    "summaries": saved() + "\nMin,2,3\nMean,12,13\nSD,1,2\n",
    "notes": saved() + ",,\nData from database: Indicators,,\nLast updated:,01/28/2025,\n",
    "footnotes": saved() + '\nFootnotes\n1,"Revised,\nand rounded."\n' + "Source: Bureau, Dept. 2, Paris, 2020\n" * 40,
    "totals and notes": saved() + "Total,12,13\n* provisional\n",
    "joined files": with_row(",".join(NAMES), 9),
    "sep line": "sep=;\n" + saved(";"),
    "code fence": "```csv\n" + saved() + "```\n",
    "commented header": "# " + saved(" "),
    "comment": with_row("# paused", 9),
    "blank lines": "\n" + with_row("  ", 9) + "\n\n\n",
    "separator after rows": saved().replace("\n", ",\n").replace("z,", "z"),
    "separator after header": saved().replace("z", "z,"),
    "separator after both": saved().replace("\n", ",\n"),
}


@pytest.mark.parametrize("form", FORMS)
def test_files_as_people_save_them_read_like_clean_ones(read, form):
    table = read(FORMS[form])
    assert table.names == NAMES
    np.testing.assert_array_equal(table.values(), VALUES)


@pytest.mark.parametrize("names", [["µ ℃", "ñ€", "温度"], ["0", "1", "2"], ["2019", "2020", "2021"], ["a", "10", "20"]])
def test_unusual_names_are_names(read, names):
    table = read(saved(names=names))
    assert (table.names, table.rows) == (names, len(VALUES))


def test_aligned_names_may_hold_a_blank(read):
    assert read(saved("   ", names=["flow rate", "air temp", "z"])).names == ["flow rate", "air temp", "z"]


def test_no_header_loses_no_row(read):
    table = read("NA,1,2\n" + saved(names=[]))
    assert (table.names, table.rows) == (["x1", "x2", "x3"], len(VALUES) + 1)
    assert "no header" in table.warnings[0]


def test_a_header_one_name_short_stands_over_row_labels(read):
    table = read("a b\n" + "".join(f"row{k} {k}.5 {k}\n" for k in range(9)))
    assert table.names == ["column 1", "a", "b"]


def test_a_point_marks_thousands_in_a_file_of_decimal_commas(read):
    assert read("a;b\n1,5;1.234\n2,5;987\n").values().tolist() == [[1.5, 1234], [2.5, 987]]


def test_a_word_that_may_be_data_is_no_summary(read):
    assert read("state,x\nND,1\nNY,2\nSD,3\n").rows == 3
    assert read("kind,x\nmean,1\nkind,2\nmean,3\n").rows == 3


def test_a_repeated_header_is_no_level(read):
    table = read("a,b\nx,u\ny,v\n" * 2)
    assert (table.names, table.rows, table.columns[0].levels) == (["a", "b"], 4, ("x", "y"))


def test_a_row_of_empty_cells_keeps_its_place_and_a_blank_line_has_none(read):
    np.testing.assert_array_equal(read("a,b\n1,2\n,\n\n3,4\n").values(), [[1, 2], [np.nan] * 2, [3, 4]])


def test_mixed_decimal_marks_are_refused(read):
    with pytest.raises(InputError, match="Line 3, column 'a': '1,5'"):
        read("a;b\n" + "0.5;1\n1,5;2\n" * 4)


@pytest.mark.parametrize("separator", ",;\t|")
def test_random_tables_come_back(read, separator):
    rng, labels = np.random.default_rng(ord(separator)), ['5" disk', "a, b", "c;d", "e|f", "it's", "é"]
    for _ in range(5):
        numbers = rng.normal(size=(20, 2)) * 10.0 ** rng.integers(-20, 20, 2)
        numbers[rng.random((20, 2)) < 0.2] = np.nan
        words = rng.choice(labels, 20)
        frame = pl.DataFrame({"x": numbers[:, 0], "word": words, "y": numbers[:, 1]}, nan_to_null=True)
        table = read(frame.write_csv(separator=separator, decimal_comma=bool(rng.integers(2))))
        np.testing.assert_array_equal(table.values()[:, [0, 2]], numbers)
        assert [table.columns[1].value(cell) for cell in table.values()[:, 1]] == words.tolist()


def test_an_ambiguous_comma_is_reported(read):
    table = read("a;b\n1,500;1\n987;2\n")
    assert table.values()[:, 0].tolist() == [1500, 987]
    assert "thousands" in table.warnings[0]


@pytest.mark.parametrize("line", [2, 20, 32])
@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("1,4.O1,3", ", column 'flow': '4.O1' is not a number"),
        ("1,2,-inf", ", column 'z': the value is infinite"),
        ("1,2", " has 2 cells .* before column 'z'"),
        ("1,2,3,4", " has 4 cells"),
    ],
)
def test_a_bad_row_is_named_by_line_and_column(read, row, cause, line):
    with pytest.raises(InputError, match=f"Line {line}{cause}"):
        read(with_row(row, line))


def test_faults_in_an_excluded_column_do_not_matter(read):
    assert read(with_row("1,4.O1,3", 9), exclude=("flow",)).names == ["durée", "z"]
    assert read(saved(names=["a", "b", "a"]), columns=("b",)).names == ["b"]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "is empty"),
        ("a,b\n", {}, "no rows"),
        (saved(names=["a", "b", "a"]), {}, "repeats the name 'a', in columns 1 and 3"),
        (saved(), {"columns": ("Flow",)}, "Did you mean 'flow'"),
        (saved(), {"encoding": "ascii"}, "--encoding"),
        (saved(), {"encoding": "klingon"}, "no --encoding"),
        (saved(), {"separator": "::"}, "one character"),
        ("1,2,3O\n" + saved(names=[]), {}, "Line 1, column 'x3'"),
        ('a,b\n1,x\n2,"y\n3,x\n4,x\n', {}, "Line 3 has a quote"),
        ("a,b\n" + "x,1\n" * 9 + '"Note: open,2\n' + "y,3\n" * 3, {}, "Line 11"),
        ('{"a": 1, "b": 2}\n', {}, "not a table"),
        (bytes(range(256)), {}, "not CSV"),
    ],
)
def test_refusals_name_the_cause(read, content, options, message):
    with pytest.raises(InputError, match=message):
        read(content, **options)


@pytest.mark.usefixtures("small_blocks")
def test_blocks_join_up_and_keep_count_of_lines(read):
    notes = ["plain"] * 250 + ['"two\nlines"', '"a, b"'] * 50 + ['5" disk', "NA"]
    text = "k,note\n" + "".join(f"{k}.5,{note}\n" for k, note in enumerate(notes))
    table = read(text)
    assert table.columns[1].levels == ('5" disk', "a, b", "plain", "two lines")
    np.testing.assert_array_equal(table.values()[:, 0], np.arange(len(notes)) + 0.5)
    np.testing.assert_array_equal(table.values()[:, 1], [2] * 250 + [3, 1] * 50 + [0, np.nan])
    with pytest.raises(InputError, match="Line 405, column 'k'"):
        read(text + "\noops,plain\n")


def test_a_full_row_that_starts_like_a_code_fence_is_kept(read):
    assert read("note,x\n" + "plain,1\nbold,2\n```code,3\n" * 3).rows == 9


def test_only_a_column_that_is_tiny_throughout_is_refused(read, small_blocks):
    tiny = "p,zero\n" + "1e-200,0\n,0\n" * 200
    assert read(tiny + "0.5,0\n" + ",0\n" * 200).rows == 601
    with pytest.raises(InputError, match="column 'p' are too small"):
        read(tiny)


def test_each_warning_has_a_code(read):
    table = read("Survey of March\n\na,b\n1,2\n3,5\na,b\n4,7\n6,1\nTotal,15\n")
    assert [note.code for note in table.warnings] == ["skipped_lines", "summary_rows", "repeated_header"]
    assert [note.code for note in read("1.5,2\n3,5.5\n4,7\n").warnings] == ["no_header"]


@pytest.mark.parametrize(
    ("head", "names"),
    [
        ("Price,Close,Open,Volume\nTicker,A,A,A\nDate,,,", "Date,Close,Open,Volume"),
        ("Price,Close,Close,Open\nTicker,A,B,A\nDate,,,", "Date,Close A,Close B,Open A"),
        (",North,,South\nday,rain,flow,rain", "day,North rain,North flow,South rain"),
        ("Id,m1,m2,m3\nStatusCode,OK,OK,OK\nMessages,,,\nFull label,E a,E b,E c\nLabel,a,b,c", "Label,a,b,c"),
        ("Title,a,b,c\nCode,A,B,C\nPreUnit,,,\nUnit,%,%,%\nReleased,2024-01-02,2024-01-02,2024-01-03", "Title,a,b,c"),
        ("Series,a,b,c\nDecimals,1,1,2\nUnit,%,%,EUR", "Series,a,b,c"),
        ("TOA5,site,CR1000\nTIME,a,b,c\nTS,V,mm,K\n,Avg,Tot,Smp", "TIME,a,b,c"),
        ('day,"rain\nin mm",flow,wind', "day,rain in mm,flow,wind"),
    ],
)
def test_headers_of_several_rows(read, head, names):
    table = read(head + "".join(f"\n2024-01-{k + 1:02},{a},{b},{c}" for k, (a, b, c) in enumerate(VALUES)))
    assert (table.names, table.columns[0].problem) == (names.split(","), None)
    np.testing.assert_array_equal(table.values()[:, 1:], VALUES)


@pytest.mark.parametrize(
    ("head", "names"),
    [
        ("id,Cycle?,Swim?,Pets\n,Response,Response,Cat", "id,Cycle?,Swim?,Pets"),
        ("id,Cycle?,Pets,\n,Response,Other,Cat", "id,Cycle? Response,Pets Other,Pets Cat"),
        (
            "id,Q1,Q2,Q3\nId,Cycle?,Swim?,Pets\n{'ImportId': 0},{'ImportId': 1},{'ImportId': 2},{'ImportId': 3}",
            "id,Q1,Q2,Q3",
        ),
    ],
)
def test_the_second_header_of_a_survey_is_no_respondent(read, head, names):
    table = read(
        head + "".join(f"\n{500 + k},{'yn'[k % 2]},{'yn'[k % 3 > 0]},{'Cat' * (k % 4 == 0)}" for k in range(40))
    )
    assert (table.names, table.rows) == (names.split(","), 40)


def test_a_line_break_inside_quotes_is_no_open_quote(read):
    table = read("a,b,c\n" + "1,2,plain\n" * 20 + '3,4,"Flat 1, High St\nOld Town, Kent, UK"\n')
    assert (table.rows, table.columns[2].levels[0]) == (21, "Flat 1, High St Old Town, Kent, UK")


@pytest.mark.parametrize("half", [np.copy, np.tril, np.triu])
@pytest.mark.parametrize("moments", [np.cov, np.corrcoef])
def test_a_matrix_of_moments_is_not_data(read, moments, half):
    rows = [
        ",".join([name, *(f"{x:.3f}" if x else "" for x in row)])
        for name, row in zip(NAMES, half(moments(VALUES.T)), strict=True)
    ]
    with pytest.raises(InputError, match="correlation or covariance"):
        read("\n".join([",".join(["", *NAMES]), *rows]))


@pytest.mark.parametrize("rows", [0, 300])
def test_an_endless_line_is_refused_before_it_is_read(read, monkeypatch, small_blocks, rows):
    monkeypatch.setattr("causalcli.io.tables.delimited.LINE_CHARACTERS", 1000)
    with pytest.raises(InputError, match="A line is over"):
        read("a,b\n" + "1,2\n" * rows + "3," * 9000)


def test_keys_that_nobody_asked_for_are_read_as_written(read):
    table = read("id,x,y,z\n01,1,2,3\n1,4,5,6\n", columns=("x",), also_read=lambda name: name in ("id", "x"))
    assert [(c.name, c.requested, c.levels) for c in table.columns] == [("id", False, ("01", "1")), ("x", True, ())]
