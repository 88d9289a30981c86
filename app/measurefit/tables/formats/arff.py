"""Weka's ARFF files, dense and sparse, cut into tokens as Weka cuts them."""

import re
from collections.abc import Iterator
from itertools import chain
from reprlib import repr as abridged
from typing import NamedTuple, TypeAlias

from measurefit.limits import MIB
from measurefit.problems import InputError, Notice
from measurefit.tables.cells.numbers import PLAIN, native_number
from measurefit.tables.cells.times import TEXT
from measurefit.tables.formats.files import File, lines_of, whole_lines
from measurefit.tables.formats.protocol import FileFormat, RawTable, ReadContext, chunks_of

Line: TypeAlias = tuple[int, list[str]]
"""A line's number and tokens."""

# Commas and white space only separate. A token is a quotation, a comment, a brace, a word or a stray quote mark.
_TOKENS = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|%.*|[{}]|[^\x00- ,{}%'"][^\x00- ,{}%]*|['"]""").findall
_ESCAPE, _ESCAPES = re.compile(r"\\(u[0-9a-fA-F]{4}|.)"), {"n": "\n", "t": "\t", "r": "\r"}
_IS_NUMBER = re.compile(rf"{PLAIN}|NaN|[+-]?Inf(inity)?", re.IGNORECASE).fullmatch
_KINDS = {"numeric": "number", "real": "number", "integer": "number"} | {
    kind: kind for kind in ("string", "date", "relational")
}
_JAVA_FIELD = re.compile(r"'[^']*'|([A-Za-z])\1*|%")
_STRPTIME = {
    "yy": "%y",
    "y": "%Y",
    "MMMM": "%B",
    "MMM": "%b",
    "M": "%m",
    "d": "%d",
    "D": "%j",
    "EEEE": "%A",
    "E": "%a",
    "H": "%H",
    "h": "%I",
    "m": "%M",
    "s": "%S",
    "S": "%f",
    "a": "%p",
    "Z": "%z",
    "X": "%z",
    "%": "%%",
}


class Attribute(NamedTuple):
    name: str
    kind: str
    """`nominal`, or a value of `_KINDS`."""
    levels: dict[str, None]
    time_format: str = TEXT

    @property
    def zero(self) -> str:
        """The value that a sparse row leaves out."""
        return "0" if self.kind == "number" else next(iter(self.levels), "")


def read(file: File, context: ReadContext) -> RawTable:
    pieces, encoding = file.text(context.options.encoding)
    lines = _lines(pieces)
    attributes = _header(lines)
    warnings: list[Notice] = []
    rows = chunks_of(_rows(lines, attributes, warnings), len(attributes))
    table = RawTable([attribute.name for attribute in attributes], rows, {"encoding": encoding}, warnings=warnings)
    for position, attribute in enumerate(attributes):
        if attribute.kind == "number":
            table.types[position] = "number"
        elif attribute.kind == "nominal" and attribute.levels.keys() != {"0", "1"}:
            table.types[position] = "category"
        elif attribute.kind == "date":
            table.types[position] = "datetime"
            if attribute.time_format != TEXT:
                table.stated_formats[position] = {"time_format": attribute.time_format}
        elif attribute.kind == "string":
            table.strings.add(position)
    return table


def _syntax_error(line: int, reason: str) -> InputError:
    return InputError(f"Line {line} is not valid ARFF: {reason}.")


def _lines(pieces: Iterator[str]) -> Iterator[Line]:
    for number, line in enumerate(chain.from_iterable(map(lines_of, whole_lines(pieces, MIB))), 1):
        tokens = _TOKENS(line)
        if tokens and tokens[-1][0] == "%":
            tokens.pop()
        if "'" in tokens or '"' in tokens:
            raise _syntax_error(number, "a quotation does not end")
        if tokens:
            yield number, tokens


def _unquoted(token: str) -> str:
    def unescaped(escape: re.Match[str]) -> str:
        return chr(int(escape[1][1:], 16)) if len(escape[1]) > 1 else _ESCAPES.get(escape[1], escape[1])

    return _ESCAPE.sub(unescaped, token[1:-1]) if token[0] in "'\"" else token


