"""Weka's ARFF files, dense and sparse."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain

from measurefit.limits import MIB
from measurefit.problems import InputError
from measurefit.tables.cells.words import spell
from measurefit.tables.files import File, lines_of, whole_lines
from measurefit.tables.formats.contract import Format, RawTable, Reading, chunks_of

# liac-arff has no dates, and cuts the fraction off an `integer`, which to Weka is any number.
_READ_AS_TEXT = re.compile(r"""^\s*(@attribute\s+(?:'.*?'|".*?"|\S+))\s+(?:date\b.*|integer\s*)$""", re.IGNORECASE)
_KEYWORD = re.compile(r"^\s*(@\w+)\s+")


def read(file: File, reading: Reading) -> RawTable:
    import arff

    pieces, encoding = file.text(reading.options.encoding)
    line_number = 0

    def lines() -> Iterator[str]:
        nonlocal line_number
        for line in chain.from_iterable(map(lines_of, whole_lines(pieces, MIB))):
            line_number += 1
            yield _KEYWORD.sub(r"\1 ", _READ_AS_TEXT.sub(r"\1 string", line)) if "@" in line[:20] else line

    @contextmanager
    def parsing() -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (arff.ArffException, ValueError, IndexError) as error:
            fault = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", type(error).__name__).lower()
            raise InputError(f"Line {line_number} is not valid ARFF ({fault}).") from None

    def rows() -> Iterator[list[str]]:
        with parsing():
            for row in document["data"]:
                yield list(map(spell, row))

    with parsing():
        document = arff.load(lines(), return_type=arff.DENSE_GEN)
    attributes = document["attributes"]
    table = RawTable([name for name, _ in attributes], chunks_of(rows(), len(attributes)), {"encoding": encoding})
    for position, (_, kind) in enumerate(attributes):
        if isinstance(kind, list) and set(kind) != {"0", "1"}:
            table.types[position] = "category"
    return table


FORMAT = Format(read, opening=r"(?i)(?:\s|%.*+)*+@relation\s")
