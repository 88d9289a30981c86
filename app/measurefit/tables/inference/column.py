"""Type inference for one column: statistics of its cells, and the rules that turn them into a type."""

import re
from collections.abc import Collection
from itertools import islice
from reprlib import repr as abridged

import numpy as np
import pyarrow.compute as pc

from measurefit.problems import InputError
from measurefit.tables.cells.dates import date_candidates
from measurefit.tables.cells.numbers import (
    AMBIGUOUS_MARK,
    LARGEST_EXACT,
    fits_unit,
    has_ambiguous_mark,
    is_currency,
    is_missing_cell,
    parse_number,
)
from measurefit.tables.cells.words import TRUTH, clean_text
from measurefit.tables.columns import buffers
from measurefit.tables.columns.buffers import TIMESTAMP, VECTOR, Arrow
from measurefit.tables.columns.raw import RawColumn
from measurefit.tables.inference.dates import short_year
from measurefit.tables.schema import CellFormat, ColumnType, DateOrder, DecimalMark

_SAMPLE = 500
"""A chunk with more distinct texts than this, bare numbers aside, is judged by a sample of this many rows."""
_JUNK_SHARE = 0.05
_NUMERALS_OF_A_CHUNK, _MOST_NUMERALS = 200, 2_000
_FEW_NUMBERS, _FEW_WORDS, _LEVEL_SAMPLE = 12, 3, 100
_NO_NUMBER = re.compile(r"#[A-Z/0]+[!?]?|[+-]?inf(inity)?|[-–—.*]+", re.IGNORECASE)
"""What spreadsheets and people put where a number is lacking. It does not speak against a column of numbers."""


