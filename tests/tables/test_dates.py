import pytest

from measurefit.problems import InputError


@pytest.fixture(autouse=True)
def _in_2027(monkeypatch):
    monkeypatch.setattr("measurefit.tables.inference.dates.this_year", lambda: 2027)


def dates(uploads, cells, name="x", **options):
    return uploads.read(f"{name},y\n" + "".join(f'"{cell}",a\n' for cell in cells), header=True, **options)[name]


@pytest.mark.parametrize(
    ("name", "years"),
    [
        ("x", [1955, 1968, 1983, 1991]),
        ("x", range(1925, 2006)),
        ("x", range(1940, 1961)),
        ("x", range(1970, 2029)),
        ("x", [1998, 2003, 2024]),
        ("x", [2028, 2032]),
        ("x", [2024]),
        ("DateOfBirth", [1930, 1938]),
        ("dob", [1930, 1985]),
        ("dob", [2015, 2026]),
        ("maturity_date", range(2024, 2058)),
    ],
)
@pytest.mark.parametrize("spelling", ["03/15/{:02}", "15-Mar-{:02}"])
def test_a_column_decides_its_century(uploads, small_blocks, name, years, spelling):
    assert dates(uploads, [spelling.format(year % 100) for year in years], name) == [f"{year}-03-15" for year in years]


def test_the_century_follows_the_year_where_that_comes_first(uploads):
    assert dates(uploads, ["28/03/15", "31/03/16"], "dob", date_order="ymd") == ["1928-03-15", "1931-03-16"]


DAY, MOMENT = "2024-05-25", "2024-05-25 10:15:30"


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        *((1716632130 * 1000**power, MOMENT) for power in range(4)),
        ("1716632130.25", f"{MOMENT}.250000"),
        ("1.71663213e+09", MOMENT),
        ("-86400000", "1967-04-07"),
        ("20240525", DAY),
        ("20240525.0", DAY),
        ("25052024", DAY),
        ("5252024", DAY),
        ("2024146", DAY),
        ("20240525101530", MOMENT),
        ("202405251015", "2024-05-25 10:15:00"),
        ("2024052510", "2024-05-25 10:00:00"),
        ("991231", "1999-12-31"),
        ("202405", "2024-05-01"),
        ("2024", "2024-01-01"),
        ("45437", DAY),
        ("45437.5", f"{DAY} 12:00:00"),
        ("2460455.5", DAY),
        ("20240525T101530Z", MOMENT),
        ("20240525_101530", MOMENT),
        ("20240525 10:15:30", MOMENT),
        ("2024-05-25-10.15.30", MOMENT),
        ("2024-W21-6", DAY),
        ("2024-146", DAY),
        ("2024-May-25", DAY),
        ("2024年5月25日", DAY),
        ("25-5-24", DAY),
        ("25 05 2024", DAY),
        ("Sat May 25 10:15:30 2024", MOMENT),
        ("Sat May 25 12:15:30 +0200 2024", MOMENT),
        ("Sat, 25 May 2024 06:15:30 EDT", MOMENT),
        ("Sat May 25 2024 12:15:30 GMT+0200 (Central European Summer Time)", MOMENT),
        ("2024-05-25 12:15:30 +0200 CEST", MOMENT),
        ("2024-05-25T12:15:30+02:00[Europe/Paris]", MOMENT),
        ("2024-05-25 06:15:30 America/New_York", MOMENT),
        ("25/May/2024:10:15:30 +0000", MOMENT),
        ("May 25, 2024 at 10:15:30 a.m.", MOMENT),
        ("05/25/24 3:15:30 AM PDT", MOMENT),
        ("/Date(1716632130000)/", MOMENT),
        *((month, "2024-05-01") for month in ("May 2024", "May-24", "05/2024", "2024/05", "2024M05")),
        *((quarter, "2024-04-01") for quarter in ("2024-Q2", "2024Q2", "Q2 2024")),
        ("10:15:30", "1970-01-01 10:15:30"),
    ],
)
def test_a_declared_column_takes_every_usual_way_to_write_a_time(uploads, cell, expected):
    assert dates(uploads, [cell, "", "NA"], types="x:datetime") == [expected, None, None]


@pytest.mark.parametrize("cell", ["soon", "May", "May 5th", "Saturday", "2024-02-31", "2024-05-25 10:15 XYZ", "5 kg"])
def test_what_is_no_whole_date_is_not_filled_in(uploads, cell):
    assert dates(uploads, [DAY, cell], types="x:datetime") == [DAY, None]


@pytest.mark.parametrize("cell", ["01022024", "1-2-24", "01/02/2024 00:00 UTC+0"])
def test_a_rare_spelling_that_leaves_the_order_open_needs_the_option(uploads, cell):
    with pytest.raises(InputError, match="`date_order`"):
        dates(uploads, [cell], types="x:datetime")
    assert dates(uploads, [cell], types="x:datetime", date_order="dmy") == ["2024-02-01"]
    assert dates(uploads, [cell], types="x:datetime", date_order="mdy") == ["2024-01-02"]


def test_the_whole_column_decides_the_unit(uploads):
    assert dates(uploads, [86_400_000, 631152000000, 946684800000], types="x:datetime")[0] == "1970-01-02"


def test_typed_integers_are_times_too(uploads):
    assert uploads.read('{"t": 20240525}\n{"t": null}', types="t:datetime") == {"t": [DAY, None]}
