"""Categories and words, read from strings. ONNX can neither trim nor fold them, but it can match them (with RE2)."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import cache, reduce
from itertools import accumulate, groupby

from measurefit.encoding.words import IDEOGRAPHS, MARKS
from measurefit.exports.levels import PADDING, Lookup
from measurefit.exports.onnx.graph import INT64, Tensor

NO_PLACE = -1
LONGEST_PATTERN = 4000
"""Longer lists of choices are cut into several patterns, or RE2 would run out of memory for its automaton."""
TIDIED_TEXT = [r"-?[0-9]+\.0+", "(?s).*[\u1160-\u11ff\u3099\u309a].*"]
"""Free text whose words change when the API tidies it: 4.0, and Korean or Japanese with its characters decomposed."""
_WHOLE = re.compile("-?[0-9]+")
_BY_LENGTH = re.compile(r"a (\d+)-digit number")
_NO_LETTER = rf"(?:[^\pL\p{{Nl}}\p{{No}}{MARKS}]|[{IDEOGRAPHS}])"


def matches(text: Tensor, patterns: Iterable[str]) -> Tensor:
    """Whether a cell, less its padding, fits any of the patterns."""
    choices = list(patterns) or [r"[^\s\S]"]
    ends = zip(accumulate(map(len, choices)), choices, strict=True)
    groups = ([choice for _, choice in group] for _, group in groupby(ends, lambda end: end[0] // LONGEST_PATTERN))
    found = (text.op("RegexFullMatch", pattern=f"[{PADDING}]*{either(group)}[{PADDING}]*") for group in groups)
    return reduce(lambda first, second: first.op("Or", second), found)


def either(patterns: Iterable[str]) -> str:
    return f"(?:{'|'.join(patterns)})"


def number_of(text: Tensor, numbers: Mapping[str, int]) -> Tensor:
    """The number of the pattern that matches, or 0. It is found bit by bit, which takes far fewer passes."""
    bits = [
        matches(text, [pattern for pattern, number in numbers.items() if number >> bit & 1]).cast(INT64) * (1 << bit)
        for bit in range(max([1, *numbers.values()]).bit_length())
    ]
    return sum(bits[1:], bits[0])


def spelled(word: str) -> str:
    """A pattern of the cells that are tidied to this word."""
    if _WHOLE.fullmatch(word):
        return word + r"(?:\.0+)?"
    forms = dict.fromkeys([word, unicodedata.normalize("NFD", word)])
    return either(re.escape(form).replace("\\ ", "[ \xa0]") for form in forms)


def any_case(words: Iterable[str]) -> list[str]:
    return [f"(?i:{spelled(word)})" for word in sorted(words)]


def place_of(text: Tensor, lookup: Lookup, level_count: int) -> Tensor:
    """Each cell's place among the category's features, or `NO_PLACE`. A later step overrules the ones before it."""

    def overruled(places: Tensor, patterns: Mapping[str, int]) -> Tensor:
        found = number_of(text, {pattern: place + 1 for pattern, place in patterns.items()})
        return found.op("Equal", 0).op("Where", places, found - 1)

    keys = {spelled(key) if _WHOLE.fullmatch(key) else unfolded(key): place for key, place in lookup.places.items()}
    undecided = matches(text, [pattern for pattern, place in keys.items() if place is None])
    places = undecided.op("Where", NO_PLACE, level_count + 1)
    places = overruled(places, {pattern: place for pattern, place in keys.items() if place is not None})
    places = matches(text, any_case(lookup.missing)).op("Where", level_count, places)
    places = matches(text, [rf"[^\x00{lookup.doubtful}]*"]).op("Where", places, NO_PLACE)
    return overruled(places, {spelled(level): place for level, place in lookup.exact.items()})


def has_word(text: Tensor, word: str) -> Tensor:
    if length := _BY_LENGTH.fullmatch(word):
        pattern, edge = rf"\p{{Nd}}{{{length[1]}{',' * (length[1] == '12')}}}", r"\P{Nd}"
    elif word.isdecimal():
        pattern, edge = word, r"\P{Nd}"
    elif re.fullmatch(rf"[{IDEOGRAPHS}]|\W", word):
        pattern, edge = spelled(word), ""
    else:
        pattern, edge = unfolded(word), _NO_LETTER
    return text.op("RegexFullMatch", pattern=f"(?s)(?:.*{edge})?{pattern}(?:{edge}.*)?")


@cache
def ligatures() -> dict[str, list[str]]:
    """The letters that fold to several, such as ß to ss, longest first."""
    found: dict[str, list[str]] = {"sss": ["ßs", "sß"]}  # as in Maßstab, where either pair may be the ß
    for letter in sorted(map(chr, range(0x10000)), key=lambda letter: -len(letter.casefold())):
        if len(folded := letter.casefold()) > 1:
            found.setdefault(folded, []).append(letter)
    return found


def unfolded(word: str) -> str:
    """A pattern of the spellings that fold to this word."""

    def ways(piece: str) -> str:
        if len(piece) == 1 and piece.isascii():
            return " +" if piece == " " else re.escape(piece)
        return either([spelled(piece), *ligatures().get(piece, [])])

    pieces = re.findall(f"(?s){'|'.join(ligatures())}|.", word)
    return f"(?i:{''.join(map(ways, pieces))})"
