"""Missing values, true and false, and the canonical spelling of a category's value."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np

from measurefit.tables.schema import CellFormat

USUAL_MISSING = frozenset({"", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "-nan", "nat", "null", "\\n", "?"})
TRUTH = {"true": True, "t": True, "yes": True, "y": True, "false": False, "f": False, "no": False, "n": False}
CASES = {"lower": str.lower, "upper": str.upper, "capitalize": str.capitalize, "title": str.title}
_TRUTH_OR_DIGIT = TRUTH | {"1": True, "0": False}
_FEW_OTHER_WORDS, _HAS_DIGIT = 3, re.compile(r"[0-9]").search
_WHOLE_WITH_POINT = re.compile(r"(-?[0-9]+)\.0+")


def missing_spellings(option: str | None) -> tuple[str, ...] | None:
    """The spellings of a missing value (`CellFormat.gaps`) that the `missing` option gives."""
    if option is None:
        return None
    more = {clean_text(spelling).lower() for spelling in option.split(",")}
    return tuple(sorted(more | USUAL_MISSING)) if any(more) else ("",)


def missing_spellings_of(cell_format: CellFormat) -> Collection[str]:
    return cell_format.gaps or USUAL_MISSING


def truth_spellings(counts: Counter[str]) -> tuple[str, str] | None:
    """The commonest words for false and true, if these values are such words, with or without 1 and 0."""
    words = [word for word, _ in counts.most_common() if word.lower() in TRUTH]
    others = counts.keys() - {*words, "0", "1"}
    letters = {word.lower() for word in words if len(word) == 1}
    # A column of N, T and Y holds three letters, not two spellings of true.
    if not words or not (letters <= {"t", "f"} or letters <= {"y", "n"}):
        return None
    usual = {TRUTH[word.lower()]: word for word in reversed(words)}
    # Beside another word, such as `unknown`, 1 and 0 may be counts, unless the column has both of the words too.
    is_mixed = len(usual) == 2 and not letters and not counts.keys().isdisjoint("01")
    if others and not (is_mixed and len(others) <= _FEW_OTHER_WORDS and not any(map(_HAS_DIGIT, others))):
        return None
    return usual.get(False, "false"), usual.get(True, "true")


def clean_text(text: str) -> str:
    """The text without padding, and with one encoding of each accent and space."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).replace("\xa0", " ")
    return text.rstrip("\0").strip()


def to_text(value: object) -> str:
    """A value of JSON, a workbook or a data frame, as a text file would hold it."""
    if isinstance(value, str):
        return value
    if isinstance(value, np.generic):
        return to_text(value.astype("M8[us]").item() if isinstance(value, np.datetime64) else value.item())
    if value is None or (isinstance(value, float | datetime) and value != value):
        return ""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) < 1e21 else str(value)
    if isinstance(value, datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, int | Decimal | date | time | timedelta):
        return str(value)
    raise ValueError(value)


def read_word(value: object, cell_format: CellFormat) -> str | None:
    """A category's or text's cell in the column's own spelling, or None for a missing value."""
    word = clean_text(to_text(value))
    if word[-1:] == "0" and (whole := _WHOLE_WITH_POINT.fullmatch(word)):
        word = whole[1]
    lower = word.lower()
    if lower in missing_spellings_of(cell_format):
        return None
    if cell_format.truth and lower in _TRUTH_OR_DIGIT:
        return cell_format.truth[_TRUTH_OR_DIGIT[lower]]
    if lower in ("true", "false"):
        return lower
    if cell_format.digits and word.isdecimal():
        return word.zfill(cell_format.digits)
    return CASES[cell_format.case](word) if cell_format.case else word


def read_id(value: object, cell_format: CellFormat | None = None) -> str | None:
    """An id to be echoed, just as it was written."""
    return to_text(value).strip() or None
