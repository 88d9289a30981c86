"""Column profiles (range, moments, distinct values), gathered a chunk at a time in bounded memory."""

import math
from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from measurefit.arrays import Floats
from measurefit.tables.cells.words import CASES, missing_spellings_of, read_word, truth_spellings
from measurefit.tables.columns import buffers
from measurefit.tables.columns.buffers import NUMBER, TEXT, VECTOR
from measurefit.tables.columns.conversion import UnreadableCells, convert, quantities
from measurefit.tables.columns.raw import RawColumn
from measurefit.tables.dataset.stored import StoredCells
from measurefit.tables.dataset.verbatim import find_verbatim
from measurefit.tables.inference.table import InferredType
from measurefit.tables.schema import CellFormat, CellText, Column, ColumnType, Frequency

_TOP = 5
_FEW_LEVELS = 32
_NO_LEVELS = np.empty(0)
_SERIAL_ROWS, _SHUFFLED_SERIAL_ROWS, _SERIAL_SPREAD = 10, 20, 1.5
_SENTENCE_WORDS, _PARAGRAPH_WORDS = 3, 8


class ColumnProfiler:
    """Converts a column's raw cells to the array that is stored, and profiles up to `cap` distinct values."""

    stored_type: Any
    bare = False
    """Whether each cell is empty or a number such as -12.5."""

    def __init__(self, name: str, kind: ColumnType, cell_format: CellFormat, cap: int) -> None:
        self.name, self.kind, self.cell_format, self.cap = name, kind, cell_format, cap
        self.rows = self.filled = 0
        self.unreadable = UnreadableCells()

    def add(self, raw: RawColumn) -> StoredCells:
        raise NotImplementedError

    def column(self, declared: bool, text: CellText) -> Column:
        raise NotImplementedError

    def is_repetitive(self) -> bool:
        """Whether the cells so far would compress well."""
        return True

    def _column(self, distinct: int, text: CellText, **facts: Any) -> Column:
        return Column(
            **{"name": self.name, "type": self.kind, "form": self.cell_format} | facts,
            text=text,
            missing=self.rows - self.filled,
            unreadable=self.unreadable.count,
            distinct=min(distinct, self.cap),
            distinct_capped=distinct > self.cap,
        )


