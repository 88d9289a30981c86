"""Recognising files that are not tables, such as images and documents."""

import re

from measurefit.problems import InputError
from measurefit.tables.formats.files import File

_SIGNATURES = {
    "a PDF document": rb"%PDF-\d",
    "an image": rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|RIFF....WEBP",
    "a document": rb"\{\\rtf|%!PS",
    "a web page or XML": rb"(?i:(?:\xef\xbb\xbf)?\s*<(?:!doctype\s|html[\s>]|\?xml\s|svg\s))",
    "a SQLite database": rb"SQLite format 3\0",
    "an archive of a kind that is not read": rb"7z\xbc\xaf|Rar!\x1a|\x28\xb5\x2f\xfd|.{257}ustar[\0 ]",
}
_CONTROLS = re.compile(r"[\x02-\x08\x0e-\x19]")
"""Text has next to none of these, and a byte in twelve of a compressed file is one."""
_HEAD_BYTES = 2**12


def not_a_table(cause: str) -> InputError:
    return InputError(f"This is not a table. {cause}")


def refuse_unsupported(file: File, encoding: str | None, delimiter: str | None, formats: str) -> None:
    """Raise InputError if a file that would be read as text is something else."""
    head, advice = file.head(_HEAD_BYTES), f"The formats of tables are {formats}."
    for what, signature in _SIGNATURES.items():
        if re.match(signature, head, re.DOTALL):
            raise not_a_table(f"It is {what}. {advice}")
    text = next(file.text(encoding, _HEAD_BYTES, errors="replace")[0], "").replace(delimiter or ",", ",")
    if "\0" in text[:2] or text.count("\0") > len(text) / 4:
        raise not_a_table(f"{advice} If it is UTF-16 text, set the option `encoding` to `utf-16le`.")
    if len(_CONTROLS.findall(text)) > max(len(text) / 100, 1):
        raise not_a_table(f"It is binary data. {advice}")
