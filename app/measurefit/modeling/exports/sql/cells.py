"""Raw columns, read in SQL as the API reads them. A column may have the database's own type, or be text."""

import unicodedata
from collections.abc import Iterable
from itertools import product

from measurefit.modeling.encoding.blocks import Category
from measurefit.modeling.exports.rules import caseless_spellings, twins
from measurefit.modeling.exports.sql.query import Query, Sql, among, case
from measurefit.tables.cells.numbers import PLAIN, gap_numbers
from measurefit.tables.cells.words import TRUTH, USUAL_GAPS
from measurefit.tables.names import fold
from measurefit.tables.schema import Column

PADDING = (32, 9, 10, 13, 0x2009, 0x202F, 0x3000)
TEMPLATES = {
    "sqlite": {
        # CAST would keep only 15 digits of a real.
        "text": f"TRIM(REPLACE(CASE TYPEOF(:x) WHEN 'real' THEN QUOTE(:x) ELSE :x END, CHAR(160), ' '), CHAR{PADDING})",
        "is_text": "TYPEOF(:x) = 'text'",
        # The comparison holds only if all of the text is a number. CAST alone would read its start.
        "number": "CASE WHEN CAST(:x AS REAL) = :x THEN CAST(:x AS REAL) END",
        "moment": "CASE WHEN :x LIKE '____-__-__%' THEN DATETIME(:x) END",
        "seconds": "UNIXEPOCH(:x) * 1.0",
        "now": "UNIXEPOCH()",
        "year": "CAST(STRFTIME('%Y', :x) AS INTEGER)",
        "month": "CAST(STRFTIME('%m', :x) AS INTEGER)",
        "weekday": "(CAST(STRFTIME('%w', :x) AS INTEGER) + 6) % 7 + 1",
        "hour": "CAST(STRFTIME('%H', :x) AS INTEGER)",
        "entry": "CAST(JSON_EXTRACT(NULLIF(:x, ''), :path) AS REAL)",
    },
    "postgres": {
        "text": f"TRIM(REPLACE(CAST(:x AS TEXT), CHR(160), ' '), {' || '.join(f'CHR({code})' for code in PADDING)})",
        "is_text": "CAST(PG_TYPEOF(:x) AS TEXT) IN ('text', 'character varying', 'character')",
        "number": "CASE WHEN :x ~ :plain THEN CAST(:x AS DOUBLE PRECISION) END",
        # A time with no zone is UTC, whatever zone the session has.
        "moment": "CASE WHEN :x !~ '^[0-9]{4}-[0-9]+-[0-9]|[A-Z]{3}.*[0-9]{4}' THEN NULL "
        "WHEN :x ~ ':.*[+-][0-9]' THEN CAST(:x AS TIMESTAMPTZ) AT TIME ZONE 'UTC' ELSE CAST(:x AS TIMESTAMP) END",
        "seconds": "EXTRACT(EPOCH FROM :x)",
        "now": "EXTRACT(EPOCH FROM CURRENT_TIMESTAMP)",
        "year": "EXTRACT(YEAR FROM :x)",
        "month": "EXTRACT(MONTH FROM :x)",
        "weekday": "EXTRACT(ISODOW FROM :x)",
        "hour": "EXTRACT(HOUR FROM :x)",
        "entry": "CAST(JSON_EXTRACT_PATH_TEXT(CAST(NULLIF(:x, '') AS JSON), :key) AS DOUBLE PRECISION)",
    },
}


def tidy_text(sql: Query, column: Column) -> Sql:
    return sql.define(column.name, sql(TEMPLATES[sql.dialect]["text"], x=sql.source(column.name)))


def number(sql: Query, column: Column) -> Sql:
    """NULL for a gap, and for text that is no number, as in a file to be scored."""
    form, text = column.form, tidy_text(sql, column)
    for old, new in [
        *((sign, "") for sign in (*([form.unit] if form.unit else "$€£"), " ", "'", ")") if sign),
        ("(", "-"),
        ("−", "-"),
    ]:
        text = sql("REPLACE(:x, :old, :new)", x=text, old=old, new=new)
    text = sql.define(column.name, sql("LOWER(:x)", x=text))
    if form.decimal == ".":
        plain = sql("REPLACE(:x, ',', CASE WHEN :x LIKE '%,___%' THEN '' ELSE '.' END)", x=text)
    else:
        written = sql.define(column.name, sql(TEMPLATES[sql.dialect]["is_text"], x=sql.source(column.name)))
        plain = sql(
            "CASE WHEN :x LIKE '%,%' OR :written AND (:x LIKE '%.___.___' OR :x LIKE '%_.___' "
            "AND LENGTH(LTRIM(:x, '+-')) <= 7 AND LTRIM(:x, '+-') NOT LIKE '0%') "
            "THEN REPLACE(REPLACE(:x, '.', ''), ',', '.') ELSE :x END",
            x=text,
            written=written,
        )
    plain = sql.define(column.name, plain)
    signed = sql("CASE WHEN :x LIKE '%-' THEN '-' || RTRIM(:x, '-') ELSE :x END", x=plain)
    truths = [(among(plain, [word]), float(truth)) for word, truth in TRUTH.items() if form.truth]
    value = case(truths, sql(TEMPLATES[sql.dialect]["number"], x=signed, plain=f"^{PLAIN}$".replace("\\.", "[.]")))
    for gap in gap_numbers(form.gaps):
        value = sql("NULLIF(:x, :gap)", x=value, gap=gap)
    return sql.define(column.name, value)


