"""JSON objects, one for each row: on lines of their own, in an array, or in an array inside one object."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from reprlib import repr as abridged
from typing import Any

from measurefit.problems import InputError
from measurefit.tables.cells.numbers import PLAIN, has_ambiguous_mark, native_number
from measurefit.tables.cells.words import USUAL_MISSING, to_text
from measurefit.tables.formats.files import File
from measurefit.tables.formats.protocol import FileFormat, RawTable, ReadContext, chunks_of
from measurefit.tables.names import find_names
from measurefit.tables.nesting import MAX_DEPTH, MAX_FIELDS, fields_of_empty, flattened, is_vector

_ROWS = 'Write each row as an object from column to value (in pandas, `orient="records"`).'
_BETWEEN_ROWS = re.compile(r"[\s,\[\]]+")


class _Fraction(str):
    """A number that was not written in its shortest way, such as 1.50 or 1e3, or whose point needs marking."""

    __slots__ = ()


def _fraction(text: str) -> str:
    """Inside a value that stays JSON, 1.234 is spelled 1.2340, so that no vector takes it for a thousand."""
    if text[-4:-3] == "." and has_ambiguous_mark(text):
        return _Fraction(text + "0")
    return _Fraction(text) if text[-1] == "0" or "e" in text or "E" in text or "0.0000" in text else text


# Numbers stay text, so that a long id loses no digit.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=_fraction, parse_constant=str)


class _JsonField:
    """What the rows hold under one key."""

    def __init__(self) -> None:
        self.fields: dict[str, _JsonField] = {}
        self.has_others = self.has_words = False
        """Whether any value is no object, and whether any is no number. Missing values do not count."""

    def add(self, value: object, depth: int = 0) -> None:
        if not isinstance(value, dict) or depth > MAX_DEPTH:
            self.has_others = self.has_others or not (value is None or _is_missing(value))
            self.has_words = self.has_words or not (value is None or _is_number(value))
            return
        self.has_words = True
        for key, member in value.items():
            field = self.fields.get(key)
            if field is None and (not depth or len(self.fields) <= MAX_FIELDS):
                field = self.fields[key] = _JsonField()
            # After one plain value, only the entries of a vector have more to show.
            if field and (not field.has_others or key.isdecimal()):
                field.add(member, depth + 1)

    @property
    def is_vector(self) -> bool:
        return not self.has_others and is_vector(self.fields) and not any(f.has_words for f in self.fields.values())

    @property
    def has_fields(self) -> bool:
        return not self.has_others and 0 < len(self.fields) <= MAX_FIELDS and not is_vector(self.fields)

    def columns(self, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], "_JsonField"]]:
        """The innermost fields, and before them each outermost object."""
        for name, key in self.fields.items():
            if not path or not key.has_fields:
                yield (*path, name), key
            if key.has_fields:
                yield from key.columns((*path, name))


def read(file: File, context: ReadContext) -> RawTable:
    top = _JsonField()
    for row in _rows(file, context):
        top.add(row)
        context.limits.enforce("max_columns", len(top.fields), "columns")
    columns = list(top.columns())
    # JSON can escape half a character.
    names = [".".join(path).encode(errors="replace").decode() for path, _ in columns]
    empty = [name for name, (_, key) in zip(names, columns, strict=True) if not (key.fields or key.has_others)]
    absent = list(fields_of_empty(empty, context.known_names, names))
    rows = ([_cell(row, path) for path, _ in columns] + [""] * len(absent) for row in _rows(file, context))
    table = RawTable(names + absent, chunks_of(rows, len(names) + len(absent)))
    table.parse["encoding"] = file.text(context.options.encoding, 4)[1]
    table.objects = {position for position, (_, key) in enumerate(columns) if key.has_fields}
    table.types = {position: "vector" for position, (_, key) in enumerate(columns) if key.is_vector}
    return table


def _is_missing(value: object) -> bool:
    return isinstance(value, str) and value.strip().lower() in USUAL_MISSING


def _is_number(value: object) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(PLAIN, value))


def _cell(value: Any, path: tuple[str, ...]) -> str:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    if type(value) is str:
        return value
    if type(value) is _Fraction:
        return native_number(to_text(float(value)))
    return json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else to_text(value)


def _rows(file: File, context: ReadContext) -> Iterator[dict[str, Any]]:
    values = _values(file, context)
    first = list(islice(values, 2))
    for row in chain(_unwrap(first[0], context) if len(first) == 1 else first, values):
        if not isinstance(row, dict):
            raise InputError(f"Found {abridged(row)} in place of a row. {_ROWS}")
        yield row


def _unwrap(only: Any, context: ReadContext) -> list[Any]:
    """The rows of a file with one value, which may be a wrapper such as `{"rows": […]}`."""
    members = list(only.values()) if isinstance(only, dict) else []
    tables = [member for member in members if isinstance(member, list) and member and isinstance(member[0], dict)]
    # A lone row to score may hold a list of objects too.
    known = context.known_names
    if len(tables) == 1 and not (known and None not in find_names(known, list(flattened(only, known)))):
        return tables[0]
    if members and not context.scoring and all(isinstance(member, dict | list) for member in members):
        raise InputError(f"The JSON seems to be arranged by column. {_ROWS}")
    return [only]


def _values(file: File, context: ReadContext) -> Iterator[Any]:
    """The values at the top of the text or of its array, read a piece at a time."""
    pieces, _ = file.text(context.options.encoding)
    text, position, lines_before, depth = "", 0, 0, 0
    while True:
        if between := _BETWEEN_ROWS.match(text, position):
            position, depth = between.end(), depth + between[0].count("[") - between[0].count("]")
        try:
            value, position = _DECODER.raw_decode(text, position)
        except RecursionError:
            raise InputError("The JSON is nested too deeply to be a table.") from None
        except json.JSONDecodeError as error:
            # No token spans lines, so more text cannot mend a fault that has a line end after it.
            more = "" if "\n" in text[error.pos :] else _at_least(pieces, len(text) - position)
            if not more and position == len(text) and not depth:
                return
            if not more:
                raise InputError(f"Line {lines_before + error.lineno} is not valid JSON: {error.msg}.") from None
            context.limits.enforce("max_json_bytes", len(text) - position, "characters or more in one JSON object")
            text, position, lines_before = text[position:] + more, 0, lines_before + text.count("\n", 0, position)
        else:
            yield value


def _at_least(pieces: Iterator[str], length: int) -> str:
    """Doubling the text at each try keeps the reading of one long value linear."""
    text = ""
    while len(text) <= length and (piece := next(pieces, None)) is not None:
        text += piece
    return text


FORMAT = FileFormat(read, aliases=("jsonl", "ndjson"), opening=r'\s*(?:\[\s*)?\{\s*["}]')
