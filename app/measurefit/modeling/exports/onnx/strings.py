"""Categories and words, read from strings. ONNX can neither trim nor fold them, but it can match them (with RE2)."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from functools import cache

import numpy as np

from measurefit.modeling.encoding.blocks import Category
from measurefit.modeling.encoding.words import IDEOGRAPHS, MARKS
from measurefit.modeling.exports.onnx.graph import INT64, Tensor
from measurefit.modeling.exports.rules import caseless_spellings, twins
from measurefit.tables.names import fold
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
    """Whether each row has each of the category's features. Its levels count from 1, and 0 is any other value."""
    caseless = {word: any_case(ways) for word, ways in caseless_spellings(form).items()}
    gap, exact = len(category.levels) + 1, {category.places[twin] + 1: spelled(twin) for twin in twins(category)}

    def loosely(level: str) -> str:
        return (
            spelled(level, form.digits) if _WHOLE.fullmatch(level) else f"(?i:{spelled(level)}|{unfolded(fold(level))})"
        )

    loose = {n: caseless.get(level) or loosely(level) for n, level in enumerate(category.levels, 1) if n not in exact}
    numbers = matches(text, caseless[None]).op("Where", gap, number_of(text, loose))
    if exact:
        found = number_of(text, exact)
        numbers = found.op("Equal", 0).op("Where", numbers, found)
    return numbers.op("Equal", np.append(np.arange(gap) + 1, 0))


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
    """The letters that fold to several, such as ß to ss, longest first."""
    found: dict[str, list[str]] = {}
    for letter in sorted(map(chr, range(0x10000)), key=lambda letter: -len(letter.casefold())):
        if len(folded := letter.casefold()) > 1:
            found.setdefault(folded, []).append(letter)
    return found


def unfolded(word: str) -> str:
    """A pattern of the spellings that fold to this word, but for their case."""

    def ways(piece: str) -> str:
        if len(piece) == 1 and piece.isascii():
            return r"[\s\pZ]+" if piece == " " else re.escape(piece)
        return either([spelled(piece), *ligatures().get(piece, [])])

    return "".join(map(ways, re.findall(f"{'|'.join(ligatures())}|.", word)))