def _header(lines: Iterator[Line]) -> list[Attribute]:
    """The attributes, up to `@data`. Those inside a relational attribute stay inside its one column of text."""
    attributes: list[Attribute] = []
    depth = 0
    for number, (keyword, *rest) in lines:
        if keyword.lower() == "@data" and attributes:
            return attributes
        if keyword.lower() == "@attribute":
            attribute = _attribute(number, rest)
            attributes += [] if depth else [attribute]
            depth += attribute.kind == "relational"
        elif keyword.lower() == "@end" and depth:
            depth -= 1
        elif keyword.lower() != "@relation":
            raise _syntax_error(number, f"{abridged(keyword)} stands where `@attribute` should")
    raise InputError("The file is not valid ARFF: it has no line `@data`.")


def _attribute(line: int, tokens: list[str]) -> Attribute:
    if len(tokens) > 2 and tokens[1] == "{" and "}" in tokens:
        return Attribute(_unquoted(tokens[0]), "nominal", dict.fromkeys(map(_unquoted, tokens[2 : tokens.index("}")])))
    if len(tokens) < 2 or (kind := _KINDS.get(tokens[1].lower())) is None:
        raise _syntax_error(line, f"an attribute needs a name, then its values in braces or one of {', '.join(_KINDS)}")
    pattern = _unquoted(tokens[2]) if kind == "date" and len(tokens) > 2 else ""
    return Attribute(_unquoted(tokens[0]), kind, {}, _time_format(pattern))


def _time_format(pattern: str) -> str:
    """A pattern of Java's `SimpleDateFormat` as one of `strptime`, where that has all its fields."""

    def translated(field: re.Match[str]) -> str:
        if field[0][0] == "'":
            return field[0][1:-1].replace("%", "%%") or "'"
        return _STRPTIME.get(field[0]) or _STRPTIME[field[0][0]]

    try:
        return _JAVA_FIELD.sub(translated, pattern) or TEXT
    except KeyError:
        return TEXT


def _rows(lines: Iterator[Line], attributes: list[Attribute], warnings: list[Notice]) -> Iterator[list[str]]:
    zeros = [attribute.zero for attribute in attributes]
    weights: set[float] = set()
    for number, tokens in lines:
        weight = "1"
        if len(tokens) > 3 and tokens[-3] == "{" and tokens[-1] == "}" and _IS_NUMBER(tokens[-2]):
            tokens, weight = tokens[:-3], tokens[-2]
        if len(weights) < 2:
            weights.add(float(weight))
        if tokens[0] == "{":
            row = zeros.copy()
            for position, token in _entries(number, tokens, len(row)):
                row[position] = _cell(number, token, attributes[position])
            yield row
        elif len(tokens) == len(attributes):
            yield [_cell(number, token, attribute) for token, attribute in zip(tokens, attributes, strict=True)]
        else:
            raise _syntax_error(number, f"it has {len(tokens)} values for {len(attributes)} attributes")
    if len(weights) > 1:
        message = "The weights in braces after the rows were left out, so each row counts once."
        warnings.append(Notice(code="row_weights", message=message))


def _entries(line: int, tokens: list[str], width: int) -> Iterator[tuple[int, str]]:
    if tokens[-1] != "}" or len(tokens) % 2:
        raise _syntax_error(line, "a sparse row is pairs of an index and a value, in braces")
    for index, token in zip(tokens[1:-1:2], tokens[2:-1:2], strict=True):
        if not index.isdecimal() or len(index) > 9 or int(index) >= width:
            raise _syntax_error(line, f"{abridged(index)} is not the index of an attribute")
        yield int(index), token


def _cell(line: int, token: str, attribute: Attribute) -> str:
    if token == "?":
        return ""
    text = _unquoted(token)
    if attribute.kind == "number" and not _IS_NUMBER(text):
        raise _syntax_error(line, f"{abridged(text)} is not a number, as {attribute.name!r} has to be")
    if attribute.kind == "nominal" and text not in attribute.levels:
        raise _syntax_error(line, f"{abridged(text)} is not among the values of {attribute.name!r}")
    return native_number(text) if attribute.kind == "number" else text


FORMAT = FileFormat(read, opening=r"(?i)(?:\s|%.*+)*+@relation\s")
