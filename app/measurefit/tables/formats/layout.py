"""Where the table starts in a grid of cells: under which title, and with or without a header."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from reprlib import repr as abridged
from statistics import median_high
from typing import TypeAlias

from measurefit.problems import InputError, Notice
from measurefit.tables.cells.dates import parse_date
from measurefit.tables.cells.numbers import parse_number
from measurefit.tables.cells.words import USUAL_MISSING
from measurefit.tables.formats.protocol import Chunk, RawTable, ReadContext
from measurefit.tables.names import find_names

Row: TypeAlias = Sequence[str]

HEAD_ROWS = 100
_TITLE_ROWS, _VOTING_ROWS, _VOTING_COLUMNS = 30, 20, 40
_NAME_WORDS = 12
_NOT_A_VALUE = re.compile(r"[-–]?|\[.*\]|\(.*\)")


@dataclass(frozen=True)
class GridLayout:
    names: list[str]
    header: bool
    start: int
    """The index of the first row of data."""
    skipped_rows: list[str]
    """The titles and units that were left out."""
    open_ended: bool = False
    units: Row = ()
    """The row of units under the header."""

    def table(self, chunks: Iterator[Chunk]) -> RawTable:
        table = RawTable(self.names, chunks, {"header": self.header}, open_ended=self.open_ended)
        units = (cell.strip().strip("[]()").strip() for cell in self.units)
        table.stated_formats = {at: {"stated_unit": unit} for at, unit in enumerate(units) if not _is_no_unit(unit)}
        if self.skipped_rows:
            table.parse["title_rows"] = len(self.skipped_rows)
            message = f"Left out as a title or units: {', '.join(map(abridged, self.skipped_rows[:5]))}."
            table.warnings.append(Notice(code="title_rows", message=message))
        return table


def filled(row: Row) -> int:
    """The number of cells that are not blank."""
    return sum(map(bool, map(str.strip, row)))


def is_quantity(cell: str) -> bool:
    """Whether a cell is a number or a date."""
    cell = cell.strip()
    return bool(((number := parse_number(cell)) and not number.unit.isalpha()) or parse_date(cell))


def usual_width(rows: Sequence[Row]) -> int:
    """The commonest number of cells in a row, not counting lone cells, and the earliest in a tie."""
    return next((width for width, _ in Counter(len(row) for row in rows if len(row) > 1).most_common(1)), 1)


def known_names_in(row: Row, context: ReadContext) -> int:
    return sum(position is not None for position in find_names(context.known_names, [cell.strip() for cell in row]))


def find_layout(rows: Sequence[Row], context: ReadContext) -> GridLayout:
    """Find the titles, the header and the row of units among the first rows of a file."""
    places = [index for index, row in enumerate(rows) if any(map(str.strip, row))]
    if not places:
        raise InputError("The file is empty.")
    content = [rows[index] for index in places]
    context.limits.enforce("max_columns", usual_width(content), "columns")
    top, header = _find_top(content, context)
    skipped_rows = content[:top]
    if not header:
        open_ended = not any(row[-1].strip() for row in content[top:])
        return GridLayout([""] * usual_width(content[top:]), False, places[top], _titles(skipped_rows), open_ended)
    start, body = places[top] + 1, content[top + 1 :]
    units: Row = ()
    if _is_units(body):
        units, skipped_rows, start = body[0], [*skipped_rows, body[0]], places[top + 1] + 1
    return GridLayout(_fit_names(list(content[top]), body), True, start, _titles(skipped_rows), units=units)


def _is_no_unit(cell: str) -> bool:
    return cell.lower() in USUAL_MISSING or bool(_NOT_A_VALUE.fullmatch(cell))


def _titles(rows: Sequence[Row]) -> list[str]:
    return [" ".join(filter(None, row)).strip() for row in rows]


def _find_top(rows: Sequence[Row], context: ReadContext) -> tuple[int, bool]:
    """The index of the table's first row, and whether that row is a header."""
    header = context.options.header
    if context.known_names and header is not False and (named := _row_with_known_names(rows, context)) is not None:
        return named, True
    width, top = usual_width(rows), 0
    while top < min(len(rows) - 1, _TITLE_ROWS) and _is_remark(rows[top], rows[top + 1 :], width, context):
        top += 1
    if header is False or (header is None and context.headerless):
        return top, False
    if (under_titles := _header_under_titles(rows, top)) is not None:
        return under_titles, True
    if header:
        return top, True
    votes = _header_votes(rows[top], rows[top + 1 :])
    return top, votes > 0 or (votes == 0 and not any(map(is_quantity, rows[top][:_VOTING_COLUMNS])))


