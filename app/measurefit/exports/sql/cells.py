"""Columns of the database's own types, as the values that a model reads. No text is parsed as a number."""

import json
from collections.abc import Iterable
from contextlib import suppress

from measurefit.exports.levels import PADDING, Lookup
from measurefit.exports.rules import missing_dates
from measurefit.exports.sql.query import Query, Sql, among, case
from measurefit.specification.as_of import seconds_of
from measurefit.tables.cells.dates import spell_date
from measurefit.tables.cells.numbers import missing_numbers
from measurefit.tables.schema import Column

NESTED_CALLS = 8
"""SQLite's parser overflows at a few times this."""
TEMPLATES = {
    "sqlite": {
        "infinity": "9e999",
        "number": "CASE WHEN TYPEOF(:x) IN ('integer', 'real') THEN CAST(:x AS REAL) WHEN :x <> '' THEN 9e999 END",
        # SQLite's own functions take 31 February and 24:30, and keep only milliseconds.
        "date": "CASE WHEN DATE(SUBSTR(:x, 1, 10), '+0 days') = SUBSTR(:x, 1, 10) AND :x NOT LIKE '0000%' "
        "AND (LENGTH(:x) = 10 OR SUBSTR(:x, 11, 1) IN (' ', 'T') AND SUBSTR(:x, 12, 2) BETWEEN '00' AND '23') THEN "
        "CASE WHEN SUBSTR(:x, 20) GLOB '.[0-9]*' THEN CAST(SUBSTR(:x, 20, 7) AS REAL) "
        "+ UNIXEPOCH(SUBSTR(:x, 1, 20) || '0' || LTRIM(SUBSTR(:x, 21), '0123456789')) "
        "ELSE UNIXEPOCH(:x) + 0.0 END END",
        "now": "UNIXEPOCH()",
        "year": "CAST(STRFTIME('%Y', FLOOR(:x), 'unixepoch') AS REAL)",
        "month": "CAST(STRFTIME('%m', FLOOR(:x), 'unixepoch') AS REAL)",
        "weekday": "(STRFTIME('%w', FLOOR(:x), 'unixepoch') + 6) % 7 + 1.0",
        "hour": "CAST(STRFTIME('%H', FLOOR(:x), 'unixepoch') AS REAL)",
        # A real's text has 15 digits, and an exponent that the API would write another way.
        "text": "CASE WHEN :x IS NULL THEN '' WHEN TYPEOF(:x) IN ('text', 'integer') AND INSTR(:x, CHAR(0)) = 0 "
        "OR TYPEOF(:x) = 'real' AND CAST(:x || '' AS REAL) = :x AND :x NOT LIKE '%e%' THEN CAST(:x AS TEXT) END",
        "trim": "TRIM(:x, :padding)",
        "is_whole": ":x GLOB '[-0-9]*' AND :x GLOB '*[0-9].*0' "
        "AND LTRIM(RTRIM(SUBSTR(:x, 2), '0'), '0123456789') = '.'",
        "has_any": ":x GLOB '*[^ -~]*' AND :x GLOB ('*[' || :characters || ']*')",
        "unescaped": "JSON_EXTRACT(:x, '$')",
        "vector": "CASE WHEN COALESCE(:x, '') = '' THEN '{}' WHEN NOT JSON_VALID(:x) THEN NULL "
        "WHEN JSON_TYPE(:x) = 'object' AND (SELECT COUNT(*) = COUNT(DISTINCT CASE WHEN e.type = 'null' "
        "OR e.type IN ('integer', 'real') AND ABS(e.value) < 9e999 THEN e.key END) "
        "AND TOTAL(e.key <> CAST(ABS(CAST(e.key AS INTEGER)) AS TEXT)) = 0 FROM JSON_EACH(:x) AS e) THEN :x END",
        "entry": "CAST(JSON_EXTRACT(:x, '$.\"' || :key || '\"') AS REAL)",
    },
    "postgres": {
        "infinity": "CAST('Infinity' AS DOUBLE PRECISION)",
        # Adding 0 is an error for a text column, which CAST alone would parse.
        "number": "NULLIF(CAST(:x + 0 AS DOUBLE PRECISION), 'NaN')",
        # A column of 0 and 1 may be boolean, and only a cast to text is allowed for both kinds.
        "flag": "CASE WHEN CAST(:x AS TEXT) = 'true' THEN 1 WHEN CAST(:x AS TEXT) = 'false' THEN 0 "
        "WHEN :x IS NULL OR JSONB_TYPEOF(TO_JSONB(:x)) = 'number' OR CAST(:x AS TEXT) = 'NaN' "
        "THEN NULLIF(CAST(CAST(:x AS TEXT) AS DOUBLE PRECISION), 'NaN') ELSE 'Infinity' END",
        # The epoch depends on no setting of the session. Only a finite date or timestamp has a weekday.
        "date": "CASE WHEN EXTRACT(ISODOW FROM :x) > 0 THEN CAST(EXTRACT(EPOCH FROM :x) AS DOUBLE PRECISION) END",
        "now": "CAST(EXTRACT(EPOCH FROM CURRENT_TIMESTAMP) AS DOUBLE PRECISION)",
        **{
            part: f"CAST(EXTRACT({field} FROM TO_TIMESTAMP(FLOOR(:x)) AT TIME ZONE 'UTC') AS DOUBLE PRECISION)"
            for part, field in {"year": "YEAR", "month": "MONTH", "weekday": "ISODOW", "hour": "HOUR"}.items()
        },
        # The text of a date depends on the session, and the API would write a float's exponent another way.
        "text": "CASE WHEN :x IS NULL THEN '' "
        "WHEN CAST(PG_TYPEOF(:x) AS TEXT) || ':' || CAST(:x AS TEXT) COLLATE \"C\" "
        "!~ '^(date|timestamp with(out)? time zone|interval|bytea):|^(real|double precision):.*[A-Za-z]' "
        "THEN CAST(:x AS TEXT) END",
        # In this collation LOWER changes only ASCII, as in SQLite, and equal text has the same bytes.
        "trim": 'TRIM((:x) COLLATE "C", :padding)',
        "is_whole": ":x ~ '^-?[0-9]+[.]0+$'",
        "has_any": ":x ~ '[^ -~]' AND :x ~ ('[' || :characters || ']')",
        "unescaped": "(CAST(:x AS JSON) #>> '{}')",
        "vector": "(SELECT v.cell "
        "FROM (SELECT CAST(COALESCE(NULLIF(CAST(:x AS TEXT), ''), '{}') AS JSONB) AS cell) AS v "
        "WHERE NOT EXISTS (SELECT 1 FROM JSONB_EACH(v.cell) AS e "
        "WHERE JSONB_TYPEOF(e.value) NOT IN ('number', 'null') OR e.key !~ '^(0|[1-9][0-9]*)$'))",
        "entry": "CAST(JSONB_EXTRACT_PATH_TEXT(:x, :key) AS DOUBLE PRECISION)",
    },
}


