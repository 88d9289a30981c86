"""The names of columns: making them unique, and finding them again in another file."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from measurefit.problems import InputError, Notice, suggestion

_WORD_BREAKS = re.compile(r"[\s_-]+")


def fold_case(text: str) -> str:
    """A name or label in lower case, with its padding and Unicode normalised, for comparing."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def _letters(name: str) -> str:
    return _WORD_BREAKS.sub("", fold_case(name))


def words_of(name: str) -> list[str]:
    """`CustomerID2`, `customer_id_2` and `Customer Id 2` all have the words customer, id and 2."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name)
    return re.findall(r"[^\W\d_]+|\d+|#", fold_case(spaced))


def place_name(position: int) -> str:
    """The name of a column that has none."""
    return f"column_{position + 1}"


def find_names(wanted: Sequence[str], present: Sequence[str]) -> list[int | None]:
    """The position of each wanted name: as it is, else whatever its case and padding, else its word breaks too."""
    exact = {name: position for position, name in enumerate(present)}
    found = [exact.get(name) for name in wanted]
    for key in (fold_case, _letters):
        if None not in found:
            break
        taken = set(found)
        free = [(key(name), position) for position, name in enumerate(present) if position not in taken]
        offers = Counter(name for name, _ in free)
        claims = Counter(key(name) for name, position in zip(wanted, found, strict=True) if position is None)
        only = {name: position for name, position in free if offers[name] == claims[name] == 1}
        found = [only.get(key(name)) if at is None else at for name, at in zip(wanted, found, strict=True)]
    return found


def require_names(wanted: Sequence[str], present: Sequence[str], where: str) -> list[int]:
    """As `find_names`, where every name has to be there. `where` starts the error's sentence."""
    found = find_names(wanted, present)
    if absent := [name for name, position in zip(wanted, found, strict=True) if position is None]:
        listing = ", ".join(map(repr, absent[:5])) + (f" or {len(absent) - 5:,} more" if len(absent) > 5 else "")
        spare = set(present) - {present[position] for position in found if position is not None}
        raise InputError(f"{where} has no column {listing}.{suggestion(absent[0], spare)}")
    return [position for position in found if position is not None]


def unique_names(written: Sequence[str]) -> tuple[list[str], list[Notice]]:
    """Names without padding, with a name for each column that lacks one and a number after each repeat."""
    names = [
        unicodedata.normalize("NFC", " ".join(name.replace("\0", "").split())) or place_name(position)
        for position, name in enumerate(written)
    ]
    taken = set(names)
    if len(taken) == len(names):
        return names, []
    seen: Counter[str] = Counter()
    renamed = []
    for position, name in enumerate(names):
        seen[name] += 1
        if seen[name] > 1:
            while f"{name}_{seen[name]}" in taken:
                seen[name] += 1
            names[position] = f"{name}_{seen[name]}"
            taken.add(names[position])
            renamed.append(repr(names[position]))
    message = f"Some columns share a name. The later ones are now {', '.join(renamed[:5])}"
    return names, [Notice(code="repeated_names", message=message + (", …" if len(renamed) > 5 else "."))]
