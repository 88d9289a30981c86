import numpy as np
import pytest

from measurefit.problems import InputError


def column_of(cells, delimiter=","):
    return f"x{delimiter}y\n" + "".join(f'"{cell}"{delimiter}a\n' for cell in cells)


def profile(uploads, cells, **options):
    return uploads.upload(column_of(cells), **options).info.column("x")


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,234.5", "-12,000", "7"], [1234.5, -12000, 7]),
        (["1.234,5", "12.000", "7"], [1234.5, 12000, 7]),
        (["1\xa0234,5", "0,5", "1'000"], [1234.5, 0.5, 1000]),
        (["12,34,567", "1,234"], [1234567, 1234]),
        (["$1,200", "($3.50)", "-$4", "$-5", "6"], [1200, -3.5, -4, -5, 6]),
        (["12,5 €", "3 €"], [12.5, 3]),
        (["12.5%", "3 %"], [12.5, 3]),
        (["36 months", "60 months"], [36, 60]),
        (["−2", "3-", "+4", "１２", "1E+03", ".5", "6."], [-2, -3, 4, 12, 1000, 0.5, 6]),
        (["1", "NA", "?", "", "nan", "NULL"], [1, None, None, None, None, None]),
    ],
)
def test_numbers_are_read_as_people_write_them(uploads, cells, numbers):
    assert uploads.read(column_of(cells))["x"] == numbers


@pytest.mark.parametrize("delimiter", ";\t|")
@pytest.mark.parametrize(("cell", "point", "comma"), [("1.234", 1.234, 1234), ("1,234", 1234, 1.234)])
def test_an_ambiguous_mark_needs_the_option_or_another_column(uploads, cell, point, comma, delimiter):
    text = column_of([cell, "7"], delimiter)
    with pytest.raises(InputError, match="`decimal`"):
        uploads.upload(text)
    assert [uploads.read(text, decimal=mark)["x"][0] for mark in ".,"] == [point, comma]
    assert [uploads.read(f"x;z\n{cell};0{mark}5\n".replace(";", delimiter))["x"][0] for mark in ".,"] == [point, comma]


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("x,y\n1.234,a\n12.500,b\n7,a\n", [1.234, 12.5, 7]),
        ("x  y\n1.234  a\n12.500  b\n", [1.234, 12.5]),
        ('x,y\n"1,234",a\n7,b\n', [1234, 7]),
        ('x,list,z\n1.234,"1,2",0.5\n', [1.234]),
    ],
)
def test_between_commas_and_spaces_the_point_is_the_decimal_mark(uploads, text, numbers):
    assert uploads.read(text)["x"] == numbers


def test_a_point_beside_quoted_decimal_commas_needs_the_option(uploads):
    text = 'x,z\n1.234,"0,5"\n'
    with pytest.raises(InputError, match="`decimal`"):
        uploads.upload(text)
    assert uploads.read(text, decimal=",") == {"x": [1234], "z": [0.5]}


def test_a_decimal_comma_far_down_changes_the_rows_above(uploads, small_blocks):
    assert uploads.read(column_of(["1.250"] * 100 + ["2,5"], ";"))["x"] == [1250] * 100 + [2.5]


@pytest.mark.parametrize(
    "cell",
    ["2024-01-31", "2024/1/31", "31/01/2024", "1/31/24", "31.01.2024", "31 Jan 2024", "31-JAN-24", "January 31, 2024"],
)
def test_dates_are_read_in_their_usual_spellings(uploads, cell):
    assert uploads.read(column_of([cell]))["x"] == ["2024-01-31"]


@pytest.mark.parametrize(
    "cell",
    [
        "2024-01-31T15:04:00Z",
        "2024-01-31 15:04",
        "2024-01-31T20:34:00+05:30",
        "1/31/2024 3:04 PM",
        "31.1.2024 10:04-0500",
    ],
)
@pytest.mark.parametrize("missing", ["", "NA"])
def test_times_are_read_as_utc(uploads, cell, missing):
    assert uploads.read(column_of([cell, missing]))["x"] == ["2024-01-31 15:04:00", None]


def test_an_ambiguous_date_needs_the_option_or_a_date_that_settles_it(uploads, small_blocks):
    with pytest.raises(InputError, match=r"01/02/2024.*`date_order`"):
        uploads.upload(column_of(["01/02/2024"]))
    assert uploads.read(column_of(["01/02/2024"]), date_order="mdy")["x"] == ["2024-01-02"]
    assert uploads.read(column_of(["01/02/2024"] * 50 + ["13/02/2024"]))["x"][0] == "2024-02-01"
    with pytest.raises(InputError, match="`date_order`"):
        uploads.upload(column_of(["01/02/2024", "13/02/2024", "02/13/2024"]))


def test_junk_among_numbers_becomes_missing_values_that_a_warning_names(uploads):
    table = uploads.upload(column_of([n + 0.5 for n in range(40)] + ["", "broken", "#DIV/0!", "inf"]))
    column, [warning] = table.info.column("x"), table.info.warnings
    assert (column.type, column.missing, column.unreadable) == ("number", 4, 3)
    assert "'broken' in row 42, '#DIV/0!' in row 43, 'inf' in row 44" in warning.message


