"""A target column as classes."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from measurefit.arrays import Integers
from measurefit.limits import Limits
from measurefit.problems import InputError, Notice
from measurefit.tables.cells.dates import spell_date
from measurefit.tables.cells.numbers import LARGEST_EXACT, read_number
from measurefit.tables.cells.words import missing_spellings_of, read_word, to_text, truth_spellings
from measurefit.tables.columns import buffers
from measurefit.tables.dataset.stored import StoredTable
from measurefit.tables.names import fold_case
from measurefit.tables.schema import CellFormat, Column

Label: TypeAlias = bool | int | float | str

_ONLY_EMPTY_IS_MISSING = CellFormat(gaps=("",))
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
    values, value_codes = _encode_target(table, target, limits)
    warnings: list[Notice] = []
    if target.type in ("number", "datetime"):
        label_of = _number_labels(values, target)
    else:
        counts = np.bincount(value_codes + 1, minlength=len(values) + 1)[1:].tolist()
        label_of, warnings = _word_labels(Counter(dict(zip(values, counts, strict=True))), target)
    classes = sorted(set(label_of.values()))
    limits.enforce("max_classes", len(classes), f"classes in column {target.name!r}")
    if not classes:
        raise InputError(f"Column {target.name!r} has no labels: every cell is a missing value.")
    index = {label: position for position, label in enumerate(classes)}
    recode = [index[label_of[value]] if value in label_of else -1 for value in values]
    codes = np.array([*recode, -1], np.int32)[value_codes]
    codes = codes.astype(np.int16) if len(classes) < 2**15 else codes
    if unlabelled := int((codes < 0).sum()):
        missing = ", ".join(repr(value) for value in values if value not in label_of and value.strip())
        message = f"Rows with no label in {target.name!r} are left out: {unlabelled:,} of {len(codes):,}."
        message += f" Counted as no label: {missing}." if missing else ""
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


def _encode_target(table: StoredTable, target: Column, limits: Limits) -> tuple[list[Any], Integers]:
    """The target's distinct values as they are stored, and each row's index among them (-1 for an empty cell)."""
    index: dict[Any, int] = {}
    chunks = []
    for array in table.arrays(target):
        encoded = array.dictionary_encode()
        recode = [index.setdefault(value, len(index)) for value in encoded.dictionary.to_pylist()]
        if len(index) > _SPELLINGS_OF_A_CLASS * limits.max_classes:
            limits.enforce("max_classes", len(index), f"or more classes in column {target.name!r}")
        chunks.append(np.array([*recode, -1], np.int32)[buffers.to_numpy(encoded.indices, np.int32, -1)])
    return list(index), np.concatenate(chunks)


def _number_labels(values: list[float], target: Column) -> dict[Any, Label]:
    if target.type == "datetime":
        return {value: spell_date(value) for value in values}
    whole = target.whole and all(abs(value) < LARGEST_EXACT for value in values)
    return {value: int(value) if whole else value for value in values}


def _word_labels(counts: Counter[str], target: Column) -> tuple[dict[Any, Label], list[Notice]]:
    """The label of each text that is not a missing value, and a warning if several texts share one."""
    classes = _group_spellings(counts, target)
    merged = [f"{', '.join(map(repr, texts))} as {label!r}" for label, texts in classes if len(texts) > 1]
    message = f"Read several spellings as one class: {'; '.join(merged[:5])}."
    warnings = [Notice(code="merged_labels", message=message, column=target.name)] if merged else []
    return {text: label for label, texts in classes for text in texts}, warnings


def _group_spellings(counts: Counter[str], target: Column) -> list[tuple[Label, list[str]]]:
    """Each class and its texts, which differ only in case, padding or the spelling of true and false."""
    cleaned = {text: word for text in counts if (word := read_word(text, _ONLY_EMPTY_IS_MISSING))}
    missing = set(missing_spellings_of(target.form))
    words = {word for word in cleaned.values() if word.lower() not in missing}
    if any(map(_CODE.fullmatch, words - {"NO", "OK", "UP", "ON", "NG"})) and all(map(str.isupper, words)):
        missing.discard("na")  # North America, beside EU and APAC.
    labelled = [text for text, _ in counts.most_common() if text in cleaned and cleaned[text].lower() not in missing]

    truth = target.form.truth or truth_spellings(Counter({cleaned[text]: counts[text] for text in labelled}))
    cell_format = target.with_form(truth=truth).form
    # Single letters in both cases, as in handwriting, are classes of their own.
    case_matters = len(words) > 10 and all(len(word) == 1 for word in words)
    groups: dict[str, list[str]] = {}
    for text in labelled:
        word = read_word(text, cell_format) or cleaned[text]
        groups.setdefault(word if case_matters else fold_case(word), []).append(text)

    # Where 1 and True are one class, the word names it.
    truth_words = {fold_case(word): word for word in truth or ()}
    names = [truth_words.get(key, cleaned[texts[0]]) for key, texts in groups.items()]
    return list(zip(_typed_labels(names), groups.values(), strict=True))


def _typed_labels(names: list[str]) -> Sequence[Label]:
    if set(names) <= {"true", "false"}:
        return [name == "true" for name in names]
    return list(map(int, names)) if all(map(_INTEGER.fullmatch, names)) else names


def find_class(classes: Sequence[Label], label: Label) -> int | None:
    """The index of the class that a user's label means, whatever its type, case and padding."""
    text = read_word(label, _ONLY_EMPTY_IS_MISSING) or ""
    for key in (str, fold_case, _as_number, _as_truth):
        if (wanted := key(text)) is not None:
            matches = [index for index, known in enumerate(classes) if key(to_text(known)) == wanted]
            if len(matches) == 1:
                return matches[0]
    return None


def _as_number(text: str) -> float | None:
    try:
        number = read_number(text, _ONLY_EMPTY_IS_MISSING)
    except ValueError:
        return None
    return number if abs(number) < LARGEST_EXACT else None


def _as_truth(text: str) -> bool | None:
    return {"1": True, "0": False, "true": True, "false": False, "yes": True, "no": False}.get(fold_case(text))