class QuantityProfiler(ColumnProfiler):
    """The profiler of numbers and dates."""

    stored_type = NUMBER
    low, high, mean, std, last = math.inf, -math.inf, 0.0, 0.0, math.nan
    whole = unrepeated = rising = falling = bare = True
    levels: Floats | None = _NO_LEVELS
    """The different values, until they pass the cap."""

    def add(self, raw: RawColumn) -> StoredCells:
        values, unreadable = quantities(raw, self.kind, self.cell_format)
        if len(unreadable):
            self.unreadable.add(raw, unreadable, self.rows)
        self.rows += len(values)
        present = ~np.isnan(values)
        numbers = values if present.all() else values[present]
        if len(numbers):
            self.low, self.high = min(self.low, float(numbers.min())), max(self.high, float(numbers.max()))
            self.whole = self.whole and bool((numbers == np.floor(numbers)).all())
            self._add_levels(numbers)
            self._add_moments(numbers)
        style, rows = find_verbatim(raw, values, self.kind, self.cell_format)
        self.bare &= not len(rows) and style.notation in ("", "f") and (style.mark == "." or not style.decimals)
        array = buffers.from_numpy(values, None if len(numbers) == len(values) else present)
        return StoredCells(array, style, rows, raw.take(rows).texts() if len(rows) else None)

    def is_repetitive(self) -> bool:
        return self.levels is not None and len(self.levels) <= min(_FEW_LEVELS, self.rows // 100)

    def _add_levels(self, numbers: Floats) -> None:
        """Track the distinct values, and whether they could be serial numbers: integers, none missing or repeated.

        Past the cap on distinct values, repeats are looked for only within each chunk.
        """
        self.unrepeated &= self.whole and self.filled + len(numbers) == self.rows
        if self.levels is not None or self.unrepeated:
            known = _NO_LEVELS if self.levels is None else self.levels
            levels = np.union1d(known, numbers)
            self.unrepeated &= len(levels) == len(known) + len(numbers)
            self.levels = levels if self.levels is not None and len(levels) <= self.cap else None
        if self.unrepeated:
            self.rising &= not self.last >= numbers[0] and bool((numbers[1:] > numbers[:-1]).all())
            self.falling &= not self.last <= numbers[0] and bool((numbers[1:] < numbers[:-1]).all())
            self.last = float(numbers[-1])

    def _add_moments(self, numbers: Floats) -> None:
        """Chan's update, in units of a power of two that keep the squares of huge and tiny numbers in range."""
        unit = math.ldexp(0.5, math.frexp(max(self.high, -self.low))[1])
        scaled, count = numbers / unit, len(numbers)
        mean = float(scaled.sum()) / count
        variance = float(np.square(scaled - mean).sum()) / count
        shift, before = mean - self.mean / unit, self.filled / (self.filled + count)
        variance = before * (self.std / unit) ** 2 + (1 - before) * (variance + before * shift**2)
        self.mean = min(max((mean - before * shift) * unit, self.low), self.high)
        self.std = min(math.sqrt(variance) * unit, self.high / 2 - self.low / 2)
        self.filled += count

    def column(self, declared: bool, text: CellText) -> Column:
        if not self.filled:
            return self._column(0, text)
        whole = self.whole and self.kind == "number"
        ordered = (self.rising or self.falling) and self.rows >= _SERIAL_ROWS
        packed = _SHUFFLED_SERIAL_ROWS <= self.rows <= self.high - self.low + 1 <= _SERIAL_SPREAD * self.rows
        binary = whole and (self.low, self.high) == (0, 1)
        return self._column(
            self.cap + 1 if self.levels is None else len(self.levels),
            text,
            min=self.low,
            max=self.high,
            mean=self.mean,
            std=self.std,
            whole=whole,
            serial=whole and self.unrepeated and self.filled == self.rows and (ordered or packed),
            form=self.cell_format.model_copy(update={"truth": ("0", "1")}) if binary else self.cell_format,
        )


class WordProfiler(ColumnProfiler):
    """Cells are stored as they were written, because a feature's missing value may be a target's class."""

    stored_type = pa.dictionary(pa.int32(), TEXT)

    def __init__(self, name: str, kind: ColumnType, cell_format: CellFormat, cap: int) -> None:
        super().__init__(name, kind, cell_format, cap)
        self.counts: Counter[str] = Counter()
        """The rows of each value, until the values pass the cap."""

    def add(self, raw: RawColumn) -> StoredCells:
        encoded = raw.encoded()
        counts, seen = encoded.counts(), 0
        while seen < len(counts) and len(self.counts) <= self.cap:
            texts = encoded.values.slice(seen, self.cap).to_pylist()
            for text, rows in zip(texts, counts[seen : seen + self.cap].tolist(), strict=True):
                if word := read_word(text, self.cell_format):
                    self.counts[word] += rows
                    self.filled += rows
            seen += len(texts)
        if seen < len(counts):
            lower = pc.utf8_lower(pc.utf8_trim_whitespace(encoded.values.slice(seen)))
            missing = buffers.from_texts(list(missing_spellings_of(self.cell_format)), empty_is_null=False)
            self.filled += int(counts[seen:][~buffers.to_flags(pc.is_in(lower, missing))].sum())
        self.rows += len(raw)
        codes = buffers.from_numpy(encoded.codes, encoded.codes >= 0)
        return StoredCells(pa.DictionaryArray.from_arrays(codes, encoded.values, safe=False))

    def column(self, declared: bool, text: CellText) -> Column:
        if self.kind == "text" or (not declared and self._is_text()):
            return self._column(len(self.counts), text, type="text")
        cell_format, counts = self.cell_format, self.counts
        if learned := self._truth() or self._digits() or self._case():
            cell_format, counts = cell_format.model_copy(update=learned), Counter()
            for word, rows in self.counts.items():
                counts[read_word(word, cell_format) or word] += rows
        top = [Frequency(value=word[:200], rows=rows) for word, rows in counts.most_common(_TOP)]
        return self._column(len(counts), text, form=cell_format, top=top if len(counts) <= self.cap else [])

    def _is_text(self) -> bool:
        sample = list(self.counts)[:: len(self.counts) // 200 + 1]
        length = sum(len(text.split()) for text in sample) / max(len(sample), 1)
        varied = len(self.counts) > min(self.cap, max(self.filled / 2, 10))
        return (length >= _SENTENCE_WORDS and varied) or (length >= _PARAGRAPH_WORDS and len(self.counts) > 50)

    def _truth(self) -> dict[str, Any]:
        return {"truth": truth} if (truth := truth_spellings(self.counts)) else {}

    def _digits(self) -> dict[str, Any]:
        if not all(word.isdecimal() for word in self.counts) or len(lengths := set(map(len, self.counts))) != 1:
            return {}
        return {"digits": lengths.pop()} if any(word[0] == "0" for word in self.counts) else {}

    def _case(self) -> dict[str, Any]:
        """In letters, short codes and ids the case may carry meaning, so it takes a repeated word to merge them."""
        if len(self.counts) > min(self.cap, self.filled / 2):
            return {}
        spellings = Counter(map(str.lower, self.counts))
        mixed = [word for word, count in spellings.items() if count > 1]
        if not any(len(word) > 2 for word in mixed) or any(len(word) == 1 for word in mixed):
            return {}
        fits = {case: sum(n for word, n in self.counts.items() if put(word) == word) for case, put in CASES.items()}
        return {"case": max(fits, key=fits.__getitem__)}


class VectorProfiler(ColumnProfiler):
    stored_type = VECTOR
    width = 0

    def add(self, raw: RawColumn) -> StoredCells:
        rows: Any = convert(raw, Column(name=self.name, type="vector"))[0]
        self.rows = self.filled = self.rows + len(raw)
        self.width = max(self.width, rows.width)
        return StoredCells(buffers.from_sparse(rows))

    def column(self, declared: bool, text: CellText) -> Column:
        return self._column(0, text, width=self.width)


PROFILES: dict[ColumnType, type[ColumnProfiler]] = {
    "number": QuantityProfiler,
    "datetime": QuantityProfiler,
    "category": WordProfiler,
    "text": WordProfiler,
    "vector": VectorProfiler,
}


def make_profilers(names: list[str], types: list[InferredType]) -> list[ColumnProfiler]:
    cap = 10_000 if len(names) <= 1_000 else 100
    return [PROFILES[inferred.type](name, *inferred, cap) for name, inferred in zip(names, types, strict=True)]
