"""How a text file separates and quotes its cells, and the splitting of its lines."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from measurefit.problems import InputError
from measurefit.tables.formats.layout import HEAD_ROWS, known_names_in, usual_width
from measurefit.tables.formats.protocol import ReadContext

csv.field_size_limit(2**31 - 1)

_DELIMITERS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}
"""In order of preference: a file with as many semicolons in every line has its commas in numbers or text."""
_ALIASES = _DELIMITERS | {"\\t": "\t", "whitespace": " "}
ONE_COLUMN = "\x1f"
"""The delimiter of a file whose commas and spaces all belong to its cells."""
SEP_LINE = re.compile(r'"?sep=(.)"?\n')


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    """A space stands for any run of spaces and tabs."""
    quoted: bool = True
    """Whether a quote mark at the start of a cell opens a quotation."""

    def records(self, lines: Sequence[str], final: bool = True) -> Iterator[tuple[list[str], int]]:
        """Each record's cells and the index of the line after it. Unless `final`, an open quotation ends them."""
        if self.delimiter == " ":
            lines = [line.replace("\t", " ").strip(" \n") + "\n" for line in lines]
        done = 0
        while done < len(lines):
            start, reader = done, self.reader((lines[i] for i in range(done, len(lines))), strict=True)
            try:
                for cells in reader:
                    done = start + reader.line_num
                    yield cells, done
            except csv.Error as error:
                if not final and "end of data" in str(error):
                    return
                # A stray quote mark must not swallow the lines below it.
                line, done = lines[done].rstrip("\n"), done + 1
                yield next((self if line.count('"') % 2 == 0 else replace(self, quoted=False)).reader([line])), done

    def reader(self, lines: Iterable[str], strict: bool = False) -> Any:
        quote = '"' if self.quoted else None
        return csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=strict, quotechar=quote)


def find_dialect(lines: Sequence[str], context: ReadContext) -> Dialect:
    """Detect the delimiter and the quoting from the first lines of a file."""
    dialect = Dialect(_find_delimiter(lines, context))
    if dialect.delimiter == "\t":
        # Most programs that write tabs quote nothing, which shows as quote marks that do not pair up.
        try:
            for _ in dialect.reader(iter(lines), strict=True):
                pass
        except csv.Error as error:
            if "end of data" not in str(error) and len({line.count("\t") for line in lines if "\t" in line}) == 1:
                return replace(dialect, quoted=False)
    return dialect


def _find_delimiter(lines: Sequence[str], context: ReadContext) -> str:
    stated = SEP_LINE.fullmatch(lines[0])
    if given := context.options.delimiter or (stated and stated[1]):
        delimiter = _ALIASES.get(given.lower(), given)
        if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0':
            raise InputError(
                f"The option `delimiter` is {given!r}. Give one character, or one of {', '.join(_DELIMITERS)}."
            )
        return delimiter
    if len(context.known_names) == 1 and known_names_in([lines[0].strip('"\n')], context):
        return ONE_COLUMN
    text = "".join(lines[:HEAD_ROWS])
    best, best_fit = ",", (0, 0.0)
    for delimiter in _DELIMITERS.values():
        if delimiter in text and (delimiter != " " or (best_fit[1] < 0.5 and not best_fit[0])):
            fit = _fit(Dialect(delimiter), lines, context)
            if fit > best_fit and (delimiter != " " or fit[0] or fit[1] > 0.7):
                best, best_fit = delimiter, fit
    return best


def _fit(dialect: Dialect, lines: Sequence[str], context: ReadContext) -> tuple[int, float]:
    """How many known names the delimiter uncovers, and the share of rows that it cuts into equally many cells."""
    rows = [cells for cells, _ in islice(dialect.records(lines), HEAD_ROWS) if cells and cells != [""]]
    width = usual_width(rows)
    if width == 1:
        return 0, 0.0
    names = max(known_names_in(row, context) for row in rows[:5]) if context.known_names else 0
    # A header may lack the last separator, or the name of the row numbers.
    return names, sum(1 if len(row) == width else 0.5 * (1 < len(row) == width - 1) for row in rows) / len(rows)
