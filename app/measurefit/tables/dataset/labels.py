"""A target column as classes."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from measurefit.arrays import Integers
from measurefit.limits import Limits
from measurefit.problems import InputError, Notice
from measurefit.tables.cells.dates import spell_date
from measurefit.tables.cells.numbers import LARGEST_EXACT, read_number
from measurefit.tables.cells.words import missing_spellings_of, read_word, spell, truth_spellings
from measurefit.tables.columns import buffers
from measurefit.tables.columns.raw import RawColumn
from measurefit.tables.dataset.stored import StoredTable
from measurefit.tables.names import fold_case
from measurefit.tables.schema import CellFormat, Column

Label: TypeAlias = bool | int | float | str

_NO_GAPS = CellFormat(gaps=("",))
_CODE = re.compile(r"[A-Z]{2}|EMEA|APAC|APJ|ANZ|LATAM|LAC|MEA|MENA|ASIA|EUR|ROW|OCE")
"""A country or a sales region."""
_INTEGER = re.compile(r"0|[+-]?[1-9][0-9]{0,14}")
_FRACTIONAL_CLASSES, _SPARSE_CLASSES = 20, 20
_SPELLINGS_OF_A_CLASS = 10


@dataclass(frozen=True)
class Labels:
    classes: list[Label]
    """Sorted, and of the type that they had in the table."""
    codes: Integers
    """Each row's index in `classes`, or -1 where it has no label."""
    warnings: list[Notice]


def read_labels(table: StoredTable, column: str, limits: Limits) -> Labels:
    target = table.info.column(column)
    _refuse_quantity(target, table.info.rows - target.missing)
    places: dict[Any, int] = {}
    runs = []
    for values, run in _spellings(table, target):
        recode = [places.setdefault(value, len(places)) for value in values]
        if len(places) > _SPELLINGS_OF_A_CLASS * limits.max_classes:
            limits.enforce("max_classes", len(places), f"or more classes in column {target.name!r}")
        runs.append(np.array([*recode, -1], np.int32)[run])
    spelled = np.concatenate(runs)
    counts = Counter(dict(zip(places, np.bincount(spelled + 1, minlength=len(places) + 1)[1:].tolist(), strict=True)))
    meanings, warnings = _numbers(counts, target) if target.type in ("number", "datetime") else _words(counts, target)
    classes = sorted(set(meanings.values()))
    limits.enforce("max_classes", len(classes), f"classes in column {target.name!r}")
    if not classes:
        raise InputError(f"Column {target.name!r} has no labels: every cell is a gap.")
    index = {label: position for position, label in enumerate(classes)}
    recode = [index[meanings[value]] if value in meanings else -1 for value in places]
    codes = np.array([*recode, -1], np.int32)[spelled]
    codes = codes.astype(np.int16) if len(classes) < 2**15 else codes
    if unlabelled := int((codes < 0).sum()):
        gaps = ", ".join(repr(value) for value in places if value not in meanings and value.strip())
        message = f"Rows with no label in {target.name!r} are left out: {unlabelled:,} of {len(codes):,}."
        message += f" Counted as no label: {gaps}." if gaps else ""
        warnings.append(Notice(code="unlabelled_rows", message=message, column=target.name))
    return Labels(classes, codes, warnings)


def _refuse_quantity(target: Column, rows: int) -> None:
    if target.type == "vector":
        raise InputError(f"Column {target.name!r} holds vectors, so it is not a classification target.")
    fractional = target.type == "number" and not target.whole
    seldom_repeats = 2 * target.distinct > rows and target.distinct > (5 if fractional else _SPARSE_CLASSES)
    if (fractional and target.distinct > _FRACTIONAL_CLASSES) or seldom_repeats:
        what = "a quantity" if target.type in ("number", "datetime") else "an id or free text"
        raise InputError(
            f"Column {target.name!r} has {'over ' * target.distinct_capped}{target.distinct:,} different values in "
            f"{rows:,} rows. That is {what}, not a classification target. Name a column of classes."
        )


def _spellings(table: StoredTable, target: Column) -> Iterator[tuple[list[Any], Integers]]:
    for _, _, [array] in table.arrays([target]):
        if array.type == buffers.NUMBER:
            coded = array.dictionary_encode()
            yield coded.dictionary.to_pylist(), buffers.to_numpy(coded.indices, np.int32, -1)
        else:
            values, codes = RawColumn(array).spellings()
            yield values.to_pylist(), codes


def _numbers(counts: Counter[float], target: Column) -> tuple[dict[Any, Label], list[Notice]]:
    if target.type == "datetime":
        return {value: spell_date(value) for value in counts}, []
    whole = target.whole and all(abs(value) < LARGEST_EXACT for value in counts)
    return {value: int(value) if whole else value for value in counts}, []


def _words(counts: Counter[str], target: Column) -> tuple[dict[Any, Label], list[Notice]]:
    tidied = {text: word for text in counts if (word := read_word(text, _NO_GAPS))}
    gaps = set(missing_spellings_of(target.form))
    others = {word for word in tidied.values() if word.lower() not in gaps}
    if any(map(_CODE.fullmatch, others - {"NO", "OK", "UP", "ON", "NG"})) and all(map(str.isupper, others)):
        gaps.discard("na")  # North America, beside EU and APAC.
    groups: dict[str, list[str]] = {}
    # Single letters in both cases, as in handwriting, are classes of their own.
    by_case = len(others) > 10 and all(len(word) == 1 for word in others)
    labelled = [text for text, _ in counts.most_common() if text in tidied and tidied[text].lower() not in gaps]
    truth = target.form.truth or truth_spellings(Counter({tidied[text]: counts[text] for text in labelled}))
    form = target.with_form(truth=truth).form
    for text in labelled:
        word = read_word(text, form) or tidied[text]
        groups.setdefault(word if by_case else fold_case(word), []).append(text)
    # Where 1 and True are one class, the word names it.
    words = {fold_case(word): word for word in truth or ()}
    names = [words.get(key, tidied[texts[0]]) for key, texts in groups.items()]
    labels: Sequence[Label] = names
    if set(names) <= {"true", "false"}:
        labels = [name == "true" for name in names]
    elif all(_INTEGER.fullmatch(name) for name in names):
        labels = list(map(int, names))
    classes = list(zip(labels, groups.values(), strict=True))
    merged = [f"{', '.join(map(repr, texts))} as {label!r}" for label, texts in classes if len(texts) > 1]
    message = f"Read several spellings as one class: {'; '.join(merged[:5])}."
    warnings = [Notice(code="merged_labels", message=message, column=target.name)] if merged else []
    return {text: label for label, texts in classes for text in texts}, warnings


def find_class(classes: Sequence[Label], label: Label) -> int | None:
    """The index of the class that a user's label means, whatever its type, case and padding."""
    text = read_word(label, _NO_GAPS) or ""
    for key in (str, fold_case, _as_number, _as_truth):
        if (wanted := key(text)) is not None:
            matches = [index for index, known in enumerate(classes) if key(spell(known)) == wanted]
            if len(matches) == 1:
                return matches[0]
    return None


def _as_number(text: str) -> float | None:
    try:
        number = read_number(text, _NO_GAPS)
    except ValueError:
        return None
    return number if abs(number) < LARGEST_EXACT else None


def _as_truth(text: str) -> bool | None:
    return {"1": True, "0": False, "true": True, "false": False, "yes": True, "no": False}.get(fold_case(text))
