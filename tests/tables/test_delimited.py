import pytest

from measurefit.problems import InputError

CLEAN = "size,metal,y\n1.5,tin,up\n20,red gold,down\n-3.25,tin,up\n4,zinc,down\n"
TABLE = {"size": [1.5, 20, -3.25, 4], "metal": ["tin", "red gold", "tin", "zinc"], "y": ["up", "down", "up", "down"]}
HEADER, *LINES = CLEAN.splitlines(keepends=True)
FORMS = {
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"').replace("-3.25", '"-3,25"'),
    "aligned": CLEAN.replace("red gold", '"red gold"').replace(",", "   ").replace("\n", " \n  "),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "title": "Metals by size\n\n" + CLEAN,
    "padded title": "Metals,,\n,,\n" + CLEAN,
    "comments": "# exported: today, at noon\n# by: scale 4\n" + CLEAN,
    "group names": "Sample,,Outcome\n" + CLEAN,
    "units": HEADER + "mm,,\n" + "".join(LINES),
    "blank rows": CLEAN.replace("up\n", "up\n\n,,\n   \n") + ",,\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators on some rows": CLEAN.replace("up\n", "up,,\n"),
    "trailing separator on the header": CLEAN.replace("y\n", "y,\n"),
    "padding": CLEAN.replace("red gold", '"red gold"').replace(",", ", ").replace("\n", " \n"),
    "saved index": "," + HEADER + "".join(f"{n},{line}" for n, line in zip((7, 0, 3, 5), LINES, strict=True)),
    "row numbers of R": HEADER + "".join(f'"{n}",{line}' for n, line in enumerate(LINES, 1)),
    "header again": HEADER + "".join(LINES[:2]) + "\nSecond batch,,\n" + HEADER + "".join(LINES[2:]),
    "total": CLEAN + "Total,,\n",
    "footnote": CLEAN + "\nSource: the lab\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_saved_another_way_reads_the_same(uploads, form):
    assert uploads.read(FORMS[form]) == TABLE


@pytest.mark.parametrize("form", [form for form in FORMS if form not in ("units", "blank rows")])
def test_a_file_saved_another_way_scores_the_same(uploads, form):
    assert uploads.score_file(uploads.reader(CLEAN, target=None), FORMS[form])[0] == TABLE


def test_parse_shows_each_choice_under_an_option_that_repeats_it(uploads):
    text = "day;size\n31/01/2024;1,5\n01/02/2024;2\n"
    parse = uploads.upload(text).info.parse
    choices = {"format": "csv", "delimiter": ";", "decimal": ",", "encoding": "utf-8", "header": True}
    assert parse.items() >= (choices | {"date_order": "dmy"}).items()
    assert uploads.read(text, **choices) == {"day": ["2024-01-31", "2024-02-01"], "size": [1.5, 2]}


@pytest.mark.parametrize("form", ["title", "units", "saved index", "header again", "total", "footnote"])
def test_what_is_left_out_gets_a_warning(uploads, form):
    assert uploads.upload(FORMS[form]).info.warnings
    assert not uploads.upload(CLEAN).info.warnings


def test_a_file_with_no_header_keeps_its_first_row(uploads):
    assert list(uploads.read("".join(LINES)).values()) == list(TABLE.values())
    assert uploads.read("0.4,266,rare\n3,1,usual\n2,9,usual\n")["column_2"] == [266, 1, 9]


@pytest.mark.parametrize("header", ["0,1,2", "2019,2021,y", "0,1,label", "a,b,7"])
def test_numbers_can_be_names(uploads, header):
    assert list(uploads.read(f"{header}\n5.5,3,1\n4.5,8,0\n2.5,1,1\n")) == header.split(",")


def test_the_header_option_overrules_the_guess(uploads):
    assert uploads.read("a,b\nc,d\n", header=False) == {"column_1": ["a", "c"], "column_2": ["b", "d"]}
    assert uploads.read("7,3\n5,6\n", header=True) == {"7": [5], "3": [6]}


def test_repeated_and_absent_names_are_made_unique(uploads):
    assert list(uploads.read("a, a ,a_2,,b.c\n1,2,3,4,5\n6,7,8,9,0\n")) == ["a", "a_3", "a_2", "column_4", "b.c"]


@pytest.mark.parametrize("ragged", ["5,tin", "5,tin,up,extra", "5"])
def test_a_ragged_row_is_refused_by_its_line(uploads, small_blocks, ragged):
    with pytest.raises(InputError, match="Line 164 has"):
        uploads.upload(HEADER + '1,"two\nlines",up\n' + "".join(LINES) * 40 + ragged + "\n" + LINES[0])


def test_quoted_line_ends_survive_the_cuts_between_blocks(uploads, small_blocks):
    notes = [f'line {n}\nsaid "so", twice\n' * (n % 4) + "end" for n in range(200)]
    text = "n,note\n" + "".join('{},"{}"\n'.format(n, note.replace('"', '""')) for n, note in enumerate(notes))
    assert uploads.read(text) == {"n": list(range(200)), "note": notes}


@pytest.mark.parametrize("delimiter", [",", "\t"])
def test_a_stray_quote_mark_swallows_no_rows(uploads, delimiter):
    notes = ['"Well then', "fine", 'a 5" pipe', "fine", '"never closed', "last"]
    text = f"n{delimiter}note\n" + "".join(f"{n}{delimiter}{note}\n" for n, note in enumerate(notes))
    assert uploads.read(text)["note"] == notes


def test_another_encoding_needs_the_option(uploads):
    data = "town,n\nMálaga,1\nKöln,2\n".encode("cp1252")
    with pytest.raises(InputError, match="`encoding`"):
        uploads.upload(data)
    assert uploads.read(data, encoding="windows-1252")["town"] == ["Málaga", "Köln"]


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("", {}, "empty"),
        ("\n \n", {}, "empty"),
        ("a,b\n", {}, "no rows"),
        ("NA\n", {"header": False}, "nothing but missing values"),
        (CLEAN.encode("utf-16-le"), {}, "`encoding`"),
        (CLEAN, {"encoding": "klingon"}, "`encoding`"),
        (CLEAN, {"delimiter": "::"}, "`delimiter`"),
        (CLEAN, {"format": "parqet"}, "Did you mean 'parquet'"),
        (CLEAN, {"format": "parquet"}, "Parquet file cannot be read"),
        (CLEAN, {"format": "xlsx"}, "workbook cannot be read"),
        (CLEAN, {"types": "size:big"}, "`types`"),
        (CLEAN, {"types": "sise:category"}, "Did you mean 'size'"),
    ],
)
def test_what_cannot_be_read_is_refused_by_its_cause(uploads, content, options, cause):
    before = set(uploads.folder.glob("*.parquet"))
    with pytest.raises(InputError, match=cause):
        uploads.upload(content, **options)
    assert set(uploads.folder.glob("*.parquet")) == before
