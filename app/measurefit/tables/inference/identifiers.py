"""Whether a column of integers holds ids. Values alone cannot tell: a sorted salary rises as a row number does."""

from measurefit.tables.names import words_of
from measurefit.tables.schema import Column


def _vocabulary(words: str) -> frozenset[str]:
    return frozenset(words.split())


_IDS = _vocabulary("id uid uuid guid pk identifier identificador kennung ssn msisdn imei isbn ean upc sku mrn")
_NUMBERINGS = _vocabulary("no nr num nbr number numero nummer code key ref reference index idx serial seq #")
_THINGS = _vocabulary(
    "account acct applicant application buyer card case client cust customer device doc document driver emp employee "
    "entry event household item kunde kunden member merchant obs observation participant passenger patient person "
    "phone player policy product rec record request respondent row sample seller serial sl sr store student subject "
    "subscriber tracking user vendor visitor"
)
"""What is numbered. `customer` alone is an id, as `customer_no` is."""
_AMOUNTS = _vocabulary(
    "bill booking claim contract invoice lead loan order payment purchase receipt sale session ticket trans "
    "transaction txn"
)
"""`loan_no` is an id, and `loan` alone may be an amount."""
_MEASUREMENTS = _vocabulary(
    "age amount amt area balance cm cost count day days depth distance dose duration height hour hours income kg km "
    "length level minutes mm month months ms pay percent points pressure price qty quantity rank rate revenue salary "
    "score seconds size speed spend temp temperature tenure time total value volume wage week weeks weight width year "
    "years"
)
_NEARLY_ALL = 0.9
_ROWS_OF_ANY_COUNTER = 100


def holds_ids(column: Column, rows: int) -> bool:
    if not column.whole or column.min is None or column.max is None:
        return False
    words = [word for word in words_of(column.name) if not word.isdecimal()]
    if words and words[-1] not in _IDS and not _MEASUREMENTS.isdisjoint(words):
        return False
    if _names_ids(words):
        return column.distinct_capped or column.distinct > _NEARLY_ALL * (rows - column.missing)
    consecutive = column.serial and column.max - column.min + 1 == rows
    # Names such as `index` and `loan` fit a measurement too, but that would not take each value in turn.
    if len(words) == 1 and words[0] in _NUMBERINGS | _THINGS | _AMOUNTS:
        return consecutive
    is_unnamed = words in ([], ["column"], ["unnamed"])
    return consecutive and column.min in (0, 1) and (is_unnamed or rows >= _ROWS_OF_ANY_COUNTER)


def _names_ids(words: list[str]) -> bool:
    if not words:
        return False
    if words[0] in _IDS or words[-1] in _IDS or (len(words) == 1 and len(words[0]) > 3 and words[0] in _THINGS):
        return True
    # The words may be run together, as in `customerid`.
    endings = {"".join(words[-count:]) for count in (1, 2)}
    numbered = {end.removesuffix(mark) for end in endings for mark in _IDS | _NUMBERINGS if end.endswith(mark)}
    return not numbered.isdisjoint(_THINGS | _AMOUNTS)
