"""Categories and words, read from strings. ONNX can neither trim nor fold them, but it can match them (with RE2)."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from functools import cache

import numpy as np

from measurefit.modeling.encoding.blocks import Category
from measurefit.modeling.encoding.words import IDEOGRAPHS, MARKS
from measurefit.modeling.exports.onnx.graph import INT64, Tensor
from measurefit.modeling.exports.rules import caseless_spellings
from measurefit.tables.schema import Form

PADDING = f"[{''.join(filter(str.isspace, map(chr, range(0x3001))))}]*"
_WHOLE = re.compile("-?[0-9]+")
_BY_LENGTH = re.compile(r"a (\d+)-digit number")
_NO_LETTER = rf"(?:[^\pL\p{{Nl}}\p{{No}}{MARKS}]|[{IDEOGRAPHS}])"


def matches(text: Tensor, pattern: str) -> Tensor:
    return text.op("RegexFullMatch", pattern=f"{PADDING}(?:{pattern}){PADDING}")


def either(patterns: Iterable[str]) -> str:
    return f"(?:{'|'.join(patterns)})"


def number_of(text: Tensor, patterns: Mapping[int, str], around: Callable[[str], str] = str) -> Tensor:
    """The number whose pattern matches, or 0. It takes one match for each bit, however many patterns there are."""
    bits = [
        matches(text, around(either(chosen))).cast(INT64) * (1 << bit)
        for bit in range(max(patterns).bit_length())
        if (chosen := [pattern for number, pattern in patterns.items() if number >> bit & 1])
    ]
    return sum(bits[1:], bits[0])


def spelled(word: str, digits: int | None = None) -> str:
    """A pattern of the cells that are read as this word."""
    if _WHOLE.fullmatch(word):
        bare = word.lstrip("0") or "0"
        return (f"0{{0,{len(word) - len(bare)}}}{bare}" if len(word) == digits else word) + r"(?:\.0+)?"
    forms = dict.fromkeys([word, unicodedata.normalize("NFD", word)])
    return either(re.escape(form).replace("\\ ", "[ \xa0]") for form in forms)


def any_case(words: Iterable[str]) -> str:
    return f"(?i:{either(map(spelled, sorted(words)))})"


def one_hot(text: Tensor, category: Category, form: Form) -> Tensor:
    """Whether each row has each of the category's features."""
    caseless = {word: any_case(ways) for word, ways in caseless_spellings(form).items()}
    patterns = [caseless.get(level) or spelled(level, form.digits) for level in category.levels] + [caseless[None]]
    return number_of(text, dict(enumerate(patterns, 1))).op("Equal", np.append(np.arange(len(patterns)) + 1, 0))


def has_word(text: Tensor, word: str) -> Tensor:
    if length := _BY_LENGTH.fullmatch(word):
        pattern, edge = rf"\p{{Nd}}{{{length[1]}{',' * (length[1] == '12')}}}", r"\P{Nd}"
    elif word.isdecimal():
        pattern, edge = word, r"\P{Nd}"
    elif re.fullmatch(rf"[{IDEOGRAPHS}]|\W", word):
        pattern, edge = spelled(word), ""
    else:
        pattern, edge = f"(?i:{unfolded(word)})", _NO_LETTER
    return text.op("RegexFullMatch", pattern=f"(?s)(?:.*{edge})?{pattern}(?:{edge}.*)?")


@cache
def ligatures() -> dict[str, list[str]]:
    """The letters that fold to several, such as ß to ss."""
    found: dict[str, list[str]] = {}
    for letter in map(chr, range(0x10000)):
        if len(folded := letter.casefold()) > 1:
            found.setdefault(folded, []).append(letter)
    return found


def unfolded(word: str) -> str:
    """A pattern of the spellings that fold to this word, but for their case."""
    runs = either(map(re.escape, sorted(ligatures(), key=len, reverse=True)))
    pieces = re.findall(f"{runs}|.", word)
    return "".join(
        either([spelled(piece), *ligatures().get(piece, [])]) if len(piece) > 1 or not piece.isascii() else piece
        for piece in pieces
    )
