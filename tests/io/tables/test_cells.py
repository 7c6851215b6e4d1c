from datetime import UTC, datetime

import numpy as np
import pytest

from causalcli.errors import InputError


@pytest.fixture
def column(read):
    """The column and values that these cells are read as."""

    def column(cells, **options):
        table = read("v;w\n" + "".join(f"{cell};{k}\n" for k, cell in enumerate(cells)), **options)
        return table.columns[0], [None if np.isnan(cell) else cell for cell in table.values()[:, 0]]

    return column


def seconds(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp()


def test_words_for_a_missing_number(column):
    found, values = column(["1.5", "", "NA", "?", "*", "#DIV/0!", "-99.0", "refused", "2"], missing=("-99", "Refused"))
    assert (found.kind, values) == ("number", [1.5, *[None] * 7, 2])


@pytest.mark.parametrize("step", [1, -1])
def test_levels_ignore_case_padding_and_row_order(column, step):
    found, values = column(["south", " North ", "NA", "north", "None", "SOUTH"][::step])
    assert (found.kind, found.levels) == ("category", ("None", "North", "SOUTH"))
    assert values[::step] == [2, 1, None, 1, 0, 2]


@pytest.mark.parametrize(
    "levels",
    [
        "1 2 3+",
        "<=50K >50K",
        "2WD 4WD",
        "1 2 2B 3",
        "1st 2nd 3rd",
        "25-34 <25 >34",
        "* ** ***",
        "10mg 20mg 5mg placebo",
        "AA Aa aa",
        "AABB AaBb aabb bb",
        "MW kW mW",
        "APAC EU NA",
    ],
)
def test_levels_that_look_like_amounts_gaps_or_each_other(column, levels):
    assert sorted(column(levels.split() * 5)[0].levels) == sorted(levels.split())


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["118 ms", "1.5 s", "90 ms", "0.25 min"], [118, 1500, 90, 15_000]),
        (["21,5 °C", "-3,0 °C", "8,1 °C"], [21.5, -3, 8.1]),
        (["512 KiB", "2 MiB", "3 MiB"], [0.5, 2, 3]),
        (["1 day", "2 days", "2 weeks", "3 days"], [1, 2, 14, 3]),
        (["90 req/s", "1.5K req/s", "7 req/s"], [90, 1500, 7]),
        (["1.5 p", "2", "3 be"], [1.5, 2, 3]),
        (["5kg", "7kg", "12kg"], [5, 7, 12]),
        (["<1", "1", "2", "3", "> 10"], [0.5, 1, 2, 3, 10]),
        (["<0.5 mg/L", "1 mg/L", "2 mg/L", "3 mg/L"], [0.25, 1, 2, 3]),
        ([*range(12), "1.2K", "$3M"], [*range(12), 1200, 3e6]),
    ],
)
def test_amounts_with_units_and_limits(read, cells, expected):
    table = read("v;w\n" + "".join(f"{cell};{k}\n" for k, cell in enumerate(cells * 4)))
    np.testing.assert_allclose(table.cells("v"), expected * 4)
    assert ("limits" in [note.code for note in table.warnings]) == ("<" in str(cells))


def test_one_warning_names_all_columns_of_a_unit(read):
    assert read("b,a\n" + "".join(f"{k} ms,{k} ms\n" for k in range(9))).warnings == (
        "In 'a', 'b', read the cells as numbers of ms.",
    )


def test_a_multiple_among_plain_numbers_is_never_silent(read):
    table = read("a,b\n" + "".join(f"{k},{k * k}\n" for k in range(40)) + "7,12B\n3,4\n")
    assert (table.summary.high[1], [note.code for note in table.warnings]) == (12e9, ["unit"])


def test_the_quantities_of_containers(column):
    assert column(["0", *(f"{k}m" for k in range(1, 40))])[1] == list(range(40))
    assert column(["1Gi", *(f"{k}Mi" for k in range(1, 40))])[1][0] == 1024
    with pytest.raises(InputError, match="'2' is not a number of m"):
        column(["2", *(f"{k}m" for k in range(1, 40))])


def test_settings_above_a_table_of_words(read):
    table = read("Site,North\nOperator,Ann\n\nname,city,key\n" + "".join(f"n{k},c{k},k{k}\n" for k in range(50)))
    assert (table.names, table.rows) == (["name", "city", "key"], 50)


def test_units_that_do_not_convert_are_refused(column):
    with pytest.raises(InputError, match="'3 lb' is not a number of kg"):
        column([f"{k} {'lb' if k % 4 == 3 else 'kg'}" for k in range(80)])


@pytest.mark.parametrize("mark", [":", ": c", "..", "…", "(D)", "(NA)", "[x]", "x", "****", "ND", "n.a.", ".a", "/"])
def test_the_marks_of_agencies_are_gaps(column, mark):
    assert column([1.5, mark, 2, 3] * 5)[1] == [1.5, None, 2, 3] * 5


def test_the_mark_among_numbers_is_a_gap_among_words(read):
    assert read("kind,size\na,1\n*,2\nb,*\n").columns[0].levels == ("a", "b")
    assert read("kind,size\na,1\n*,2\nb,3\n").columns[0].levels == ("*", "a", "b")


@pytest.mark.parametrize("cell", ["1_2", "10²", "5€50", "(-1)"])
def test_what_only_looks_like_a_number_is_refused(column, cell):
    with pytest.raises(InputError, match="is not a number"):
        column([*range(9), cell])


