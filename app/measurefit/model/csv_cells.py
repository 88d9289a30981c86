"""Text for CSV output. A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""

import re

from measurefit.specification.labels import Label, label_text

FORMULA_SIGN = "[-=+@\uff0d\uff1d\uff0b\uff20]"
"""With the full-width forms, which spreadsheets in some languages take for the plain ones."""
_FORMULA = re.compile(rf"\s*{FORMULA_SIGN}")
_SIGNS_ALONE = r"[-=+@/ ]+"
_NUMBER = r"[-+] ?[$€£¥]?[0-9.,]+(?:[eE][-+]?[0-9]+)? ?%?"
_PHONE_NUMBER = r"\+(?:[ ().-]{0,2}[0-9]){7,}"
_NOTHING_TO_RUN = re.compile(f"{_SIGNS_ALONE}|{_NUMBER}|{_PHONE_NUMBER}")


def cell_text(value: Label | None) -> str:
    if not isinstance(value, str):
        return "" if value is None else label_text(value)
    return f"'{value}" if _FORMULA.match(value) and not _NOTHING_TO_RUN.fullmatch(value.strip()) else value