def test_the_whole_file_decides_a_type(uploads, small_blocks):
    cells = [f"{n}.50" for n in range(300)] + [f"r{n}b" for n in range(50)]
    assert uploads.read(column_of(cells))["x"] == cells
    assert uploads.read(column_of(["oops", "", "", "", "", "", "", *range(300)]))["x"] == [None] * 7 + list(range(300))


@pytest.mark.parametrize(
    "cells",
    [
        ["12345"] * 60 + ["00123"],
        ["9007199254740993", "1234567890123456789"],
        ["0", "1", "2"] * 40 + ["3+"] * 3,
        ["*", "**", "***"],
        ["1.2.10", "1.3.11"],
        ["5 apples", "2 pears", "7 plums", "1 fig"],
    ],
)
def test_codes_that_look_like_numbers_lose_nothing(uploads, cells):
    assert profile(uploads, cells).type == "category"
    assert uploads.read(column_of(cells))["x"] == cells


def test_one_word_in_many_rows_does_not_spoil_a_column_of_measurements(uploads):
    column = profile(uploads, [n / 4 for n in range(70)] + ["unknown"] * 30)
    assert (column.type, column.missing) == ("number", 30)


def test_usual_spellings_are_one_missing_value_and_none_is_a_word(uploads):
    text = column_of(["NA", "?", "", " n/a ", "None", "tin"])
    assert uploads.read(text)["x"] == [None, None, None, None, "None", "tin"]
    assert uploads.read(text, missing="")["x"] == ["NA", "?", None, "n/a", "None", "tin"]
    assert uploads.read(text, missing="none")["x"] == [None] * 5 + ["tin"]


def test_a_number_can_stand_for_a_missing_value(uploads):
    assert uploads.read(column_of(["-999", "-999.0", "5"]), missing="-999")["x"] == [None, None, 5]


def test_true_and_false_have_one_spelling(uploads):
    assert uploads.read(column_of(["TRUE", "false", "True"]))["x"] == [True, False, True]
    assert uploads.read(column_of(["Yes", "no", "YES", "Yes", "y"]))["x"] == ["Yes", "no", "Yes", "Yes", "Yes"]
    assert uploads.read(column_of("NTY"))["x"] == ["N", "T", "Y"]


@pytest.mark.parametrize("words", [1, 30])
def test_true_and_false_are_the_same_as_one_and_zero(uploads, small_blocks, words):
    assert uploads.read(column_of([1, 0] * 60 + ["True", "FALSE"] * words))["x"] == [True, False] * (60 + words)


def test_a_stray_no_among_counts_that_are_mostly_zero_is_junk(uploads):
    assert profile(uploads, [0, 7, *[0] * 500, "no"]).type == "number"


def test_a_word_in_several_cases_is_one_value_and_letters_are_not(uploads):
    assert uploads.read(column_of(["Tin", "Zinc"] * 5 + ["TIN", "zinc"]))["x"] == ["Tin", "Zinc"] * 6
    assert uploads.read(column_of("aAbB" * 5))["x"] == list("aAbB" * 5)


def test_sentences_are_text_and_repeated_phrases_are_categories(uploads):
    assert profile(uploads, [f"the pump stopped at valve {n}" for n in range(40)]).type == "text"
    assert profile(uploads, ["married with two children", "never been married"] * 20).type == "category"


def test_the_types_option_overrules_the_cells(uploads):
    assert uploads.read(column_of(["12", "34"]), types="X:category")["x"] == ["12", "34"]
    assert uploads.read(column_of(["012", "a"]), types="x:number,y:text")["x"] == [12, None]


@pytest.mark.parametrize("scale", [1, 1e300, 1e-300])
def test_the_profile_of_numbers_matches_numpy(uploads, small_blocks, scale):
    values = np.random.default_rng(0).normal(1e6, 1, 300).round(1)
    column = profile(uploads, [*(values * scale), ""])
    assert (column.missing, column.distinct, column.min) == (1, len(set(values)), values.min() * scale)
    assert [column.mean / scale, column.std / scale] == pytest.approx([values.mean(), values.std()], rel=1e-8)


@pytest.mark.parametrize(
    ("cells", "serial"),
    [
        (range(1, 41), True),
        (range(900, 100, -7), True),
        (np.random.default_rng(0).permutation(100), True),
        (np.random.default_rng(0).permutation(10_000)[:100], False),
        ([*range(40), 39], False),
        ([n + 0.5 for n in range(40)], False),
    ],
)
def test_a_row_number_is_serial(uploads, small_blocks, cells, serial):
    assert profile(uploads, cells).serial is serial


def test_a_string_for_each_row_is_counted_only_up_to_the_cap(uploads):
    column = profile(uploads, [f"u{n}" for n in range(60_000)] + ["NA"])
    assert (column.type, column.distinct, column.distinct_capped, column.missing) == ("category", 10_000, True, 1)


def test_a_bare_column_holds_no_training_values(uploads):
    column = profile(uploads, ["secret", "secret", "hidden"])
    assert [(entry.value, entry.rows) for entry in column.top] == [("secret", 2), ("hidden", 1)]
    assert "secret" not in column.bare().model_dump_json()
