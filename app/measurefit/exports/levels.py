"""How an export finds a category's level, in an engine that cannot normalise Unicode.

The API matches a cell to a level by `fold_case`. For nearly every cell that comes down to trimming it, lowering its
letters and joining its spaces, which any engine can do. The other cells are known by a few characters, and get no
score.
"""

import unicodedata
from collections import Counter
from dataclasses import dataclass
from functools import cache, partial
from itertools import groupby

from measurefit.encoding.blocks import Category
from measurefit.tables.cells.words import TRUTH, USUAL_MISSING, missing_spellings_of, read_word
from measurefit.tables.names import fold_case
from measurefit.tables.schema import CellFormat

PADDING = "".join(filter(str.isspace, map(chr, range(0x3001))))
_decomposed = partial(unicodedata.normalize, "NFD")


@dataclass(frozen=True)
class Lookup:
    """A cell is trimmed, and 4.0 becomes 4. Then the first field that applies decides. If none does, it is "other"."""

    exact: dict[str, int]
    """The places of the levels that only their own spelling finds."""
    missing: list[str]
    """The spellings of a missing value, with their ASCII letters in lower case."""
    doubtful: str
    """A class of characters, as in a regular expression. A cell that has one gets no score."""
    places: dict[str, int | None]
    """By the folded cell. None is no score."""
    letters: dict[str, str]
    """What the letters outside ASCII fold to, where that can lead to one of `places`."""


def lookup_for(category: Category, form: CellFormat) -> Lookup:
    """Each answer comes from the API's own reader."""
    missing, other = len(category.levels), len(category.levels) + 1

    def place(cell: str) -> int:
        word = read_word(cell, form)
        return missing if word is None else category.place(word)

    keys = Counter(map(fold_case, category.levels))
    unpadded = [key[start:] for key in keys if form.digits for start in range(len(key) - len(key.lstrip("0")) + 1)]
    places: dict[str, int | None] = {key: place(key) for key in (*keys, *unpadded, *TRUTH, "0", "1")}
    # Which of several levels that fold alike a cell finds depends on the case that the column is put in.
    places |= {key: None if form.case else category.folded_places[key] for key, count in keys.items() if count > 1}
    places = {key: found for key, found in places.items() if found not in (missing, other)}
    # The API lowers a missing value and does not fold it, so a cell that only folds to one may be either.
    places |= dict.fromkeys(fold_case(spelling) for spelling in sorted({*missing_spellings_of(form)} - USUAL_MISSING))

    cased = [
        way(spelling) for spelling in sorted(missing_spellings_of(form)) for way in (str, str.upper, str.capitalize)
    ]
    spellings = list(dict.fromkeys(cell.encode().lower().decode() for cell in cased if place(cell) == missing))
    doubtful, letters = _characters_towards("\0".join([*places, *spellings]), form)
    exact = {
        level: place(level)
        for level in category.levels
        if places.get(fold_case(level)) != place(level) or not doubtful.isdisjoint(level)
    }
    return Lookup(exact, spellings, _as_ranges(doubtful), places, letters)


def _characters_towards(known: str, form: CellFormat) -> tuple[set[str], dict[str, str]]:
    """Of the characters that folding may turn into a part of `known`: the doubtful ones, and the plain letters."""
    pieces = _decomposed(known)
    doubtful = {piece for character in set(known) for piece in _decomposed(character)[1:]}
    doubtful |= set("\N{LATIN SMALL LETTER DOTLESS I}" if form.case else "")  # Its capital folds to i.
    letters = {}
    for character, folded, is_letter in _unstable_characters():
        if is_letter and folded in known:
            letters[character] = folded
        elif not is_letter and _decomposed(folded) in pieces:
            doubtful.add(character)
    return doubtful, letters


@cache
def _unstable_characters() -> list[tuple[str, str, bool]]:
    """Each character outside printable ASCII that folding changes or may move, what it becomes, and whether it is
    merely a letter in another case."""
    found = []
    for character in map(chr, (*range(0x20), *range(0x80, 0x20000), *range(0x2F800, 0x30000))):
        folded = character.casefold()
        if not unicodedata.is_normalized("NFKC", character) or unicodedata.combining(character) or character.isspace():
            found.append((character, fold_case(character) or " ", False))
        elif folded != character:
            found.append((character, folded, len(folded) == 1 or character in "ßẞİ"))
    return found


def _as_ranges(characters: set[str]) -> str:
    # Unicode's mathematical alphabets are taken whole: their letters one by one would be most of the class.
    codes = sorted({*map(ord, characters), *range(0x1D400, 0x1D800)})
    runs = ([chr(code) for _, code in run] for _, run in groupby(enumerate(codes), lambda pair: pair[1] - pair[0]))
    return "".join("".join(run) if len(run) < 3 else f"{run[0]}-{run[-1]}" for run in runs)