def template(sql: Query, name: str, **parts: object) -> Sql:
    return sql(TEMPLATES[sql.dialect][name], **parts)


def is_unreadable(sql: Query, column: Column, cell: Sql) -> Sql:
    """Of what `number`, `date`, `word` or `vector` gave."""
    if column.type in ("number", "datetime"):
        return sql("ABS(:x) = :infinity", x=cell, infinity=template(sql, "infinity"))
    return sql(":x IS NULL", x=cell)


def number(sql: Query, column: Column) -> Sql:
    """NULL for a missing value, and infinite for a cell that is no number."""
    kind = "flag" if column.form.truth and sql.dialect == "postgres" else "number"
    value = template(sql, kind, x=sql.source(column.name))
    return sql.define(column.name, without(sql, value, missing_numbers(column.form.gaps)))


def date(sql: Query, column: Column) -> Sql:
    """Seconds since 1970. NULL for a missing value, and infinite for a cell that is no date."""
    cell, spellings = sql.source(column.name), missing_dates(column.form)
    seconds = sql("COALESCE(:x, :infinity)", x=template(sql, "date", x=cell), infinity=template(sql, "infinity"))
    if sql.dialect == "sqlite":
        is_missing = among(sql("LOWER(TRIM(COALESCE(:x, '')))", x=cell), storable(spellings))
        return sql.define(column.name, case([(is_missing, None)], seconds))
    placeholders = []  # such as 9999-12-31
    for spelling in spellings:
        with suppress(ValueError):
            placeholders += [seconds_of(spelling)] * (spell_date(seconds_of(spelling)) == spelling)
    return sql.define(column.name, case([(sql(":x IS NULL", x=cell), None)], without(sql, seconds, placeholders)))