def word(sql: Query, column: Column, category: Category) -> Sql:
    """A category's cell as one of the `level_keys`, or NULL for a gap."""
    form, text = column.form, tidy_text(sql, column)
    if form.truth or form.gaps or any(level.lstrip("-").isdecimal() for level in category.levels):
        whole = "CASE WHEN :x LIKE '%_.%0' AND LTRIM(RTRIM(:x, '0'), '-0123456789') = '.' "
        text = sql.define(column.name, sql(whole + "THEN RTRIM(RTRIM(:x, '0'), '.') ELSE :x END", x=text))
    lower = sql.define(column.name, sql("LOWER(REPLACE(REPLACE(:x, '  ', ' '), '  ', ' '))", x=text))
    branches: list[tuple[Sql, object]] = [
        (among(lower, lowered(spellings)), meaning and meaning.lower())
        for meaning, spellings in caseless_spellings(form).items()
    ]
    if form.digits:
        is_short = sql("LTRIM(:x, '0123456789') = '' AND LENGTH(:x) < :digits", x=text, digits=form.digits)
        branches.append((is_short, sql("SUBSTR(:zeros, LENGTH(:x) + 1) || :x", x=text, zeros="0" * form.digits)))
    branches += [(among(text, [twin]), f" {twin}") for twin in twins(category) if "\0" not in twin]
    return sql.define(column.name, case(branches, lower))


def level_keys(category: Category) -> list[list[str]]:
    """For each level, what `word` may give for it. SQL text can hold no NUL, so a level that has one has no key."""
    exact = set(twins(category))
    keys = [[f" {level}"] if level in exact else lowered([level, fold(level)]) for level in category.levels]
    return [[key for key in own if "\0" not in key] for own in keys]


def lowered(spellings: Iterable[str]) -> list[str]:
    """What LOWER may make of these in any usual case. It can leave letters outside ASCII as they are."""
    cased = [way(spelling) for spelling in spellings for way in (str, str.lower, str.upper, str.capitalize, str.title)]
    forms = [form for text in cased for form in (text, unicodedata.normalize("NFD", text))]
    return list(dict.fromkeys(form.replace("  ", " ").replace("  ", " ").encode().lower().decode() for form in forms))


def moment(sql: Query, column: Column) -> tuple[Sql, Sql]:
    """The time in UTC or NULL, and a term that is 0 unless the cell could not be read, and then NULL."""
    text = tidy_text(sql, column)
    slashed = sql.define(column.name, sql("REPLACE(REPLACE(REPLACE(:x, '-', '/'), '.', '/'), 'T', ' ') || ' '", x=text))
    branches = [(sql("LENGTH(:x) = 7 AND :x LIKE '____-__'", x=text), sql(":x || '-01'", x=text))]
    for order in dict.fromkeys(["ymd", column.form.date_order or "ymd"]):
        for year, month, day in product((4,) if order != column.form.date_order else (4, 2), (2, 1), (2, 1)):
            widths = {"y": year, "m": month, "d": day}
            pattern = "/".join("_" * widths[field] for field in order) + " %"
            branches.append((sql(":x LIKE :pattern", x=slashed, pattern=pattern), as_iso(sql, text, order, widths)))
    iso = sql.define(column.name, sql("REPLACE(REPLACE(UPPER(:x), 'UTC', ''), 'GMT', '')", x=case(branches, text)))
    value = sql.define(column.name, sql(TEMPLATES[sql.dialect]["moment"], x=iso))
    is_gap = among(sql("LOWER(COALESCE(:x, ''))", x=text), lowered(sorted({*USUAL_GAPS, *(column.form.gaps or ())})))
    value = sql.define(column.name, case([(is_gap.copy(), None)], value)) if column.form.gaps else value
    return value, sql("CASE WHEN NOT :x IS NULL OR :is_gap THEN 0 END", x=value, is_gap=is_gap)


def as_iso(sql: Query, text: Sql, order: str, widths: dict[str, int]) -> Sql:
    """A date whose fields have this order and these widths, as year-month-day, and whatever follows it."""
    fields, start = {}, 1
    for name in order:
        fields[name] = sql("SUBSTR(:x, :start, :width)", x=text, start=start, width=widths[name])
        start += widths[name] + 1
        if widths[name] == 1:
            fields[name] = sql("'0' || :x", x=fields[name])
    if widths["y"] == 2:
        fields["y"] = sql("CASE WHEN :x < '69' THEN '20' ELSE '19' END || :x", x=fields["y"])
    return sql(":y || '-' || :m || '-' || :d || SUBSTR(:x, :rest)", x=text, rest=start - 1, **fields)


def calendar_part(sql: Query, value: Sql, part: str) -> Sql:
    return sql("CAST(:x AS DOUBLE PRECISION)", x=sql(TEMPLATES[sql.dialect][part], x=value))


def entry(sql: Query, vector: Sql, index: int) -> Sql:
    """One entry of a vector that is held as a JSON object."""
    found = sql(TEMPLATES[sql.dialect]["entry"], x=vector, key=str(index), path=f'$."{index}"')
    return sql("COALESCE(:x, 0)", x=found)
