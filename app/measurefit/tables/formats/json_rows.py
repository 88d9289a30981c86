"""JSON objects, one for each row: on lines of their own, in an array, or in an array inside one object."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from reprlib import repr as abridged
from typing import Any

from measurefit.problems import InputError
from measurefit.tables.cells.numbers import held_number
from measurefit.tables.cells.words import spell
from measurefit.tables.files import File
from measurefit.tables.formats.contract import Format, RawTable, Reading, chunks_of

# Numbers stay as they were written, so that a long id loses no digit.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=held_number, parse_constant=str)
_ROWS = 'Write each row as an object from column to value (in pandas, `orient="records"`).'
_BETWEEN_ROWS = re.compile(r"[\s,\[\]]+")


def read(file: File, reading: Reading) -> RawTable:
    keys: dict[str, Any] = {}
    for row in _rows(file, reading):
        keys |= row
        reading.limits.enforce("max_columns", len(keys), "columns")
    names = list(keys)
    written = [name.encode(errors="replace").decode() for name in names]  # JSON can escape half a character.
    rows = ([_cell(row.get(name)) for name in names] for row in _rows(file, reading))
    return RawTable(written, chunks_of(rows, len(names)), {"encoding": file.text(reading.options.encoding, 4)[1]})


def _cell(value: object) -> str:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else spell(value)


def _rows(file: File, reading: Reading) -> Iterator[dict[str, Any]]:
    values = _values(file, reading)
    first = list(islice(values, 2))
    for row in chain(_unwrap(first[0], reading) if len(first) == 1 else first, values):
        if not isinstance(row, dict):
            raise InputError(f"Found {abridged(row)} in place of a row. {_ROWS}")
        yield row


def _unwrap(only: Any, reading: Reading) -> list[Any]:
    """The rows of a file with one value, which may be a wrapper such as `{"rows": […]}`."""
    members = list(only.values()) if isinstance(only, dict) else []
    tables = [member for member in members if isinstance(member, list) and member and isinstance(member[0], dict)]
    if len(tables) == 1:
        return tables[0]
    if members and not reading.scoring and all(isinstance(member, dict | list) for member in members):
        raise InputError(f"The JSON seems to be arranged by column. {_ROWS}")
    return [only]


def _values(file: File, reading: Reading) -> Iterator[Any]:
    """The values at the top of the text or of its array, read a piece at a time."""
    pieces, _ = file.text(reading.options.encoding)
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
            reading.limits.enforce("max_json_bytes", len(text) - position, "characters or more in one JSON object")
            text, position, lines_before = text[position:] + more, 0, lines_before + text.count("\n", 0, position)
        else:
            yield value


def _at_least(pieces: Iterator[str], length: int) -> str:
    """Doubling the text at each try keeps the reading of one long value linear."""
    text = ""
    while len(text) <= length and (piece := next(pieces, None)) is not None:
        text += piece
    return text


FORMAT = Format(read, aliases=("jsonl", "ndjson"), opening=r'\s*(?:\[\s*)?\{\s*["}]')