def word(sql: Query, column: Column, lookup: Lookup) -> Sql:
    """A category's cell: one of the `words_by_place`, empty for a missing value, or NULL for no score."""
    name, text = column.name, template(sql, "text", x=sql.source(column.name))
    text = sql.define(name, template(sql, "trim", x=text, padding=escaped(sql, PADDING)))
    if any(key.lstrip("-").isdecimal() for key in (*lookup.places, *lookup.missing)):
        whole = sql("RTRIM(RTRIM(:x, '0'), '.')", x=text)
        text = sql.define(name, case([(template(sql, "is_whole", x=text), whole)], text))
    folded = lower = sql.define(name, sql("LOWER(:x)", x=text))
    changes: list[tuple[object, object]] = [*lookup.letters.items()]
    if any(" " in key for key in lookup.places):
        # A run of spaces becomes one. A cell that has these two marks in it is doubtful already.
        marks, reversed_marks = escaped(sql, "\x1e\x1f"), escaped(sql, "\x1f\x1e")
        changes += [(" ", marks), (reversed_marks, ""), (marks, " ")]
    for start in range(0, len(changes), NESTED_CALLS):
        for old, new in changes[start : start + NESTED_CALLS]:
            folded = sql("REPLACE(:x, :old, :new)", x=folded, old=old, new=new)
        folded = sql.define(name, folded)
    branches: list[tuple[Sql, object]] = [(among(text, [level]), f" {level}") for level in storable(lookup.exact)]
    branches.append((among(lower, storable(lookup.missing)), ""))
    branches.append((template(sql, "has_any", x=text, characters=escaped(sql, lookup.doubtful)), None))
    if undecided := storable(key for key, place in lookup.places.items() if place is None):
        branches.append((among(folded, undecided), None))
    return sql.define(name, case(branches, folded))


def words_by_place(lookup: Lookup) -> dict[int, list[str]]:
    """What `word` gives for each level. An exact spelling has a space before it, which no folded cell has."""
    places = lookup.places | {f" {level}": place for level, place in lookup.exact.items()}
    words: dict[int, list[str]] = {}
    for key in storable(places):
        if (place := places[key]) is not None:
            words.setdefault(place, []).append(key)
    return words


def vector(sql: Query, column: Column) -> Sql:
    """A JSON object from indices to numbers, or NULL for a cell that is anything else."""
    return sql.define(column.name, template(sql, "vector", x=sql.source(column.name)))


def entry(sql: Query, column: Column, cell: Sql, index: int) -> Sql:
    found = without(sql, template(sql, "entry", x=cell, key=str(index)), missing_numbers(column.form.gaps))
    return sql("COALESCE(:x, 0.0)", x=found)


def without(sql: Query, value: Sql, placeholders: Iterable[float]) -> Sql:
    """NULL in place of the numbers, such as -999, that stand for a missing value."""
    for placeholder in placeholders:
        value = sql("NULLIF(:x, :placeholder)", x=value, placeholder=placeholder)
    return value


def escaped(sql: Query, text: str) -> Sql:
    """Characters that an editor would hide or change, written in ASCII as a JSON string."""
    return template(sql, "unescaped", x=json.dumps(text))


def storable(texts: Iterable[str]) -> list[str]:
    """A query can hold no NUL. A cell that has one gets no score."""
    return [text for text in texts if "\0" not in text]
