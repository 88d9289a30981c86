"""The file formats. Each turns a file into named columns of raw cells."""

import re

from measurefit.problems import InputError, suggestion
from measurefit.tables.formats import arff, delimited, excel, json_rows, libsvm, parquet
from measurefit.tables.formats.files import File
from measurefit.tables.formats.protocol import FileFormat
from measurefit.tables.formats.unsupported import refuse_unsupported
from measurefit.tables.schema import ReadOptions

FORMATS: dict[str, FileFormat] = {
    "parquet": parquet.FORMAT,
    "excel": excel.FORMAT,
    "json": json_rows.FORMAT,
    "arff": arff.FORMAT,
    "libsvm": libsvm.FORMAT,
    "csv": delimited.FORMAT,
}


def format_of(file: File, options: ReadOptions) -> str:
    """The format that the option names, else the one that the file's start shows, else that of its suffix."""
    names = {alias: name for name, known in FORMATS.items() for alias in (name, *known.aliases)}
    if options.format:
        if options.format.lower() not in names:
            hint = suggestion(options.format, names)
            raise InputError(f"The option `format` is {options.format!r}, not one of {', '.join(FORMATS)}.{hint}")
        return names[options.format.lower()]
    if not (head := file.head()):
        raise InputError("The file is empty.")
    for name, known in FORMATS.items():
        if head.startswith(known.magic):
            return name
    refuse_unsupported(file, options.encoding, options.delimiter, ", ".join(FORMATS))
    opening = next(file.text(options.encoding, 2**15)[0], "")
    for name, known in FORMATS.items():
        if known.opening and re.match(known.opening, opening):
            return name
    # A suffix is a weak hint: many a file called .xls is delimited text.
    by_suffix = names.get(file.suffix[1:], "csv")
    return "csv" if FORMATS[by_suffix].magic else by_suffix