def test_declared_categories_sort_by_size(column):
    found, values = column(["10", "2", "2.0", "-9"], categorical=("v",), missing=("-9",))
    assert (found.levels, found.declared, values) == (("2", "10"), True, [1, 0, 0, None])


def test_endless_labels_are_text_whose_repeats_can_be_told(column, monkeypatch):
    monkeypatch.setattr("causalcli.io.tables.delimited.BLOCK_CHARACTERS", 2**16)
    found, values = column([f"s{k // 2}" for k in range(30_000)] + ["s0", ""])
    assert (found.kind, len(set(values)), values[-2:]) == ("text", 15_001, [values[0], None])


def test_levels_order_words(column):
    found, values = column(["High", "low", "high"], levels=("low<mid<high",))
    assert (found.kind, found.levels, values) == ("ordinal", ("low", "mid", "high"), [2, 0, 2])
    for scale, message in [("low<high", "'unsure'"), ("a<b", "No column"), ("low", "rising order")]:
        with pytest.raises(InputError, match=message):
            column(["low", "high", "unsure"], levels=(scale,))


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        *((day, (2024, 1, 31)) for day in ["2024-01-31", "2024/1/31", "31.01.2024", "31/01/24", "1/31/2024"]),
        *((day, (2024, 1, 31)) for day in ["31 Jan 2024", "31-JAN-24", "Wednesday, January 31st, 2024"]),
        *((month, (2024, 4, 1)) for month in ["2024-04", "2024M04", "Apr 2024", "2024Q2", "Q2 2024", "2024-W14"]),
        ("2024-01-31T10:30:05.25Z", (2024, 1, 31, 10, 30, 5, 250_000)),
        ("2024-01-31 23:00:00-03:30", (2024, 2, 1, 2, 30)),
        ("1/31/2024 12:15 AM", (2024, 1, 31, 0, 15)),
        ("1:15 pm", (1970, 1, 1, 13, 15)),
    ],
)
def test_spellings_of_time(column, cell, expected):
    found, values = column([cell, "", cell])
    assert (found.kind, found.problem, values[:2]) == ("time", None, [seconds(*expected), None])


@pytest.mark.usefixtures("small_blocks")
def test_a_late_date_settles_the_order_of_day_and_month(column):
    cells = ["01/02/2024"] * 300
    assert "day-first or month-first" in column(cells)[0].problem
    assert column([*cells, "01/13/2024"])[1][0] == seconds(2024, 1, 2)
    assert column([*cells, "13/01/2024"])[1][0] == seconds(2024, 2, 1)
    assert "'soon'" in column([*cells, "soon"])[0].problem


@pytest.mark.usefixtures("small_blocks")
def test_a_column_that_starts_empty_can_be_anything(column):
    assert column([""] * 400 + ["b", "a"])[1][-3:] == [None, 1, 0]


@pytest.mark.parametrize(
    "keys",
    [
        [2, 10],
        [0.5, 3, None],
        ["007", "7"],
        ["1.1", "1.10"],
        [str(2**60), str(2**60 + 1)],
        ["EU", "NA", "na"],
        ["31/01/2024", "01/02/2024"],
    ],
)
def test_groups_are_named_as_they_were_written(read, keys):
    text = "k,v,w\n" + "".join(f"{'' if key is None else key},{n},0\n" for n, key in enumerate(keys[::-1]))
    groups = list(read(text, keys=("k",), columns=("v",)).groups("k"))
    assert [repr(value) for value, _ in groups] == list(map(repr, keys))
    assert [group.values().item() for _, group in groups] == list(range(len(keys)))[::-1]


@pytest.mark.parametrize(("first", "last"), [(1959, 2018), (1920, 1965), (1995, 2030), (1950, 1975)])
def test_years_of_two_digits_stay_in_order(column, first, last):
    years = range(first, last + 1)
    assert column([f"Jan-{year % 100:02}" for year in years])[1] == [seconds(year, 1, 1) for year in years]


@pytest.mark.parametrize("form", ["{:%d/%m/%Y %H:%M}", "{:%m/%d/%y %H:%M}"])
@pytest.mark.parametrize(
    "times",
    [
        [datetime(year, month, 1) for year in (2020, 2021) for month in range(1, 13)],
        [datetime(year, month, 1) for year in (2020, 2021) for month in (1, 4, 7, 10)],
        [datetime(2020, 3, day, hour) for day in (4, 5, 6) for hour in range(24)],
    ],
    ids=["months", "quarters", "hours"],
)
def test_of_two_readings_the_regular_one_is_taken(column, form, times):
    found, values = column(map(form.format, times))
    assert (found.problem, values) == (None, [time.replace(tzinfo=UTC).timestamp() for time in times])


def test_twelve_days_could_be_twelve_months(column):
    assert "day-first or month-first" in column([f"{day}/1/2020" for day in range(1, 13)])[0].problem


def test_a_word_that_recurs_among_measurements_is_a_gap_but_a_chromosome_is_not(read, column):
    table = read("v;w\n" + "".join(f"{'Unreliable' if k % 9 == 0 else k / 7};1\n" for k in range(45)))
    assert (np.isnan(table.cells("v")).sum(), table.warnings[0].code) == (5, "missing_marks")
    with pytest.raises(InputError, match="'X' is not a number"):
        column([*range(1, 23), "X"] * 4)