class CellStatistics:
    """How many of a column's cells look like numbers, dates or words, and in which formats."""

    def __init__(self) -> None:
        self.numbers = self.dates = 0.0
        self.vectors = self.codes = self.fractions = self.placeholders = False
        self.words: dict[str | None, float] = {}
        """The rows of the first few words, and under None of all others."""
        self.units: dict[str, float] = {}
        self.levels: set[float] = set()
        """The different numbers, until they are many."""
        self.marks: set[DecimalMark] = set()
        self.orders: dict[DateOrder, str] = {}
        """A cell that can only be read in this order."""
        self.ambiguous_number: str | None = None
        """A cell whose value depends on the decimal mark, as that of `ambiguous_date` does on the date order."""
        self.ambiguous_date: str | None = None
        self.truths = 0.0
        """The rows of words for true and false."""
        self.only_binary = True
        """Whether no bare number lies outside 0 to 1."""
        self.only_bare = True
        """Whether each cell is empty or a bare number."""
        self.short_years: set[int] = set()
        self.numerals: list[str] = []
        """Some of the bare numbers, in a column that was declared to hold dates."""

    def add(self, raw: RawColumn, cell_format: CellFormat) -> None:
        """Count a chunk's cells. `cell_format` holds what the options have settled."""
        if not raw.is_text and raw.array.type in (VECTOR, TIMESTAMP):
            self.vectors |= raw.array.type == VECTOR
            self.dates += len(raw) - raw.array.null_count
            return
        if cell_format.time_format and len(self.numerals) < _MOST_NUMERALS:
            self._add_numerals(raw, cell_format)
        raw = raw.for_numbers()
        rest = raw.plain().rest
        self.only_bare &= not len(rest)
        if not len(rest):
            self._add_plain(raw)
        elif len(rest) + raw.array.null_count == len(raw):
            self._add_texts(raw, len(rest), cell_format)
        else:
            self._add_plain(raw)
            self._add_texts(raw.take(rest), len(rest), cell_format)

    def _add_numerals(self, raw: RawColumn, cell_format: CellFormat) -> None:
        rows = np.flatnonzero(~np.isnan(raw.plain().values))
        if len(rows):
            sample = raw.take(rows[:: len(rows) // _NUMERALS_OF_A_CHUNK + 1]).texts().to_pylist()
            self.numerals += [text for text in map(clean_text, sample) if not is_missing_cell(text, cell_format)]

    def _add_texts(self, raw: RawColumn, rows: int, cell_format: CellFormat) -> None:
        """Count cells that are not bare numbers, parsing each distinct text once."""
        encoded = raw.encoded()
        texts, counts = encoded.values, encoded.counts().astype(float)
        if len(texts) > _SAMPLE:
            sample = np.random.default_rng(0).choice(encoded.codes[encoded.codes >= 0], _SAMPLE)
            texts, counts = texts.take(buffers.from_numpy(sample)), np.full(_SAMPLE, rows / _SAMPLE)
        for text, count in zip(texts.to_pylist(), counts.tolist(), strict=True):
            self._add_cell(clean_text(text), count, cell_format)

    def _add_plain(self, raw: RawColumn) -> None:
        values, mark, _ = raw.plain()
        known = ~np.isnan(values)
        self.numbers += (count := np.count_nonzero(known))
        if (self.fractions and mark in self.marks and len(self.levels) > _FEW_NUMBERS) or not count:
            return  # More such numbers show nothing new.
        if count < len(values):
            values = values[known]
        self.only_binary = self.only_binary and bool(values.min() >= 0 and values.max() <= 1)
        if not self.fractions and raw.decimals != {0}:
            self.fractions = bool(np.count_nonzero(values != np.rint(values)))
        if len(self.levels) <= _FEW_NUMBERS:
            self.levels.update(islice(set(values[:: count // _LEVEL_SAMPLE + 1].tolist()), _FEW_NUMBERS + 1))
        if raw.decimals and raw.decimals - {0, 3}:
            self.marks.add(mark)  # Thousands come in threes.
        elif raw.is_text and raw.decimals != {0}:
            texts = raw.texts().filter(buffers.from_numpy(known)) if count < len(raw) else raw.texts()
            if not self.fractions and not self.codes:
                self.codes = _has_codes(texts, max(values.max(), -values.min()))
            if mark not in self.marks:
                self._add_marks(texts, mark)

    def _add_marks(self, texts: Arrow, mark: DecimalMark) -> None:
        if not buffers.holds(texts, mark):
            return
        first = (texts[row].as_py() for row in range(min(len(texts), 8)))
        if any(mark in text and not has_ambiguous_mark(text.strip()) for text in first):
            self.marks.add(mark)
        else:
            marked = texts.filter(pc.match_substring(texts, mark))
            if pc.all(pc.match_substring_regex(marked, rf"^\s*{AMBIGUOUS_MARK}\s*$")).as_py():
                self.ambiguous_number = self.ambiguous_number or marked[0].as_py()
            else:
                self.marks.add(mark)

    def _add_cell(self, text: str, rows: float, cell_format: CellFormat) -> None:
        if is_missing_cell(text, cell_format):
            return
        if _NO_NUMBER.fullmatch(text):
            self.placeholders = True
        elif dates := date_candidates(text, cell_format):
            self.dates += rows
            if (year := short_year(text, cell_format)) is not None:
                self.short_years.add(year)
            if len(set(dates.values())) > 1:
                self.ambiguous_date = self.ambiguous_date or text
            elif len(dates) == 1 and (order := next(iter(dates))):
                self.orders.setdefault(order, text)
        elif parsed := parse_number(text):
            point, comma, unit = parsed
            self.units[unit] = self.units.get(unit, 0) + rows
            if len(self.levels) <= _FEW_NUMBERS:
                self.levels.add(point or comma or 0)
            if point is None or comma is None:
                self.marks.add("," if point is None else ".")
            elif point != comma:
                self.ambiguous_number = self.ambiguous_number or text
        else:
            self.truths += rows * (text.lower() in TRUTH)
            word = text if text in self.words or len(self.words) < _FEW_WORDS else None
            self.words[word] = self.words.get(word, 0) + rows

    def unit(self) -> str:
        """The commonest unit, if it is a currency or stands beside most of the numbers."""
        if not self.units:
            return ""
        unit = max(filter(None, self.units), key=self.units.__getitem__, default="")
        return unit if unit and (is_currency(unit) or 2 * self.units[unit] > self._all_numbers()) else ""

    def other_unit(self, cell_format: CellFormat) -> str:
        """The commonest unit that does not fit the cell format, unless such cells are few enough to be junk."""
        others = {unit: rows for unit, rows in self.units.items() if not fits_unit(unit, cell_format)}
        if _is_junk(sum(others.values()), self._all_numbers()):
            return ""
        return max(others, key=others.__getitem__)

    def holds_integers(self) -> bool:
        return (
            bool(self.numbers)
            and self.only_bare
            and not self.fractions
            and not self.marks
            and not self.ambiguous_number
        )

    def _all_numbers(self) -> float:
        return self.numbers + sum(self.units.values())

    def type(self) -> ColumnType:
        """The type, with `category` standing for text too."""
        if self.vectors:
            return "vector"
        if self.numbers and not (self.codes or self.units or self.dates or self.words):
            return "number"
        if self.truths and self.only_binary and not (self.fractions or self.units or self.dates):
            return "category"  # True and False, among 1 and 0.
        filled = self._all_numbers() + self.dates + sum(self.words.values())
        numbers = self.numbers + sum(self.units.get(unit, 0) for unit in {"", self.unit()})
        readable = max(numbers, self.dates)
        kind: ColumnType = "number" if numbers >= self.dates else "datetime"
        if (kind == "number" and self.codes and not self.fractions) or (self.placeholders and not readable):
            return "category"
        if readable == filled:
            return kind
        return kind if self._others_are_missing(kind, readable, filled) else "category"

    def _others_are_missing(self, kind: ColumnType, readable: float, filled: float) -> bool:
        """Whether the cells that cannot be read as this type are missing values, and not levels of a category."""
        few_levels = kind == "number" and len(self.levels) <= _FEW_NUMBERS and not self.fractions
        if few_levels and any(rows > 2 for word, rows in self.words.items() if word):
            return False  # Such as 0, 1, 2 and "3+".
        if _is_junk(filled - readable, filled):
            return True
        # One word in many rows, such as "unknown", is how this file spells a missing value.
        stand_ins = sum(rows for word, rows in self.words.items() if word and rows > 2)
        many_levels = kind == "datetime" or len(self.levels) > _FEW_NUMBERS
        return many_levels and filled - readable - stand_ins <= _JUNK_SHARE * readable

    def decimal(self, name: str, neighbours: Collection[DecimalMark], delimiter: str | None) -> DecimalMark:
        """The column's own mark, else that of the file's other columns, else the point unless that is a guess."""
        ambiguous = self.ambiguous_number or ""
        # Among commas, a neighbour's 1,2 is as likely a list as a number, so it raises a doubt and settles none.
        contested = delimiter == "," and "." in ambiguous and set(neighbours) == {","}
        for marks in (self.marks, () if contested else neighbours):
            if len(marks) == 1 and len(self.marks) < 2:
                return next(iter(marks))
        # Spreadsheets of every country write semicolons, tabs and pipes.
        usual = delimiter in (",", None) or (delimiter == " " and "." in ambiguous)
        if ambiguous and (self.marks or contested or not usual):
            raise InputError(
                f"Column {name!r} holds {abridged(self.ambiguous_number)}, and the file does not show whether that "
                "mark stands before decimals or before thousands. Set the option `decimal` to `.` or `,`."
            )
        return "."

    def date_order(self, name: str, neighbours: Collection[DateOrder]) -> DateOrder | None:
        """The column's own order, else that of the file's other columns."""
        for orders in (self.orders, neighbours):
            if len(orders) == 1 and len(self.orders) < 2:
                return next(iter(orders))
        if self.ambiguous_date:
            raise InputError(
                f"Column {name!r} holds {self.ambiguous_date!r}, and the file does not settle whether the day or the "
                "month comes first. Set the option `date_order` to `dmy` or `mdy`."
            )
        return None


def _is_junk(odd: float, filled: float) -> bool:
    """Whether so many odd cells are few enough to be mistakes."""
    return odd <= max(_JUNK_SHARE * filled, min(2, (filled - odd) // 4))


def _has_codes(texts: Arrow, largest: float) -> bool:
    """Whether any of these integers has a leading zero, or more digits than a float keeps."""
    offsets, data = buffers.text_bytes(texts)
    starts, first = offsets[:-1], data.take(offsets[:-1])
    suspect = (first <= ord(" ")) | ((first == ord("0")) & (offsets[1:] - starts > 1))
    if largest < LARGEST_EXACT and not suspect.any():
        return False
    code = r"0[0-9]+" if largest < LARGEST_EXACT else r"0[0-9]+|[+-]?[0-9]{16,}"
    return bool(pc.any(pc.match_substring_regex(texts, rf"^\s*(?:{code})\s*$")).as_py())