def _row_with_known_names(rows: Sequence[Row], context: ReadContext) -> int | None:
    """The first of the rows that hold the most known names, if any holds one."""
    matches = []
    for row in rows[:_TITLE_ROWS]:
        matches.append(known_names_in(row, context))
        if matches[-1] == len(context.known_names):
            break
    return matches.index(max(matches)) if max(matches) else None


def _header_under_titles(rows: Sequence[Row], top: int) -> int | None:
    """A header that is fuller than the rows above it, which are then titles or the names of column groups."""
    full = median_high(map(filled, rows[-_VOTING_ROWS:]))
    for index in range(top, min(len(rows) - 1, _TITLE_ROWS)):
        if index > top and filled(rows[index]) > (above := max(map(filled, rows[top:index]))):
            votes = _header_votes(rows[index], rows[index + 1 :])
            if votes >= 1 or (votes >= 0 and 2 * above <= full and not any(map(is_quantity, rows[index]))):
                return index
        if filled(rows[index]) >= full and not rows[index][0].startswith("#"):
            break
    return None


def _is_remark(row: Row, below: Sequence[Row], width: int, context: ReadContext) -> bool:
    """A comment, or a lone phrase that is no row of data with missing values and no header with unnamed columns."""
    lone = width > 1 and filled(row) == 1 and bool(row[0].strip()) and not is_quantity(row[0])
    if len(row) < width:
        return lone or row[0].startswith("#")
    phrase = lone and " " in row[0].strip() and (width > 2 or context.options.header is False)
    return phrase and not any(filled(other) == 1 or " " in other[0].strip() for other in below[-_VOTING_ROWS // 2 :])


def _columns(first: Row, body: Sequence[Row]) -> Iterator[tuple[str, list[str]]]:
    """The first row's cell and the values under it, for the columns at each side of the table."""
    body = [row for row in body if row != first]
    for position in range(len(first)):
        if min(position, len(first) - position) < _VOTING_COLUMNS // 2:
            cells = (row[position].strip() for row in body if position < len(row))
            yield first[position].strip(), [cell for cell in cells if cell.lower() not in USUAL_MISSING]


def _holds_quantities(cells: Sequence[str]) -> bool:
    sample = cells[: _VOTING_ROWS // 2]
    return 2 * sum(map(is_quantity, sample)) > len(sample)


def _header_votes(first: Row, body: Sequence[Row]) -> float:
    """Above zero where the first row is unlike those under it."""
    if len(first) > 2 and [cell.strip() for cell in first] == list(map(str, range(len(first)))):
        return 1  # The names that pandas gives.
    columns = [(cell, below) for cell, below in _columns(first, body) if cell and below]
    in_order = _are_names([number.with_point or 0 for cell, _ in columns if (number := parse_number(cell))])
    votes = 0.0
    for cell, below in columns:
        if is_quantity(cell):
            votes -= 0 if in_order else 1
        elif cell in below or len(cell.split()) > _NAME_WORDS or cell in ("?", "NA"):
            votes -= 1 if cell in below else 0.25
        elif _holds_quantities(below):
            votes += 1.25
        elif 2 * len(set(below)) <= len(below):
            votes += 0.5
    return votes


def _are_names(numbers: list[float]) -> bool:
    """Whether a row's numbers could be years, wavelengths or a count of the columns."""
    steps = {right - left for left, right in pairwise(numbers)}
    if not steps or min(steps) * max(steps) <= 0:
        return False
    return len(numbers) > 5 or (steps == {1} and numbers[0] in (0, 1)) or all(1900 <= year <= 2100 for year in numbers)


def _is_units(body: Sequence[Row]) -> bool:
    """Whether the first row has words over columns of numbers, and no value anywhere."""
    if len(body) < 2 or any(map(is_quantity, body[0])):
        return False
    units = 0
    for cell, below in _columns(body[0], body[1:]):
        if _holds_quantities(below) and cell not in below:
            units += cell.lower() not in USUAL_MISSING
        elif not _NOT_A_VALUE.fullmatch(cell):
            return False
    return units > (len(body) == 2)  # Over a single row, one word may as well be junk.


def _fit_names(names: list[str], body: Sequence[Row]) -> list[str]:
    """As many names as the rows have cells, where the difference is separators at the end or R's row numbers."""
    width = usual_width(body)
    rows = [row for row in body if len(row) == width]
    if width < len(names) and not filled(names[width:]) and rows:
        return names[:width]
    if width > len(names) and not any(filled(row[len(names) :]) for row in rows):
        return names + [""] * (width - len(names))
    if width == len(names) + 1 and len(rows) > 2 and all(row[0] == str(n) for n, row in enumerate(rows, 1)):
        return ["", *names]
    return names
